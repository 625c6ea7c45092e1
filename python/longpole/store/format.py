"""The stored format: its version, its file names and its Parquet options."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from longpole.analysis.summary import RunSummary
from longpole.errors import LongpoleError
from longpole.model.records import Record
from longpole.model.tables import array_of, records_from_arrow, records_to_arrow

FORMAT_VERSION = 1
ROW_GROUP_ROWS = 16_384
RUN_ID = re.compile(r"[A-Za-z0-9][\w-]{0,127}", re.ASCII)

_ROWS_FOR_DELTAS = 1000  # They are smaller and quicker, but only in bulk.

R = TypeVar("R", bound=Record)


class NewerFormatError(LongpoleError):
    def __init__(self, name: str, version: int) -> None:
        super().__init__(
            f"{name} is in history format {version}, and this Longpole reads up to format "
            f"{FORMAT_VERSION}: upgrade Longpole to open it"
        )


class RunRow(RunSummary, frozen=True, kw_only=True):
    """The one row of a file in `runs/`."""

    format_version: int
    parts: dict[str, int]  # how many files each of the run's other tables has


class Note(Record, frozen=True, kw_only=True):
    """Notes and pins have files of their own, which no writer of the run touches."""

    run_id: str
    added_ms: int
    note: str


class Pin(Record, frozen=True, kw_only=True):
    name: str
    run_id: str
    pinned_ms: int


def run_file(run_id: str) -> str:
    return f"runs/{_checked(run_id)}.parquet"


def part_file(table: str, run_id: str, part: int) -> str:
    return f"{table}/{_checked(run_id)}.{part}.parquet"


def note_file(note: Note) -> str:
    return f"notes/{_checked(note.run_id)}.{_digest(note.note)}.parquet"


def pin_file(name: str) -> str:
    return f"pins/{_digest(name)}.parquet"


def _checked(run_id: str) -> str:
    if not RUN_ID.fullmatch(run_id):
        raise LongpoleError(f"not a run id: {run_id!r}")
    return run_id


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def with_run_id(table: pa.Table, run_id: str) -> pa.Table:
    return table.add_column(0, "run_id", pa.repeat(array_of([run_id], pa.string())[0], len(table)))


def encode(row_groups: Iterable[pa.Table], statistics: bool = True) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    writer = None
    for table in row_groups:
        if writer is None:
            texts: Any = [field.name for field in table.schema if pa.types.is_string(field.type)]
            numbers = [field.name for field in table.schema if pa.types.is_int64(field.type)]
            long = len(table) >= _ROWS_FOR_DELTAS
            writer = pq.ParquetWriter(
                sink,
                table.schema,
                compression="zstd",
                use_dictionary=texts,
                column_encoding=dict.fromkeys(numbers, "DELTA_BINARY_PACKED") if long else None,
                store_schema=False,
                # Those of text cost a third of the time, and no query of many rows skips by them.
                write_statistics=statistics and (["run_id", *numbers] if long else True),
                write_batch_size=ROW_GROUP_ROWS,
            )
        writer.write_table(table)
    assert writer is not None
    writer.close()
    return sink.getvalue()


def decode(data: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(data))


def decode_table(data: bytes) -> pa.Table:
    return decode(data).read(use_threads=False)


def encode_row(row: Record, table: pa.Table | None = None) -> pa.Buffer:
    """A file of one row. `table` is that row as it was stored, perhaps by another release."""
    table = records_to_arrow([row], type(row)) if table is None else table
    return encode([table], statistics=False)


def row_table(name: str, data: bytes) -> pa.Table:
    table = decode_table(data)
    if len(table) != 1:
        raise ValueError(f"it has {len(table)} rows, not one")
    if "format_version" in table.column_names:
        (version,) = table["format_version"].to_pylist()
        if version and version > FORMAT_VERSION:
            raise NewerFormatError(name, version)
    return table


def decode_row(name: str, data: bytes, kind: type[R]) -> R:
    return records_from_arrow(row_table(name, data), kind)[0]


def listed(row: R) -> R:
    """A row without its bulky columns, which no listing needs."""
    if isinstance(row, RunRow):
        return replace(row, config={}, sql_config={}, operators={}, pauses=())
    return row
