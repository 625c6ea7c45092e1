"""How far `longpole whatif` is from what Spark really does at another size.

    python -m benchmarks.whatif_accuracy record FOLDER [SUITE...] [--slots N...]
    python -m benchmarks.whatif_accuracy evaluate FOLDER [SUITE...] [--pairs]

Recording runs each job at each size and keeps Spark's event logs. Evaluation needs no Spark: it
predicts every size from every other, and fails if a warm, sleeping suite misses the target.
"""

import argparse
import dataclasses
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import longpole
from longpole.analysis.baseline import run_baseline

SIZES = {
    "development": (2, 4, 8, 16),
    "held_out": (2, 4, 8, 16),
    "on_cluster": (2, 4, 8, 16),
    "cold_start": (4, 8, 16),
    "split_anew": (2, 4, 8, 16),
    "cpu_bound": (1, 2),
}
JUDGED = ("development", "held_out", "on_cluster", "split_anew")
PINNED = {"spark.default.parallelism": "8", "spark.sql.shuffle.partitions": "8"}
TPCH_TABLES = ("lineitem", "orders", "customer")
TARGET_MEDIAN, TARGET_WORST = 0.04, 0.15


def session(master, logs, pinned=True):
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    # Launched apart, so that no session's settings stay behind as the JVM's system properties.
    SparkContext._ensure_initialized(conf=SparkConf().set("spark.driver.memory", "3g"))
    logs.mkdir(parents=True, exist_ok=True)
    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": logs.resolve().as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    } | (PINNED if pinned else {})
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def record(folder, suites, slots):
    """Records what the folder lacks. Suites share an application, and its warm-up, if they can."""
    from benchmarks import whatif_jobs as jobs

    def missing(*wanted):
        entries = (
            (job, folder / f"{suite}-{job.__name__}-{slots}.json")
            for suite in wanted
            if suite in suites
            for job in jobs.SUITES[suite]
        )
        return [(job, entry) for job, entry in entries if not entry.exists()]

    def timed(spark, job, entry):
        start = time.time()
        job(spark)
        window = [int(start * 1000), int(time.time() * 1000) + 1]
        entry.write_text(json.dumps({"log": spark.sparkContext.applicationId, "window": window}))

    local = f"local[{slots}]"
    cluster = f"local-cluster[2,{slots // 2},1024]"
    for master, sharing in ((local, ("development", "held_out")), (cluster, ("on_cluster",))):
        if chosen := missing(*sharing):
            with session(master, folder) as spark:
                jobs.warm_up(spark, slots)
                for job, entry in chosen:
                    timed(spark, job, entry)
    if chosen := missing("split_anew"):
        with session(local, folder, pinned=False) as spark:
            jobs.warm_up(spark, slots)
            jobs.consume(spark.read.text(jobs.data.long_lines(1)).repartition("value"))
            jobs.data.long_lines(48)
            for job, entry in chosen:
                timed(spark, job, entry)
    for job, entry in missing("cold_start"):
        with session(local, folder) as spark:
            timed(spark, job, entry)
    if chosen := missing("cpu_bound"):
        with session(local, folder) as spark:
            for table in TPCH_TABLES:
                spark.read.parquet(str(tpch(folder) / f"{table}.parquet")).createTempView(table)
            # Until the code is compiled, the JIT compiler takes the second core from the tasks.
            for job, _ in chosen * 3:
                job(spark)
            for job, entry in chosen:
                timed(spark, job, entry)


def tpch(folder):
    data = folder / "tpch"
    if not data.exists():
        program = Path(sys.executable).with_name("tpchgen-cli")
        options = ["--scale-factor", "1", "--row-group-bytes", "2000000"]
        tables = ["--tables", ",".join(TPCH_TABLES), "--output-dir", data]
        subprocess.run([program, "parquet", "--quiet", *options, *tables], check=True)
    return data


def recorded(folder, suite):
    """{job: {slots: the part of its application in which it ran}}"""
    runs = defaultdict(dict)
    for path in sorted(folder.glob(f"{suite}-*.json")):
        _, job, slots = path.stem.split("-")
        entry = json.loads(path.read_text())
        run, (start, end) = longpole.load(folder / entry["log"]), entry["window"]
        stages = [stage for stage in run.stages if start <= stage.submitted_ms <= end]
        runs[job][int(slots)] = dataclasses.replace(
            run,
            jobs=[job for job in run.jobs if start <= job.start_ms <= end],
            queries=[query for query in run.queries if start <= query.start_ms <= end],
            stages=stages,
            tasks=run.tasks.of_stages(stage.key for stage in stages),
        )
    return runs


def evaluate(folder, suite, show_pairs):
    from longpole.analysis.simulation.whatif import predict

    def line(label, errors):
        ours, divided = ([abs(pair[n]) for pair in errors] for n in (0, 1))
        figures = (statistics.median(ours), max(ours), statistics.median(divided), max(divided))
        print(f"{label:28}{len(errors):6}" + "".join(f"{figure:14.1%}" for figure in figures))
        return figures[0] <= TARGET_MEDIAN and figures[1] <= TARGET_WORST

    everything = []
    for job, runs in recorded(folder, suite).items():
        real = {slots: run_baseline(run).wall_clock_ms for slots, run in runs.items()}
        errors = []
        for had, wanted in itertools.permutations(sorted(runs), 2):
            predicted = predict(runs[had], wanted).wall_clock_ms
            errors.append(
                (predicted / real[wanted] - 1, real[had] * had / wanted / real[wanted] - 1)
            )
            if show_pairs:
                print(f"    {had:2} -> {wanted:2}: {predicted} ms, really {real[wanted]}", end="")
                print(f" ({errors[-1][0]:+.1%})")
        if errors:
            line(f"  {job}", errors)
        everything += errors
    if not everything:
        sys.exit(f"nothing of {suite} is recorded in {folder}")
    return line(suite, everything) or suite not in JUDGED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("record", "evaluate"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("suites", nargs="*", default=list(SIZES), metavar="SUITE")
    parser.add_argument("--slots", type=int, nargs="+", help="record only these sizes")
    parser.add_argument("--pairs", action="store_true", help="show every prediction")
    given = parser.parse_args()
    if given.action == "record":
        for slots in given.slots or (2, 1, 4, 8, 16):
            record(given.folder, [suite for suite in given.suites if slots in SIZES[suite]], slots)
        return
    columns = ("median", "worst", "ratio median", "ratio worst")
    print(f"{'':28}{'pairs':>6}" + "".join(f"{column:>14}" for column in columns))
    met = [evaluate(given.folder, suite, given.pairs) for suite in given.suites]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
