"""Causes that show in tasks, on hand-built runs whose savings can be worked out on paper."""

import dataclasses

import pytest
from msgspec.structs import replace

from longpole.analysis.cost import Prices
from longpole.analysis.findings import diagnose
from longpole.analysis.warnings import running_findings
from longpole.model.stage_summary import with_running
from longpole.model.tasks import Tasks
from tests.support.findings import causes, covers, only, warm
from tests.support.runs import MB, T0, RunBuilder

LONG_TAIL = [10_000] * 7 + [90_000]
HOT = [100] * 7 + [900]


def test_even_work_has_no_finding():
    builder = warm(cores=8)
    builder.stage([10_000] * 32, input_bytes=100 * MB)
    assert causes(builder) == []


@pytest.mark.parametrize(
    ("columns", "cause", "kind"),
    [
        ({"input_bytes": [n * MB for n in HOT]}, "data_skew", "input"),
        ({"input_bytes": 100, "input_records": HOT}, "data_skew", "input"),
        ({"input_records": 100}, "work_skew", "costly_rows"),
        ({"input_records": 100, "output_records": HOT}, "work_skew", "output"),
        ({"input_records": HOT[::-1]}, "work_skew", "costly_rows"),
        ({}, "work_skew", "costly_rows"),
    ],
)
def test_a_long_tail_is_told_by_what_its_task_read_and_wrote(columns, cause, kind):
    builder = warm(cores=8)
    stage_id = builder.stage(LONG_TAIL, **columns)
    finding = only(builder)
    assert (finding.cause, finding.kind, finding.stage_id) == (cause, kind, stage_id)
    # 160 s of work on 8 slots takes 20 s, not 90.
    assert finding.recoverable_ms == pytest.approx(70_000, abs=10)
    assert [(task.role, task.run_ms) for task in finding.tasks] == [
        ("slow", 90_000),
        ("typical", 10_000),
    ]


def test_a_large_input_is_not_blamed_when_others_as_large_were_quick():
    builder = warm(cores=16)
    builder.stage([10] * 9 + [5000] * 6 + [90_000], input_records=[0] * 9 + [100] * 7)
    assert only(builder).cause == "work_skew"


@pytest.mark.parametrize(("size", "cause"), [(1400, "data_skew"), (1100, "work_skew")])
def test_a_pickled_shuffle_understates_its_hot_key(size, cause):
    builder = warm(cores=8)
    kinds = {"rdd_kinds": ("PythonRDD", "ShuffledRDD")}
    builder.stage(LONG_TAIL, shuffle_local_bytes=[1000] * 7 + [size], stage=kinds)
    assert only(builder).cause == cause


def test_a_slow_task_that_others_hide_is_not_worth_a_finding():
    builder = warm(cores=4)
    builder.stage([90_000] + [10_000] * 60, input_records=[900] + [100] * 60)
    assert causes(builder) == []


def test_a_cold_first_wave_is_not_skew():
    builder = RunBuilder(cores=16)
    builder.stage([6000 + 60 * n for n in range(16)] + [400] * 32)
    assert causes(builder) == []


def test_repeats_of_a_stage_are_one_finding():
    builder = warm(cores=8)
    ids = [builder.stage(LONG_TAIL, input_records=HOT) for _ in range(3)]
    finding = only(builder)
    assert finding.stage_ids == tuple(ids)
    assert finding.recoverable_ms == pytest.approx(210_000, abs=30)


def test_repeats_beyond_those_read_are_still_counted():
    builder = warm(cores=8)
    for _ in range(200):
        builder.stage(LONG_TAIL, input_records=HOT)
    assert only(builder).recoverable_ms == pytest.approx(200 * 70_000, rel=0.001)


def test_a_pruned_run_is_judged_by_its_stage_summaries():
    builder = warm(cores=8)
    builder.stage(LONG_TAIL, input_records=HOT)
    diagnosis = diagnose(dataclasses.replace(builder.build(), tasks=Tasks()))
    assert [finding.cause for finding in diagnosis.findings] == ["data_skew"]
    assert diagnosis.findings[0].recoverable_ms == pytest.approx(70_000, rel=0.02)
    assert any("slow_host" in item.causes for item in diagnosis.unchecked)


@covers("slow_host.executor")
def test_one_executor_slow_on_different_partitions_is_a_slow_host():
    builder = warm(executors=4, cores=2)
    builder.stage([10_000, 50_000, 10_000, 10_000] * 2, input_records=100)
    finding = only(builder)
    assert (finding.cause, finding.recoverable_ms) == ("slow_host", 40_000)
    assert "executor 1 on host1" in finding.advice
    assert "spark.speculation=true" in finding.advice


