import dataclasses
import gc
import json
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import longpole
from longpole.analysis.baseline import run_baseline
from longpole.analysis.simulation import model as replay_model
from longpole.analysis.simulation.replay import Change, Replay
from longpole.analysis.simulation.scheduler import Outlines, stage_ms
from longpole.analysis.simulation.tasks import TaskLists
from longpole.analysis.simulation.whatif import scaling
from longpole.analysis.timing.shapes import stage_shapes
from longpole.analysis.timing.slots import slot_usage
from longpole.analysis.timing.timeline import time_split
from longpole.model.records import Location, Pause
from longpole.model.tasks import Tasks
from tests.support.needs import need_shared_logs
from tests.support.runs import MB, T0, RunBuilder


def one_stage(tasks, cores=4, **columns):
    builder = RunBuilder(cores=cores)
    builder.stage(tasks, **columns)
    return builder.build()


def walls(run, *sizes):
    return [Replay(run).wall_clock_ms(slots) for slots in sizes]


def test_tasks_run_in_whole_waves():
    assert walls(one_stage([1000] * 10), 1, 3, 4, 5, 9, 10, 99) == [
        10_000, 4000, 3000, 2000, 2000, 1000, 1000,
    ]  # fmt: skip


def test_a_long_task_costs_more_the_later_it_starts():
    assert walls(one_stage([9000] + [1000] * 8), 2, 16) == [9000, 9000]
    assert walls(one_stage([1000] * 8 + [9000]), 2, 16) == [13_000, 9000]


def test_driver_time_stays_and_actions_stay_in_order():
    builder = RunBuilder()
    builder.stage([1000] * 8)
    builder.wait(5000).stage([1000] * 2)
    assert walls(builder.build(), 1, 4, 100) == [15_000, 8000, 7000]


def test_pauses_between_cells_are_not_replayed():
    builder = RunBuilder(pauses=(Pause(T0 + 2500, T0 + 60_000),))
    builder.stage([1000] * 8)
    builder.wait(58_000).stage([1000] * 8)
    assert walls(builder.build(), 4, 8) == [4500, 2500]


def test_branches_that_queued_run_side_by_side_on_more_slots():
    builder = RunBuilder(cores=2)
    left, right = builder.stage([3000] * 2, at=0), builder.stage([2000] * 2, at=0)
    builder.query([left, right, builder.stage([1000], stage={"parent_ids": (left, right)})])
    assert walls(builder.build(), 1, 2, 4) == [11_000, 6000, 4000]


def test_a_branch_does_not_wait_for_another_that_happened_to_end_first():
    builder = RunBuilder(cores=2)
    short, wide = builder.stage([5000], at=0), builder.stage([1000] * 8, at=0)
    after_wide = builder.stage([6000], at=7000, stage={"parent_ids": (wide,)})
    last = builder.stage([500], stage={"parent_ids": (short, after_wide)})
    builder.query([short, wide, after_wide, last])
    assert walls(builder.build(), 2, 16) == [13_500, 7500]


def test_within_a_job_the_lower_stage_id_goes_first_though_submitted_later():
    builder = RunBuilder(cores=8)
    same_job = {"job_id": 0}
    builder.stage([5000], at=1, stage=same_job)
    builder.stage([1000] * 6, at=0, stage=same_job)
    assert walls(builder.build(), 2) == [6000]


def test_a_stage_waits_for_a_broadcast_though_spark_records_no_link():
    builder = RunBuilder(cores=4)
    other, broadcast = builder.stage([2500], at=0), builder.stage([1000] * 6, at=0)
    probe = builder.stage([3000], at=2100)
    builder.query([other, broadcast, probe, builder.stage([10], stage={"parent_ids": (0, 2)})])
    assert walls(builder.build(), 4, 16) == [5110, 4110]


def test_each_thread_keeps_its_own_order():
    builder = RunBuilder(cores=2)
    builder.stage([4000], at=0)  # one thread: 4 s, then 1.5 s
    builder.stage([1000] * 5, at=0)  # another: five tasks, then 6 s
    builder.stage([1500], at=4000)
    builder.stage([6000], at=5001)
    builder.stage([500])
    assert walls(builder.build(), 2, 16) == [11_501, 7501]


def test_a_slots_warm_up_is_paid_once_at_any_size():
    run = one_stage([3000] * 4 + [1000] * 12)
    assert walls(run, 1, 2, 4, 8, 16) == [18_000, 10_000, 6000, 4000, 3000]


def test_large_files_launched_first_are_not_warm_up():
    run = one_stage([3000] * 4 + [1000] * 12, input_bytes=[3 * MB] * 4 + [MB] * 12)
    assert walls(run, 1, 8) == [24_000, 3000]


def test_slow_first_tasks_on_slots_already_used_are_not_warm_up():
    builder = RunBuilder()
    builder.stage([1000] * 4)
    builder.stage([3000] * 4 + [1000] * 12)
    assert walls(builder.build(), 1) == [28_000]


