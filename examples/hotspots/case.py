"""How a case is declared, and what the cases share."""

import inspect
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

SCALE = "spark.hotspots.scale"
_MODULES = ("in_jvm", "in_python", "held_out")
_MARK = "# planted"
_CASES: dict[str, "Case"] = {}


@dataclass(frozen=True)
class Case:
    job: Callable[[SparkSession, bool], Any]  # job(spark, False) leaves the costly part out
    function: str | None  # what the hotspot must name; None for the line that is marked

    @property
    def name(self) -> str:
        return self.job.__name__

    @property
    def held_out(self) -> bool:
        """Written after the code that reads stacks was finished."""
        return self.job.__module__.endswith("held_out")

    def is_planted(self, hotspot) -> bool:
        if self.function:
            return self.function == hotspot.function
        lines, first = inspect.getsourcelines(self.job)
        file = Path(inspect.getfile(self.job)).name
        marked = [f"{file}:{first + n}" for n, line in enumerate(lines) if _MARK in line]
        return Path(hotspot.location or "").name in marked


def case(function=None):
    def register(job):
        _CASES[job.__name__] = Case(job, function)
        return job

    return register


def all_cases() -> dict[str, Case]:
    for module in _MODULES:
        import_module(f"{__package__}.{module}")
    return _CASES


def rows(spark: SparkSession, count: int) -> DataFrame:
    """`id`, a `key` of a thousand values, and a line of a web server's log as `text`."""
    number = F.col("id")
    text = F.concat(
        F.lit("GET /shop/item"),
        number * 7919 % 100_003,
        F.lit(" user"),
        number % 9973,
        F.lit(" took "),
        number % 997,
        F.lit(" ms from the eastern data centre"),
    )
    count *= int(spark.conf.get(SCALE, "1"))
    return spark.range(0, count, numPartitions=4).select(
        "id", (number % 1000).alias("key"), text.alias("text")
    )


def checksum(df: DataFrame) -> int:
    """Computes every column of every row."""
    return df.select(F.sum(F.hash("*"))).first()[0]


@cache
def _folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="longpole-hotspots-")


def scratch(name: str) -> str:
    return str(Path(_folder().name, name))


def written(df: DataFrame, name: str, **options) -> str:
    """The path of this data in the format that its name ends in. It is written once."""
    df.write.mode("ignore").options(**options).format(name.rpartition(".")[2]).save(scratch(name))
    return scratch(name)
