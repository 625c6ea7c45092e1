"""Makes runs of the journals that drivers' JVMs leave in a history.

A journal is `journals/NAME.longpole`, then `NAME.longpole.1` and so on. Its last line says whose it
is, and how it stands. Nothing is stored while the driver's Python may still write that run itself.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from io import BufferedReader, BytesIO
from typing import Any, NamedTuple

import msgspec

from longpole.clock import SURELY_DEAD_MS, now_ms
from longpole.errors import LongpoleError
from longpole.ingest import copies
from longpole.model.endings import with_ending
from longpole.model.records import Pause
from longpole.model.run import Run, new_run_id
from longpole.model.scope import block_of
from longpole.store.catalog import Catalog
from longpole.store.folder import Folder
from longpole.store.format import RunRow

_FILE = re.compile(r"(?P<first>.+\.longpole)(?:\.(?P<number>\d{1,9})|\.\d+\.read)?")
_DIED = "The driver died before it could end the run."
_RECENT_MS = 5000  # longer than a living JVM goes without writing
_FRESH_MS = 3000  # A stored copy this young will do.
_STALE_MS = 60_000  # One this old will not, whatever the journal costs to read.
# However many applications are running, a listing reads only so much of their journals.
_MOST_RUNNING_BYTES = 4 << 20
_LEAST_BYTES = 256 << 10

# Ids of the runs that this process records. It has no need to read their journals.
recorded_here: set[str] = set()


class Told(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The `RunInfo` fields that only the driver's Python knows, of its run or of an open block."""

    run_id: str | None = None
    start_ms: int | None = None
    name: str | None = None
    note: str | None = None
    goal: str | None = None
    git_commit: str | None = None
    python_version: str | None = None
    ended_by: str | None = None
    pauses: tuple[Pause, ...] = ()
    blocks: "tuple[Told, ...]" = ()

    def fields(self) -> dict[str, Any]:
        return {k: v for k, v in msgspec.structs.asdict(self).items() if v and k != "blocks"}


class _LastLine(msgspec.Struct):
    timestamp: int = msgspec.field(name="Timestamp")
    app_id: str | None = msgspec.field(name="App ID", default=None)
    attempt: str | None = msgspec.field(name="App Attempt ID", default=None)
    start_ms: int = msgspec.field(name="App Start", default=0)
    driver: str | None = msgspec.field(name="Driver", default=None)
    exit: str | None = msgspec.field(name="Exit", default=None)  # stop, signal or death


class Journal(NamedTuple):
    folder: Folder
    parts: list[str]
    files: list[str]  # the parts, and any marks that older releases left
    size: int
    last: _LastLine
    told: Told | None  # None with no Python

    @property
    def run_id(self) -> str:
        last = self.last
        own = self.told.run_id if self.told else None
        return own or new_run_id(last.start_ms, last.app_id, last.attempt)

    @property
    def silent_ms(self) -> int:
        return now_ms() - self.last.timestamp

    def runs(self) -> Iterator[Run]:
        """The application's run, and then those of the blocks that were open."""
        from longpole.eventlog.files import File
        from longpole.eventlog.layouts import Log
        from longpole.eventlog.reader import read_run

        parts = tuple(File(name, partial(self._open, name), named=True) for name in self.parts)
        whole = _number(self.parts[-1]) == len(parts) - 1
        run = read_run(Log(self.parts[0], parts, () if whole else ("The journal lacks a part.",)))
        facts = self.told.fields() if self.told else {}
        if self.last.start_ms:  # Even with its first part gone, it is the same run.
            facts["run_id"] = self.run_id
        if self.last.exit == "signal":
            facts["ended_by"] = "signal"
        elif self.last.exit == "death":
            facts["problems"] = (*run.info.problems, _DIED)
            # Between jobs it may have meant to, as by os._exit(0).
            if not facts.get("ended_by") and any(job.end_ms is None for job in run.jobs):
                facts["ended_by"] = "death"
        yield with_ending(run, **facts)
        for block in self.told.blocks if self.told else ():
            own = {"parent_run_id": self.run_id, "note": None} | block.fields()
            info = msgspec.structs.replace(run.info, **facts | own)
            yield with_ending(block_of(run, info))

    def delete(self) -> None:
        self.folder.for_each(self.folder.delete, self.files)

    def _open(self, name: str) -> "nullcontext[BufferedReader]":
        return nullcontext(BufferedReader(BytesIO(self.folder.read(name))))


