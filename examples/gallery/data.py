"""Input files, made on first use and kept for the next run."""

import functools
import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(os.environ.get("GALLERY_DATA") or Path(tempfile.gettempdir(), "longpole-gallery"))


def scratch(name: str) -> str:
    """A path with nothing at it."""
    path = FOLDER / "scratch" / name
    shutil.rmtree(path, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    return str(path)


def _dataset(write):
    @functools.wraps(write)
    def path(*arguments) -> str:
        final = FOLDER / "-".join(map(str, (write.__name__, *arguments)))
        if not final.exists():
            draft = Path(scratch(final.name))
            draft.mkdir()
            write(draft, *arguments)
            draft.rename(final)
        return str(final)

    return path


def _write_parquet(path, **columns):
    import pyarrow as pa
    import pyarrow.parquet as pq

    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=100_000)


@_dataset
def gzipped(folder, *line_counts):
    first = 0
    for n, count in enumerate(line_counts):
        lines = "".join(f"{i}\n" for i in range(first, first + count))
        (folder / f"{n}.csv.gz").write_bytes(gzip.compress(lines.encode()))
        first += count


@_dataset
def long_lines(folder, files):
    """96 MB that do not compress, in 2,400 lines."""
    draw = random.Random(0)
    for n in range(files):
        lines = (f"{draw.randbytes(20_000).hex()}\n" for _ in range(2400 // files))
        (folder / f"{n}.txt").write_text("".join(lines))


@_dataset
def parquet_files(folder, files, rows):
    each = rows // files
    for n in range(files):
        _write_parquet(folder / f"{n}.parquet", id=range(n * each, (n + 1) * each))


@_dataset
def json_files(folder, files, rows):
    each = rows // files
    for n in range(files):
        lines = (json.dumps({"id": i, "kind": i % 7}) for i in range(n * each, (n + 1) * each))
        (folder / f"{n}.json").write_text("\n".join(lines))


@_dataset
def daily_events(folder, days, rows):
    """Partitioned by day, and sorted by id."""
    import numpy as np

    for day in range(days):
        ids = np.arange(day * rows, (day + 1) * rows)
        measures = {f"m{n}": ids * (7919 + n) % 1_000_003 for n in range(6)}
        _write_parquet(folder / f"day={day}" / "0.parquet", id=ids, **measures)


@_dataset
def tpch(folder, scale, file_format):
    program = shutil.which("tpchgen-cli") or Path(sys.executable).with_name("tpchgen-cli")
    command = [program, file_format, "--scale-factor", str(scale), "--output-dir", folder]
    subprocess.run([*command, "--parts", "2"], check=True, capture_output=True)


def tpch_tables(spark, *names, scale=1):
    folder = tpch(scale, "parquet")
    return [spark.read.parquet(f"{folder}/{name}") for name in names]
