"""Small files, and waiting for disks and the network."""

from pyspark.sql import functions as F

from . import data
from .case import NO_AQE, PARTITIONS, case, checksum


@case("small_files", "local[2]")
def small_parquet_files(spark, fixed):
    """A table of 3,000 tiny files. Fix: compact it."""
    return checksum(spark.read.parquet(data.parquet_files(2 if fixed else 3000, 600_000)))


@case("small_files", "local[4]")
def small_json_files(spark, fixed):
    """Thousands of JSON files, listed one by one and read for their schema. Fix: compact them."""
    return checksum(spark.read.json(data.json_files(4 if fixed else 2000, 40_000) + "/*.json"))


@case("small_files", "local[2]")
def file_per_task_and_folder(spark, fixed):
    """Every task writes to every folder. Fix: repartition by the folder's column first."""
    rows, path = spark.range(0, 200_000, 1, 24).withColumn("shop", F.col("id") % 30), "shops"
    path = data.scratch(path)
    (rows.repartition("shop") if fixed else rows).write.partitionBy("shop").parquet(path)
    return _rows_in(path)


def _rows_in(path):
    from pyarrow.dataset import dataset

    return dataset(path, partitioning="hive").count_rows()


@case("io_wait", "local[2]", NO_AQE, by_setting=True)
def shuffle_file_per_reducer(spark):
    """Each map task writes 200 small files and then joins them."""
    return checksum(spark.range(0, 7_000_000, 1, 350).repartition("id"))


@case(
    "io_wait",
    "local-cluster[2,1,1024]",
    NO_AQE
    | {
        PARTITIONS: "40",
        "spark.reducer.maxSizeInFlight": "1m",
        "spark.reducer.maxBlocksInFlightPerAddress": "1",
        "spark.shuffle.readHostLocalDisk": "false",
        "spark.shuffle.sort.bypassMergeThreshold": "0",
    },
    by_setting=True,
)
def one_block_at_a_time(spark):
    """Reducers may fetch only one shuffle block at a time."""
    rows = spark.range(0, 1_000_000, 1, 200).repartition(120, "id").rdd
    return rows._jrdd.count()


@case("io_wait", "local[2]", NO_AQE | {"spark.shuffle.sync": "true"}, by_setting=True)
def shuffle_files_synced(spark):
    """Every shuffle file is forced to the disk."""
    return checksum(spark.range(0, 2_000_000, 1, 240).repartition(100, "id"))
