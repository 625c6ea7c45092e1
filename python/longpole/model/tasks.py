"""Every task attempt of a run, readable by stage and by column, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from longpole.model.records import StageKey
from longpole.model.spool import Receipt, Spool
from longpole.model.task_columns import COLUMNS, DERIVED, POSITION, Ints, Texts

_CHUNK_ROWS = 16_384
_ROWS_AT_ONCE = 262_144
_ATTEMPT_BITS = 20


def packed_keys(stage_ids: Ints, attempts: Ints) -> Ints:
    """One sortable integer for each (stage_id, attempt)."""
    return stage_ids << _ATTEMPT_BITS | attempts


def unpacked_keys(packed: Ints) -> list[StageKey]:
    return [divmod(key, 1 << _ATTEMPT_BITS) for key in packed.tolist()]


def run_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    changes = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def in_groups(task_counts: Sequence[int]) -> Iterator[slice]:
    """Small stages are read together for speed, and huge ones alone for memory."""
    first = rows = 0
    for at, count in enumerate(task_counts):
        if rows and rows + count > _ROWS_AT_ONCE:
            yield slice(first, at)
            first, rows = at, 0
        rows += count
    if task_counts:
        yield slice(first, len(task_counts))


class _Narrowed(NamedTuple):
    """A column as offsets from its minimum, in the smallest type that holds them."""

    base: int
    dtype: np.dtype
    receipt: Receipt | None  # None when every value is the base


class _Chunk:
    """Immutable rows, grouped by stage. Given a spool, it moves them there."""

    def __init__(self, columns: Ints, first_row: int, spool: Spool | None) -> None:
        keys = packed_keys(columns[POSITION["stage_id"]], columns[POSITION["attempt"]])
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys, kind="stable")
            columns, keys = columns[:, order], keys[order]
        starts = run_starts(keys)
        self.first_row = first_row
        self.keys = keys[starts]
        self.key_range = range(int(keys[0]), int(keys[-1]) + 1)
        self.bounds = np.append(starts, len(keys))
        self.size = len(keys)
        self._spool = spool
        self._wide = None if spool else columns
        self._narrow = [self._narrowed(column, spool) for column in columns] if spool else []

    def among(self, wanted: Ints) -> NDArray[np.bool_]:
        """Which of its stages have one of these sorted keys."""
        return wanted.searchsorted(self.keys, "right") > wanted.searchsorted(self.keys)

    @staticmethod
    def _narrowed(column: Ints, spool: Spool) -> _Narrowed:
        low, high = int(column.min()), int(column.max())
        dtype = np.min_scalar_type(high - low)
        data = spool.put((column - low).astype(dtype).tobytes()) if high > low else None
        return _Narrowed(low, dtype, data)

    def read_into(self, out: Ints, position: int, start: int, stop: int) -> None:
        if self._wide is not None:
            out[:] = self._wide[position, start:stop]
            return
        base, dtype, receipt = self._narrow[position]
        if receipt is None:
            out[:] = base
            return
        assert self._spool is not None
        data = self._spool.get(receipt, start * dtype.itemsize, stop * dtype.itemsize)
        np.add(np.frombuffer(data, dtype), base, out, dtype=np.int64, casting="unsafe")


class _Slice(NamedTuple):
    chunk: _Chunk
    start: int
    stop: int


class Tasks:
    """An immutable selection of task attempts.

    `tasks["run_ms"]` reads one column afresh as int64, with `UNKNOWN` for null. Any name in
    `COLUMNS` or `DERIVED` will do. A task held its slot from `launch_ms` for `slot_ms`.
    Within a stage, rows are in the order in which the tasks ended.
    """

    def __init__(self, slices: Sequence[_Slice] = (), texts: Texts | None = None) -> None:
        self._slices = slices
        self._size = sum(stop - start for _, start, stop in slices)
        self.texts = texts or Texts()

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> Ints:
        out = np.empty(self._size, np.int64)
        filled = 0
        if name in DERIVED:
            # In pieces, since deriving a column takes several times its memory.
            for batch in self.batches():
                out[filled : filled + len(batch)] = DERIVED[name](batch.__getitem__)
                filled += len(batch)
            return out
        position = POSITION[name]
        for chunk, start, stop in self._slices:
            chunk.read_into(out[filled : filled + stop - start], position, start, stop)
            filled += stop - start
        return out

    def of_stage(self, key: StageKey) -> "Tasks":
        wanted = key[0] << _ATTEMPT_BITS | key[1]
        found = []
        for chunk, start, stop in self._slices:
            if wanted in chunk.key_range:
                at = chunk.keys.searchsorted(wanted)
                if chunk.keys[at] == wanted:
                    low, high = chunk.bounds[at : at + 2].tolist()
                    if max(low, start) < min(high, stop):
                        found.append(_Slice(chunk, max(low, start), min(high, stop)))
        return Tasks(found, self.texts)

    def __add__(self, other: "Tasks") -> "Tasks":
        return Tasks([*self._slices, *other._slices], other.texts)

    def of_stages(self, keys: Iterable[StageKey], invert: bool = False) -> "Tasks":
        return self.of_keys(_pack(keys), invert)

    def of_keys(self, wanted: Ints, invert: bool = False) -> "Tasks":
        """The same, for sorted `packed_keys`."""
        found: list[_Slice] = []
        for chunk, start, stop in self._slices:
            chosen = (chunk.among(wanted) != invert).astype(np.int8)
            edges = np.flatnonzero(np.diff(chosen, prepend=0, append=0))
            runs = chunk.bounds[edges].clip(start, stop).reshape(-1, 2).tolist()
            found += (_Slice(chunk, low, high) for low, high in runs if low < high)
        return Tasks(found, self.texts)

    def compacted(self) -> "Tasks":
        """A narrow copy, which keeps no other task's row in memory."""
        spool = Spool()
        columns = (np.array([batch[name] for name in COLUMNS]) for batch in self.batches())
        chunks = (_Chunk(each, 0, spool) for each in columns)
        return Tasks([_Slice(chunk, 0, chunk.size) for chunk in chunks], self.texts)

    def batches(self, rows: int = 4 * _CHUNK_ROWS) -> Iterator["Tasks"]:
        """The same tasks in pieces of about `rows`, for passes that must stay small in memory."""
        pending: list[_Slice] = []
        held = 0
        for piece in self._slices:
            pending.append(piece)
            held += piece.stop - piece.start
            if held >= rows:
                yield Tasks(pending, self.texts)
                pending, held = [], 0
        if pending:
            yield Tasks(pending, self.texts)

    def split_at(self, row: int) -> tuple["Tasks", "Tasks"]:
        """The tasks before and from a point that `settled_rows` gave."""
        count = sum(piece.chunk.first_row < row for piece in self._slices)
        return Tasks(self._slices[:count], self.texts), Tasks(self._slices[count:], self.texts)

    @property
    def settled_rows(self) -> int:
        """How far into the run these tasks reach, less the rows that may still be regrouped."""
        if not self._slices:
            return 0
        last = self._slices[-1].chunk
        return last.first_row + (last.size if last.size >= _CHUNK_ROWS else 0)

    def stage_keys(self) -> Ints:
        """Each task's stage attempt, as in `packed_keys`."""
        return packed_keys(self["stage_id"], self["attempt"])


