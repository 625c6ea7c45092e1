"""Advice about settings, failures and the driver, followed to the letter on real Spark."""

import contextlib
import threading
import time

import pytest
from msgspec.structs import replace
from pyspark.sql import functions as F

import longpole
from longpole.analysis.findings import diagnose
from tests.support.advice import advised
from tests.support.findings import warm
from tests.support.runs import MB, RunBuilder
from tests.support.spark import eventually

pytestmark = [pytest.mark.spark, pytest.mark.slow]

DYNAMIC = "spark.dynamicAllocation."


def sleeping(ms):
    return F.reflect(F.lit("java.lang.Thread"), F.lit("sleep"), F.lit(ms).cast("long"))


def test_a_broadcast_is_given_time(advisor):
    def job(spark, followed):
        slow = spark.range(2, numPartitions=2).withColumn("slept", sleeping(1500))
        return len(spark.range(100).join(F.broadcast(slow), "id").collect())

    settings = {"spark.sql.broadcastTimeout": "1s", "spark.sql.adaptive.enabled": "false"}
    advisor.follow(job, "spark.sql.broadcastTimeout", settings, expected=2)


@pytest.mark.parametrize("hinted", [True, False])
def test_a_broadcast_that_is_too_large_is_stopped_whoever_chose_it(advisor, hinted):
    def job(spark, followed):
        side = spark.range(400_000).select("id", F.md5(F.hex("id")).alias("text"))
        side = side.hint("merge") if followed else F.broadcast(side) if hinted else side
        joined = spark.range(0, 2_000_000).join(side, "id", "left")
        return joined.agg(F.count("text")).first()[0]

    settings = {"spark.driver.maxResultSize": "2m", "spark.sql.autoBroadcastJoinThreshold": "1g"}
    advisor.follow(job, "no_broadcast", settings, expected=400_000)


def test_huge_groups_are_not_gathered(advisor):
    def job(spark, followed):
        text = F.repeat(F.hex("id"), 100).alias("text")
        groups = spark.range(0, 1_500_000, 1, 2).select((F.col("id") % 2).alias("k"), text)
        size = F.count("text") if followed else F.size(F.collect_list("text"))
        return sorted(row[1] for row in groups.groupBy("k").agg(size).collect())

    settings = {"spark.executor.memory": "512m", "spark.task.maxFailures": "1"}
    finding, _ = advisor.follow(
        job, "no_whole_groups", settings, "local-cluster[1,1,512]", expected=[750_000] * 2
    )
    assert (finding.facts["culprit"], finding.fatal) == ("collect_list", True)


def test_a_growing_lineage_is_cut(advisor):
    def job(spark, followed):
        df = spark.range(0, 100, 1, 1).withColumn("x", F.col("id"))
        for turn in range(20):
            step = spark.range(0, 100, 1, 1).withColumn("y", F.col("id") * turn)
            df = df.join(step, "id").select("id", (F.col("x") + F.col("y")).alias("x"))
            if followed and turn % 3 == 2:
                df = df.localCheckpoint()
            total = df.agg(F.sum("x")).collect()
        return total

    advisor.follow(job, "checkpoint")


def test_a_loop_becomes_one_action(advisor):
    def job(spark, followed):
        df = spark.range(0, 6000, 1, 1).withColumn("k", F.col("id") % 60)
        if followed:
            return dict(df.groupBy("k").agg(F.sum("id")).collect())
        return {k: df.where(F.col("k") == k).agg(F.sum("id")).collect()[0][0] for k in range(60)}

    advisor.follow(job, "one_action")


def test_calls_for_a_collection_are_not_answered_with_more_heap(advisor):
    def job(spark, followed):
        call = F.reflect(F.lit("java.lang.System"), F.lit("nanoTime" if followed else "gc"))
        calls = spark.range(0, 16, 1, 2).select(call)
        counted, deadline = len(calls.collect()), time.monotonic() + 3
        while not followed and time.monotonic() < deadline:
            calls.collect()
        return counted

    (finding,) = (f for f in advisor.run(job).findings if f.cause == "gc")
    assert finding.advice_id in ("no_explicit_gc", "fewer_collections")
    assert "gc" not in [f.cause for f in advisor.run(job, followed=True).findings]


def test_a_last_topandas_is_found_and_arrow_gives_the_same_frame(advisor):
    def job(spark, followed):
        columns = [(F.col("id") * n).alias(f"c{n}") for n in range(4)]
        frame = spark.range(0, 900_000, 1, 2).select(*columns, F.hex("id").alias("text")).toPandas()
        return frame.shape, str(frame.c1.dtype), int(frame.c3.sum()), frame.text.iloc[-1]

    arrow = "spark.sql.execution.arrow.pyspark.enabled"
    finding, _ = advisor.follow(job, arrow, {arrow: "false"})
    assert finding.outside_wall_clock and "test_advice_settings.py" in finding.location


