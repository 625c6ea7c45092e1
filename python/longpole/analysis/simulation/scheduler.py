"""Spark's scheduler in miniature: each task goes to the first slot that is free."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longpole.analysis.simulation.tasks import TaskLists
from longpole.analysis.timing.steps import Floats
from longpole.model.task_columns import Ints

# In the measure of spread, a task counts as at most this many times the mean.
_OUTLIER = 4


class Step(NamedTuple):
    """A stage among others. `waits_for` holds positions of earlier steps."""

    waits_for: Sequence[int]
    delay_ms: float  # on the driver, once those have ended
    job: int | None
    stage_id: int


def stage_ms(tasks: Sequence[float], slots: int, late_ms: Floats | None = None) -> float:
    """How long one stage takes with the slots to itself. `late_ms` is when each slot comes."""
    if late_ms is not None:
        return overlapping_ms([Step((), 0, None, 0)], [tasks], len(late_ms), late_ms)
    free = list(tasks[:slots])
    if len(tasks) > slots:
        heapq.heapify(free)
        for ms in tasks[slots:]:
            heapq.heapreplace(free, free[0] + ms)
    return max(free)


def overlapping_ms(
    steps: Sequence[Step],
    tasks: Sequence[Sequence[float]],
    slots: int,
    late_ms: Floats | None = None,
    least_ms: Sequence[float] | None = None,
) -> float:
    """How long stages take that share the slots: earlier jobs first, then lower stage ids.

    `least_ms` is the time that each stage takes at least, from its first task's launch.
    """
    followers: list[list[int]] = [[] for _ in steps]
    for at, step in enumerate(steps):
        for link in step.waits_for:
            followers[link].append(at)
    blockers = [len(step.waits_for) for step in steps]
    released, ends, launched = [0.0] * len(steps), [0.0] * len(steps), [0] * len(steps)
    coming = sorted((step.delay_ms, at) for at, step in enumerate(steps) if not step.waits_for)
    submitted: list[tuple[float, int, int]] = []
    job_starts: dict[int | None, float] = {}
    free = [0.0] * slots if late_ms is None else late_ms.tolist()
    now = 0.0
    while coming or submitted:
        now = max(now, free[0], 0 if submitted else coming[0][0])
        while coming and coming[0][0] <= now:
            moment, at = heapq.heappop(coming)
            job_start = job_starts.setdefault(steps[at].job, moment)
            heapq.heappush(submitted, (job_start, steps[at].stage_id, at))
        at = submitted[0][-1]
        own, done, end = tasks[at], launched[at], ends[at]
        if not done and least_ms:
            end = now + least_ms[at]
        next_submission = coming[0][0] if coming else np.inf
        while done < len(own) and now < next_submission:
            finish = now + own[done]
            heapq.heapreplace(free, finish)
            done += 1
            if finish > end:
                end = finish
            if free[0] > now and done < len(own):
                now = free[0]
        launched[at], ends[at] = done, end
        if done == len(own):
            heapq.heappop(submitted)
            for follower in followers[at]:
                released[follower] = max(released[follower], end)
                blockers[follower] -= 1
                if not blockers[follower]:
                    heapq.heappush(
                        coming, (released[follower] + steps[follower].delay_ms, follower)
                    )
    return max(ends)


class Outlines(NamedTuple):
    """Enough of each stage to estimate `stage_ms` for all at once, however many tasks they have.

    A task can be the last to end only if every task launched after it is shorter. Those
    contenders are few, and the work launched before one tells when it starts.
    """

    tasks: Ints
    work_ms: Floats
    longest_ms: Floats
    spread: Floats  # the variance of task time, over its mean squared
    contenders: Ints  # how many each stage has
    # For each contender:
    rank: Ints
    mean_before_ms: Floats
    ms: Floats

    @classmethod
    def of(cls, lists: TaskLists) -> "Outlines":
        ms, starts = lists
        tasks = np.diff(starts, append=len(ms))
        work, longest = np.add.reduceat(ms, starts), np.maximum.reduceat(ms, starts)
        usual = np.repeat((_OUTLIER * work / tasks).astype(np.float32), tasks)
        np.minimum(usual, ms, out=usual, casting="unsafe")
        mean = np.add.reduceat(usual, starts, dtype=float) / tasks
        square = np.add.reduceat(np.square(usual, out=usual), starts, dtype=float) / tasks
        spread = (square / np.maximum(mean, 1e-9) ** 2 - 1).clip(0)
        del usual

        # Lifting each stage above the next lets one running maximum, from the end, serve all.
        lifted = np.repeat((longest[::-1] + 1).cumsum()[::-1] - longest, tasks)
        lifted += ms
        np.maximum.accumulate(lifted[::-1], out=lifted[::-1])
        rows = np.flatnonzero(np.append(lifted[:-1] > lifted[1:], True))
        owners = starts.searchsorted(rows, "right") - 1
        rank = rows - starts[owners]
        so_far = np.cumsum(ms, out=lifted)
        before = so_far[rows] - ms[rows] - (work.cumsum() - work)[owners]
        return cls(
            tasks,
            work.astype(float),
            longest.astype(float),
            spread,
            np.bincount(owners),
            rank,
            before / np.maximum(rank, 1),
            ms[rows].astype(float),
        )

    @classmethod
    def joined(cls, parts: Sequence["Outlines"]) -> "Outlines":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def stage_ms(self, slots: Ints) -> Floats:
        """Exact for one wave, one slot or equal tasks. Otherwise within about a task's length."""
        width, spread = np.repeat(slots, self.contenders), np.repeat(self.spread, self.contenders)
        waves = self.rank / width
        # Equal tasks start in waves. Unequal ones drift apart, until every other slot is
        # part-way through a task whenever one starts.
        in_step = np.exp(-2 * np.pi**2 * spread * waves)
        drifted = (waves - (1 - 1 / width) * (1 + spread) / 2).clip(0)
        turns = np.where(waves < 1, 0, in_step * np.floor(waves) + (1 - in_step) * drifted)
        ends = turns * self.mean_before_ms + self.ms
        last = np.maximum.reduceat(ends, self.contenders.cumsum() - self.contenders)
        return np.asarray(np.maximum(last, self.work_ms / slots))
