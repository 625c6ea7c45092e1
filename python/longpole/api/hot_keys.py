"""`hot_keys`: confirms a skew finding against the data itself."""

from __future__ import annotations

import operator
from functools import reduce
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from longpole import units
from longpole.api.arguments import positive
from longpole.errors import LongpoleError

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, Row

_SHOWN_CHARS = 60


class HotKey(Struct, frozen=True):
    values: tuple[Any, ...]  # one for each column
    rows: int
    share: float


class HotKeys(Struct, frozen=True):
    """The values of your data stay in this object: they are in no run or report."""

    columns: tuple[str, ...]
    rows: int
    distinct_keys: int
    null_rows: int  # with a null in any of the columns, which an equi-join never matches
    null_share: float | None  # None when there are no rows
    keys: tuple[HotKey, ...]  # heaviest first

    def to_dict(self) -> dict[str, Any]:
        return structs.asdict(self) | {"keys": [structs.asdict(key) for key in self.keys]}

    def __repr__(self) -> str:
        columns = units.printable(", ".join(self.columns))
        if not self.rows:
            return f"No rows, so no keys of {columns}."
        lines = [
            f"{units.count(self.rows, 'row')}, {units.count(self.distinct_keys, 'distinct key')}, "
            f"{units.percent(self.null_share)} with a null key",
            f"{'share':>6} {'rows':>9}  {columns}",
        ]
        for key in self.keys:
            values = ", ".join(map(_shown, key.values))
            lines.append(f"{units.percent(key.share):>6} {units.count(key.rows):>9}  {values}")
        return "\n".join(lines)


def hot_keys(df: DataFrame, *columns: str | Column, top: int = 10) -> HotKeys:
    """The `top` heaviest values of these columns, and the share of nulls. Runs one query."""
    if not hasattr(df, "isStreaming"):
        raise LongpoleError(f"hot_keys needs a Spark DataFrame, not a {type(df).__name__}")
    if df.isStreaming:
        raise LongpoleError("hot_keys cannot count a stream: call it in foreachBatch")
    if not columns:
        raise LongpoleError("hot_keys needs the key's columns, as in hot_keys(df, 'customer_id')")
    positive("top", top)
    from pyspark.errors import AnalysisException, PySparkTypeError

    try:
        keys = df.select(*columns)
        names = tuple(keys.columns)
        heaviest = _heaviest(keys, top)
    except (AnalysisException, PySparkTypeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise LongpoleError(f"hot_keys cannot group by these columns: {reason}") from error
    if not heaviest:
        return HotKeys(names, 0, 0, 0, None, ())
    rows, distinct, nulls = heaviest[0][-3:]
    found = tuple(HotKey(row[: len(names)], row["n"], row["n"] / rows) for row in heaviest)
    return HotKeys(names, rows, distinct, nulls, nulls / rows, found)


def _heaviest(keys: DataFrame, top: int) -> list[Row]:
    """Each row holds a key, its count `n`, and three totals. Both halves share one shuffle."""
    from pyspark.sql import functions as F

    names = [f"key{position}" for position in range(len(keys.columns))]
    counts = keys.toDF(*names).groupBy(*names).agg(F.count("*").alias("n"))
    has_null = reduce(operator.or_, (F.isnull(name) for name in names))
    totals = counts.agg(F.sum("n"), F.count("*"), F.sum(F.when(has_null, F.col("n")).otherwise(0)))
    heaviest = counts.orderBy(F.desc("n")).limit(top).crossJoin(totals).collect()
    return sorted(heaviest, key=lambda row: -row["n"])


def _shown(value: object) -> str:
    text = "null" if value is None else repr(value) if isinstance(value, str) else str(value)
    return units.printable(text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "...")
