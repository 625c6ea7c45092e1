"""Spill, garbage collection and the cost of turning objects into bytes."""

from pyspark.sql import Window
from pyspark.sql import functions as F

from .case import NO_AQE, PARTITIONS, case, checksum, held_out

# Spark manages only this much of the heap, as if the executor were small.
SMALL_EXECUTOR = {"spark.testing.memory": str(64 << 20), "spark.testing.reservedMemory": "0"}
AS_ON_EMR = {"spark.executor.defaultJavaOptions": "-XX:+UseParallelGC"}


def _wide_rows(spark, rows):
    text = F.repeat(F.hex(F.xxhash64("id")), 12)
    return spark.range(0, rows, 1, 4).select(F.hash("id").alias("k"), text.alias("text"))


@case("spill", "local[2]", SMALL_EXECUTOR | NO_AQE | {PARTITIONS: "4"}, by_setting=True)
def sort_spills(spark):
    """Every task of a window sorts more than fits."""
    by_bucket = Window.partitionBy(F.col("k") % 1000).orderBy("k", "text")
    return checksum(_wide_rows(spark, 6_000_000).withColumn("n", F.row_number().over(by_bucket)))


@case("spill", "local[2]", SMALL_EXECUTOR | NO_AQE | {PARTITIONS: "2"}, by_setting=True)
def aggregate_spills(spark):
    """A hash aggregation outgrows memory and falls back to sorting."""
    rows = spark.range(0, 14_000_000, 1, 4).select(F.xxhash64("id").alias("k"))
    return checksum(rows.repartition("k").groupBy("k").count())


def _jvm_rows(spark, rows, partitions=4):
    """An RDD of JVM objects, as Scala and Java jobs have."""
    columns = ["id", "cast(id as string) a", "id * 1.5d b", "hex(id) c"]
    return spark.range(0, rows, 1, partitions).selectExpr(*columns)._jdf.toJavaRDD()


def _heap_of(size):
    """Jobs this short end before the first heartbeat, which is what samples the heap's peak."""
    return {"spark.executor.memory": size, "spark.executor.metrics.pollingInterval": "100ms"}


@case("gc", "local-cluster[1,2,4096]", _heap_of("700m"))
def heap_nearly_full(spark, fixed):
    """Each task holds its whole partition as objects. Fix: go through the rows one by one."""
    rows = _jvm_rows(spark, 24_000_000, 20)
    return rows.count() if fixed else 1_200_000 * rows.glom().count()


@case(
    "gc",
    "local-cluster[1,2,2048]",
    {
        "spark.executor.memory": "2g",
        "spark.executor.extraJavaOptions": "-XX:+UseSerialGC -Xmn2m",
    },
    by_setting=True,
)
def tiny_young_generation(spark):
    """Old JVM options leave 2 MB for a query that makes many short-lived strings."""
    words = F.split(F.repeat(F.concat(F.hex("id"), F.lit(" ")), 12), " ")
    return checksum(spark.range(0, 24_000_000, 1, 12).select(F.array_join(F.reverse(words), "-")))


@case("gc", "local-cluster[1,2,4096]", _heap_of("900m") | AS_ON_EMR, by_setting=True)
def cache_crowds_the_heap(spark):
    """Cached objects take half the heap, and the next job's partitions most of the rest."""
    cached = _jvm_rows(spark, 1_600_000, 8).cache()
    return cached.count(), _jvm_rows(spark, 16_000_000, 16).glom().count(), cached.count()


@held_out("gc", "local[2]")
def library_calls_gc(spark, fixed):
    """A library asks for a full collection every so many rows. Fix: stop it."""
    collect = F.reflect(F.lit("java.lang.System"), F.lit("nanoTime" if fixed else "gc"))
    nudged = F.when(F.col("id") % 50_000 == 0, F.length(collect) * 0).otherwise(0)
    rows = spark.range(0, 6_000_000, 1, 12)
    return checksum(rows.select(F.md5(F.hex("id")), F.coalesce(nudged, F.lit(0))))


@case("spill", "local[2]", NO_AQE | {PARTITIONS: "8"})
def spill_forced_by_a_setting(spark, fixed):
    """Leftover settings spill a window every 2,000 rows. Fix: remove them."""
    if not fixed:
        spark.conf.set("spark.sql.windowExec.buffer.spill.threshold", 2000)
        spark.conf.set("spark.sql.windowExec.buffer.in.memory.threshold", 2000)
    rows = spark.range(0, 6_000_000, 1, 8).withColumn("k", F.col("id") % 200)
    return checksum(rows.withColumn("n", F.sum("id").over(Window.partitionBy("k"))))


@held_out("serialization", "local[2]", by_setting=True)
def java_serialized_cache(spark):
    """An RDD of JVM objects is cached in serialized form, and read four times."""
    level = spark._jvm.org.apache.spark.storage.StorageLevel.MEMORY_ONLY_SER()
    numbers = spark.range(0, 8_000_000, 1, 4)._jdf.toJavaRDD().persist(level)
    return [numbers.count() for _ in range(5)]


@case("serialization", "local[2]", by_setting=True)
def java_serialized_shuffle(spark):
    """An RDD of JVM objects is shuffled under Java serialization."""
    return spark.range(0, 12_000_000, 1, 4)._jdf.toJavaRDD().repartition(4).count()


@case("serialization", "local[2]")
def list_in_every_task(spark, fixed):
    """A long IN list travels in each task's closure. Fix: broadcast it."""
    rows, wanted = spark.range(0, 40_000_000, 1, 360), range(0, 420_000, 7)
    if fixed:
        ids = spark.range(wanted.start, wanted.stop, wanted.step)
        return checksum(rows.join(F.broadcast(ids), "id", "semi"))
    return checksum(rows.where(f"id in ({', '.join(f'{n}L' for n in wanted)})"))
