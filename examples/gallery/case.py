"""How a case is declared, and what the cases share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

NO_AQE = {"spark.sql.adaptive.enabled": "false"}
NO_BROADCAST = {"spark.sql.autoBroadcastJoinThreshold": "-1"}
PARTITIONS = "spark.sql.shuffle.partitions"

_MODULES = (
    "healthy",
    "skew",
    "parallelism",
    "driver",
    "memory",
    "storage",
    "cluster",
    "allocation",
    "plans",
    "reuse",
    "held_out",
    "long_runs",
)
_CASES: dict[str, "Case"] = {}


@dataclass(frozen=True)
class Case:
    job: Callable[..., Any]  # job(spark, fixed) returns a result that the fix must not change
    cause: str | None  # None for a healthy job
    master: str
    config: dict[str, str] = field(default_factory=dict)
    by_setting: bool = False  # the fix is the setting that the finding names, applied as given
    await_executors: bool = True
    held_out: bool = False  # its recording played no part in writing the rules

    @property
    def name(self) -> str:
        return self.job.__name__


def case(cause, master, config=None, **options):
    def register(job):
        _CASES[job.__name__] = Case(job, cause, master, config or {}, **options)
        return job

    return register


held_out = partial(case, held_out=True)


def all_cases() -> dict[str, Case]:
    for module in _MODULES:
        import_module(f"{__package__}.{module}")
    return _CASES


def costing(ms: int | Column, value: str | Column = "id") -> Column:
    """`value`, after a sleep in the JVM. Sleeping lets two cores stand in for sixteen."""
    slept = F.reflect(F.lit("java.lang.Thread"), F.lit("sleep"), F.lit(ms).cast("long"))
    return F.when(F.coalesce(F.length(slept), F.lit(0)) >= 0, _column(value))


def slowly(seconds: float) -> Callable[[Any], Any]:
    """The identity function, taking this long in Python."""

    def wait(value):
        time.sleep(seconds)
        return value

    return wait


def checksum(df: DataFrame) -> int:
    """Computes every column of every row, whatever their order."""
    return df.select(F.sum(F.hash("*"))).first()[0]


def _column(value: str | Column) -> Column:
    return F.col(value) if isinstance(value, str) else value