def test_the_tasks_of_a_cancelled_job_are_interrupted(advisor):
    def job(spark, followed):
        context = spark.sparkContext

        def abandoned():
            context.setInterruptOnCancel(followed)
            with pytest.raises(Exception, match="cancelled"):
                # As an RDD, since a query asks for its tasks to be interrupted by itself.
                spark.range(0, 2, 1, 2).select(sleeping(6000))._jdf.queryExecution().toRdd().count()

        (thread := threading.Thread(target=abandoned)).start()
        eventually(context.statusTracker().getActiveStageIds)
        began = time.monotonic()
        eventually(lambda: time.monotonic() > began + 1.5)  # until the tasks are in their call
        context.cancelAllJobs()
        thread.join()
        return spark.range(0, 10, 1, 2).count()

    _, after = advisor.follow(job, "interrupt_on_cancel")
    assert "slots_held" not in [finding.kind for finding in after.findings]


def test_a_job_that_holds_the_slots_is_cancelled(advisor):
    def job(spark, followed):
        context = spark.sparkContext

        def other():
            with contextlib.suppress(Exception):
                spark.range(0, 2, 1, 2).select(sleeping(4500)).collect()

        (thread := threading.Thread(target=other)).start()
        eventually(context.statusTracker().getActiveStageIds)
        if followed:
            context.cancelAllJobs()
        with longpole.run("cell") as block:
            counted = spark.range(0, 10, 1, 2).count()
        thread.join()
        return counted, [finding.advice_id for finding in block.report().findings]

    assert advisor.run(job).result == (10, ["cancel_other_job"])
    assert advisor.run(job, followed=True).result == (10, [])


def advice_of(builder, kind):
    return next(advised(f) for f in diagnose(builder.build()).findings if f.kind == kind)


def too_many(config, **info):
    builder = RunBuilder(executors=1024, cores=4, config=config, **info)
    for _ in range(15):
        builder.stage([300] * 4)
    return advice_of(builder, "too_many_executors")


def idle_then_slowed(config):
    """Every setting that is advised for idle executors, lost ones, the shuffle and its records."""
    builder = RunBuilder(cores=1, config=config, cluster_manager="standalone").wait(3_600_000)
    builder.stage([60_000], shuffle_write_ns=40 * 10**9, stage={"name": "write"})
    builder.stage([60_000], fetch_wait_ms=40_000, stage={"name": "fetch"})
    builder.stage([60_000], shuffle_read_records=10**8, stage={"name": "records"})
    for error in ("FetchFailedException", "spot interruption"):
        failed = {"reason": ["ExceptionFailure", "Success"], "error": [error, None]}
        builder.stage([60_000] * 2, partition_index=0, task_attempt=[0, 1], **failed)
    builder.stage([60_000], gc_ms=40_000, stage={"name": "collect"})
    builder.executors = [replace(e, peak_heap_bytes=500 * MB) for e in builder.executors]
    findings = diagnose(builder.build()).findings
    changes = {key: value for finding in findings for key, value in advised(finding).items()}
    assert len(changes) >= 9, changes
    return changes


BOUNDS = {
    f"{DYNAMIC}enabled": "true",
    f"{DYNAMIC}minExecutors": "8",
    "spark.executor.instances": "9",
    "spark.executor.extraJavaOptions": "-Xss4m -XX:+UseSerialGC",
}
REGISTERED = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryo.classesToRegister": "java.lang.Long",
}
AS_ON_EMR = {
    "spark.executor.memory": "512m",
    "spark.executor.defaultJavaOptions": "-XX:+UseParallelGC",
}


def old_collector(config):
    builder = warm(config=config)
    builder.stage([60_000] * 4, gc_ms=20_000)
    return advice_of(builder, "pauses")


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        (BOUNDS, lambda c: too_many(c) | old_collector(c)),
        (REGISTERED, lambda c: too_many(c, cluster_manager="standalone")),
        (AS_ON_EMR, idle_then_slowed),
    ],
    ids=["bounds and G1", "fewer cores and registered classes", "the rest, as on EMR"],
)
def test_a_cluster_starts_with_the_settings_advised_for_larger_runs(advisor, config, advice):
    def job(spark, followed):
        pairs = spark.range(0, 1000, 1, 2)._jdf.toJavaRDD().repartition(3).count()
        return pairs, spark.range(1000).groupBy(F.col("id") % 7).count().count()

    outcome = advisor.run(job, True, config | advice(config), "local-cluster[1,1,1024]")
    assert outcome.result == (1000, 7)