def test_half_the_cluster_can_be_the_slow_host():
    builder = warm(executors=2, cores=4, config={"spark.speculation": "true"})
    builder.stage([10_000, 50_000] * 4)
    finding = only(builder)
    assert finding.cause == "slow_host"
    assert "speculation" not in finding.advice


@pytest.mark.parametrize(
    ("column", "cause"), [("input_records", "data_skew"), ("output_records", "work_skew")]
)
def test_an_executor_that_had_more_to_do_is_not_blamed(column, cause):
    builder = warm(executors=4, cores=2)
    builder.stage([10_000, 50_000, 10_000, 10_000] * 2, **{column: [100, 500, 100, 100] * 2})
    assert only(builder).cause == cause


def test_one_slow_task_does_not_convict_its_executor():
    builder = warm(executors=4, cores=1)
    builder.stage([10_000, 50_000, 10_000, 10_000], input_records=100)
    assert only(builder).cause == "work_skew"


def test_a_fast_twin_convicts_the_executor():
    builder = warm(executors=4, cores=1)
    start = T0 + builder.now
    launches = [start] * 4 + [start + 40_000]
    times = [10_000, 50_000, 10_000, 10_000, 10_000]
    builder.stage(
        times,
        launch_ms=launches,
        finish_ms=[launch + ms for launch, ms in zip(launches, times, strict=True)],
        executor_id=["0", "1", "2", "3", "0"],
        partition_index=[0, 1, 2, 3, 1],
        reason=["Success", "TaskKilled", "Success", "Success", "Success"],
        speculative=[0, 0, 0, 0, 1],
        stage={"num_tasks": 4},
    )
    finding = only(builder)
    assert finding.cause == "slow_host"
    assert [task.role for task in finding.tasks] == ["slow", "speculative", "typical"]


def test_twins_whose_originals_were_never_recorded():
    builder = warm(executors=2, cores=4)
    reasons = ["TaskKilled"] + ["Success"] * 7
    builder.stage(LONG_TAIL, reason=reasons, speculative=1, input_records=HOT)
    assert only(builder).cause == "data_skew"


@pytest.mark.parametrize(("tasks", "saved_ms"), [(2, 45_000), (9, 52_500)])
def test_too_few_tasks(tasks, saved_ms):
    builder = warm(cores=8)
    builder.stage([60_000] * tasks)
    finding = only(builder)
    assert (finding.cause, finding.recoverable_ms) == ("too_few_tasks", saved_ms)
    assert "repartition(24)" in finding.advice


def test_a_short_single_task_at_the_start_is_warm_up():
    builder = RunBuilder(cores=8)
    builder.stage([3500])
    assert causes(builder) == []


@pytest.mark.parametrize(("earlier", "found"), [(2, []), (50, ["too_few_tasks"])])
def test_a_block_late_in_its_application_has_no_cold_start(earlier, found):
    builder = RunBuilder(cores=8)
    for _ in range(earlier):
        builder.stage([1])
    builder.stage([3500])
    run = builder.build()
    block = dataclasses.replace(run, jobs=run.jobs[earlier:], stages=run.stages[earlier:])
    assert [finding.cause for finding in diagnose(block).findings] == found


def test_tiny_tasks():
    builder = warm(cores=4)
    builder.stage([8] * 20_000, input_records=10)
    finding = only(builder)
    assert finding.cause == "tiny_tasks"
    assert finding.recoverable_ms == pytest.approx(40_000, rel=0.01)


def test_short_tasks_full_of_data_are_not_tiny():
    builder = warm(cores=4)
    builder.stage([80] * 2000, input_records=1_000_000)
    assert causes(builder) == []


@covers("spill.disk")
def test_spill_in_every_task_and_its_pauses_are_one_finding():
    builder = warm(cores=4)
    builder.stage([60_000] * 8, disk_spill_bytes=2000 * MB, gc_ms=15_000)
    assert only(builder).cause == "spill"


@pytest.mark.parametrize(
    ("records", "advice"), [(10**6, "repartition"), (25 * 10**6, "spark.executor.memory")]
)
def test_a_spill_is_answered_with_a_shuffle_only_if_that_costs_far_less(records, advice):
    builder = warm(cores=4)
    builder.stage([200_000] * 4, input_records=records, disk_spill_bytes=4000 * MB)
    assert only(builder).advice_id == advice


