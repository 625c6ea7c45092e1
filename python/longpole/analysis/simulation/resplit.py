"""Stages whose number of tasks Spark derives from the cluster's cores, and so would split anew."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from longpole.analysis.identity import plans
from longpole.analysis.memo import per_run
from longpole.analysis.simulation.replay import Change, EvenTasks, Replay
from longpole.model import spark_defaults as conf
from longpole.model.records import Stage
from longpole.model.run import Run
from longpole.model.spark_values import is_true, parse_bytes, parse_number
from longpole.plan.kinds import Kind, kind_of
from longpole.plan.metrics import Metric

_PINS = (
    "spark.default.parallelism",
    "spark.sql.leafNodeDefaultParallelism",
    "spark.sql.files.minPartitionNum",
    conf.MIN_PARTITION_NUM,
)
# A longest task further above the mean is one key or row group, which no split would divide.
_MOST_UNEVEN = 1.7
_SHORTEST_STAGE_MS = 200
# Splits this large may each be one row group.
_ROW_GROUP_BYTES = 64 << 20


class Splittable(NamedTuple):
    """Spark divides `size` among the cores, within bounds on one task's share."""

    stage: Stage
    slots: int
    size: float
    least: float
    most: float
    sure_tasks: float  # it is known to split into up to this many
    possible_tasks: float = math.inf
    sure: bool = True  # False where the count may have been the user's own choice

    def shares(self, slots: int) -> float:
        return self.size / min(max(self.size / slots / self.stage.task_cpus, self.least), self.most)

    def tasks_on(self, slots: int, possible: bool) -> int:
        recorded = self.stage.tasks_succeeded
        if not (self.sure or possible):
            return recorded
        wanted = math.ceil(self.shares(slots) - 1e-6)
        if wanted == math.ceil(self.shares(self.slots) - 1e-6):
            return recorded
        if wanted > slots:
            wanted = round(self.shares(slots))  # A small remainder does not take a whole wave.
        return int(min(wanted, max(self.possible_tasks if possible else self.sure_tasks, recorded)))

    def split_in(self, tasks: int) -> EvenTasks:
        stage = self.stage
        held_ms = stage.slot_time_ms or 0
        work_ms = min(stage.task_time_ms or 0, held_ms)
        overhead_ms = (held_ms - work_ms) / stage.tasks_succeeded
        return EvenTasks(tasks, math.ceil(overhead_ms + work_ms / tasks))


def resplit(run: Run, slots: int, possible: bool = False) -> Change:
    """The tasks that Spark would make for that size. With `possible`, also those that it might."""
    counts = ((each, each.tasks_on(slots, possible)) for each in splittables(run))
    return Change(
        replaced={
            each.stage.key: each.split_in(tasks)
            for each, tasks in counts
            if tasks != each.stage.tasks_succeeded
        }
    )


@per_run
def splittables(run: Run) -> list[Splittable]:
    stages = [stage for stage in run.stages if _is_candidate(run, stage)]
    replay = Replay(run)
    return [
        each
        for stage in stages
        for each in _readings(run, stage, replay.slots_during(stage.key) or 1)
        # The recorded count confirms the formula.
        if each.shares(each.slots) - 0.5 <= stage.tasks_succeeded < 2 * each.shares(each.slots) + 1
    ]


def _is_candidate(run: Run, stage: Stage) -> bool:
    if (stage.duration_ms or 0) < _SHORTEST_STAGE_MS or stage.tasks_succeeded != stage.num_tasks:
        return False
    mean_ms = (stage.task_time_ms or 0) / max(stage.tasks_succeeded, 1)
    even = 0 < (stage.max_task_ms or 0) <= _MOST_UNEVEN * mean_ms
    return even and not any(run.setting(key, stage.query_id) for key in _PINS)


def _readings(run: Run, stage: Stage, slots: int) -> Iterator[Splittable]:
    def setting(key: str) -> str | None:
        return run.setting(key, stage.query_id) or conf.DEFAULTS.get(key)

    def size(key: str) -> int:
        return parse_bytes(setting(key)) or 1

    # With those that have no metrics of a task's, such as AQE's reader.
    plan = plans(run).get(stage.query_id)
    operators = plan.in_stage(stage.stage_id) if plan else []
    tasks, kinds = stage.tasks_succeeded, {kind_of(operator) for operator in operators}
    if Kind.COALESCE in kinds or "CoalescedRDD" in stage.rdd_kinds:
        return
    scans = [op for op in operators if kind_of(op) is Kind.SCAN and Metric.FILES_READ.of(op)]
    if len(scans) <= 1 and (scans or "FileScanRDD" in stage.rdd_kinds) and not stage.parent_ids:
        files = sum(Metric.FILES_READ.of(scan) or 0 for scan in scans) or tasks
        read = sum(Metric.BYTES_READ.of(scan) or 0 for scan in scans) or stage.input_bytes or 0
        large_groups = (
            any(scan.format in ("parquet", "orc") for scan in scans)
            and read / tasks >= _ROW_GROUP_BYTES
        )
        # Only a split that happened shows that the files are not gzipped, say.
        sure_tasks = math.inf if tasks > files and not large_groups else files
        bounds = size(conf.OPEN_COST), size(conf.MAX_PARTITION_BYTES)
        yield Splittable(stage, slots, read + files * bounds[0], *bounds, sure_tasks)
    elif stage.parent_ids and any("coalesced" in operator.traits for operator in operators):
        if is_true(setting(conf.PARALLELISM_FIRST)) and stage.shuffle_read_bytes:
            written = [op.partitions or 0 for op in operators if kind_of(op) is Kind.SHUFFLE]
            most = max(written, default=0) or parse_number(setting(conf.SHUFFLE_PARTITIONS)) or 0
            most -= max(Metric.EMPTY_PARTITIONS.of(op) or 0 for op in operators)
            bounds = size(conf.MIN_PARTITION_SIZE), size(conf.ADVISORY_SIZE)
            yield Splittable(stage, slots, stage.shuffle_read_bytes, *bounds, most, most)
    elif tasks == slots * stage.task_cpus > 1 and "ParallelCollectionRDD" in stage.rdd_kinds:
        # A range or `parallelize`: by default one task a core. Pieces stay over 10 ms.
        yield Splittable(stage, slots, stage.task_time_ms or 1, 10, math.inf, tasks, sure=False)
