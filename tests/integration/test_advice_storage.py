"""Advice about a store that is slow to answer, followed to the letter on real Spark."""

import pytest
from pyspark.sql import functions as F

from examples.gallery.case import checksum
from tests.support.advice import slow_store

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.advice]


def test_only_the_folders_that_are_needed_are_listed(advisor, tmp_path):
    for day in range(30):
        (tmp_path / f"t/day={day}").mkdir(parents=True)
        (tmp_path / f"t/day={day}/rows.csv").write_text(f"{day * 3}\n")
    table = f"slow://store{tmp_path}/t"

    def job(spark, followed):
        spark.range(1).count()
        reader = spark.read.schema("amount long").option("basePath", table)
        return reader.csv(f"{table}/day=7" if followed else table).where("day = 7").collect()

    advisor.follow(job, "list_less", slow_store(list=150))


def test_fewer_files_are_committed(advisor, tmp_path):
    def job(spark, followed):
        spark.range(1).count()
        writer = spark.range(0, 2400, 1, 2).write.option(
            "maxRecordsPerFile", 0 if followed else 100
        )
        writer.mode("overwrite").parquet(f"slow://store{tmp_path}/t")
        return checksum(spark.read.parquet(f"{tmp_path}/t"))

    advisor.follow(job, "commit_less", slow_store(rename=180))


def test_twice_the_requests_are_kept_in_flight(advisor, tmp_path):
    for n in range(16):
        (tmp_path / "t").mkdir(exist_ok=True)
        (tmp_path / f"t/{n}.txt").write_text(f"{n:01000}\n" * 3000)

    def job(spark, followed):
        spark.range(1).count()
        lines = spark.read.text(f"slow://store{tmp_path}/t")
        return lines.agg(F.sum(F.length("value"))).first()

    settings = slow_store(open=700) | {"spark.sql.files.maxPartitionBytes": "4m"}
    finding, _ = advisor.follow(job, "more_requests", settings, then_master="local[4]")
    assert "room for 4 tasks" in finding.advice
