"""A few tasks hold a stage up: by their share of the data, or by what their rows cost."""

import hashlib
import time

from pyspark.sql import functions as F

from . import data
from .case import NO_AQE, NO_BROADCAST, PARTITIONS, case, checksum, costing, held_out, slowly


def _orders(spark, hot_value, rows=4000):
    """Half of them have one customer."""
    customer = F.when(F.col("id") % 2 == 0, F.lit(hot_value)).otherwise(F.col("id"))
    return spark.range(0, rows, 1, 16).withColumn("customer", customer.cast("long"))


def _customers(spark, rows=4000):
    return spark.range(0, rows, 1, 4).select(F.col("id").alias("customer"), F.lit(1).alias("tier"))


@case("data_skew", "local[16]", NO_AQE | {PARTITIONS: "32"})
def hot_key_repartition(spark, fixed):
    """Rows are partitioned by a key that half of them share. Fix: add a salt."""
    keys = ["customer", F.pmod(F.hash("id"), F.lit(64))] if fixed else ["customer"]
    return checksum(_orders(spark, 7).repartition(*keys).select(costing(4)))


@case("data_skew", "local[8]", NO_AQE | NO_BROADCAST | {PARTITIONS: "24"})
def hot_key_join(spark, fixed):
    """A shuffled join on a hot key. Fix: broadcast the small side."""
    customers = F.broadcast(_customers(spark)) if fixed else _customers(spark)
    return checksum(_orders(spark, 7).join(customers, "customer").select(costing(4), "tier"))


@case("data_skew", "local[16]", NO_AQE | {PARTITIONS: "32"})
def null_keys_outer_join(spark, fixed):
    """Null keys meet in one task of a full outer join. Fix: set them aside, and keep them."""
    orders = _orders(spark, None)
    if fixed:
        known = orders.where("customer is not null").join(_customers(spark), "customer", "full")
        joined = known.unionByName(orders.where("customer is null"), allowMissingColumns=True)
    else:
        joined = orders.join(_customers(spark), "customer", "full")
    return checksum(joined.select(costing(F.when(F.col("id").isNull(), 0).otherwise(4)), "tier"))


@case(
    "data_skew",
    "local[16]",
    NO_BROADCAST
    | {
        PARTITIONS: "32",
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "1k",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
    },
    by_setting=True,
)
def skew_below_aqe_threshold(spark):
    """AQE would split the hot partition, were it not under the size threshold."""
    orders = _orders(spark, 7).withColumn("note", F.sha2(F.col("id").cast("string"), 512))
    return checksum(orders.join(_customers(spark), "customer").select(costing(4), "note"))


@case("data_skew", "local[8]")
def hot_key_rdd(spark, fixed):
    """groupByKey gathers a hot key. Fix: salt it, and merge the partial sums."""

    def total(values):
        time.sleep(0.002 * len(values))
        return sum(values)

    pairs = spark.sparkContext.parallelize(range(8000), 8).map(lambda n: (n % 2 and n // 2, n))
    if not fixed:
        return sum(map(hash, pairs.groupByKey(16).mapValues(total).collect()))
    salted = pairs.map(lambda pair: ((pair[0], pair[1] // 2 % 64), pair[1]))
    parts = salted.groupByKey(16).mapValues(total).map(lambda pair: (pair[0][0], pair[1]))
    return sum(map(hash, parts.reduceByKey(int.__add__, 8).collect()))


@case("data_skew", "local[16]")
def one_huge_file(spark, fixed):
    """One gzip file of sixteen holds most rows. Fix: repartition after the read."""
    rows = spark.read.csv(data.gzipped(2000, *[100] * 15), "id long")
    return checksum((rows.repartition(48) if fixed else rows).select(costing(4)))


@case("work_skew", "local[16]")
def costly_rows_together(spark, fixed):
    """The rows of one partition each cost twenty times more. Fix: spread them."""

    def work(row):
        time.sleep(0.08 if 500 <= row.id < 600 else 0.004)
        return row.id

    rows = spark.range(0, 3200, 1, 32)
    return (rows.repartition(48) if fixed else rows).rdd.map(work).sum()


@case("work_skew", "local[8]")
def amplifying_join(spark, fixed):
    """A few keys match forty rows each. Fix: repartition, so that they do not share a task."""
    matches = spark.range(2400).select((F.col("id") % 60).alias("id"), F.col("id").alias("match"))
    rows = spark.range(0, 960, 1, 16)
    joined = (rows.repartition(24) if fixed else rows).join(F.broadcast(matches), "id", "left")
    return checksum(joined.select(costing(3), "match"))


@case("work_skew", "local[4]")
def costly_rows_each_day(spark, fixed):
    """A daily loop whose UDF is slow on each day's last rows. Fix: spread them."""
    udf = F.udf(lambda n: slowly(0.05 if n % 1000 >= 420 else 0.001)(n), "long", useArrow=False)
    days = (spark.range(1000 * day, 1000 * day + 480, 1, 8) for day in range(3))
    return [checksum((day.repartition(12) if fixed else day).select(udf("id"))) for day in days]


@held_out("data_skew", "local[4]")
def hot_key_under_default_settings(spark, fixed):
    """AQE merges all but the hot partition, whose Python work is real. Fix: repartition(12)."""

    def digest(rows):
        for row in rows:
            yield hashlib.pbkdf2_hmac("sha1", str(row.id).encode(), b"", 60)[0]

    key = F.when(F.col("id") % 10 < 8, 0).otherwise(F.col("id"))
    rows = spark.range(0, 400_000, 1, 4).select("id", key.alias("k"))
    return rows.repartition(*([12] if fixed else [12, "k"])).rdd.mapPartitions(digest).sum()


@held_out("work_skew", "local[8]")
def one_partition_calls_a_slow_service(spark, fixed):
    """Of eight equal partitions, one has rows that need a look-up. Fix: spread them."""
    rows = spark.sparkContext.parallelize(range(800), 8)
    rows = rows.keyBy(abs).partitionBy(24).values() if fixed else rows
    return rows.map(lambda n: slowly(0.1 if 300 <= n < 400 else 0.005)(n)).sum()
