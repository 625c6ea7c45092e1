"""Executors that are slow or lost, and tasks that fail."""

import os
import signal
import time
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import functions as F

from . import data
from .case import case, checksum, slowly


def executor_id():
    """A local cluster gives each executor a working folder named for it."""
    return os.path.basename(os.getcwd())


def slow_on(executor, factor, seconds):
    def work(value):
        time.sleep(seconds * (factor if executor_id() == executor else 1))
        return value

    return work


@case("slow_host", "local-cluster[3,2,1024]")
def one_slow_executor(spark, fixed):
    """One executor of three is twelve times slower. Fix: replace it."""
    work = slow_on(None if fixed else "1", 12, 0.05)
    return spark.sparkContext.parallelize(range(240), 24).map(work).sum()


@case("slow_host", "local-cluster[2,4,1024]")
def slow_executor_many_waves(spark, fixed):
    """One executor of two is five times slower, and there is no tail. Fix: replace it."""
    udf = F.udf(slow_on(None if fixed else "0", 5, 0.04), "long", useArrow=False)
    return checksum(spark.range(0, 1280, 1, 128).select(udf("id")))


@case("failures", "local[8,4]")
def task_fails_late(spark, fixed):
    """One task fails three times, each time near its end. Fix: handle the error."""

    def work(n):
        time.sleep(2)
        if n == 5 and TaskContext.get().attemptNumber() < 3 and not fixed:
            raise ConnectionError("the rate service hung up")
        return n

    return spark.sparkContext.parallelize(range(8), 8).map(work).sum()


@case("failures", "local[4,4]")
def every_task_retries(spark, fixed):
    """The first attempt of most tasks fails. Fix: handle the error."""

    def work(n):
        time.sleep(0.6)
        if n % 4 and TaskContext.get().attemptNumber() == 0 and not fixed:
            raise ValueError(f"token {n} has expired")
        return n

    udf = F.udf(work, "long", useArrow=False)
    return checksum(spark.range(0, 32, 1, 32).select(udf("id")))


@case("failures", "local-cluster[2,2,1024]")
def executor_dies(spark, fixed):
    """An executor is killed, and its shuffle files go with it. Fix: remove what killed it."""

    already_killed = Path(data.scratch(f"killed-{spark.sparkContext.applicationId}"))

    def reduce(pairs):
        time.sleep(0.5)
        if TaskContext.get().partitionId() == 2 and not already_killed.exists() and not fixed:
            already_killed.touch()
            daemon = os.getppid()
            with open(f"/proc/{daemon}/stat") as status:
                os.kill(int(status.read().rpartition(")")[2].split()[1]), signal.SIGKILL)
        return [sum(value for _, value in pairs)]

    mapped = spark.sparkContext.parallelize(range(160), 16).map(slowly(0.1)).keyBy(lambda n: n)
    return mapped.partitionBy(8).mapPartitions(reduce).sum()
