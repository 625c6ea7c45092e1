"""Lists a table of one-row files, reading only those that changed since someone last did.

Arrow takes a millisecond to read a file of a hundred columns, too long for thousands of runs. The
index is a disposable copy of their rows. An entry counts only while its file has the size and time
that the entry records, so anyone may replace the index at any moment, without a lock.
"""

import getpass
import os
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec
import pyarrow as pa
from msgspec.structs import astuple

from longpole.errors import LongpoleError
from longpole.model.records import Record
from longpole.model.tables import records_from_arrow, schema_of
from longpole.store import format as stored
from longpole.store.folder import Folder
from longpole.store.reader import DAMAGE, unreadable
from longpole.units import count

R = TypeVar("R", bound=Record)

_WORTH_INDEXING = 50  # Fewer files are read sooner than the index is written.
_FILES_AT_ONCE = 256
_FILES_IN_A_STEP = 1024
_SECOND_NS = 1_000_000_000

Stamp = tuple[int, int]  # size, and time of the last change


def list_rows(folder: Folder, table: str, kind: type[R]) -> tuple[dict[str, R], list[str]]:
    """The rows by file name, and why any file could not be read."""
    listing = _Listing(folder, table, kind)
    # In steps, so that a reader who gives up has still brought the next one further.
    for start in range(0, len(listing.unindexed), _FILES_IN_A_STEP):
        listing.read(listing.unindexed[start : start + _FILES_IN_A_STEP], least=_WORTH_INDEXING)
    return listing.rows, listing.problems()


def update_index(folder: Folder, most: int | None = None) -> None:
    """Indexes the runs that no listing has met yet, or `most` of them."""
    listing = _Listing(folder, "runs", stored.RunRow)
    if len(listing.stamps) >= _WORTH_INDEXING:
        listing.read(listing.unindexed[:most], least=1)


def drop_indexes(folder: Folder) -> None:
    """So that none holds a run that was deleted or scrubbed. The other runs are indexed again."""
    unchanged = _Listing(folder, "runs", stored.RunRow)
    for info in folder.list("_index"):
        with suppress(PermissionError):  # Another user's, which has only their runs.
            folder.delete(f"_index/{info.base_name}")
    if unchanged.rows:
        unchanged.write_index()


class _Listing(Generic[R]):
    def __init__(self, folder: Folder, table: str, kind: type[R]) -> None:
        self._folder, self._table, self._kind = folder, table, kind
        self._listed_ns = time.time_ns()
        self._index_file = f"_index/{table}.{_layout(kind):08x}"
        self._unreadable: list[str] = []
        self._private: list[str] = []
        self.stamps: dict[str, Stamp] = {
            name: (info.size, info.mtime_ns or 0)
            for info in folder.list(table)
            if (name := info.base_name).endswith(".parquet")
        }
        indexed = self._read_index() if len(self.stamps) >= _WORTH_INDEXING else {}
        self.rows = {
            name: row for name, (stamp, row) in indexed.items() if self.stamps.get(name) == stamp
        }
        self.unindexed = [name for name in self.stamps if name not in self.rows]

    def read(self, names: list[str], least: int) -> None:
        """Reads these files, and writes the index if that gains it so many rows."""
        for start in range(0, len(names), _FILES_AT_ONCE):
            some = names[start : start + _FILES_AT_ONCE]
            alike: dict[tuple[str, ...], dict[str, pa.Table]] = defaultdict(dict)
            for name, table in zip(some, self._folder.for_each(self._open, some), strict=True):
                if table is not None:
                    alike[tuple(table.column_names)][name] = table
            for tables in alike.values():
                self._convert(tables)
        if sum(name in self.rows and self._is_settled(name) for name in names) >= least:
            self.write_index()

    def write_index(self) -> None:
        settled = filter(self._is_settled, self.rows)
        entries = {name: (self.stamps[name], astuple(self.rows[name])) for name in settled}
        data = msgspec.msgpack.encode(entries)
        with suppress(OSError):  # A history may be read-only.
            self._folder.write(self._index_file, data + _checksum(data))

    def problems(self) -> list[str]:
        private = f"no permission to read {count(len(self._private), 'file')} in {self._table}/"
        return sorted(self._unreadable) + [private] * bool(self._private)

    def _open(self, name: str) -> pa.Table | None:
        path = f"{self._table}/{name}"
        try:
            return stored.row_table(path, self._folder.read(path))
        except FileNotFoundError:
            pass  # Deleted since the listing.
        except PermissionError:
            self._private.append(name)
        except LongpoleError as error:
            self._unreadable.append(str(error))
        except DAMAGE as error:
            # If the store itself has gone, this raises, and no short list is taken for the truth.
            self._folder.exists(path)
            self._unreadable.append(unreadable(path, error))
        return None

    def _convert(self, tables: dict[str, pa.Table]) -> None:
        """Many rows together take a tenth of the time. If one is damaged, each goes alone."""
        try:
            together = pa.concat_tables(tables.values()).combine_chunks()
            rows = records_from_arrow(together, self._kind)
            self.rows.update(zip(tables, map(stored.listed, rows), strict=True))
        except DAMAGE as error:
            for name, table in tables.items():
                if len(tables) > 1:
                    self._convert({name: table})
                else:
                    self._unreadable.append(unreadable(f"{self._table}/{name}", error))

    def _read_index(self) -> dict[str, tuple[Stamp, R]]:
        # Rows are indexed as bare values: without their field names they are a third of the size.
        bare: Any = type(self._kind.__name__, (self._kind,), {}, array_like=True)
        with suppress(OSError, KeyError, msgspec.DecodeError):
            try:
                data = self._folder.read(self._index_file)
            except PermissionError:  # Where runs are private, so is each user's index.
                user = os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
                self._index_file += f".{_checksum(user.encode()).hex()}"
                data = self._folder.read(self._index_file)
            if data[-4:] == _checksum(data[:-4]):
                return msgspec.msgpack.decode(data[:-4], type=dict[str, tuple[Stamp, bare]])
        return {}

    def _is_settled(self, name: str) -> bool:
        """Within one tick of the store's clock, a file can change again and keep its stamp."""
        changed_ns = self.stamps[name][1]
        tick_ns = _SECOND_NS // 50 if changed_ns % _SECOND_NS else 2 * _SECOND_NS
        return self._listed_ns - changed_ns > tick_ns


@cache
def _layout(kind: type[Record]) -> int:
    """Changes whenever the columns do, so releases that share a history each have an index."""
    schema = schema_of(kind)
    return zlib.crc32(str(schema.names + schema.types).encode())


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
