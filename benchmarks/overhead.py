"""What recording costs a real job, beside sparkMeasure, and the time added at start and stop.

    python -m benchmarks.overhead JOB [MINUTES]

Both cores are busy with tasks, so all that a tool does comes out of the job. Tools take turns in
shuffled order in one warm context. Each turn is a new recording, so it samples at its fastest.

A virtual machine's speed varies by more than any tool costs. The tasks' own CPU time varies with
it, so times are also given over that, and turns go on until that slowdown is known to 0.3%.
"""

import json
import math
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

import psutil
from pyspark.sql import functions as F

import longpole
from benchmarks.figures import seconds, show
from benchmarks.peers import session, spark_measure
from examples.gallery import data
from examples.hotspots.case import checksum, rows
from longpole.capture import python_functions, sessions
from tests.support.shell import run_script
from tests.support.spark import SESSION, eventually

WARM_UP_ROUNDS, LEAST_ROUNDS, WANTED_ERROR = 3, 30, 0.29
STEADY = " for each second of the tasks' CPU time"
TASKS = "Executor task .*"
THREADS = {
    "listener": "spark-listener-group-(shared|longpole)",
    "scheduler": "dag-scheduler-event-loop",
    "sampler and journal": "longpole-.*",
}
TPCH = (
    """select l_returnflag, l_linestatus, sum(l_quantity), avg(l_discount), count(*),
       sum(l_extendedprice) from lineitem
       where l_shipdate <= date '1998-09-02' group by 1, 2 order by 1, 2""",
    """select l_orderkey, sum(l_extendedprice * (1 - l_discount)) revenue, o_orderdate
       from customer join orders on c_custkey = o_custkey join lineitem on l_orderkey = o_orderkey
       where c_mktsegment = 'BUILDING' and o_orderdate < date '1995-03-15'
       and l_shipdate > date '1995-03-15' group by 1, 3 order by 2 desc limit 10""",
    """select sum(l_extendedprice * l_discount) from lineitem where year(l_shipdate) = 1994
       and l_discount between 0.05 and 0.07 and l_quantity < 24""",
)
TIMED_START = """
from longpole.capture import sessions
record, took = sessions.record, []
def timed(*arguments):
    began = time.perf_counter()
    record(*arguments)
    took.append(time.perf_counter() - began)
sessions.record = timed
began = time.perf_counter()
line = longpole.config()
took.append(time.perf_counter() - began)
spark = builder.config(map=line).getOrCreate()
spark.range(1000).selectExpr("id % 3").distinct().collect()
began = time.perf_counter()
sessions.current().finish()
print(sum(took) * 1000, (time.perf_counter() - began) * 1000)
"""


def tpch(spark):
    """TPC-H queries 1, 3 and 6 at scale 0.5, twice"""
    for table in ("customer", "orders", "lineitem"):
        spark.read.parquet(f"{data.tpch(0.5, 'parquet')}/{table}").createTempView(table)
    return lambda: [spark.sql(query).collect() for query in TPCH * 2]


def tiny_tasks(spark):
    """12,000 tiny tasks"""
    return lambda: spark._jvm.Jobs.tiny(spark._jsc, 6, 2000)


def python_udf(spark):
    """A Python UDF on 800,000 rows"""

    def digits(text):
        return sum(c.isdigit() for word in json.loads(json.dumps(text.split())) for c in word)

    return lambda: checksum(
        rows(spark, 800_000).select(F.udf(digits, "long", useArrow=False)("text"))
    )


@contextmanager
def plain(spark):
    yield


@contextmanager
def peer(spark):
    metrics = spark_measure(spark)
    yield
    metrics.remove_listener()


@contextmanager
def recorded(spark, profile=True):
    longpole.attach(spark, profile=profile)
    recording = sessions.current()
    recording.snapshot()
    eventually(lambda: recording.saver.written)  # What a start costs is measured apart.
    yield
    recording.finish()
    # A context is recorded once, as a rule.
    for name in (sessions._MARK, python_functions.PREFIXER, "stop"):
        delattr(spark.sparkContext, name)