def find_journals(
    folder: Folder, problems: list[str], table: str = "journals", only: str | None = None
) -> list[Journal]:
    """Other users' journals are theirs to read."""
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for info in folder.list(table):
        if (found := _FILE.fullmatch(info.base_name)) and only in (None, found["first"]):
            groups[found["first"]][f"{table}/{info.base_name}"] = info

    def opened(files: dict[str, Any]) -> Journal | None:
        parts = sorted((name for name in files if not name.endswith(".read")), key=_number)
        try:
            if parts and files[parts[-1]].size:
                last = _last_line(folder.read(parts[-1]), files[parts[-1]].mtime_ns)
                told = msgspec.json.decode(last.driver, type=Told) if last.driver else None
                size = sum(info.size for info in files.values())
                return Journal(folder, parts, [*files], size, last, told)
        except (FileNotFoundError, PermissionError):
            pass
        except (OSError, msgspec.DecodeError) as error:
            problems.append(f"{parts[0]} was left as it is: {error}")
        return None

    return [journal for journal in folder.for_each(opened, [*groups.values()]) if journal]


def adopt_journals(catalog: Catalog, folder: Folder | None = None) -> list[str]:
    """Takes in the history's own journals, or those in `folder`. Says why any were left."""
    problems: list[str] = []
    with catalog.failing("read"):
        journals = find_journals(folder or catalog.folder, problems)
    allowance = _MOST_RUNNING_BYTES
    for journal in sorted(journals, key=lambda journal: journal.size):
        catalog.delete_with(journal.run_id, journal.delete)
        if journal.run_id in recorded_here:
            continue
        try:
            stored = catalog.sound_row(journal.run_id)
            if stored and journal.last.exit is None and journal.silent_ms < SURELY_DEAD_MS:
                if stored.complete:
                    journal.delete()
                if stored.complete or _adds_little(journal, stored):
                    continue
                if journal.silent_ms < _RECENT_MS and now_ms() - stored.observed_ms < _STALE_MS:
                    allowance -= max(journal.size, _LEAST_BYTES)
                    if allowance < 0:
                        continue
            _adopt(journal, catalog)
        except (LongpoleError, OSError) as error:
            if journal.folder.exists(journal.parts[0]):  # Or else someone else has taken it.
                problems.append(f"{journal.parts[0]} was left as it is: {error}")
    return problems


def _adds_little(journal: Journal, stored: RunRow) -> bool:
    is_fresh = journal.silent_ms < _RECENT_MS and now_ms() - stored.observed_ms < _FRESH_MS
    return is_fresh or stored.observed_ms >= journal.last.timestamp


def _adopt(journal: Journal, catalog: Catalog) -> None:
    abandoned = journal.silent_ms > copies.STILL_RUNNING_MS
    runs, stored = [*journal.runs()], False
    if journal.last.exit or journal.told is None or abandoned:
        with suppress(LongpoleError):  # A history may be read-only.
            for run in runs:
                copies.keep(run, catalog)
            stored = True
    if not stored:
        for run in runs:
            copies.show(run, catalog)
    # After an outage or a laptop's sleep, a silent journal may go on.
    elif runs[0].info.end_ms is not None or journal.silent_ms >= SURELY_DEAD_MS:
        journal.delete()


def read_journal(path: str) -> Run:
    """The run in the journal whose first file this is."""
    place, _, first = path.rpartition("/")
    problems: list[str] = []
    try:
        for journal in find_journals(Folder(place or "."), problems, "", first):
            return next(journal.runs())
    except OSError as error:
        problems.append(str(error))
    raise LongpoleError(problems[0] if problems else f"no readable journal at {first}")


def _last_line(data: bytes, changed_ns: int | None) -> _LastLine:
    """Older releases end on a status, or are cut off after one."""
    start = data.rfind(b'{"Event":"LongpoleJournal"')
    if start < 0:
        return _LastLine(timestamp=changed_ns // 1_000_000 if changed_ns else now_ms())
    return msgspec.json.decode(data[start:], type=_LastLine)


def _number(name: str) -> int:
    found = _FILE.fullmatch(name)
    return int(found["number"] or 0) if found else 0
