"""One attempt of a stage: its tasks' quantiles, the slowest and the failed, and its executors."""

from collections import Counter

import numpy as np
from msgspec import Struct

from longpole.analysis.baseline import elapsed_ms, ratio
from longpole.analysis.details.executors import ExecutorWork, executor_work
from longpole.analysis.timing.shapes import stage_shapes
from longpole.model.records import Stage
from longpole.model.run import Run
from longpole.model.task_columns import OUTCOMES, SUCCESS, TEXT_COLUMNS, Ints
from longpole.model.tasks import Tasks

_PERCENTS = np.array([0, 25, 50, 75, 95, 100])
_MOST_SLOWEST, _MOST_UNSUCCESSFUL = 10, 50
# Task column: its label, its unit, and the field of `Stage` that holds its sum.
TASK_MEASURES = {
    "run_ms": ("Run time", "ms", "task_time_ms"),
    "cpu_ns": ("CPU time", "ns", "cpu_ns"),
    "gc_ms": ("GC time", "ms", "gc_ms"),
    "deserialize_ms": ("Deserializing", "ms", "deserialize_ms"),
    "fetch_wait_ms": ("Fetch wait", "ms", "fetch_wait_ms"),
    "shuffle_write_ns": ("Shuffle write time", "ns", "shuffle_write_ns"),
    "input_bytes": ("Input", "bytes", "input_bytes"),
    "input_records": ("Input rows", "count", "input_records"),
    "shuffle_read_bytes": ("Shuffle read", "bytes", "shuffle_read_bytes"),
    "shuffle_read_records": ("Shuffle rows read", "count", "shuffle_read_records"),
    "shuffle_write_bytes": ("Shuffle written", "bytes", "shuffle_write_bytes"),
    "shuffle_write_records": ("Shuffle rows written", "count", "shuffle_write_records"),
    "output_bytes": ("Output", "bytes", "output_bytes"),
    "output_records": ("Output rows", "count", "output_records"),
    "memory_spill_bytes": ("Spill, as in memory", "bytes", "memory_spill_bytes"),
    "disk_spill_bytes": ("Disk spill", "bytes", "disk_spill_bytes"),
    "peak_execution_bytes": ("Peak memory", "bytes", ""),
}


class Quantiles(Struct, frozen=True, gc=False):
    """Over successful tasks, by the rule of Spark's UI: each is the value of one task."""

    min: int
    p25: int
    median: int
    p75: int
    p95: int
    max: int


class TaskDetail(Struct, frozen=True, gc=False):
    """Its fields are task columns."""

    task_id: int
    partition_index: int
    task_attempt: int
    outcome: str
    reason: str | None
    error: str | None
    speculative: bool
    executor_id: str | None
    host: str | None
    launch_ms: int
    slot_ms: int
    run_ms: int | None
    gc_ms: int | None
    fetch_wait_ms: int | None
    read_bytes: int | None
    read_records: int | None
    written_bytes: int | None
    written_records: int | None
    disk_spill_bytes: int | None


class AttemptDetail(Struct, frozen=True, kw_only=True):
    """Once tasks have been pruned, only the fields up to `totals` are filled."""

    attempt: int
    elapsed_ms: int
    effective_parallelism: float | None
    shape: str
    totals: Stage
    quantiles: dict[str, Quantiles]  # by task column; those that Spark measured
    slowest_tasks: list[TaskDetail]  # of the successful ones
    unsuccessful_tasks: list[TaskDetail]  # the first of each reason, then the second, and so on
    reasons: dict[str, int]  # how many attempts did not succeed, by Spark's reason
    executors: list[ExecutorWork]


def attempt_detail(run: Run, stage: Stage) -> AttemptDetail:
    tasks, elapsed = run.tasks.of_stage(stage.key), elapsed_ms(run, stage)
    reason = tasks["reason"]
    succeeded, others = np.flatnonzero(reason == SUCCESS), np.flatnonzero(reason != SUCCESS)
    slowest = succeeded[np.argsort(-tasks["run_ms"][succeeded], kind="stable")[:_MOST_SLOWEST]]
    reasons = Counter(str(tasks.texts[code]) for code in reason[others].tolist())
    others = _of_each_reason(tasks, others, reason[others]) if len(others) else others
    picked = _task_details(tasks, np.concatenate([slowest, others]))
    return AttemptDetail(
        attempt=stage.attempt,
        elapsed_ms=elapsed,
        effective_parallelism=ratio(stage.task_time_ms, elapsed),
        shape=stage_shapes(run)[stage.key],
        totals=stage,
        quantiles=_quantiles(tasks, succeeded) if len(succeeded) else {},
        slowest_tasks=picked[: len(slowest)],
        unsuccessful_tasks=picked[len(slowest) :],
        reasons=dict(reasons.most_common()),
        executors=executor_work(tasks),
    )


def _of_each_reason(tasks: Tasks, rows: Ints, reasons: Ints) -> Ints:
    """So that a flood of killed or resubmitted tasks cannot hide the failure that began it."""
    turns = np.zeros(len(rows), int)
    for reason in np.unique(reasons):
        turns[reasons == reason] = np.arange(np.count_nonzero(reasons == reason))
    return rows[np.lexsort((tasks["outcome"][rows], turns))[:_MOST_UNSUCCESSFUL]]


def _quantiles(tasks: Tasks, rows: Ints) -> dict[str, Quantiles]:
    ranks = np.minimum(len(rows) * _PERCENTS // 100, len(rows) - 1)
    ranked = ((name, np.sort(tasks[name][rows])[ranks].tolist()) for name in TASK_MEASURES)
    return {name: Quantiles(*values) for name, values in ranked if values[0] >= 0}


def _task_details(tasks: Tasks, rows: Ints) -> list[TaskDetail]:
    def column(name: str) -> list[object]:
        values = tasks[name][rows].tolist()
        if name in TEXT_COLUMNS:
            return [tasks.texts[code] for code in values]
        if name == "outcome":
            return [OUTCOMES[code] for code in values]
        if name == "speculative":
            return [value > 0 for value in values]
        return [value if value >= 0 else None for value in values]

    return [
        TaskDetail(*row) for row in zip(*map(column, TaskDetail.__struct_fields__), strict=True)
    ]