JOBS = {job.__name__: job for job in (tpch, tiny_tasks, python_udf)}
TOOLS = {
    "plain": plain,
    "sparkMeasure": peer,
    "Longpole without sampling": partial(recorded, profile=False),
    "Longpole": recorded,
}


def _cpu_seconds(spark):
    """In all, and in the threads to which a tool can add work."""
    parts = Counter(
        {name: spark._jvm.Storm.threadSeconds(names) for name, names in THREADS.items()}
    )
    parts["Python"], parts["tasks"] = time.process_time(), spark._jvm.Storm.threadSeconds(TASKS)
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess, OSError):
            parts["cpu"] += sum(process.cpu_times()[:4])
            if process.ppid() != os.getpid() != process.pid:  # A worker's own thread runs tasks.
                own = Path(f"/proc/{process.pid}/schedstat").read_text()
                parts["tasks"] += int(own.split()[0]) / 1e9 * process.name().startswith("python")
    return parts


def _measure(spark, work, tool):
    with TOOLS[tool](spark):
        before = _cpu_seconds(spark)
        clock = seconds(work)
        spent = _cpu_seconds(spark)
    spent.subtract(before)
    spent["clock"] = clock
    return dict(spent) | {name + STEADY: spent[name] / spent["tasks"] for name in ("clock", "cpu")}


def _slowdown(runs, plain, measure):
    """In percent, with its standard error. The tenth of the pairs at each end are pulled in."""
    logs = sorted(math.log(a[measure] / b[measure]) for a, b in zip(runs, plain, strict=True))
    cut = len(logs) // 10
    kept = logs[cut : len(logs) - cut]
    spread = stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    return 100 * math.expm1(fmean(kept)), 100 * spread * math.sqrt(len(logs)) / len(kept)


def compare(name, minutes=10):
    spark, order, runs = session(), random.Random(0), defaultdict(list)
    work = JOBS[name](spark)
    tools = [tool for tool in TOOLS if name != "python_udf" or tool in ("plain", "Longpole")]
    for tool in tools * WARM_UP_ROUNDS:
        _measure(spark, work, tool)
    deadline, error = time.monotonic() + 60 * float(minutes), math.inf
    while error > WANTED_ERROR and time.monotonic() < deadline:
        for tool in order.sample(tools, len(tools)):
            runs[tool].append(_measure(spark, work, tool))
        if len(runs["plain"]) >= LEAST_ROUNDS:
            error = max(_slowdown(runs[tool], runs["plain"], "clock" + STEADY)[1] for tool in tools)
    base = runs["plain"]
    show(f"{JOBS[name].__doc__}, {len(base)} rounds, plain", [run["clock"] for run in base], " s")
    for tool in tools[1:]:
        print(f"  {tool}")
        for measure in ("clock", "cpu", "clock" + STEADY, "cpu" + STEADY):
            print(
                "    {}: {:+.2f}% ± {:.2f}".format(measure, *_slowdown(runs[tool], base, measure))
            )
        for part in (*THREADS, "Python"):
            added = fmean(run[part] for run in runs[tool]) - fmean(run[part] for run in base)
            print(f"    {part}: {added / fmean(run['cpu'] for run in base):+.2%} of the CPU time")


def udf_profiler():
    spark = session()
    work = python_udf(spark)
    alone = min(seconds(work) for _ in range(3))
    spark.conf.set("spark.sql.pyspark.udf.profiler", "perf")
    show("With PySpark's own profiler, that UDF takes", [seconds(work) / alone], " times as long")


def start_and_stop():
    with tempfile.TemporaryDirectory() as folder:
        outputs = [run_script(Path(folder), SESSION + TIMED_START).stdout.split() for _ in range(5)]
    show("Added before the first job", [float(output[0]) for output in outputs], " ms")
    show("Added at exit", [float(output[1]) for output in outputs], " ms")


if __name__ == "__main__":
    compare(*sys.argv[1:])
