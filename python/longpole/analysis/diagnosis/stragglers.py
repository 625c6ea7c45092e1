"""Reads one stage's tasks, to tell whether the slow ones had more data, more work or a bad host."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from longpole.model.records import Stage
from longpole.model.run import Run
from longpole.model.task_columns import SUCCESS, TASK_KILLED, Ints

Mask = NDArray[np.bool_]

SLOW = 1.5  # times the typical task, as in Spark's own speculation
_DEVIATIONS = 4  # and this many median deviations beyond it
_ALIKE = 1.5  # inputs within this factor are the same amount of work
_FAR_MORE, _CLEAR = 3, 1.25
_MOSTLY = 0.75
_SELDOM = 0.2
_USUAL_WARM_UP_MS = 5_000
_NEW_EXECUTOR_MS = 1_000  # it joined this long after the stage began


def explains(input_ratio: float, time_ratio: float) -> bool:
    """Whether so much more input accounts for so much more time. A join's work can be square."""
    return input_ratio >= _FAR_MORE or (input_ratio >= _ALIKE and input_ratio**2 >= time_ratio)


def _quantile(values: Ints, share: float) -> int:
    """The lower of two, so that of two tasks the faster is the typical one."""
    rank = int((len(values) - 1) * share)
    return int(np.partition(values, rank)[rank])


class SlowExecutors(NamedTuple):
    """Executors whose tasks were slow where the others' were not, at equal work."""

    own: Mask
    usual_ms: int


