"""`too_few_tasks`: slots stand idle for want of tasks."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.context import even_tasks, reads_metadata
from longpole.analysis.diagnosis.partitioning import (
    ORIGINS,
    SET_FOR_ALL,
    TASKS_PER_SLOT,
    Origin,
    origin_of,
    task_count,
)
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import spread
from longpole.analysis.diagnosis.work_costs import most_pieces, worked_ms
from longpole.analysis.task_time import ran_ms
from longpole.analysis.timing.shapes import grows_on_demand
from longpole.model.records import Stage
from longpole.plan.kinds import Kind, kind_named, kind_of

_PEEKS = ("take at", "first at", "head at", "runJob at", "isEmpty at", "showString at")


class _Narrow(NamedTuple):
    stage: Stage
    slots: int
    origin: Origin
    advice: Advice
    after_ms: float  # how long it would take once the advice is followed


class TooFewTasks(Rule):
    id = "too_few_tasks"
    finds = tuple(f"too_few_tasks.{origin}" for origin in ORIGINS)
    explains = ("spill", "io_wait.storage", "sizing.too_many_executors")

    FILLED = 0.8  # of the slots, over all waves
    WORTH_SPLITTING_MS = 500
    SIDE_BY_SIDE = 0.5  # of the longer stage's time

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for group in self._side_by_side(list(filter(None, map(self._narrow, context.stages)))):
            # Widening one of them alone saves nothing, so they make one finding.
            first = max(group, key=lambda each: context.elapsed[each.stage.key])
            subject = "" if first.origin.kind in SET_FOR_ALL else context.signature(first.stage)
            for each in group:
                stage, had = each.stage, context.slots(each.stage)
                elapsed = context.elapsed[stage.key]
                idle_ms = elapsed - each.after_ms
                yield Candidate(
                    "too_few_tasks",
                    first.origin.kind,
                    stage,
                    even_tasks(stage, TASKS_PER_SLOT * had, each.after_ms * had),
                    idle_ms,
                    partial(_explain, each, [other for other in group if other is not each]),
                    warm_up_ms=idle_ms * min(context.warm_up_ms(stage) / elapsed, 1),
                    subject=subject,
                )

    def _narrow(self, stage: Stage) -> _Narrow | None:
        context = self.context
        if (stage.max_task_ms or 0) < self.WORTH_SPLITTING_MS or stage.attempt:
            return None
        count, slots = task_count(stage), context.slots(stage)
        if grows_on_demand(self.run):
            # It gives back the slots that a stage has no tasks for.
            slots = max(slots, int((context.replay.slots or 0) / stage.task_cpus))
        wanted = TASKS_PER_SLOT * slots
        if count >= min(wanted, self.FILLED * slots * math.ceil(count / slots)):
            return None
        if stage.status != "succeeded" or stage.tasks_failed or self._peeks(stage):
            return None
        records = (stage.input_records or 0) + (stage.shuffle_read_records or 0)
        usable = most_pieces(context, stage, records, slots)
        if usable < slots and usable <= count:
            return None
        origin = origin_of(context, stage)
        kept_ms, moved_ms = origin.repartition or (0, worked_ms(stage))
        # Every task loads its code and starts up, however many there are.
        starting_ms = min(max(worked_ms(stage) - ran_ms(self.run, stage), 0), moved_ms)
        after_ms = (kept_ms + starting_ms) / min(count, slots) + (moved_ms - starting_ms) / usable
        advice = origin.resize(wanted)
        if advice is None or after_ms >= context.elapsed[stage.key]:
            return None
        return _Narrow(stage, slots, origin, advice, after_ms)

    def _peeks(self, stage: Stage) -> bool:
        """take() and show() read one partition on purpose, unless they must aggregate it all."""
        if reads_metadata(stage):
            return True
        kinds = {*map(kind_named, stage.scopes), *map(kind_of, self.context.operators(stage))}
        whole = stage.parent_ids or stage.shuffle_write_bytes
        partial_read = not whole and kinds.isdisjoint((Kind.COALESCE, Kind.AGGREGATE))
        return partial_read and (stage.name or "").startswith(_PEEKS)

    def _side_by_side(self, narrow: list[_Narrow]) -> list[list[_Narrow]]:
        groups: list[list[_Narrow]] = []
        for each in sorted(narrow, key=lambda each: each.stage.submitted_ms or 0):
            if groups and self._overlap(groups[-1][0].stage, each.stage) >= self.SIDE_BY_SIDE:
                groups[-1].append(each)
            else:
                groups.append([each])
        return groups

    def _overlap(self, earlier: Stage, later: Stage) -> float:
        lengths = [self.context.elapsed[stage.key] for stage in (earlier, later)]
        left_ms = lengths[0] - ((later.submitted_ms or 0) - (earlier.submitted_ms or 0))
        return min(left_ms, lengths[1]) / max(lengths)


def _explain(narrow: _Narrow, beside: Sequence[_Narrow]) -> Explanation:
    stage, slots, origin, advice, _ = narrow
    count = task_count(stage)
    if count < slots:
        title = f"Stage {stage.stage_id} ran {units.count(count, 'task')} on {slots:,} slots"
        unused = slots - count - sum(other.stage.tasks_succeeded for other in beside)
        idle = f"{unused:,} of {slots:,} slots had nothing to do." if unused > 0 else ""
    else:
        title = f"Stage {stage.stage_id} ends on a part-filled wave"
        idle = f"Its last wave filled {count % slots:,} of {slots:,} slots."
    caveat = "The saving assumes that the work divides evenly. Rows of one key stay together, and"
    caveat += " more tasks write more files."
    if origin.kind == "file_splits":
        caveat += " Parquet and ORC files split only between their row groups."
    if origin.repartition:
        caveat += " The shuffle that it adds is counted. It does not keep the order of the rows."
    for other in beside[:1]:
        caveat += f" Stage {other.stage.stage_id} runs beside it and must be widened too."
        caveat += "" if other.advice == advice else f" {other.advice.text}"
    return Explanation(
        title=title,
        evidence=" ".join(filter(None, (spread(stage), idle, origin.why))),
        advice=advice,
        facts={"tasks": count, "slots": slots, "wanted_tasks": TASKS_PER_SLOT * slots},
        confirm="With more tasks, its task time stays about the same and its duration falls.",
        caveat=caveat,
    )