def _pack(keys: Iterable[StageKey]) -> Ints:
    pairs = np.fromiter(chain.from_iterable(keys), np.int64)
    return np.sort(packed_keys(pairs[::2], pairs[1::2]))


class TaskTable:
    """Collects task rows, and hands out snapshots of them."""

    def __init__(self) -> None:
        self.texts = Texts()
        self._spool = Spool()
        self._sealed: list[_Slice] = []
        self._sealed_rows = 0
        self._open: list[Ints] = []

    def __len__(self) -> int:
        """Every row that was ever added."""
        return self._sealed_rows + sum(part.shape[1] for part in self._open)

    def append(self, columns: Ints) -> None:
        """Adds tasks, given as an array with one row for each of `COLUMNS`."""
        assert len(columns) == len(COLUMNS)
        if columns.size:
            self._open.append(columns)
        if len(self) - self._sealed_rows >= _CHUNK_ROWS:
            self._sealed.append(self._open_slice(self._spool))
            self._sealed_rows += self._sealed[-1].stop
            self._open = []

    def keep_only(self, keys: Iterable[StageKey]) -> None:
        """Frees the chunks that hold no task of these stages, and in time their spool."""
        wanted = _pack(keys)
        kept = [piece for piece in self._sealed if piece.chunk.among(wanted).any()]
        if len(kept) < len(self._sealed):
            self._sealed, self._spool = kept, Spool()

    def snapshot(self) -> Tasks:
        return Tasks(self._sealed + ([self._open_slice(None)] if self._open else []), self.texts)

    def _open_slice(self, spool: Spool | None) -> _Slice:
        if len(self._open) > 1:
            self._open = [np.concatenate(self._open, axis=1)]
        chunk = _Chunk(np.ascontiguousarray(self._open[0]), self._sealed_rows, spool)
        return _Slice(chunk, 0, chunk.size)