def test_loading_code_is_warm_up_in_a_single_wave():
    assert walls(one_stage([1000] * 4, deserialize_ms=800), 1) == [1600]


def test_a_retry_cannot_start_before_its_failure():
    run = one_stage(
        [3000, 3000],
        cores=1,
        partition_index=0,
        task_attempt=[0, 1],
        reason=["ExceptionFailure", "Success"],
    )
    assert walls(run, 8) == [6000]
    assert Replay(run).saved_ms(Change(retimed={(0, 0): np.array([0, 3000])})) == 3000


def test_a_resubmitted_row_holds_no_slot():
    times = {"launch_ms": T0, "finish_ms": T0 + 1000}
    run = one_stage([1000] * 3, reason=["Success", "Success", "Resubmitted"], **times)
    assert walls(run, 1) == [2000]


def test_an_attempt_that_outlives_its_stage_is_cut_off():
    builder = RunBuilder()
    ends = {"stage": {"completed_ms": T0 + 1000}, "job": {"end_ms": T0 + 1000}}
    builder.stage([1000, 50_000], reason=["Success", "TaskKilled"], **ends)
    assert walls(builder.build(), 1, 4) == [2000, 1000]


def test_a_slot_is_as_many_cores_as_a_task_asks_for():
    builder = RunBuilder(cores=2)
    builder.executors[0] = replace(builder.executors[0], cores=8)
    builder.stage([1000] * 4, stage={"task_cpus": 4.0})
    run = builder.build()
    assert Replay(run).slots == 2
    assert walls(run, 1, 4) == [4000, 1000]


def test_executors_that_came_late_come_late_at_other_sizes():
    builder = RunBuilder(executors=2, cores=1)
    builder.executors[1] = replace(builder.executors[1], added_ms=T0 + 4000)
    launches = np.array([0, 4000]) + T0
    builder.stage([9000] * 2, launch_ms=launches, finish_ms=launches + 9000)
    run = builder.build()
    assert walls(run, 1, 2, 4) == [18_000, 13_000, 9000]
    assert Replay(run).saved_ms(Change(full_cluster=True)) == 4000


def test_a_pruned_run_is_replayed_from_its_stage_totals():
    run = one_stage([1000] * 32 + [9000])
    pruned = dataclasses.replace(run, tasks=Tasks())
    assert walls(pruned, 2, 4, 64) == walls(run, 2, 4, 64) == [25_000, 17_000, 9000]


def test_changes_are_priced_in_wall_clock():
    builder = RunBuilder()
    builder.stage([1000] * 7 + [9000])
    builder.wait(3000).stage([8000])
    replay = Replay(builder.build())
    assert replay.saved_ms(Change()) == 0
    assert replay.saved_ms(Change(retimed={(0, 0): np.full(8, 2000)})) == 6000
    assert replay.saved_ms(Change(replaced={(1, 0): np.full(8, 1000)})) == 6000
    assert replay.saved_ms(Change(scaled={(0, 0): 0.5, (1, 0): 0})) == 13_000
    assert replay.saved_ms(Change(cut=[(T0 + 9000, T0 + 12_000)])) == 2000
    assert replay.saved_ms(Change(scaled={(1, 0): 2})) == 0


def test_a_fix_off_the_critical_path_saves_only_down_to_the_other_branch():
    builder = RunBuilder()
    builder.stage([9000], at=0)
    builder.stage([7000], at=0)
    replay = Replay(builder.build())
    assert replay.saved_ms(Change(scaled={(1, 0): 0.1})) == 0
    assert replay.saved_ms(Change(scaled={(0, 0): 0.1})) == 2000


def test_a_run_with_no_tasks():
    assert walls(RunBuilder().build(), 1, 8) == [0, 0]


def test_remembered_results_do_not_keep_a_run_alive():
    run = one_stage([1000] * 8)
    walls(run, 2), time_split(run)
    held = weakref.ref(run)
    del run
    gc.collect()
    assert held() is None


@st.composite
def tangled_runs(draw):
    builder = RunBuilder(cores=draw(st.integers(1, 6)))
    for _ in range(draw(st.integers(1, 8))):
        tasks = draw(st.lists(st.integers(0, 3000), min_size=1, max_size=12))
        at = draw(st.none() | st.integers(0, builder.now + 2000))
        parents = draw(st.sets(st.integers(0, len(builder.stages)), max_size=2))
        builder.stage(tasks, at=at, stage={"parent_ids": tuple(parents)})
    if draw(st.booleans()):
        builder.query(range(draw(st.integers(1, len(builder.stages)))))
    return builder.build()


