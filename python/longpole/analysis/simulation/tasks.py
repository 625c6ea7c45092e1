"""Each stage's tasks as the replay sees them: slot times, in the order of launch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from longpole.analysis.timing.slots import running_ms
from longpole.model.records import Stage, StageKey
from longpole.model.task_columns import FAILED, RESUBMITTED, Ints
from longpole.model.tasks import Tasks, packed_keys, run_starts

_ID_BITS = 40


class TaskLists(NamedTuple):
    """The tasks of several stages, end to end. Every stage has at least one."""

    ms: Ints
    starts: Ints

    @classmethod
    def joined(cls, lists: Sequence[Ints]) -> "TaskLists":
        sizes = np.array([len(tasks) for tasks in lists], np.int64)
        return cls(np.concatenate(lists), sizes.cumsum() - sizes)

    def split(self) -> list[Ints]:
        return np.split(self.ms, self.starts[1:])


def task_lists(
    tasks: Tasks, stages: Sequence[Stage], retimed: Mapping[StageKey, Ints] | None = None
) -> tuple[TaskLists, Ints]:
    """Also when each stage launched its last task. `retimed` replaces every stage's slot times."""
    keys = packed_keys(*np.array([stage.key for stage in stages], np.int64).T)
    by_key = keys.argsort()
    tasks = tasks.of_keys(keys[by_key])
    deadlines = np.array([stage.completed_ms or 1 << 62 for stage in stages])
    last_launch = np.array([_last_launch(stage) for stage in stages])

    order, ms = np.empty(len(tasks), np.int64), np.empty(len(tasks), np.int32)
    filled = 0
    for batch in tasks.batches():
        rows = slice(filled, filled := filled + len(batch))
        batch_keys, launches = batch.stage_keys(), batch["launch_ms"]
        runs = run_starts(batch_keys)
        run_owners = by_key[keys.searchsorted(batch_keys[runs], sorter=by_key)]
        np.maximum.at(last_launch, run_owners, np.maximum.reduceat(launches, runs))
        owners = np.repeat(run_owners, np.diff(runs, append=len(batch)))
        # An attempt that is being killed can outlive its stage, which does not wait for it.
        held = np.minimum(batch["finish_ms"], deadlines[owners]) - launches
        ms[rows] = np.where(batch["reason"] == RESUBMITTED, -1, held.clip(0, (1 << 31) - 1))
        order[rows] = owners << _ID_BITS | batch["task_id"] & (1 << _ID_BITS) - 1
    if retimed and len(tasks):
        _retime(ms, order >> _ID_BITS, [retimed[stage.key] for stage in stages])
    if len(tasks) and any(stage.tasks_failed for stage in stages):
        _chain_retries(ms, order, tasks)

    order[ms < 0] = len(stages) << _ID_BITS
    ranks = order.argsort()
    bounds = order.searchsorted(np.arange(len(stages) + 1) << _ID_BITS, sorter=ranks)
    del order  # a huge stage's peak in memory is here
    ranks[:] = ms[ranks]
    lists = TaskLists(ranks[: bounds[-1]], bounds[:-1])
    if (np.diff(bounds) == 0).any() or any(stage.tasks_running for stage in stages):
        each = zip(stages, lists.split(), strict=True)
        lists = TaskLists.joined([_completed(stage, known) for stage, known in each])
    return lists, last_launch


def _retime(ms: np.ndarray, owners: Ints, times: Sequence[Ints]) -> None:
    rows = owners.argsort(kind="stable")
    ms[rows] = np.where(ms[rows] < 0, -1, np.concatenate(times).clip(0))


def _chain_retries(ms: np.ndarray, order: Ints, tasks: Tasks) -> None:
    """A retry cannot start before the failure, so the two become one task."""
    failed = np.concatenate([batch["outcome"] == FAILED for batch in tasks.batches()]) & (ms >= 0)
    retried = np.concatenate(
        [(batch["task_attempt"] > 0) & (batch["speculative"] <= 0) for batch in tasks.batches()]
    )
    rows = np.flatnonzero(failed | retried & (ms >= 0))
    rows = rows[order[rows].argsort()]
    partitions = order[rows] >> _ID_BITS << _ID_BITS | tasks["partition_index"][rows].clip(0)
    _, first, chain = np.unique(partitions, return_index=True, return_inverse=True)
    totals = np.bincount(chain, ms[rows]).clip(0, (1 << 31) - 1)
    ms[rows] = -1
    ms[rows[first]] = totals


def _last_launch(stage: Stage) -> int:
    """As far as the stage's record tells. Its rows, if there are any, give the real moment."""
    first = stage.first_launch_ms or 0
    end = (stage.completed_ms or first) - (stage.tail_ms or 0)
    return max(first, end - (stage.max_task_ms or end))


def _completed(stage: Stage, known: Ints) -> Ints:
    """Adds the tasks that have no rows: those still running, and those that were pruned."""
    if not len(known) and stage.tasks_ended:
        known = _from_summary(stage)
    running = np.array(running_ms(stage), np.int64)
    return np.concatenate([known, running]) if len(known) + len(running) else np.zeros(1, np.int64)


def _from_summary(stage: Stage) -> Ints:
    """Even tasks around the longest, which starts where it leaves the recorded tail."""
    count, total = stage.tasks_ended, stage.slot_time_ms or 0
    elapsed = stage.duration_ms or total
    run_share = (stage.max_task_ms or 0) / max(stage.task_time_ms or 0, total, 1)
    longest = min(max(round(total * run_share), total // count), elapsed) if count > 1 else total
    tasks = np.diff(np.arange(count) * (total - longest) // max(count - 1, 1))
    launching_ms = max(elapsed - (stage.tail_ms or 0) - (stage.median_task_ms or 0), 1)
    return np.insert(tasks, min((elapsed - longest) * count // launching_ms, count - 1), longest)