def test_spill_in_the_one_large_task_is_skew():
    builder = warm(cores=8)
    builder.stage(LONG_TAIL, input_records=HOT, disk_spill_bytes=[0] * 7 + [9000 * MB])
    finding = only(builder)
    assert finding.cause == "data_skew"
    assert "spilled" in finding.evidence


@pytest.mark.parametrize(("kinds", "found"), [((), ["io_wait"]), (("PythonRDD",), [])])
def test_low_cpu_is_a_wait_unless_python_did_the_computing(kinds, found):
    builder = warm(cores=4)
    builder.stage([60_000] * 4, cpu_ns=10**9, input_bytes=100 * MB, stage={"rdd_kinds": kinds})
    assert causes(builder) == found


@pytest.mark.parametrize(("late_ms", "found"), [(8000, []), (120_000, ["executor_wait"])])
def test_executors_are_given_time_to_start(late_ms, found):
    builder = RunBuilder(executors=2, cores=4)
    builder.executors = [replace(e, added_ms=T0 + late_ms) for e in builder.executors]
    builder.stage([10_000] * 8, at=late_ms, job={"start_ms": T0}, stage={"submitted_ms": T0})
    assert causes(builder) == found


@covers("sizing.idle_executors")
def test_idle_executors_cost_money_and_no_time():
    builder = warm(executors=10, cores=4, goal="cost")
    builder.stage([60_000] * 40)
    builder.wait(3_600_000)
    findings = {f.kind: f for f in diagnose(builder.build(), Prices(core_hour=0.5)).findings}
    assert findings.keys() == {"after_jobs", "idle_executors"}
    finding = findings["idle_executors"]
    assert (finding.cause, finding.recoverable_ms) == ("sizing", 0)
    assert finding.recoverable_core_hours == pytest.approx(40)
    assert finding.recoverable_cost == pytest.approx(20)


@pytest.mark.parametrize(
    ("kinds", "serializer", "found"),
    [
        (("ShuffledRDD",), "JavaSerializer", ["serialization"]),
        (("ShuffledRDD", "PythonRDD"), "JavaSerializer", []),
        (("ShuffledRowRDD",), "JavaSerializer", []),
        (("ShuffledRDD",), "KryoSerializer", []),
    ],
)
def test_kryo_is_advised_only_for_jvm_objects(kinds, serializer, found):
    builder = warm(
        cores=4, config={"spark.serializer": f"org.apache.spark.serializer.{serializer}"}
    )
    builder.stage([60_000] * 4, shuffle_read_records=50_000_000, stage={"rdd_kinds": kinds})
    assert causes(builder) == found


def test_a_signature_outlives_stage_ids_and_sizes():
    first, second = warm(cores=8), warm(cores=8)
    first.stage(LONG_TAIL, input_records=HOT, stage={"name": "count at etl.py:10"})
    second.stage([1000] * 8)
    second.stage(
        [2 * ms for ms in LONG_TAIL], input_records=HOT, stage={"name": "count at etl.py:14"}
    )
    assert only(first).signature == only(second).signature


@pytest.mark.parametrize(("written", "cause"), [(1600, "data_skew"), (800, "work_skew")])
def test_a_running_straggler_is_judged_by_what_the_shuffle_has_left(written, cause):
    builder = RunBuilder(cores=8, end_ms=None)
    parent = builder.stage([1000] * 8, shuffle_write_records=written // 8)
    running = {"parent_ids": (parent,), "num_tasks": 8, "completed_ms": None, "status": "running"}
    builder.stage([1000] * 7, shuffle_read_records=100, stage=running, job={"end_ms": None})
    run = builder.wait(19_000).build()
    run = dataclasses.replace(run, stages=[run.stages[0], with_running(run.stages[1], [20_000])])
    (warning,) = running_findings(run)
    assert (warning.cause, warning.stage_id, warning.recoverable_ms) == (cause, 1, 19_000)
    assert [finding.cause for finding in diagnose(run).findings] == [cause]

    ended = RunBuilder(cores=8)
    ended.stage([1000] * 7 + [20_000], input_records=HOT)
    assert running_findings(ended.build())[0].signature == warning.signature


def test_warnings_are_for_stages_that_just_ended():
    builder = RunBuilder(cores=4)
    builder.stage([60_000] * 4, disk_spill_bytes=2000 * MB)
    builder.stage([100] * 4, reason=["ExceptionFailure"] * 3 + ["Success"])
    assert [warning.cause for warning in running_findings(builder.build())] == ["spill", "failures"]
    assert running_findings(builder.wait(60_000).build()) == []
