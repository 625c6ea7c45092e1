"""Executors that come too late, go too soon, stay idle or are too large."""

import time

from pyspark.sql import functions as F

from .case import case, checksum, costing, held_out, slowly

DYNAMIC = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
}


@case(
    "executor_wait",
    "local-cluster[2,4,1024]",
    DYNAMIC | {"spark.dynamicAllocation.schedulerBacklogTimeout": "6s"},
    by_setting=True,
    await_executors=False,
)
def slow_ramp_up(spark):
    """Dynamic allocation starts from no executors, and is slow to ask."""
    return spark.sparkContext.parallelize(range(480), 48).map(slowly(0.1)).sum()


@held_out(
    "executor_wait",
    "local-cluster[3,3,1024]",
    DYNAMIC
    | {
        "spark.dynamicAllocation.initialExecutors": "1",
        "spark.dynamicAllocation.schedulerBacklogTimeout": "12s",
    },
    by_setting=True,
    await_executors=False,
)
def one_executor_to_begin_with(spark):
    """A query starts on one executor of three, and each of the others follows a backlog."""
    rows = spark.range(0, 5400, 1, 135).select(costing(40).alias("id"))
    return checksum(rows.groupBy((F.col("id") % 9).alias("k")).count())


@case(
    "executor_wait",
    "local-cluster[2,4,1024]",
    DYNAMIC
    | {
        "spark.dynamicAllocation.initialExecutors": "2",
        "spark.dynamicAllocation.executorIdleTimeout": "1s",
        "spark.dynamicAllocation.schedulerBacklogTimeout": "4s",
    },
    by_setting=True,
)
def given_back_between_rounds(spark):
    """Executors are released in each short pause, and must be asked for again."""
    totals = []
    for turn in range(3):
        time.sleep(1.5 * bool(turn))
        totals.append(spark.sparkContext.parallelize(range(320), 32).map(slowly(0.1)).sum())
    return totals


@case("sizing", "local-cluster[1,64,1024]")
def executors_held_after_the_work(spark, fixed):
    """64 cores stay allocated while the driver finishes alone. Fix: stop Spark first."""
    total = checksum(spark.range(0, 1_000_000, 1, 8))
    if fixed:
        spark.stop()
    else:
        time.sleep(12)
    return total


@held_out("sizing", "local-cluster[2,24,1024]", by_setting=True, await_executors=False)
def waiting_for_an_input(spark):
    """48 cores are held while the driver waits for an upstream job to finish."""
    time.sleep(30)
    return spark.sparkContext.parallelize(range(100), 1).sum()


@held_out("sizing", "local-cluster[1,10,8192]", {"spark.executor.memory": "8g"}, by_setting=True)
def heap_mostly_unused(spark):
    """A light job asks for 8 GB."""
    return checksum(spark.range(0, 6600, 1, 60).select(costing(100)))
