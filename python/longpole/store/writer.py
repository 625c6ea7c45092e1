"""Writes a run, again and again as it grows.

Each table's newest file is replaced whole until it is full, and then the next one starts. So no
row is ever in two files, nothing needs merging at exit, and a failed write is simply repeated.
"""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from operator import attrgetter

import pyarrow as pa
from msgspec.structs import asdict

from longpole.analysis.summary import RunSummary
from longpole.model.records import Record
from longpole.model.run import RECORD_KEYS, RECORD_TABLES, Run
from longpole.model.tables import records_to_arrow, tasks_to_arrow
from longpole.model.tasks import Tasks
from longpole.store import format as stored
from longpole.store.folder import Folder

_FILE_RECORDS = 4096
_TASKS_TO_ROLL = 100_000
_MOST_TASKS_IN_FILE = 500_000

# By name, a function that gives the file's bytes. They are in the order in which to write them.
Files = dict[str, Callable[[], pa.Buffer | bytes]]
Changed = Iterator[tuple[int, pa.Table | Tasks]]


class _RecordFile:
    """Records are converted to Arrow again only from the first that has changed."""

    def __init__(self, kind: type[Record]) -> None:
        self.records: list[Record] = []
        self._kind = kind
        self._converted = 0
        self._table: pa.Table | None = None

    @property
    def changed(self) -> bool:
        return self._converted < len(self.records)

    def replace(self, at: int, record: Record) -> None:
        self.records[at], self._converted = record, min(self._converted, at)

    def table(self) -> pa.Table:
        table = records_to_arrow(self.records[self._converted :], self._kind)
        if self._table is not None and self._converted:
            table = pa.concat_tables(
                [self._table.slice(0, self._converted), table]
            ).combine_chunks()
        self._table, self._converted = table, len(self.records)
        return table


class _RecordFiles:
    def __init__(self, table: str) -> None:
        self.parts = 0
        self._kind = RECORD_TABLES[table]
        self._key: Callable[[Record], Hashable] = attrgetter(*RECORD_KEYS[table])
        self._files: dict[int, _RecordFile] = {}
        self._places: dict[Hashable, tuple[int, int]] = {}

    def take(self, records: Sequence[Record]) -> Changed:
        current = set()
        for record in records:
            key = self._key(record)
            part, at = self._places.get(key) or self._append(key, record)
            current.add(part)
            known = self._files[part].records[at]
            if known is not record and known != record:
                self._files[part].replace(at, record)
        yield from ((part, file.table()) for part, file in self._files.items() if file.changed)
        # A long-lived application lets go of old records, and their files never change again.
        for part in self._files.keys() - current - {self.parts - 1}:
            for record in self._files.pop(part).records:
                del self._places[self._key(record)]

    def _append(self, key: Hashable, record: Record) -> tuple[int, int]:
        if not self.parts or len(self._files[self.parts - 1].records) >= _FILE_RECORDS:
            self._files[self.parts] = _RecordFile(self._kind)
            self.parts += 1
        records = self._files[self.parts - 1].records
        self._places[key] = place = (self.parts - 1, len(records))
        records.append(record)
        return place


class _TaskFiles:
    def __init__(self) -> None:
        self.parts = 0
        self._part = 0
        self._first_row = 0
        self._taken = 0
        self._pending = Tasks()
        # The open file's rows that a long-lived application has since let go of.
        self._forgotten = Tasks()

    def take(self, run: Run, final: bool) -> Changed:
        if run.earlier:
            self._forgotten += self._pending.of_stages(run.stage_by_key, invert=True).compacted()
        _, self._pending = run.tasks.split_at(self._first_row)
        if len(self._forgotten) + len(self._pending) <= self._taken:
            return
        settled, _ = self._pending.split_at(self._pending.settled_rows)
        settled = self._forgotten + settled if len(settled) else settled
        if len(settled) >= (_MOST_TASKS_IN_FILE if final else _TASKS_TO_ROLL):
            for full in settled.batches(_MOST_TASKS_IN_FILE):
                yield self._part, full
                self.parts = self._part = self._part + 1
                self._first_row, self._taken, self._forgotten = full.settled_rows, 0, Tasks()
                _, self._pending = run.tasks.split_at(self._first_row)
        if len(rest := self._forgotten + self._pending):
            yield self._part, rest
            self.parts, self._taken = self._part + 1, len(rest)


def _encoded(rows: pa.Table | Tasks, run_id: str) -> pa.Buffer:
    is_tasks = isinstance(rows, Tasks)
    groups = map(tasks_to_arrow, rows.batches(stored.ROW_GROUP_ROWS)) if is_tasks else [rows]
    return stored.encode(stored.with_run_id(group, run_id) for group in groups)


class RunWriter:
    """Knows which of one run's files the store lacks. A slow `write` holds up no other thread."""

    def __init__(self) -> None:
        self._tasks = _TaskFiles()
        self._records = {table: _RecordFiles(table) for table in RECORD_TABLES}
        self._unwritten: Files = {}
        self._lock = threading.Lock()

    def take(self, run: Run, summary: RunSummary, final: bool = True) -> stored.RunRow:
        """Notes the files that this picture of the run changes. It does no I/O."""
        with self._lock:
            changed = {"tasks": self._tasks.take(run, final)}
            changed |= {t: files.take(getattr(run, t)) for t, files in self._records.items()}
            for table, parts in changed.items():
                for part, rows in parts:
                    name = stored.part_file(table, run.run_id, part)
                    self._unwritten[name] = partial(_encoded, rows, run.run_id)
            counts = {"tasks": self._tasks.parts} | {t: f.parts for t, f in self._records.items()}
            row = stored.RunRow(
                **asdict(summary), format_version=stored.FORMAT_VERSION, parts=counts
            )
            # The run's row goes last, so whatever it refers to is there.
            self._unwritten.pop(name := stored.run_file(run.run_id), None)
            self._unwritten[name] = partial(stored.encode_row, row)
            return row

    def unwritten(self) -> Files:
        with self._lock:
            return dict(self._unwritten)

    def write(self, folder: Folder) -> None:
        """Raises OSError when the store fails. The next write makes up for it."""
        for name, encode in self.unwritten().items():
            folder.write(name, encode())
            with self._lock:
                if self._unwritten.get(name) is encode:
                    del self._unwritten[name]
        # Arrow would keep what encoding took, for as long as the driver lives.
        pa.default_memory_pool().release_unused()
