"""The runs in a history: listing, finding, saving and removing them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace as replace_field
from itertools import count, takewhile
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import asdict, replace

from longpole.analysis.prices import stored_prices
from longpole.analysis.summary import summarize
from longpole.clock import now_ms
from longpole.errors import LongpoleError
from longpole.model.records import Record, RunInfo
from longpole.model.run import TABLES, Run
from longpole.model.tables import array_of
from longpole.settings import PathOrUri, history_location
from longpole.store import format as stored
from longpole.store.folder import Folder
from longpole.store.format import NewerFormatError, Note, Pin, RunRow
from longpole.store.index import drop_indexes, list_rows, update_index
from longpole.store.reader import read_row, read_run
from longpole.store.writer import RunWriter

R = TypeVar("R", bound=Record)
Info = TypeVar("Info", bound=RunInfo)


class Catalog:
    """Every method raises LongpoleError if the store fails."""

    def __init__(self, location: PathOrUri | None = None) -> None:
        self.folder = Folder(history_location(location))
        self.shown = self.folder.shown
        self._problems: dict[str, list[str]] = {}
        self._unsaved: dict[str, tuple[RunRow, Run]] = {}
        self._deleted_with: dict[str, Callable[[], None]] = {}

    @property
    def problems(self) -> tuple[str, ...]:
        """Why files were left out of the listings so far."""
        return tuple(problem for found in self._problems.values() for problem in found)

    def set_problems(self, folder: str, problems: list[str]) -> None:
        self._problems[folder] = problems

    def show(self, run: Run) -> None:
        """Gives out this run in place of any stored copy, and writes nothing."""
        summary = summarize(run, diagnose=False, prices=stored_prices(run))
        row = RunRow(**asdict(summary), format_version=stored.FORMAT_VERSION, parts={})
        self._unsaved[run.run_id] = row, run

    def delete_with(self, run_id: str, delete: Callable[[], None]) -> None:
        """Names something that would bring the run back if it stayed."""
        self._deleted_with[run_id] = delete

    def rows(self, name: str | None = None) -> list[RunRow]:
        """Oldest first, with added notes, and without settings, operators and pauses."""
        rows = []
        unsaved = {f"{id_}.parquet": stored.listed(row) for id_, (row, _) in self._unsaved.items()}
        for file, row in (self._list("runs", RunRow) | unsaved).items():
            if file != f"{row.run_id}.parquet":
                self._problems["runs"].append(f"runs/{file} is a stray copy of run {row.run_id}")
            elif name in (None, row.name):
                rows.append(row)
        notes = self._notes()
        rows.sort(key=attrgetter("start_ms", "run_id"))
        return [_noted(row, notes[row.run_id]) if row.run_id in notes else row for row in rows]

    def find(self, id_or_name: str, rows: Sequence[RunRow] | None = None) -> str | None:
        """The id of that run, or of the latest with that name. `NAME~1` is the one before.

        `rows` is the listing, if the caller has it already.
        """
        if id_or_name in self._unsaved or self.has(id_or_name):
            return id_or_name
        rows = self.rows() if rows is None else rows
        name, _, back = id_or_name.rpartition("~")
        if any(row.name == id_or_name for row in rows) or not back.isdecimal() or len(back) > 9:
            name, back = id_or_name, "0"
        ids = [row.run_id for row in reversed(rows) if row.name == name]
        return ids[int(back)] if int(back) < len(ids) else None

    def named(self, id_or_name: str, rows: Sequence[RunRow] | None = None) -> RunRow:
        """The whole row of the run that `find` gives."""
        run_id = self.find(id_or_name, rows)
        if run_id is None:
            raise self.missing(id_or_name)
        return (
            self._unsaved[run_id][0] if run_id in self._unsaved else read_row(self.folder, run_id)
        )

    def missing(self, wanted: str) -> LongpoleError:
        """The error for a run that `find` or `rows` did not give."""
        hint = f"; it may be one that was left out: {self.problems[0]}" if self.problems else ""
        return LongpoleError(f"no run named {wanted!r} in {self.shown}{hint}")

    def row(self, run_id: str) -> RunRow | None:
        """One run's whole row as stored, without listing the others. None if it is not here."""
        if run_id in self._unsaved:
            return self._unsaved[run_id][0]
        return read_row(self.folder, run_id) if self.has(run_id) else None

    def sound_row(self, run_id: str) -> RunRow | None:
        """None for a damaged row too: saving a run again is how it is mended."""
        try:
            return self.row(run_id)
        except NewerFormatError:
            raise
        except LongpoleError:
            self.has(run_id)  # If the store itself has gone, this raises.
            return None

    def has(self, run_id: str) -> bool:
        with self.failing("read"):
            is_id = stored.RUN_ID.fullmatch(run_id) is not None
            return is_id and self.folder.exists(stored.run_file(run_id))

    def load(self, run_id: str, with_tasks: bool = True) -> Run:
        unsaved = self._unsaved.get(run_id)
        run = unsaved[1] if unsaved else read_run(self.folder, run_id, with_tasks)
        return replace_field(run, info=_noted(run.info, self._notes().get(run_id, ())))

    def save(self, run: Run) -> RunRow:
        """Stores a whole run, in place of any earlier copy. Its notes and pin stay."""
        replacing = self.has(run.run_id)
        if replacing:
            self.sound_row(run.run_id)  # One in a newer format is never written over.
        with self.failing("write to"):
            writer = RunWriter()
            row = writer.take(run, summarize(run, prices=stored_prices(run)))
            writer.write(self.folder)
            for table in TABLES if replacing else ():
                beyond = (stored.part_file(table, row.run_id, n) for n in count(row.parts[table]))
                for name in reversed([*takewhile(self.folder.exists, beyond)]):
                    self.folder.delete(name)
        return row

    def refresh(self) -> None:
        """Brings the index up to date, so that the next reader need not."""
        with self.failing("read"):
            update_index(self.folder)

    def pins(self) -> dict[str, str]:
        """By name, the id of the pinned run."""
        return {pin.name: pin.run_id for pin in self._list("pins", Pin).values()}

    def pin(self, name: str, run_id: str | None) -> None:
        with self.failing("write to"):
            if run_id is None:
                self.folder.delete(stored.pin_file(name))
            else:
                pin = Pin(name=name, run_id=run_id, pinned_ms=now_ms())
                self.folder.write(stored.pin_file(name), stored.encode_row(pin))

    def add_note(self, run_id: str, text: str) -> None:
        note = Note(run_id=run_id, added_ms=now_ms(), note=text)
        with self.failing("write to"):
            self.folder.write(stored.note_file(note), stored.encode_row(note))

    def delete(self, run_ids: Collection[str]) -> None:
        """A run's row goes last, so that a deletion that was cut short can be repeated."""
        with self.failing("delete from"):
            for run_id in self._deleted_with.keys() & run_ids:
                self._deleted_with[run_id]()
            for table in (*TABLES, "notes", "runs"):
                self.folder.for_each(self.folder.delete, [*self.files(table, run_ids)])
            drop_indexes(self.folder)

    def drop_tasks(self, run_ids: Collection[str]) -> None:
        """A run's row goes first, so that it never refers to a file that has gone."""
        with self.failing("delete from"):
            self.folder.for_each(self._forget_tasks, [*run_ids])
            self.folder.for_each(self.folder.delete, [*self.files("tasks", run_ids)])

    def files(self, table: str, run_ids: Collection[str]) -> dict[str, int]:
        """These runs' files in one table, with their sizes."""
        wanted = set(run_ids)
        with self.failing("read"):
            found = self.folder.list(table)
        return {
            f"{table}/{info.base_name}": info.size
            for info in found
            if info.base_name.partition(".")[0] in wanted
        }

    def _forget_tasks(self, run_id: str) -> None:
        row, name = read_row(self.folder, run_id), stored.run_file(run_id)
        row = replace(row, parts=row.parts | {"tasks": 0})
        # Changed in place, because a later release may have added columns.
        table = stored.decode_table(self.folder.read(name))
        parts = array_of([row.parts], table["parts"].type)
        table = table.set_column(table.column_names.index("parts"), "parts", parts)
        self.folder.write(name, stored.encode_row(row, table))

    def _notes(self) -> dict[str, list[str]]:
        notes = defaultdict(list)
        for note in sorted(self._list("notes", Note).values(), key=attrgetter("added_ms")):
            notes[note.run_id].append(note.note)
        return notes

    def _list(self, table: str, kind: type[R]) -> dict[str, R]:
        with self.failing("read"):
            rows, self._problems[table] = list_rows(self.folder, table, kind)
        return rows

    @contextmanager
    def failing(self, doing: str) -> Iterator[None]:
        """Turns a file system's error into one that names the history."""
        try:
            yield
        except OSError as error:
            from longpole.redaction.redactor import Redactor

            reason = Redactor().text(error.strerror or str(error).partition("\n")[0])
            raise LongpoleError(f"cannot {doing} the history at {self.shown}: {reason}") from error


def _noted(info: Info, notes: Sequence[str]) -> Info:
    return replace(info, note="; ".join(filter(None, (info.note, *notes))) or None)
