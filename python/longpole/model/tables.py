"""Records and tasks to Arrow, and back. A record's annotations are its schema.

Arrays are made from buffers because `pa.array` and `to_numpy` import pandas, which would cost
every driver and every command a fifth of a second.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import inspect
from numpy.typing import NDArray

from longpole.model.task_columns import (
    COLUMNS,
    OUTCOMES,
    TEXT_COLUMNS,
    UNKNOWN,
    Ints,
    Texts,
)
from longpole.model.tasks import Tasks

R = TypeVar("R", bound=msgspec.Struct)

_SCALARS = {
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.BoolType: pa.bool_(),
    inspect.StrType: pa.string(),
}


@cache
def schema_of(kind: type[msgspec.Struct]) -> pa.Schema:
    return pa.schema(list(_arrow_type(inspect.type_info(kind))))


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    if isinstance(kind, inspect.UnionType):
        return _arrow_type(next(t for t in kind.types if not isinstance(t, inspect.NoneType)))
    if isinstance(kind, inspect.StructType):
        return pa.struct([(field.name, _arrow_type(field.type)) for field in kind.fields])
    if isinstance(kind, inspect.DictType):
        return pa.map_(pa.string(), _arrow_type(kind.value_type))
    if isinstance(kind, inspect.CollectionType):
        return pa.list_(_arrow_type(kind.item_type))
    return _SCALARS[type(kind)]


def records_to_arrow(records: Sequence[Any], kind: type[msgspec.Struct]) -> pa.Table:
    schema = schema_of(kind)
    arrays = [array_of(list(map(attrgetter(field.name), records)), field.type) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Python values as an Arrow array. Only scalars and records may be None."""
    present = None
    if None in values:
        present = np.array([value is not None for value in values], dtype=bool)
    children = None
    if pa.types.is_struct(kind):
        children = [
            array_of([None if v is None else getattr(v, f.name) for v in values], f.type)
            for f in kind
        ]
        buffers = []
    elif pa.types.is_map(kind):
        maps = [value or {} for value in values]
        keys = array_of(list(chain.from_iterable(maps)), kind.key_type)
        items = array_of(list(chain.from_iterable(map(dict.values, maps))), kind.item_type)
        entries = pa.StructArray.from_arrays(
            [keys, items], fields=[kind.key_field, kind.item_field]
        )
        buffers, children = [_offsets(maps)], [entries]
    elif pa.types.is_list(kind):
        lists = [value or () for value in values]
        buffers = [_offsets(lists)]
        children = [array_of(list(chain.from_iterable(lists)), kind.value_type)]
    elif pa.types.is_string(kind):
        encoded = [(value or "").encode(errors="replace") for value in values]
        buffers = [_offsets(encoded), pa.py_buffer(b"".join(encoded))]
    elif pa.types.is_boolean(kind):
        buffers = [_bitmap(np.array(values, dtype=bool))]
    else:
        dtype = np.int64 if pa.types.is_integer(kind) else np.float64
        numbers = values if present is None else [value or 0 for value in values]
        buffers = [pa.py_buffer(np.fromiter(numbers, dtype, len(values)))]
    validity = None if present is None else _bitmap(present)
    return pa.Array.from_buffers(kind, len(values), [validity, *buffers], children=children)


def _offsets(values: Sequence[Any]) -> pa.Buffer:
    return pa.py_buffer(np.fromiter(accumulate(map(len, values), initial=0), np.int32))


def _bitmap(bits: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(bits, bitorder="little"))


def records_from_arrow(table: pa.Table, kind: type[R]) -> list[R]:
    """Columns that the record lacks are ignored, and those that the table lacks get defaults."""
    names = [name for name in schema_of(kind).names if name in table.column_names]
    columns = [[v for chunk in table[name].chunks for v in _values(chunk)] for name in names]
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return msgspec.convert(rows, list[kind])  # type: ignore[valid-type]


def _values(array: pa.Array) -> list[Any]:
    """Like `to_pylist`, but column by column, and with maps as dicts."""
    kind = array.type
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        rows = zip(*map(_values, array.flatten()), strict=True)
        values: list[Any] = [dict(zip(names, row, strict=True)) for row in rows]
    elif pa.types.is_map(kind):
        pairs = list(zip(*map(_values, array.values.flatten()), strict=True))
        values = [dict(pairs[a:b]) for a, b in pairwise(_numbers(array.offsets).tolist())]
    elif pa.types.is_list(kind):
        items = _values(array.values)
        values = [items[a:b] for a, b in pairwise(_numbers(array.offsets).tolist())]
    elif pa.types.is_signed_integer(kind):
        values = _numbers(array).tolist()
    else:
        return array.to_pylist()  # type: ignore[no-any-return]
    if array.null_count:
        for at in np.flatnonzero(~_bits(array, 0)).tolist():
            values[at] = None
    return values


def _numbers(array: pa.Array) -> NDArray[np.signedinteger]:
    if not len(array):
        return np.empty(0, np.int64)
    width = array.type.bit_width // 8
    return np.frombuffer(array.buffers()[1], f"i{width}", len(array), array.offset * width)


def _bits(array: pa.Array, buffer: int) -> NDArray[np.bool_]:
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def tasks_to_arrow(tasks: Tasks) -> pa.Table:
    texts = array_of(tasks.texts.values[:], pa.string())
    arrays = {name: _ints(tasks[name]) for name in COLUMNS}
    for name in TEXT_COLUMNS:
        arrays[name] = _decoded(arrays[name], texts)
    flags = [None, _bitmap(tasks["speculative"] > 0)]
    arrays["speculative"] = pa.Array.from_buffers(pa.bool_(), len(tasks), flags)
    arrays["outcome"] = _decoded(_ints(tasks["outcome"]), array_of(OUTCOMES, pa.string()))
    return pa.Table.from_arrays(list(arrays.values()), names=list(arrays))


def _ints(values: Ints) -> pa.Array:
    present = values != UNKNOWN
    buffers = [None if present.all() else _bitmap(present), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.int64(), len(values), buffers)


def _decoded(codes: pa.Array, texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes, texts, safe=False).dictionary_decode()


def task_columns_from_arrow(batch: pa.RecordBatch, texts: Texts) -> Ints:
    """The inverse of `tasks_to_arrow`, in the form that `TaskTable.append` takes."""
    columns = np.full((len(COLUMNS), batch.num_rows), UNKNOWN, np.int64)
    for column, name in zip(columns, COLUMNS, strict=True):
        array = batch.column(name) if name in batch.schema.names else None
        if array is None or array.null_count == len(array):
            continue
        if name in TEXT_COLUMNS:
            array = array.dictionary_encode()
            codes = np.array([texts.code(text) for text in array.dictionary.to_pylist()])
            column[:] = codes.take(_numbers(array.indices), mode="clip")
        else:
            column[:] = _bits(array, 1) if name == "speculative" else _numbers(array)
        if array.null_count:
            column[~_bits(array, 0)] = UNKNOWN
    return columns
