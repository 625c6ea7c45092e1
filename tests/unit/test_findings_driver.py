"""Findings about time in which no task ran."""

import pytest
from msgspec.structs import replace

from longpole.analysis.findings import diagnose
from longpole.analysis.report import build_report
from longpole.analysis.timing.timeline import time_split
from longpole.model.records import Location, Operator, Pause, Query
from tests.support.findings import causes, covers, only, warm
from tests.support.runs import MB, T0, RunBuilder


def line(start_ms, end_ms, call=None):
    times = {"start_ms": T0 + start_ms, "end_ms": T0 + end_ms}
    return Location(**times, thread=0, file="etl.py", line=12, call=call)


@covers("driver_gap.user_code")
def test_a_gap_on_the_driver_names_its_line():
    builder = warm(cores=4)
    start = T0 + builder.now
    builder.wait(30_000).stage([10_000] * 4)
    sample = Location(start_ms=start, end_ms=start + 30_000, thread=1, file="etl.py", line=12)
    (finding,) = diagnose(builder.build(locations=[sample])).findings
    assert (finding.cause, finding.kind) == ("driver_gap", "user_code")
    assert (finding.recoverable_ms, finding.location) == (30_000, "etl.py:12")


def test_time_at_a_shells_prompt_is_not_the_drivers():
    builder = warm(cores=4, app_name="Spark shell")
    builder.wait(30_000).stage([10_000] * 4)
    diagnosis = diagnose(builder.build())
    assert not diagnosis.findings
    assert any("driver_gap" in item.causes for item in diagnosis.unchecked)


@covers("driver_gap.many_actions")
def test_a_loop_of_tiny_actions():
    builder = warm(cores=4)
    for _ in range(100):
        builder.wait(100).stage([10] * 4, job={"call_site": "count at etl.py:3"})
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms) == ("many_actions", 10_000)


@covers("driver_gap.between_actions", "driver_gap.scheduling")
@pytest.mark.parametrize(
    ("job", "kind"), [({}, "between_actions"), ({"start_ms": T0 + 200}, "scheduling")]
)
def test_an_unsampled_gap_is_told_by_whether_a_job_was_under_way(job, kind):
    builder = warm()
    builder.wait(30_000).stage([10_000] * 4, job=job)
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms) == (kind, 30_000)


@covers("driver_gap.planning", "driver_gap.file_listing", "driver_gap.commit", "driver_gap.collect")
@pytest.mark.parametrize(
    ("operator", "before_ms", "after_ms", "kind"),
    [
        ({"name": "Project"}, 30_000, 0, "planning"),
        ({"name": "Scan", "metrics": {"metadata time": 30_000}}, 30_000, 0, "file_listing"),
        ({"name": "Execute InsertIntoHadoopFsRelationCommand"}, 0, 30_000, "commit"),
        ({"name": "Project"}, 0, 30_000, "collect"),
    ],
)
def test_a_gap_in_a_query_is_told_by_its_place_and_the_plan(operator, before_ms, after_ms, kind):
    builder = warm()
    stage_id = builder.wait(before_ms).stage([10_000] * 4)
    span = {"start_ms": T0 + 200, "end_ms": T0 + builder.wait(after_ms).now}
    builder.query([stage_id], [Operator(operator_id=0, **operator)], **span)
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms, finding.query_id) == (kind, 30_000, 0)


@covers("driver_gap.broadcast")
def test_the_wait_for_a_broadcast_is_as_long_as_its_metrics_say():
    builder = warm()
    stage_ids = [builder.stage([1000] * 4), builder.wait(30_000).stage([10_000] * 4)]
    built = Operator(operator_id=0, name="BroadcastExchange", metrics={"time to build": 30_000})
    builder.query(stage_ids, [built])
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms) == ("broadcast", 30_000)


@covers("driver_gap.command")
def test_a_query_without_jobs_is_a_command():
    builder = warm()
    builder.queries.append(Query(query_id=0, start_ms=T0 + 200, end_ms=T0 + 30_200))
    builder.wait(30_000).stage([10_000] * 4)
    assert only(builder).kind == "command"


@pytest.mark.parametrize(("version", "arrow"), [("3.5.3", True), ("4.2.0", False)])
def test_a_slow_last_topandas_is_found_and_the_wall_clock_keeps_its_meaning(version, arrow):
    builder = RunBuilder(spark_version=version)
    builder.stage([1600] * 4)
    report = build_report(builder.wait(12_300).build(locations=[line(0, 13_900, "toPandas")]))
    (finding,) = report.findings
    assert (finding.kind, finding.recoverable_ms, finding.location) == (
        "collect",
        12_300,
        "etl.py:12",
    )
    assert (report.baseline.wall_clock_ms, report.time_split.after_ms) == (1600, 12_300)
    assert report.headline.endswith("would save about 12.3 s of the program's 13.9 s.")
    assert bool(finding.setting) == arrow


def test_a_log_shows_a_last_collect_by_the_size_of_its_result():
    builder = RunBuilder()
    builder.stage([1600] * 4, result_bytes=20 * MB)
    assert only(builder.wait(12_300)).kind == "collect"


