"""`spill`: a task's data does not fit in its share of the heap."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.memory_advice import more_heap
from longpole.analysis.diagnosis.partitioning import origin_of
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import listed, spread, unique
from longpole.analysis.diagnosis.work_costs import worked_ms
from longpole.analysis.profile.reading import Activity
from longpole.analysis.profile.shares import activity_shares
from longpole.analysis.task_time import ran_ms
from longpole.model.records import Stage
from longpole.plan.kinds import Kind, kind_named
from longpole.plan.metrics import Metric

# Settings that force a spill, and the operator that each is for.
_FORCED_SPILLS: dict[str, Kind | None] = {
    "spark.shuffle.spill.numElementsForceSpillThreshold": None,
    "spark.shuffle.spill.maxSizeInBytesForSpillThreshold": None,
} | {
    f"spark.sql.{owner}.buffer.spill.{limit}": kind
    for owner, kind in (
        ("windowExec", Kind.WINDOW),
        ("sessionWindow", Kind.AGGREGATE),
        ("sortMergeJoinExec", Kind.SORT_MERGE_JOIN),
        ("cartesianProductExec", Kind.CARTESIAN_JOIN),
    )
    for limit in ("threshold", "size.threshold")
}


class Spill(Rule):
    id = "spill"
    finds = ("spill.disk",)
    explains = ("gc", "io_wait")

    MOST = 0.5  # of a stage's computing, that spilling can be
    SLACK = 1.5  # times the room that a task needed
    MOST_SPLITS = 64
    WORTH_A_SHUFFLE = 4  # times its cost

    def find(self) -> Iterator[Candidate]:
        return (self.in_stage(stage) for stage in self.context.stages if stage.disk_spill_bytes)

    def in_stage(self, stage: Stage) -> Candidate:
        cost_ms = (stage.disk_spill_bytes or 0) * unit_costs.SPILL_BYTE_MS
        cost_ms += (stage.memory_spill_bytes or 0) * unit_costs.SPILL_MEMORY_BYTE_MS
        costs = {stage: unit_costs.task_time_ms(stage, cost_ms, self.MOST)}
        if shares := activity_shares(self.run, stage.stage_id):
            costs[stage] = shares[Activity.SPILLING] * ran_ms(self.run, stage)
        explain = partial(self._explain, stage, costs[stage])
        return self.context.less_work("spill", "disk", costs, explain)

    def _explain(self, stage: Stage, spilling_ms: float) -> Explanation:
        context, tasks = self.context, self.context.tasks(stage)
        spilled = tasks["disk_spill_bytes"] > 0
        count = int(spilled.sum()) or stage.tasks_succeeded
        who = f"{count:,} of its {units.count(len(tasks), 'task')}" if len(tasks) else "Its tasks"
        evidence = (
            f"{spread(stage)} {who} spilled {units.size(stage.disk_spill_bytes)} to disk, which"
            f" was {units.size(stage.memory_spill_bytes)} in memory."
        )
        spillers = [op for op in context.operators(stage) if Metric.SPILL_BYTES.of(op)]
        names = unique(operator.name for operator in spillers)
        if names:
            evidence += f" The spill is in {listed(names)}."
        # A task needs room for what it spilled and for what it still held.
        held = int(np.median(tasks["peak_execution_bytes"][spilled])) if spilled.any() else 0
        needed = (stage.memory_spill_bytes or 0) / count + max(held, 0)
        factor = math.ceil(self.SLACK * needed / held) if held > 0 else 4
        origin = origin_of(context, stage)
        advice = self._unforce(stage)
        # A repartition is one more shuffle, which can cost more than the spill did.
        added_ms = sum(origin.repartition) - worked_ms(stage) if origin.repartition else 0
        if not advice and self.WORTH_A_SHUFFLE * added_ms <= spilling_ms:
            advice = origin.resize((stage.num_tasks or count) * min(factor, self.MOST_SPLITS))
        return Explanation(
            title=f"Stage {stage.stage_id} spills {units.size(stage.disk_spill_bytes)} to disk",
            evidence=f"{evidence} {origin.why}",
            advice=advice or more_heap(context, "so that a task's data fits"),
            facts={
                "disk_spill_bytes": stage.disk_spill_bytes,
                "memory_spill_bytes": stage.memory_spill_bytes,
                "tasks_spilling": count,
            },
            confirm="With smaller tasks the spill goes, and the stage's task time falls with it.",
            caveat="Without samples, the saving is estimated from the bytes. More"
            " memory for each core does the same at more cost. Leave spark.memory.fraction alone.",
            operators=names,
            operator_ids=[operator.operator_id for operator in spillers],
        )

    def _unforce(self, stage: Stage) -> Advice | None:
        settings = self.context.settings_of(stage)
        names = (*stage.scopes, *(operator.name for operator in self.context.operators(stage)))
        for key, kind in _FORCED_SPILLS.items():
            if settings.is_set(key) and kind in (None, *map(kind_named, names)):
                text = (
                    f"Remove {key} (now {settings.text(key)}), which spills however much is free."
                )
                return Advice("unforce_spill", text)
        return None
