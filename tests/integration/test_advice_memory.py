"""Advice to a job that ran out of memory, followed to the letter on real Spark."""

import json
import os

import pytest
from pyspark.sql import functions as F

import longpole
from longpole.analysis.findings import diagnose
from tests.support.advice import advised
from tests.support.shell import run_script
from tests.support.spark import SESSION

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.advice]

SMALL = {"spark.executor.memory": "512m", "spark.task.maxFailures": "1"}
ONE_EXECUTOR = "local-cluster[1,1,1024]"


def wide(spark, rows):
    return spark.range(0, rows, 1, 2).select("id", F.repeat(F.md5(F.hex("id")), 8).alias("text"))


def test_rows_are_aggregated_and_not_collected(advisor):
    def job(spark, followed):
        lengths = wide(spark, 200_000).select(F.length("text"), "text")
        if followed:
            return lengths.agg(F.sum(lengths[0])).first()[0]
        return sum(row[0] for row in lengths.collect())

    advisor.follow(
        job, "collect_less", {"spark.driver.maxResultSize": "2m"}, expected=256 * 200_000
    )


@pytest.mark.harm
def test_a_side_that_must_be_broadcast_is_made_smaller(advisor):
    def job(spark, followed):
        side = wide(spark, 200_000)
        side = side.where("id < 10") if followed else side
        limits = spark.range(10).toDF("limit")
        joined = limits.join(F.broadcast(side), F.col("id") < F.col("limit"))
        return joined.agg(F.sum(F.length("text"))).first()[0]

    advisor.follow(
        job, "smaller_broadcast", {"spark.driver.maxResultSize": "2m"}, expected=256 * 45
    )


def test_a_hash_join_that_does_not_fit_becomes_a_merge_join(advisor):
    def job(spark, followed):
        side = wide(spark, 700_000).hint("merge" if followed else "shuffle_hash")
        return spark.range(700_000).join(side, "id").agg(F.sum(F.length("text"))).first()[0]

    settings = SMALL | {"spark.sql.shuffle.partitions": "1", "spark.sql.adaptive.enabled": "false"}
    advisor.follow(job, "merge_join", settings, ONE_EXECUTOR, expected=256 * 700_000)


def test_direct_memory_is_raised(advisor):
    def job(spark, followed):
        same = wide(spark, 40_000).select(F.repeat("text", 16).alias("text"))
        return same.mapInArrow(lambda batches: batches, same.schema).count()

    def limit(size):
        return {"spark.executor.extraJavaOptions": f"-XX:MaxDirectMemorySize={size}"}

    settings = SMALL | limit("40m") | {"spark.network.maxRemoteBlockSizeFetchToMem": "8m"}
    advisor.follow(job, "native_memory", settings, ONE_EXECUTOR, 40_000, limit("512m"))


def test_python_is_given_smaller_batches(advisor):
    def job(spark, followed):
        def squares(batches):
            for batch in batches:
                bytearray(len(batch) ** 2 * 100)  # as a table of all pairs would take
                yield batch

        return spark.range(0, 20_000, 1, 1).mapInArrow(squares, "id long").count()

    settings = {"spark.executor.pyspark.memory": "4g"}
    smaller = {"spark.sql.execution.arrow.maxRecordsPerBatch": "500"}
    advisor.follow(job, "hold_less_in_python", settings, expected=20_000, then_settings=smaller)


GLOM = """
spark = builder.config(map=longpole.config()).getOrCreate()
print(spark.range(0, 14_000_000, 1, 1)._jdf.toJavaRDD().glom().count())
"""


def test_a_drivers_heap_is_doubled(tmp_path):
    def run(heap, status):
        options = {"PYSPARK_SUBMIT_ARGS": f"--conf spark.driver.memory={heap} pyspark-shell"}
        return run_script(tmp_path, SESSION + GLOM, status=status, env=os.environ | options)

    run("480m", status=1)
    finding = diagnose(longpole.load("script")).findings[0]
    assert (finding.fatal, advised(finding)) == (True, {"spark.driver.memory": "960m"})
    assert json.loads(run("960m", status=0).stdout) == 1
