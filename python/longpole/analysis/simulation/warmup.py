"""The first task in each slot also pays for starting a Python worker, or for loading code.

That cost belongs to the slot, not to the task, so at another size other tasks pay it.
"""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from longpole.analysis.identity import runs_python
from longpole.analysis.timing.stage_graph import StageGraph
from longpole.model.records import Stage
from longpole.model.run import Run
from longpole.model.task_columns import Ints

TaskTimes = Mapping[int, list[float]]

# Any stage may take this long to get going. More is believed only of slots not used before.
_ROUTINE_MS = 250
_MOST_MS = 30_000
_NOTICEABLE_MS = 10
# Spark launches the largest files first, and those are slow for a reason of their own.
_SAME_INPUT = 1.25


class WarmUp(NamedTuple):
    stages: Sequence[int]  # that open the episode, in the order in which they get slots
    slots: int
    ms: float

    def moved_to(self, slots: int, tasks: TaskTimes) -> dict[int, list[float]]:
        """The stages' tasks, had this many slots warmed up."""
        fewer, more = sorted((slots, self.slots))
        change = self.ms if slots > self.slots else -self.ms
        moved, before = {}, 0
        for at in self.stages:
            moved[at] = own = tasks[at][:]
            affected = slice(max(fewer - before, 0), max(more - before, 0))
            own[affected] = [max(ms + change, 0) for ms in own[affected]]
            before += len(own)
        return moved


def warm_ups(
    run: Run, graph: StageGraph, firsts: Ints, slots: Ints, tasks: TaskTimes
) -> dict[int, WarmUp]:
    """By episode, among those whose tasks are given."""
    found = {}
    warmed = {False: 0, True: 0}  # slots that have run JVM tasks, and Python tasks
    bounds = [*firsts.tolist(), len(graph.stages)]
    for episode, width in enumerate(slots.tolist()):
        members = range(bounds[episode], bounds[episode + 1])
        if members.start in tasks:
            opening = [at for at in members if max(graph.waits_for[at], default=-1) < members.start]
            left, seen = width, [0.0]
            for at in opening:
                stage = graph.stages[at]
                if left > 0:
                    cold = warmed[runs_python(stage)] < min(width, len(tasks[at]))
                    ms = _warm_up_ms(run, stage, tasks[at], left)
                    seen += [ms] if ms <= (_MOST_MS if cold else _ROUTINE_MS) else []
                left -= len(tasks[at])
            if max(seen) >= _NOTICEABLE_MS:
                found[episode] = WarmUp(opening, width, max(seen))
        for stage in graph.stages[members.start : members.stop]:
            if min(width, stage.tasks_ended) > min(warmed.values()):
                python = runs_python(stage)
                warmed[python] = max(warmed[python], min(width, stage.tasks_ended))
    return found


def _warm_up_ms(run: Run, stage: Stage, tasks: list[float], first_wave: int) -> float:
    if len(tasks) <= first_wave:
        # With no later task to compare, only the time to fetch and load the code is in evidence.
        return min((stage.deserialize_ms or 0) / len(tasks), *tasks)
    excess = _excess_ms(tasks[:first_wave], tasks[first_wave:])
    return excess if excess >= _NOTICEABLE_MS and _read_as_much(run, stage, first_wave) else 0


def _excess_ms(first_wave: Sequence[float], later: Sequence[float]) -> float:
    """Zero unless tasks in random order would rarely be this far apart."""
    if len(first_wave) < 2 or len(later) < 2:
        return 0
    first_wave, later = sorted(first_wave), sorted(later)
    quick = first_wave[(len(first_wave) - 1) // 4]
    slow = later[len(later) * 3 // 4 if len(first_wave) > 3 else len(later) * 9 // 10]
    return min(median(first_wave) - median(later), quick) if quick > slow else 0


def _read_as_much(run: Run, stage: Stage, first_wave: int) -> bool:
    if not stage.max_task_bytes or stage.max_task_bytes <= _SAME_INPUT * (
        stage.median_task_bytes or 0
    ):
        return True
    rows = run.tasks.of_stage(stage.key)
    read = rows["read_bytes"][rows["task_id"].argsort()]
    return len(read) > first_wave and bool(
        np.median(read[:first_wave]) <= _SAME_INPUT * np.median(read[first_wave:])
    )
