"""Time in which work was ready and could not start, and time of which the record is lost."""

from itertools import pairwise

import numpy as np

from longpole.analysis.baseline import stages_by
from longpole.analysis.intervals import intersect, subtract, union
from longpole.analysis.timing.slots import slot_supply
from longpole.analysis.timing.stage_graph import stage_graph
from longpole.model.records import Interval, Stage
from longpole.model.run import Run

# Sending a large closure, and Spark's wait for a local slot, hold a first task up for less.
_SCHEDULER_PATIENCE_MS = 3_500
_USUAL_LAUNCH_MS = 500


def without_executors(run: Run, running: list[Interval]) -> list[Interval]:
    supply = slot_supply(run)
    if none_ever_came(run):
        return [(run.info.start_ms, run.info.observed_ms)]
    if supply.inferred or not supply.executors:
        return []
    times, empty = supply.slots.times.astype(np.int64), supply.slots.levels[:-1] == 0
    starts, ends = times[:-1][empty], times[1:][empty]
    # Executors that were told to go take no task, though Spark notes their removal only later.
    submitted, launched, _ = stage_graph(run).epoch
    left_ms = np.append(starts, np.iinfo(np.int64).max)[starts.searchsorted(submitted)]
    refused = left_ms < launched
    leaving = union(zip(submitted[refused].tolist(), left_ms[refused].tolist(), strict=True))
    absent = zip(starts.tolist(), ends.tolist(), strict=True)
    missing = union([*absent, *subtract(leaving, running)])
    return union([*missing, *_until_one_was_ready(run, running, missing)])


def _until_one_was_ready(
    run: Run, running: list[Interval], missing: list[Interval]
) -> list[Interval]:
    """Executors are listed while they still start their plugins, and after they have hung.

    That shows as a long wait for a stage's first task: the application's first of all, or one
    that starts as soon as another executor comes.
    """
    info = run.info
    if info.cluster_manager == "local" or info.parent_run_id is not None or info.lost_events:
        return []
    submitted, launched, _ = stage_graph(run).epoch
    arrivals = np.sort([0, *(e.added_ms or 0 for e in slot_supply(run).executors)])
    arrived = arrivals[arrivals.searchsorted(launched, "right") - 1]
    woken = launched - arrived <= _USUAL_LAUNCH_MS
    if running and run.jobs and not run.jobs[0].job_id:
        woken |= launched == running[0][0]
    waits = union(zip(submitted[woken].tolist(), launched[woken].tolist(), strict=True))
    idle = subtract(subtract(waits, running), missing)
    return [(start, end) for start, end in idle if end - start >= _SCHEDULER_PATIENCE_MS]


def none_ever_came(run: Run) -> bool:
    launched = any(stage.first_launch_ms is not None for stage in run.stages)
    waited = any(stage.num_tasks for stage in run.stages)
    return waited and not (launched or run.executors or run.info.cluster_manager == "local")


def slots_held(run: Run, unstaffed: list[Interval]) -> list[Interval]:
    """Stages that waited for slots which none of the run's live stages had.

    A cancelled stage's tasks can outlast it. A block does not see other blocks' jobs at all, so
    there a long wait with executors present is all that shows.
    """
    stopped = [stage for stage in run.stages if stage.status == "failed" and stage.completed_ms]
    if not stopped and run.info.parent_run_id is None:
        return []
    lingering = union((s.completed_ms or 0, _last_task_end(run, s)) for s in stopped)
    waits = union(
        (stage.submitted_ms, stage.first_launch_ms or stage.completed_ms or run.info.observed_ms)
        for stage in run.stages
        if stage.submitted_ms and stage.num_tasks
    )
    staffed, least_ms = subtract(waits, unstaffed), _SCHEDULER_PATIENCE_MS
    if run.info.parent_run_id is None:
        staffed, least_ms = intersect(staffed, lingering), _USUAL_LAUNCH_MS
    return [(start, end) for start, end in staffed if end - start >= least_ms]


def _last_task_end(run: Run, stage: Stage) -> int:
    if stage.tasks_abandoned:
        return run.info.observed_ms
    finishes = run.tasks.of_stage(stage.key)["finish_ms"]
    return int(finishes.max(initial=stage.completed_ms or 0))


def unrecorded(run: Run) -> list[Interval]:
    """From the last sign of work whose end is lost, and where whole jobs are missing."""
    info = run.info
    if not info.lost_events:
        return []
    holes: list[Interval] = []
    if info.parent_run_id is None:
        holes += (
            (before.end_ms or before.start_ms, job.start_ms)
            for before, job in pairwise(run.jobs)
            if job.job_id > before.job_id + 1
        )
    for owner, work in (("job_id", run.jobs), ("query_id", run.queries)):
        stages = stages_by(run, owner)
        for item in work:
            if item.end_ms is None and info.end_ms is not None:
                ends = [stage.completed_ms or 0 for stage in stages[getattr(item, owner)]]
                holes.append((max([item.start_ms, *ends]), info.observed_ms))
    return union(holes)