@covers("driver_gap.before_jobs", "driver_gap.after_jobs")
def test_a_log_has_long_stretches_before_and_after_its_jobs():
    builder = RunBuilder(cores=1).wait(100_000)
    builder.stage([60_000])
    findings = diagnose(builder.wait(50_000).build()).findings
    assert [(f.kind, f.recoverable_ms) for f in findings] == [
        ("before_jobs", 100_000),
        ("after_jobs", 50_000),
    ]


@pytest.mark.parametrize(
    ("call", "found"),
    [(None, ["user_code"]), ("createDataFrame", []), ("getOrCreate", []), ("longpole", [])],
)
def test_a_cold_jvm_is_forgiven_before_the_first_job_and_the_users_code_is_not(call, found):
    builder = RunBuilder().wait(8000)
    builder.stage([2000] * 4)
    findings = diagnose(builder.build(locations=[line(0, 8000, call)])).findings
    assert [finding.kind for finding in findings] == found


@pytest.mark.parametrize(
    ("info", "job"),
    [
        ({"app_name": "PySparkShell"}, {"job_id": 0}),
        ({"pauses": (Pause(T0, T0 + 100_000), Pause(T0 + 102_000, T0 + 202_000))}, {"job_id": 0}),
        ({}, {"job_id": 9, "stream_id": "clicks"}),  # attached late, and waiting for its stream
    ],
)
def test_time_that_is_not_the_drivers_own_is_not_counted_outside(info, job):
    builder = RunBuilder(cores=1, **info).wait(100_000)
    builder.stage([2000], job=job, stage={"job_id": job["job_id"]})
    split = time_split(builder.wait(100_000).build())
    assert (split.before_ms, split.after_ms, causes(builder)) == (0, 0, [])


@pytest.mark.parametrize("lost", ["end", "jobs"])
def test_a_hole_left_by_lost_events_is_no_finding(lost):
    builder = RunBuilder(executors=8, lost_events=1, problems=("Events were lost.",))
    builder.stage([80_000] * 32, job={"end_ms": None, "status": "running"} if lost == "end" else {})
    builder.wait(3_600_000)
    if lost == "jobs":
        builder.stage([80_000] * 32, job={"job_id": 5}, stage={"job_id": 5})
    report = build_report(builder.build())
    assert (report.findings, report.time_split.verdict) == ((), "work")
    assert {part.kind: part.ms for part in report.time_split.parts}["unrecorded"] == 3_600_000


def loop(gaps_ms, sizes):
    builder = warm()
    for gap_ms, size in zip(gaps_ms, sizes, strict=True):
        stage_id = builder.wait(gap_ms).stage([100] * 4, job={"call_site": "count at etl.py:3"})
        chain = [Operator(operator_id=0, name="Project")]
        chain += [replace(chain[0], operator_id=n, parent_id=n - 1) for n in range(1, size)]
        builder.query([stage_id], chain)
    return builder


@covers("plan.growing_lineage")
@pytest.mark.parametrize("sizes", [range(5, 95), [5] * 90])
def test_short_gaps_that_grow_in_a_loop_add_up(sizes):
    finding = only(loop([20 + 3 * turn for turn in range(90)], sizes))
    assert finding.kind == "growing_lineage"
    # From the 8th turn on, each takes the 41 ms that the 8th did.
    assert finding.recoverable_ms == sum(3 * n - 21 for n in range(7, 90))


def test_different_queries_from_one_line_are_no_lineage():
    sizes = [n + 40 * (n % 2) for n in range(5, 29)]
    assert "plan" not in causes(loop([10 * size for size in sizes], sizes))


def commands(name, count):
    builder = warm()
    for n in range(count):
        span = {"start_ms": T0 + builder.wait(20).now, "end_ms": T0 + builder.wait(80).now}
        operator = Operator(operator_id=0, parent_id=None, name=f"Execute {name}")
        builder.queries.append(Query(query_id=n, operators=(operator,), **span))
    builder.stage([1_000] * 4)
    return builder


@covers("driver_gap.many_commands")
def test_quick_commands_add_up_if_one_could_do_for_all():
    finding = only(commands("AlterTableAddPartitionCommand", 100))
    assert (finding.kind, finding.recoverable_ms) == ("many_commands", 99 * 100)
    assert causes(commands("AlterTableAddPartitionCommand", 29)) == []
    assert causes(commands("CreateViewCommand", 100)) == []


@pytest.mark.parametrize(
    ("root", "call", "kind"),
    [
        ("Project", "csv", "file_listing"),
        ("Execute InsertIntoHadoopFsRelationCommand", "csv", "planning"),
        (None, "reduce", "scheduling"),
    ],
)
def test_a_call_that_is_sampled_into_the_next_action_is_told_by_that_action(root, call, kind):
    builder = warm()
    stage_id = builder.wait(30_000).stage([10_000] * 4)
    if root:
        builder.query([stage_id], [Operator(operator_id=0, name=root)])
    (finding,) = diagnose(builder.build(locations=[line(200, 30_400, call)])).findings
    assert finding.kind == kind
