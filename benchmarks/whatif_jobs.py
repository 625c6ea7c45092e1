"""The jobs that whatif_accuracy.py records. Sleeping tasks let two cores show wide shapes."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from operator import add

from pyspark.sql import functions as F

from examples.gallery import data


def lognormal(seed, count, median, sigma):
    draw = random.Random(seed)
    return [median * draw.lognormvariate(0, sigma) for _ in range(count)]


def sleeping_rdd(spark, seconds):
    """One Python task for each duration."""
    tasks = spark.sparkContext.parallelize(list(enumerate(seconds)), len(seconds))
    return tasks.map(lambda task: (task[0], time.sleep(task[1]) or 1))


def then_sleep(rdd, seconds):
    """A shuffle, then one Python task for each duration."""
    return rdd.partitionBy(len(seconds), int).mapPartitionsWithIndex(
        lambda index, rows: time.sleep(seconds[index]) or rows
    )


def slept(frame, seconds):
    """Sleeps in the JVM on the rows whose ids index `seconds`."""
    ms = F.array(*(F.lit(int(s * 1000)).cast("long") for s in seconds))[F.col("id").cast("int")]
    nap = F.java_method(F.lit("java.lang.Thread"), F.lit("sleep"), ms)
    return frame.withColumn("nap", nap)


def sleeping_frame(spark, seconds):
    return slept(spark.range(0, len(seconds), 1, len(seconds)), seconds)


def consume(frame):
    frame.write.format("noop").mode("overwrite").save()


def warm_up(spark, slots):
    """Starting a Python worker takes 0.3 s of CPU, and here sixteen would share two cores."""
    then_sleep(sleeping_rdd(spark, [0.3] * slots), [0.3] * slots).count()
    for _ in range(3):
        frame = sleeping_frame(spark, [0] * 32)
        consume(frame.join(frame.hint("merge"), "id").join(frame.hint("broadcast"), "id"))


def long_tail(spark):
    sleeping_rdd(spark, [0.4] * 30 + [4.0] + [0.4] * 9).count()
    sleeping_rdd(spark, lognormal(1, 20, 0.3, 0.7)).count()


def branches(spark):
    left = then_sleep(sleeping_rdd(spark, [1.5] * 3), [1.0] * 4).partitionBy(2)
    right = sleeping_rdd(spark, lognormal(2, 30, 0.4, 0.4)).partitionBy(3)
    then_sleep(left.union(right), [0.6] * 6).count()


def driver_gaps(spark):
    for count, seconds in ((20, 0.5), (5, 1.0), (36, 0.25)):
        consume(sleeping_frame(spark, [seconds] * count))
        time.sleep(0.8)


def adaptive_join(spark):
    facts = sleeping_frame(spark, lognormal(3, 32, 0.4, 0.5))
    other = sleeping_frame(spark, [2.0, 0.5, 0.5]).withColumnRenamed("nap", "other")
    small = sleeping_frame(spark, [0.7] * 4).withColumnRenamed("nap", "small")
    joined = facts.join(F.broadcast(small), "id", "left").join(other.hint("merge"), "id", "left")
    consume(slept(joined.withColumnRenamed("nap", "first").repartition(12), [0.2] * 32))


def threads(spark):
    def chain(stages):
        for seconds in stages:
            consume(sleeping_frame(spark, seconds))
            time.sleep(0.2)

    chains = [[[1.2] * 2] * 3, [[0.3] * 24, [0.5] * 10], [[2.5, 0.4, 0.4, 0.4]]]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(chain, chains))
    consume(sleeping_frame(spark, [0.4] * 9))


def iterations(spark):
    for step in range(5):
        sleeping_rdd(spark, lognormal(10 + step, 11, 0.35, 0.5)).reduceByKey(add, 2).collect()
        time.sleep(0.3)


def star_query(spark):
    frame = sleeping_frame(spark, [0.35] * 17 + [3.0] + [0.35] * 18)
    for n, seconds in enumerate(([1.4], [0.5] * 7, [0.9] * 3)):
        side = sleeping_frame(spark, seconds).withColumnRenamed("nap", f"side{n}")
        frame = frame.join(side.hint("merge" if n else "broadcast"), "id", "left")
    frame.collect()
    time.sleep(1.0)
    consume(sleeping_frame(spark, [0.6] * 5))


def diamond(spark):
    source = sleeping_rdd(spark, lognormal(20, 18, 0.4, 0.3))
    narrow = then_sleep(then_sleep(source, [1.6, 0.8]), [0.9] * 3)
    wide = then_sleep(source, lognormal(21, 26, 0.3, 0.9))
    narrow.partitionBy(4).union(wide.partitionBy(5)).reduceByKey(add, 3).collect()


def table_pool(spark):
    sizes = (3, 19, 6, 1, 12, 8)
    tables = [lognormal(30 + n, count, 0.45, 0.6) for n, count in enumerate(sizes)]
    consume(sleeping_frame(spark, [0.8]))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda seconds: consume(sleeping_frame(spark, seconds)), tables))
    time.sleep(0.7)
    consume(sleeping_frame(spark, [0.3] * 10))


def _napping(lines):
    nap = F.java_method(F.lit("java.lang.Thread"), F.lit("sleep"), F.lit(8).cast("long"))
    consume(lines.withColumn("nap", nap))


def one_large_file(spark):
    _napping(spark.read.text(data.long_lines(1)))


def many_files(spark):
    _napping(spark.read.text(data.long_lines(48)))


def merged_shuffle(spark):
    _napping(spark.read.text(data.long_lines(1)).repartition("value"))


def hashing(spark):
    rows = spark.range(0, 6_000_000, 1, 12).select(
        F.sha2(F.col("id").cast("string"), 512).alias("h")
    )
    rows.groupBy(F.substring("h", 1, 3)).count().collect()


def python_loops(spark):
    sizes = [5_000_000] * 9 + [25_000_000]
    spark.sparkContext.parallelize(sizes, 10).map(lambda n: sum(i * i for i in range(n))).collect()


def sorting(spark):
    consume(spark.range(0, 5_000_000, 1, 8).select(F.xxhash64("id").alias("k"), "id").sort("k"))


def tpch_q1(spark):
    price = F.col("l_extendedprice") * (1 - F.col("l_discount"))
    lines = spark.table("lineitem").where("l_shipdate <= date '1998-09-02'")
    lines.groupBy("l_returnflag", "l_linestatus").agg(
        F.sum("l_quantity"),
        F.sum("l_extendedprice"),
        F.sum(price),
        F.sum(price * (1 + F.col("l_tax"))),
        *map(F.avg, ("l_quantity", "l_extendedprice", "l_discount")),
        F.count("*"),
    ).sort("l_returnflag", "l_linestatus").collect()


def tpch_q3(spark):
    customers = spark.table("customer").where("c_mktsegment = 'BUILDING'")
    orders = spark.table("orders").where("o_orderdate < date '1995-03-15'")
    lines = spark.table("lineitem").where("l_shipdate > date '1995-03-15'")
    joined = customers.join(orders, F.expr("c_custkey = o_custkey")).join(
        lines, F.expr("l_orderkey = o_orderkey")
    )
    joined.groupBy("l_orderkey", "o_orderdate", "o_shippriority").agg(
        F.expr("sum(l_extendedprice * (1 - l_discount)) as revenue")
    ).sort(F.desc("revenue"), "o_orderdate").limit(10).collect()


def tpch_q18(spark):
    lines = spark.table("lineitem")
    large = lines.groupBy(F.col("l_orderkey").alias("key")).agg(F.sum("l_quantity").alias("total"))
    orders = spark.table("orders").join(
        large.where("total > 300"), F.expr("key = o_orderkey"), "semi"
    )
    joined = orders.join(spark.table("customer"), F.expr("c_custkey = o_custkey")).join(
        lines, F.expr("l_orderkey = o_orderkey")
    )
    joined.groupBy("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice").agg(
        F.sum("l_quantity")
    ).sort(F.desc("o_totalprice"), "o_orderdate").limit(100).collect()


SUITES = {
    "development": (long_tail, branches, driver_gaps, adaptive_join, threads),
    "held_out": (iterations, star_query, diamond, table_pool),
    "on_cluster": (branches, star_query),
    "cold_start": (long_tail, driver_gaps, adaptive_join, threads),
    "split_anew": (one_large_file, many_files, merged_shuffle),
    "cpu_bound": (hashing, python_loops, sorting, tpch_q1, tpch_q3, tpch_q18),
}
