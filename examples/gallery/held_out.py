"""Cases whose recordings played no part in writing the rules. They are scored apart."""

import time

from pyspark import TaskContext
from pyspark.sql import Window
from pyspark.sql import functions as F

from . import data
from .case import NO_AQE, NO_BROADCAST, PARTITIONS, checksum, costing, held_out, slowly
from .cluster import slow_on


@held_out(None, "local[4]")
def three_rounds(spark):
    """The same even aggregation, three times over."""
    rows = spark.range(0, 2400, 1, 8).select(costing(2).alias("id"))
    return [checksum(rows.groupBy((F.col("id") % 40).alias("k")).count()) for _ in range(3)]


@held_out(None, "local[8]")
def parallel_branches(spark):
    """Two even RDDs, joined."""
    context = spark.sparkContext
    left = context.parallelize(range(400), 16).map(slowly(0.03)).keyBy(abs)
    right = context.parallelize(range(400), 16).map(slowly(0.02)).keyBy(abs)
    return left.join(right, 16).count()


@held_out(None, "local[2]")
def tpch_order_priority(spark):
    """TPC-H orders with a late item, counted by priority."""
    orders, items = data.tpch_tables(spark, "orders", "lineitem")
    quarter = orders.where("o_orderdate between date '1993-07-01' and date '1993-09-30'")
    late = items.where("l_commitdate < l_receiptdate")
    joined = quarter.join(late, F.expr("o_orderkey = l_orderkey"), "semi")
    return checksum(joined.groupBy("o_orderpriority").count())


@held_out("data_skew", "local[4]", NO_AQE)
def hot_group_in_pandas(spark, fixed):
    """One group of 200 partitions' worth has most rows. Fix: salt it, and merge the sums."""

    def total(group):
        time.sleep(0.003 * len(group))
        return group.groupby("k", as_index=False)[["id"]].sum()

    key = F.when(F.col("id") % 5 < 3, -1).otherwise(F.col("id") % 100)
    rows = spark.range(0, 4000, 1, 4).withColumn("k", key)
    keys = ["k", F.when(F.col("k") < 0, F.pmod(F.hash("id"), F.lit(16)))] if fixed else ["k"]
    sums = rows.groupBy(*keys).applyInPandas(total, "k long, id long").collect()
    return sum(row.k * row.id for row in sums)


@held_out("data_skew", "local[8]", NO_AQE | {PARTITIONS: "16"})
def hot_window(spark, fixed):
    """A window's key is mostly one value. Fix: aggregate, and join the result back."""
    rows = spark.range(0, 3000, 1, 8).withColumn("k", F.expr("if(id % 3 > 0, 0, id)"))
    if fixed:
        sized = rows.join(F.broadcast(rows.groupBy("k").agg(F.count("*").alias("n"))), "k")
    else:
        sized = rows.withColumn("n", F.count("*").over(Window.partitionBy("k")))
    return checksum(sized.select(costing(F.least("n", F.lit(1)) * 3), "n"))


@held_out("work_skew", "local[12]", NO_BROADCAST)
def two_costly_partitions(spark, fixed):
    """The last two partitions of 36 cost fifteen times more. Fix: spread their rows."""
    rows = spark.range(0, 3600, 1, 36)
    cost = F.when(F.col("id") >= 3400, 60).otherwise(4)
    return checksum((rows.repartition(36) if fixed else rows).select(costing(cost)))


@held_out("slow_host", "local-cluster[2,2,1024]")
def slow_executor_two_stages(spark, fixed):
    """One executor of two is eight times slower, before and after a shuffle. Fix: replace it."""
    work = slow_on(None if fixed else "1", 8, 0.05)
    pairs = spark.sparkContext.parallelize(range(120), 12).map(work).keyBy(abs)
    return pairs.partitionBy(12).values().map(work).sum()


@held_out("too_few_tasks", "local[6]")
def rdd_coalesced(spark, fixed):
    """An RDD is coalesced to two partitions. Fix: repartition."""
    mapped = spark.sparkContext.parallelize(range(240), 12).map(slowly(0.06))
    return (mapped.repartition(2) if fixed else mapped.coalesce(2)).sum()


@held_out("tiny_tasks", "local[16]")
def repartition_to_thousands(spark, fixed):
    """repartition(2500) of a small frame. Fix: three for each slot."""
    return checksum(spark.range(0, 100_000, 1, 2).repartition(48 if fixed else 2500))


@held_out("driver_gap", "local[4]")
def pause_in_every_round(spark, fixed):
    """The driver sleeps after each of four queries. Fix: do not wait there."""
    sums = []
    for turn in range(4):
        sums.append(checksum(spark.range(turn, 400, 1, 8).select(costing(5))))
        time.sleep(0 if fixed else 1.5)
    return sums


@held_out("failures", "local[6,3]")
def a_few_tasks_fail_twice(spark, fixed):
    """Two tasks of the last wave fail twice. Fix: handle the error."""

    def work(rows):
        time.sleep(1.5)
        context = TaskContext.get()
        if context.partitionId() >= 10 and context.attemptNumber() < 2 and not fixed:
            raise TimeoutError("no answer")
        return rows

    return spark.sparkContext.parallelize(range(120), 12).mapPartitions(work).sum()


@held_out("small_files", "local[4]")
def small_files_filtered(spark, fixed):
    """1,500 small Parquet files under an aggregation. Fix: compact them."""
    rows = spark.read.parquet(data.parquet_files(1 if fixed else 1500, 150_000))
    return checksum(rows.where("id % 3 = 0").groupBy((F.col("id") % 10).alias("k")).count())


@held_out(
    "spill",
    "local[2]",
    NO_AQE | {PARTITIONS: "2", "spark.memory.fraction": "0.02"},
    by_setting=True,
)
def global_sort_spills(spark):
    """A global sort in two partitions, with little memory for it."""
    rows = spark.range(0, 14_000_000, 1, 4).selectExpr("xxhash64(id) k", "uuid() text")
    rows.orderBy("k").write.format("noop").mode("overwrite").save()
    return rows.count()


@held_out("plan", "local[2]", NO_BROADCAST)
def lookup_table_shuffled(spark, fixed):
    """Fifteen million rows are shuffled to meet a thousand. Fix: broadcast those."""
    facts = spark.range(0, 15_000_000, 1, 4).selectExpr("id", "id % 1000 k")
    names = spark.range(1000).selectExpr("id k", "id * 7 code")
    return checksum(facts.join(F.broadcast(names) if fixed else names, "k"))


@held_out("caching", "local[6]")
def enriched_for_three_reports(spark, fixed):
    """Three reports each repeat a costly step and its shuffle. Fix: cache it."""
    look_up = F.udf(slowly(0.025), "long", useArrow=False)
    rows = spark.range(0, 480, 1, 12).select(look_up("id").alias("code"))
    rows = rows.cache() if fixed else rows
    return [checksum(rows.groupBy((F.col("code") % n).alias("k")).count()) for n in (2, 3, 7)]
