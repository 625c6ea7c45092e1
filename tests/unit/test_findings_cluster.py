"""Findings about the cluster's size and its comings and goings."""

import pytest
from msgspec.structs import replace

from tests.support.findings import only, warm
from tests.support.runs import MB, T0, RunBuilder

DYNAMIC = {"spark.dynamicAllocation.enabled": "true"}


def test_a_heap_that_is_never_filled_is_given_back():
    builder = warm(executors=2, cores=4, config={"spark.executor.memory": "16g"})
    builder.stage([1_800_000] * 8)
    sized = {"memory_bytes": 16_384 * MB, "peak_heap_bytes": 2048 * MB}
    builder.executors = [replace(executor, **sized) for executor in builder.executors]
    finding = only(builder)
    assert (finding.cause, finding.kind, finding.recoverable_ms) == ("sizing", "spare_memory", 0)
    assert (finding.setting.value, finding.setting.previous) == ("4g", "16g")
    assert finding.recoverable_gb_hours == pytest.approx(12, rel=0.001)


def test_executors_that_short_stages_cannot_use_are_given_back():
    builder = RunBuilder(executors=512, cores=4)
    for _ in range(15):
        builder.stage([300] * 8)
    finding = only(builder)
    assert (finding.cause, finding.kind) == ("sizing", "too_many_executors")
    assert (finding.setting.key, finding.setting.value) == ("spark.executor.instances", "2")


@pytest.mark.parametrize(
    ("config", "reason", "noted_ms", "kind", "advice"),
    [
        (DYNAMIC, "Executor killed by driver.", 60_000, "released_executors", "minExecutors=1"),
        # Spark may note a release well after the executor stopped taking tasks.
        (DYNAMIC, "Executor killed by driver.", 100_000, "released_executors", "minExecutors=1"),
        ({}, "worker lost", 60_000, "lost_executors", "why they were lost"),
    ],
)
def test_a_wait_for_a_replacement_says_why_the_first_went(config, reason, noted_ms, kind, advice):
    builder = RunBuilder(cores=4, config=config)
    builder.stage([60_000] * 4)
    pending = {"job": {"start_ms": T0 + 60_000}, "stage": {"submitted_ms": T0 + 60_000}}
    builder.stage([60_000] * 4, at=120_000, executor_id="1", **pending)
    (first,) = builder.executors
    builder.executors = [
        replace(first, removed_ms=T0 + noted_ms, removed_reason=reason),
        replace(first, executor_id="1", added_ms=T0 + 120_000),
    ]
    finding = only(builder)
    assert (finding.cause, finding.kind, finding.recoverable_ms) == ("executor_wait", kind, 60_000)
    assert advice in finding.advice


@pytest.mark.parametrize(("scope", "blamed"), [("Window", True), ("Sort", False)])
def test_a_setting_that_forces_an_operator_to_spill_is_named_where_that_runs(scope, blamed):
    key = "spark.sql.windowExec.buffer.spill.threshold"
    builder = warm(config={key: "2000"})
    builder.stage([60_000] * 4, stage={"scopes": (scope,)}, disk_spill_bytes=2000 * MB)
    finding = only(builder)
    assert (finding.cause, f"Remove {key} (now 2000)" in finding.advice) == ("spill", blamed)


def test_kryo_that_writes_class_names_is_told_to_register_them():
    builder = warm(config={"spark.serializer": "org.apache.spark.serializer.KryoSerializer"})
    shuffled = {"shuffle_write_records": 10**8, "shuffle_write_bytes": 4 * 10**9}
    builder.stage([60_000] * 4, stage={"rdd_kinds": ("ShuffledRDD",)}, **shuffled)
    finding = only(builder)
    assert (finding.cause, finding.kind) == ("serialization", "unregistered_kryo")
    assert "spark.kryo.classesToRegister" in finding.advice
