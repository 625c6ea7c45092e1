"""Phrases that several causes share."""

from collections.abc import Iterable, Sequence

from longpole import units
from longpole.analysis.diagnosis.finding import TaskSample
from longpole.model.records import Operator, Stage
from longpole.model.task_columns import OUTCOMES
from longpole.model.tasks import Tasks
from longpole.plan.kinds import INCIDENTAL, Kind, kind_named
from longpole.plan.text import WITHHELD

_LISTED = 4
_PLUMBING = (*INCIDENTAL, Kind.SHUFFLE, Kind.PROJECT, Kind.WRITE_FILES)
_RDD_PLUMBING = ("mapPartitionsInternal", "mapPartitionsWithIndexInternal", "DeserializeToObject")
_PLAIN_STEPS = ("Filter", "filter", "flatMap", "keyBy", "map", "mapPartitions", "mapValues")
_MEASURES = (
    "run_ms",
    "read_bytes",
    "read_records",
    "written_bytes",
    "written_records",
    "gc_ms",
    "disk_spill_bytes",
    "fetch_wait_ms",
)


def unique(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


def listed(names: Sequence[object]) -> str:
    shown = ", ".join(map(str, names[:_LISTED]))
    return f"{shown} and {len(names) - _LISTED:,} more" if len(names) > _LISTED else shown


def named(tables: Sequence[str], otherwise: str) -> str:
    return listed(tables) if tables else otherwise


def key_names(keys: Sequence[str]) -> str:
    """Names that may be values are not stored."""
    known = [key for key in keys if key != WITHHELD]
    if len(known) in (0, len(keys)):
        return listed(known) or "its key"
    return f"{', '.join(known[:_LISTED])} and {len(keys) - len(known[:_LISTED]):,} more"


def main_operators(stage: Stage, operators: Iterable[Operator]) -> tuple[str, ...]:
    """What a stage does, without the plumbing. For RDDs, its transformations."""
    names = unique((*(operator.name for operator in operators), *stage.scopes))
    main = (
        name for name in names if kind_named(name) not in _PLUMBING and name not in _RDD_PLUMBING
    )
    return tuple(sorted(main, key=lambda name: name in _PLAIN_STEPS)) or names[:1]


def spread(stage: Stage) -> str:
    """Count, median and maximum: an average would hide what matters."""
    ran = f"Stage {stage.stage_id} ran {units.count(stage.tasks_succeeded, 'task')}"
    if stage.tasks_succeeded == 1:
        return f"{ran}, for {units.duration(stage.max_task_ms)}."
    if stage.tasks_succeeded == stage.tasks_ended == 2 and stage.task_time_ms and stage.max_task_ms:
        # Spark's median of two is the longer.
        shorter = units.duration(stage.task_time_ms - stage.max_task_ms)
        return f"{ran}, for {shorter} and {units.duration(stage.max_task_ms)}."
    median, longest = units.duration(stage.median_task_ms), units.duration(stage.max_task_ms)
    return f"{ran}: the median took {median} and the longest {longest}."


def volume(byte_count: float | None, records: float | None) -> str:
    parts = [units.size(byte_count)] if byte_count and byte_count > 0 else []
    parts += [units.count(records, "record")] if records and records > 0 else []
    return " in ".join(parts) or "nothing"


def samples(tasks: Tasks, roles: dict[int, str]) -> list[TaskSample]:
    """The tasks at these rows, each under its role."""
    rows = list(roles)
    facts = ("stage_id", "partition_index", "task_attempt", "outcome", "executor_id", "host")
    columns = {name: tasks[name][rows].tolist() for name in facts + _MEASURES}
    return [
        TaskSample(
            role=role,
            stage_id=columns["stage_id"][at],
            partition=columns["partition_index"][at],
            task_attempt=columns["task_attempt"][at],
            outcome=OUTCOMES[columns["outcome"][at]],
            executor_id=tasks.texts[columns["executor_id"][at]],
            host=tasks.texts[columns["host"][at]],
            **{name: None if columns[name][at] < 0 else columns[name][at] for name in _MEASURES},
        )
        for at, role in enumerate(roles.values())
    ]