@given(tangled_runs())
def test_any_run_replays_to_its_own_wall_clock_and_splits_exactly(run):
    replay, split = Replay(run), time_split(run)
    wall_clock_ms = run_baseline(run).wall_clock_ms
    assert replay.wall_clock_ms(replay.slots) == wall_clock_ms
    assert replay.saved_ms(Change(scaled=dict.fromkeys(run.stage_by_key, 1))) == 0
    assert replay.wall_clock_ms(10_000) >= max(stage.max_task_ms for stage in run.stages)
    assert sum(part.ms for part in split.parts) == wall_clock_ms
    path = split.critical_path
    assert min(path.stage_ms, path.queued_ms, path.driver_ms, *(p.ms for p in split.parts)) >= 0


@st.composite
def damaged_runs(draw):
    """Events lost, clocks that disagree, executors that come and go, tasks pruned."""
    run = draw(tangled_runs())
    moments = st.integers(T0 - 1000, run.info.observed_ms + 1000)

    def damaged(records, **fields):
        changes = st.fixed_dictionaries({}, optional=fields)
        return [replace(record, **draw(changes)) for record in records if draw(st.integers(0, 9))]

    maybe = st.none() | moments
    stages = damaged(
        run.stages,
        submitted_ms=maybe,
        completed_ms=maybe,
        first_launch_ms=maybe,
        slot_time_ms=st.none(),
        tasks_failed=st.just(1),
        task_cpus=st.sampled_from([0.5, 2.0]),
    )
    samples = [Location(start_ms=0, end_ms=0, thread=0, file="job.py", line=1)] * 4
    calls = st.sampled_from(["collect", "parquet", "save"])
    samples = damaged(samples, start_ms=moments, thread=st.just(1), call=calls)
    return dataclasses.replace(
        run,
        stages=stages,
        jobs=damaged(run.jobs, start_ms=moments, end_ms=maybe),
        queries=damaged(run.queries, start_ms=moments, end_ms=maybe),
        executors=damaged([*run.executors] * 2, added_ms=maybe, removed_ms=maybe, cores=st.none()),
        locations=[replace(at, end_ms=at.start_ms + draw(st.integers(0, 3000))) for at in samples],
        tasks=draw(st.sampled_from([run.tasks, Tasks()])),
    )


@given(damaged_runs())
def test_a_damaged_run_still_adds_up(run):
    wall_clock_ms, split = run_baseline(run).wall_clock_ms or 0, time_split(run)
    assert sum(part.ms for part in split.parts) == wall_clock_ms
    assert all(part.ms > 0 for part in split.parts)
    assert stage_shapes(run).keys() == run.stage_by_key.keys()
    assert all(busy >= 0 for busy in slot_usage(run).busy)
    if curve := scaling(run, deadline_ms=2000):
        assert curve.recorded.wall_clock_ms == wall_clock_ms
        assert all(point.wall_clock_ms >= 0 <= point.core_hours for point in curve.points)


@given(st.lists(st.lists(st.integers(0, 5000), min_size=1, max_size=60), min_size=1, max_size=4))
def test_an_estimate_is_within_a_task_of_the_schedule(stages):
    outlines = Outlines.of(TaskLists.joined([np.array(tasks) for tasks in stages]))
    for slots in (1, 2, 7, 60):
        estimates = outlines.stage_ms(np.full(len(stages), slots))
        for tasks, estimate in zip(stages, estimates, strict=True):
            allowed = 1e-6 if slots in (1, 60) else max(tasks)
            assert abs(estimate - stage_ms(tasks, slots)) <= allowed


@pytest.mark.parametrize("overlapping", [False, True])
def test_estimated_stages_agree_with_scheduled_ones(monkeypatch, overlapping):
    def build():
        random, builder = np.random.default_rng(1), RunBuilder(executors=8, cores=4)
        for n, (count, sigma) in enumerate([(900, 0.3), (20, 0.1), (300, 1.0), (70, 0.0)] * 3):
            at = builder.jobs[-1].start_ms - T0 if overlapping and n % 4 else None
            builder.stage(random.lognormal(7, sigma, count).astype(int).tolist(), at=at)
        return builder.build()

    scheduled = walls(build(), 4, 16, 64, 256)
    monkeypatch.setattr(replay_model, "TASK_BUDGET", 0)
    assert walls(build(), 4, 16, 64, 256) == pytest.approx(scheduled, rel=0.05)


def test_real_logs_split_exactly_and_are_explained_by_their_tasks():
    folder, misfits = need_shared_logs(), []
    for name in json.loads((folder / "expected.json").read_text()):
        run = longpole.load(folder / name)
        replay, wall_clock_ms = Replay(run), run_baseline(run).wall_clock_ms or 0
        assert sum(part.ms for part in time_split(run).parts) == wall_clock_ms, name
        assert replay.wall_clock_ms(replay.slots) == wall_clock_ms, name
        assert replay.wall_clock_ms(1) >= wall_clock_ms >= replay.wall_clock_ms(10**6), name
        misfits.append(replay.misfit_ms / max(wall_clock_ms, 1))
    assert np.median(misfits) < 0.01