class Stragglers:
    """Arrays have an entry for each task that succeeded, or was killed for its twin.

    A speculative twin has none: it is evidence about its original.
    """

    def __init__(self, run: Run, stage: Stage) -> None:
        self._run, self.stage = run, stage
        self.tasks = run.tasks.of_stage(stage.key)
        reason = self.tasks["reason"]
        counted = reason == SUCCESS
        if stage.tasks_killed and stage.status == "succeeded":
            originals = (counted | (reason == TASK_KILLED)) & (self.tasks["speculative"] <= 0)
            counted = originals if originals.any() else counted
        self.rows = np.flatnonzero(counted)
        self.finished = reason[self.rows] == SUCCESS
        self.slot_ms = self.column("slot_ms")
        run_ms = self.column("run_ms")
        timed = self.finished & (run_ms >= 0)
        self.ms = np.where(timed, np.minimum(run_ms, self.slot_ms), self.slot_ms)
        self.executors = self.column("executor_id").clip(0)
        self.ms -= self._warm_up_ms()

        self.typical_ms = _quantile(self.ms, 0.5)
        deviation = _quantile(abs(self.ms - self.typical_ms), 0.5)
        limit = max(SLOW * self.typical_ms, self.typical_ms + _DEVIATIONS * deviation)
        self.slow = self.ms > limit
        self.excess_ms = np.where(self.slow, self.ms - self.typical_ms, 0)

    def column(self, name: str) -> Ints:
        return self.tasks[name][self.rows]

    def _warm_up_ms(self) -> Ints:
        """An executor's first wave loads classes and starts Python. Later waves show how long."""
        launches = self.column("launch_ms")
        first_end = np.full(self.executors.max() + 1, np.iinfo(np.int64).max)
        np.minimum.at(first_end, self.executors, launches + self.ms)
        first = launches < first_end[self.executors]
        if first.all() or not first.any():
            return np.zeros_like(self.ms)
        later_ms = _quantile(self.ms[~first], 0.5)
        # Cold tasks vary, so each is allowed a little more than the quickest of them needed.
        allowed = np.where(first, 1.25 * (_quantile(self.ms[first], 0.25) - later_ms), 0)
        if allowed.max() < _NEW_EXECUTOR_MS:
            allowed[first & self._on_new_executor()] = _USUAL_WARM_UP_MS
        most = (self.ms - later_ms).clip(0)
        return np.asarray(allowed.astype(np.int64).clip(0, most))

    def _on_new_executor(self) -> Mask:
        since = (self.stage.first_launch_ms or 0) + _NEW_EXECUTOR_MS
        new = {e.executor_id for e in self._run.executors if (e.added_ms or 0) > since}
        present = np.flatnonzero(np.bincount(self.executors)) if new else ()
        return np.isin(self.executors, [code for code in present if self.tasks.texts[code] in new])

    @cached_property
    def inputs(self) -> list[Ints]:
        """Bytes and records read, where Spark counted any. A killed task has its twin's."""
        counts = [self._whole(name) for name in ("read_bytes", "read_records")]
        return [values for values in counts if values.any()]

    def _whole(self, name: str) -> Ints:
        values = self.tasks[name].clip(0)
        if self.finished.all():
            return values[self.rows]
        partitions = self.tasks["partition_index"].clip(0)
        largest = np.zeros(partitions.max() + 1, np.int64)
        np.maximum.at(largest, partitions, values)
        return largest.take(partitions[self.rows])

    def _weighted(self, values: Ints) -> int:
        """A median over the slow tasks, in which the slowest count far more: they set the end."""
        chosen, weights = values[self.slow], self.excess_ms[self.slow] ** 2.0
        order = chosen.argsort()
        return int(chosen[order[weights[order].cumsum().searchsorted(weights.sum() / 2)]])

    def has_more(self, values: Ints) -> bool:
        """Whether the slow tasks have more of this, and the tasks with as much are slow."""
        theirs, usual = self._weighted(values), _quantile(values[~self.slow], 0.5)
        slow_ms = self._weighted(self.ms)
        if not explains(theirs / max(usual, 1), slow_ms / max(self.typical_ms, 1)):
            return False
        alike = self.ms[values * _ALIKE >= theirs]
        return _quantile(alike, 0.5) * _FAR_MORE >= slow_ms

    @property
    def read_more(self) -> bool:
        if any(map(self.has_more, self.inputs)):
            return True
        # PySpark shuffles pickled batches, and a hot key's compress well. So no count is in
        # proportion to the rows, and it is enough to stand clear of nearly all the others.
        pickled = {"PythonRDD", "ShuffledRDD"} <= {*self.stage.rdd_kinds}
        return pickled and any(
            self._weighted(values) > _CLEAR * _quantile(values[~self.slow], 0.95)
            for values in self.inputs
        )

    @property
    def wrote_more(self) -> bool:
        return self.has_more(self._whole("written_records"))

    def slow_executors(self) -> SlowExecutors | None:
        # Empty partitions are quick anywhere, so they say nothing of an executor.
        loaded = self.inputs[-1] > 0 if self.inputs else np.ones(len(self.ms), bool)
        executors, ms = self.executors[loaded], self.ms[loaded]
        counts = np.bincount(executors)
        present = np.flatnonzero(counts)
        if len(present) < 2:
            return None
        ranked = np.sort(executors << 40 | ms) & (1 << 40) - 1
        medians = ranked[(counts.cumsum() - counts + (counts - 1) // 2)[present]]
        usual_ms = _quantile(medians, 0.5)
        slow = self.ms > SLOW * usual_ms
        slow_counts = np.bincount(self.executors[slow & loaded], minlength=len(counts))
        own = loaded & np.isin(self.executors, np.flatnonzero(slow_counts >= _MOSTLY * counts))
        excess = (self.ms - usual_ms) * slow
        if not own.any() or excess[own].sum() < _MOSTLY * excess.sum():
            return None
        peers = loaded & ~own
        for values in (*self.inputs, self._whole("written_records")):
            peers &= values * _ALIKE >= _quantile(values[own], 0.5)
        if not peers.any() or slow[peers].mean() > _SELDOM:
            return None
        return SlowExecutors(own, usual_ms)

    def without(self, excess_ms: Ints) -> Ints:
        """Every row's slot time, had the tasks been so much shorter and needed no twins."""
        held_ms = self.tasks["slot_ms"]
        held_ms[self.rows] -= excess_ms
        if self.stage.tasks_killed:
            held_ms[self.tasks["speculative"] > 0] = 0
        return held_ms

    def twin(self, position: int) -> int | None:
        """The row of another attempt at the same partition, if speculation started one."""
        if not self.stage.tasks_killed:
            return None
        row, partitions = self.rows[position], self.tasks["partition_index"]
        twins = np.flatnonzero((partitions == partitions[row]) & (self.tasks["speculative"] > 0))
        return next((int(twin) for twin in twins if twin != row), None)

    def twin_was_fast(self, position: int) -> bool:
        twin = self.twin(position)
        if twin is None or self.tasks["reason"][twin] != SUCCESS:
            return False
        return bool(2 * self.tasks["slot_ms"][twin] <= self.slot_ms[position])

    def side_by_side(self, slow: Mask) -> dict[int, str]:
        """Rows of the slowest tasks, any speculative twin of the first, and a typical task."""
        positions = np.flatnonzero(slow)
        slowest = positions[np.argsort(-self.ms[positions], kind="stable")[:3]].tolist()
        roles = {int(self.rows[position]): "slow" for position in slowest}
        if (twin := self.twin(slowest[0])) is not None:
            roles[twin] = "speculative"
        others = np.flatnonzero(~slow & self.finished)
        if len(others):
            middle = (len(others) - 1) // 2
            roles[int(self.rows[others[self.slot_ms[others].argpartition(middle)[middle]]])] = (
                "typical"
            )
        return roles
