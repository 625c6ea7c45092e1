"""Jobs of minutes to an hour. They sleep, so they need time and little else."""

from pyspark.sql import functions as F

from . import data
from .case import NO_AQE, NO_BROADCAST, PARTITIONS, checksum, costing, held_out


@held_out("data_skew", "local[32]", NO_AQE | NO_BROADCAST | {PARTITIONS: "96"})
def hour_with_a_hot_key(spark, fixed):
    """Clean, join, score and write, with one account in 60% of the rows. Fix: broadcast."""
    path = data.scratch("scores")
    account = F.when(F.col("id") % 5 < 3, 0).otherwise(F.col("id"))
    events = spark.range(0, 9600, 1, 96).select(costing(100).alias("id"), account.alias("account"))
    accounts = spark.range(0, 9600, 1, 4).selectExpr("id account", "id % 7 region")
    joined = events.join(F.broadcast(accounts) if fixed else accounts, "account")
    joined.select(costing(620).alias("id"), "region").write.parquet(path)
    return checksum(spark.read.parquet(path))


def _nightly(spark, writers=48):
    """Clean, total by account, and write."""
    events = spark.range(0, 9600, 1, 96).select(costing(50).alias("id"))
    totals = events.groupBy((F.col("id") % 4800).alias("id")).agg(F.sum("id").alias("total"))
    totals.write.parquet(staged := data.scratch("totals"))
    rows = spark.read.parquet(staged).repartition(writers)
    return checksum(rows.select(costing(80), "total"))


@held_out(None, "local[16]")
def nightly_job(spark):
    """A minute of even work."""
    return _nightly(spark)


@held_out("too_few_tasks", "local[16]")
def nightly_job_in_three_tasks(spark, fixed):
    """Its last step has three tasks. Fix: three for each slot."""
    return _nightly(spark, writers=48 if fixed else 3)
