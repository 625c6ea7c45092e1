"""A job with one hot SQL function and one hot line, for scripts that run on each platform."""

import longpole

SOURCE = """
from pyspark.sql import functions as F

def spin(number):
    import time
    secret, until = "LEAK" + str(number), time.monotonic() + 0.5
    while time.monotonic() < until: len(secret)  # the hot line
    return number

text = F.concat(F.lit("GET /shop/item user took "), "id", F.lit(" ms from the data centre"))
took = F.regexp_extract(text, r".*(\\w+).*took (\\d+) ms", 2)
spark.range(0, 220_000, 1, 2).select(F.sum(F.length(took))).collect()
spun = F.udf(spin, "long", useArrow=False)("id")
assert spark.range(0, 8, 1, 2).select(F.sum(spun)).first()[0] == 28
"""


def hot_line(script):
    """Of a file that holds `SOURCE`."""
    lines = enumerate(script.read_text().splitlines(), 1)
    return next(f"{script.name}:{n}" for n, text in lines if "# the hot line" in text)


def assert_both_are_found(run, location):
    hotspots = {spot.function: spot for spot in longpole.report(run).hotspots}
    assert hotspots["regexp_extract"].source == "samples"
    assert hotspots["spin"].location.endswith(location)
    assert hotspots["spin"].operator == "BatchEvalPython"
    assert 2500 < hotspots["spin"].task_time_ms < 8000
    assert not any("LEAK" in sample.stack for sample in run.samples)
