"""A bulk import spread over the user's Spark cluster. Each task runs `import_log`, as we do here.

It uses only what Spark Connect has too. Executors get this package from the driver, but its
dependencies are compiled, so those must be installed there.
"""

from __future__ import annotations

import atexit
import os
import pickle
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from longpole.errors import LongpoleError
from longpole.eventlog.files import STANDARD_INPUT, shown
from longpole.eventlog.layouts import Log
from longpole.filesystems.driver_jvm import is_connect
from longpole.ingest.logs import Imported, import_log
from longpole.redaction.redactor import Redactor
from longpole.store.catalog import Catalog

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_MOST_TASKS = 2_000


class _Answer(msgspec.Struct):
    results: list[Imported] = []
    error: str | None = None


def import_on_cluster(
    logs: list[Log], name: str | None, catalog: Catalog, spark: SparkSession
) -> Iterator[Imported]:
    if any(log.path == shown(STANDARD_INPUT) for log in logs):
        raise LongpoleError("executors cannot read standard input: import it without Spark")
    if not logs:
        return
    # Were the history a folder on this machine only, each executor would quietly start its own.
    marker = f".import-{os.urandom(8).hex()}"
    location = catalog.folder.root if catalog.folder.is_local else catalog.folder.location
    settings = {key: value for key, value in os.environ.items() if key.startswith("LONGPOLE_")}
    work = partial(_on_executor, name=name, history=location, marker=marker, settings=settings)
    with catalog.failing("write to"):
        catalog.folder.write(marker, b"")
    try:
        answers = _map(spark, [pickle.dumps(partial(work, log)) for log in logs])
    finally:
        catalog.folder.delete(marker)
    if error_text := next((answer.error for answer in answers if answer.error), None):
        raise LongpoleError(error_text)

    # Tasks that held copies of one run may have written over each other's files.
    writes = Counter(
        result.run_id
        for answer in answers
        for result in answer.results
        if result.status in ("imported", "replaced")
    )
    for log, answer in zip(logs, answers, strict=True):
        if any(writes[result.run_id] > 1 for result in answer.results):
            yield from import_log(log, name, catalog, distrust=True)
        else:
            yield from answer.results


def _on_executor(
    log: Log, name: str | None, history: str, marker: str, settings: dict[str, str]
) -> str:
    os.environ.update(settings)
    catalog = Catalog(history)
    try:
        catalog.folder.read(marker)
    except OSError:
        answer = _Answer(error="executors cannot reach the history: put it on shared storage")
    else:
        answer = _Answer(list(import_log(log, name, catalog)))
    return msgspec.json.encode(answer).decode()


def _map(spark: SparkSession, calls: list[bytes]) -> list[_Answer]:
    from pyspark.sql.functions import udf

    _ship_package(spark)
    rows = spark.createDataFrame(list(enumerate(calls)), "position long, call binary")
    run = udf(_caller(), "string", useArrow=False)
    spread = rows.repartitionByRange(min(len(calls), _MOST_TASKS), "position")
    try:
        answers = sorted(spread.select("position", run("call")).collect())
    except Exception as error:  # py4j, gRPC and PySpark each have their own.
        cause = Redactor().text(str(getattr(error, "java_exception", error)).partition("\n")[0])
        raise LongpoleError(f"the import's Spark job failed: {cause}") from error
    return [msgspec.json.decode(answer, type=_Answer) for _, answer in answers]


def _caller() -> Callable[[bytes], str]:
    """A nested function travels by value, so it runs even where our imports fail."""

    def call(pickled: bytes) -> str:
        import json

        try:
            return str(pickle.loads(pickled)())
        except ModuleNotFoundError as error:
            advice = "install longpole there, or ship an environment with spark.archives"
            return json.dumps({"error": f"executors lack the package {error.name}: {advice}"})

    return call


def _ship_package(spark: SparkSession) -> None:
    if is_connect(spark):
        spark.addArtifact(_package_zip(), pyfile=True)
    else:
        spark.sparkContext.addPyFile(_package_zip())


@cache
def _package_zip() -> str:
    """Spark serves the file for as long as the session lives, and refuses a second of its name."""
    folder = tempfile.mkdtemp(prefix="longpole-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    package = Path(__file__).parents[1]
    path = os.path.join(folder, "longpole-package.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(package.rglob("*")):
            if file.is_file() and file.suffix != ".pyc":
                archive.write(file, file.relative_to(package.parent))
    return path
