"""Opens a stored run."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from longpole.errors import LongpoleError
from longpole.model.records import Record, RunInfo, Stage
from longpole.model.run import RECORD_KEYS, RECORD_TABLES, Run
from longpole.model.stage_summary import summarized
from longpole.model.tables import records_from_arrow, task_columns_from_arrow
from longpole.model.tasks import Tasks, TaskTable, unpacked_keys
from longpole.store import format as stored
from longpole.store.folder import Folder

# What Arrow and msgspec raise for bytes that are not the table they should be.
DAMAGE = (OSError, ValueError, KeyError, TypeError, msgspec.MsgspecError, pa.ArrowException)


def unreadable(name: str, error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
    return f"cannot read {name} in the history: {reason}"


@contextmanager
def _reading(folder: Folder, name: str) -> Iterator[bytes]:
    try:
        yield folder.read(name)
    except DAMAGE as error:
        raise LongpoleError(unreadable(name, error)) from error


def read_row(folder: Folder, run_id: str) -> stored.RunRow:
    name = stored.run_file(run_id)
    with _reading(folder, name) as data:
        return stored.decode_row(name, data, stored.RunRow)


def read_run(folder: Folder, run_id: str, with_tasks: bool = True) -> Run:
    row = read_row(folder, run_id)
    tables: dict[str, Any] = {table: read_records(folder, row, table) for table in RECORD_TABLES}
    tasks = read_tasks(folder, row) if with_tasks else Tasks()
    if row.end_ms is None and len(tasks):
        tables["stages"] = _in_step_with(tasks, tables["stages"])
    return Run(info=run_info(row), tasks=tasks, **tables)


def run_info(row: stored.RunRow) -> RunInfo:
    return RunInfo(**{name: getattr(row, name) for name in RunInfo.__struct_fields__})


def read_records(folder: Folder, row: stored.RunRow, table: str) -> list[Record]:
    records = []
    for part in range(row.parts.get(table, 0)):
        with _reading(folder, stored.part_file(table, row.run_id, part)) as data:
            records += records_from_arrow(stored.decode_table(data), RECORD_TABLES[table])
    if table in ("jobs", "stages", "queries"):
        records.sort(key=attrgetter(*RECORD_KEYS[table]))
    return records


def read_tasks(folder: Folder, row: stored.RunRow) -> Tasks:
    tasks = TaskTable()
    for part in range(row.parts.get("tasks", 0)):
        with _reading(folder, stored.part_file("tasks", row.run_id, part)) as data:
            for batch in stored.decode(data).iter_batches(32_768):
                tasks.append(task_columns_from_arrow(batch, tasks.texts))
    return tasks.snapshot()


def _in_step_with(tasks: Tasks, stages: list[Stage]) -> list[Stage]:
    """A driver that is killed between two files leaves tasks that its stages don't count yet."""
    known = {stage.key: stage for stage in stages}
    for batch in tasks.batches():
        for key in unpacked_keys(np.unique(batch.stage_keys())):
            known.setdefault(key, Stage(stage_id=key[0], attempt=key[1]))
    return summarized([known[key] for key in sorted(known)], tasks)
