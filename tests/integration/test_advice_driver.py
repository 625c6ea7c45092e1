"""Advice about the driver's own time, followed to the letter on real Spark."""

from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from examples.gallery.case import checksum

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.advice]


def warm(spark):
    checksum(spark.range(9).join(spark.range(9), "id"))


def test_a_long_list_becomes_a_side_of_a_join(advisor):
    def job(spark, followed):
        warm(spark)
        rows, wanted = spark.range(0, 100_000, 1, 2), list(range(0, 45_000, 3))
        if followed:
            listed = spark.createDataFrame([(n,) for n in wanted], "id long")
            return checksum(rows.join(listed, "id", "left_semi"))
        return checksum(rows.where(F.col("id").isin(wanted)))

    advisor.follow(job, "shorter_plan")


def test_rows_that_cannot_match_are_not_broadcast(advisor):
    def job(spark, followed):
        warm(spark)
        side = spark.range(0, 1_000_000, 1, 2).select(F.md5(F.hex("id")).alias("key"), "id")
        side = side.where("id < 1000") if followed else side
        keys = spark.range(0, 1000, 1, 2).select(F.md5(F.hex("id")).alias("key"))
        return checksum(keys.join(F.broadcast(side), "key"))

    slow_to_compress = {"spark.io.compression.codec": "zstd", "spark.io.compression.zstd.level": 11}
    advisor.follow(job, "broadcast_less", slow_to_compress)


def test_partitions_are_added_in_one_command(advisor, tmp_path):
    def job(spark, followed):
        warm(spark)
        spark.sql(
            "CREATE TABLE t (n INT, day INT) USING parquet PARTITIONED BY (day) LOCATION"
            f" '{tmp_path / str(followed)}'"
        )
        days = [f"PARTITION (day = {day})" for day in range(400)]
        for some in [" ".join(days)] if followed else days:
            spark.sql(f"ALTER TABLE t ADD {some}")
        return spark.sql("SHOW PARTITIONS t").count()

    advisor.follow(job, "fewer_commands")


def test_a_map_is_taken_out_of_every_jobs_closure(advisor):
    def job(spark, followed):
        return spark._jvm.Lookups.run(spark._jsc, 4, followed)

    advisor.follow(job, "lighter_jobs")


def test_folders_are_read_in_one_call(advisor, tmp_path):
    folders = [tmp_path / f"table/week={week}" for week in range(80)]
    for week, folder in enumerate(folders):
        folder.mkdir(parents=True)
        pq.write_table(pa.table({"amount": [week * 3]}), folder / "rows.parquet")

    def job(spark, followed):
        reader = spark.read.option("basePath", str(tmp_path / "table"))
        if followed:
            return checksum(reader.parquet(*map(str, folders)))
        return checksum(reduce(DataFrame.union, (reader.parquet(str(each)) for each in folders)))

    advisor.follow(job, "one_read")


def test_a_loop_over_rows_on_the_driver_is_moved_into_spark(advisor):
    def job(spark, followed):
        rows = spark.range(0, 1_600_000, 1, 8).selectExpr("id", "id % 7 day", "hex(id) name")
        if followed:
            return rows.agg(F.sum(rows.day * F.length("name"))).first()[0]
        return sum(row.day * len(row.name) for row in rows.toLocalIterator())

    advisor.follow(job, "move_driver_work")
