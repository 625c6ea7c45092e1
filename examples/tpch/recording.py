"""Runs jobs and their twins in one warmed-up JVM, each as a `run()` block."""

import hashlib
import json
import os
import time
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

import longpole

from . import lake, more_jobs, third_jobs
from .jobs import JOBS, read_csv

_SETTINGS = {
    "spark.driver.memory": "3g",
    "spark.sql.shuffle.partitions": "8",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.eventLog.enabled": "true",
    "spark.eventLog.logBlockUpdates.enabled": "true",
}


def run_name(name: str, fixed: bool) -> str:
    return f"{name}.{'fixed' if fixed else 'faulty'}"


def start(folder: Path) -> SparkSession:
    """A warm session that keeps its history and its event log in `folder`."""
    lake.prepare()
    more_jobs.prepare()
    third_jobs.prepare()
    logs = folder.resolve() / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    # Python workers import the jobs.
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[2])
    spark = (
        SparkSession.builder.master("local[2]")
        .config(map=_SETTINGS | {"spark.eventLog.dir": logs.as_uri()})
        .config(map=longpole.config("tpch", history=folder / "history"))
        .getOrCreate()
    )
    for table in lake.TABLES:
        spark.read.parquet(lake.path(table)).createTempView(table)
    _warm_up(spark)
    return spark


def record(spark: SparkSession, name: str, folder: Path) -> dict:
    """The twin runs once beforehand, so that the code which both share is warm for both."""
    JOBS[name].run(spark, True)
    spark.catalog.clearCache()
    outcome = {"fixed": _run(spark, name, fixed=True), "faulty": _run(spark, name, fixed=False)}
    (folder / f"{name}.json").write_text(json.dumps(outcome))
    return outcome


def _run(spark: SparkSession, name: str, fixed: bool) -> dict:
    job = JOBS[name]
    settings = {} if fixed else job.settings
    before = {key: spark.conf.get(key) for key in settings}
    for key, value in settings.items():
        spark.conf.set(key, value)
    try:
        with longpole.run(run_name(name, fixed)):
            began = time.perf_counter()
            result = job.run(spark, fixed)
            seconds = time.perf_counter() - began
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)
        spark.catalog.clearCache()
    return {"seconds": round(seconds, 2), "result": _digest(result)}


def _digest(result) -> str:
    if isinstance(result, Path):
        result = duckdb.read_parquet(f"{result}/**/*.parquet").fetchall()
    if isinstance(result, list):
        result = sorted(repr(tuple(row)) for row in result)
    return hashlib.sha256(repr(result).encode()).hexdigest()[:16]


def _warm_up(spark: SparkSession) -> None:
    spark.sql("""
        SELECT /*+ MERGE(orders) */ l_shipmode, s_nationkey, sum(l_quantity) FROM lineitem
        JOIN orders ON o_orderkey = l_orderkey JOIN supplier ON s_suppkey = l_suppkey
        WHERE l_returnflag = 'R' GROUP BY 1, 2""").collect()
    read_csv(spark, "items_csv", like="lineitem").take(1)
    spark.range(2, numPartitions=2).mapInPandas(lambda batches: batches, "id long").collect()
    spark.sparkContext.parallelize(range(2), 2).sum()
