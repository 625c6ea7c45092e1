"""Whole `longpole try` trials on real Spark: of a true 10% gain, and of no change at all.

    python -m benchmarks.try_trials FOLDER [GAIN_TRIALS [NULL_TRIALS]]

Every run is a new `python job.py`, with its own JVM. The setting under trial tells the job how much
to compute. Runs are named after it, so `benchmarks.try_stopping FOLDER` can draw more trials.
"""

import json
import os
import sys
from pathlib import Path
from statistics import median

import longpole
from tests.support.shell import longpole as shell
from tests.support.shell import run_script, script_file
from tests.support.spark import SESSION

KEY, WHOLE, GAIN = "spark.trial.steps", 30_000_000, 0.1
JOB = f"""{SESSION}
spark = builder.config(map=longpole.config()).getOrCreate()
steps = int(spark.sparkContext.getConf().get("{KEY}", "{WHOLE}"))
longpole.attach(spark, name=f"{{steps}} steps")
parts = spark.sparkContext.parallelize([steps // 4] * 8, 8)
parts.map(lambda count: sum(n * n % 7 for n in range(count))).sum()
"""


def wall_clock_ms(steps):
    runs = longpole.history(name=f"{steps} steps", limit=10_000)
    return median(run.baseline.wall_clock_ms for run in runs)


def steps_for_the_gain(folder):
    """Part of the wall clock is the start of Python's workers, which no setting changes."""
    for steps in (0, WHOLE) * 3:
        options = {"PYSPARK_SUBMIT_ARGS": f"--conf {KEY}={steps} pyspark-shell"}
        run_script(folder, JOB, env=os.environ | options)
    fixed_ms, whole_ms = map(wall_clock_ms, (0, WHOLE))
    return int(round(WHOLE * (1 - GAIN * whole_ms / (whole_ms - fixed_ms)), -5))


def trials(folder, label, setting, count):
    command = [sys.executable, script_file(folder, JOB)]
    for _ in range(count):
        done = shell("try", "--json", "--yes", "--conf", setting, "--", *command, timeout=600)
        (trial,) = json.loads(done.stdout)["trials"]
        print(f"{label}: {trial['verdict']}. {trial['line']}", flush=True)


def main(folder, gains=5, nulls=20):
    folder = Path(folder).resolve()
    folder.mkdir(exist_ok=True)
    os.environ["LONGPOLE_HISTORY"] = str(folder)
    if int(gains):
        steps = steps_for_the_gain(folder)
        trials(folder, "10% gain", f"{KEY}={steps}", int(gains))
        print(f"Over all runs, the gain was {1 - wall_clock_ms(steps) / wall_clock_ms(WHOLE):.1%}")
    trials(folder, "no change", "spark.trial.unused=1", int(nulls))


if __name__ == "__main__":
    main(*sys.argv[1:])
