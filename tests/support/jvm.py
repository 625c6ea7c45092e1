"""Java code for tests and benchmarks, compiled when first needed and kept under build/."""

import functools
import hashlib
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.needs import ROOT, need_program

SOURCES = Path(__file__).parent / "java"


@functools.cache
def compiled_classes(*more_folders):
    """A folder for `spark.driver.extraClassPath`."""
    import pyspark

    javac, jars = need_program("javac"), Path(pyspark.__file__).parent / "jars"
    sources = sorted(file for each in (SOURCES, *more_folders) for file in each.glob("*.java"))
    inputs = [Path(javac).resolve(), *sorted(jars.iterdir()), *map(Path.read_bytes, sources)]
    folder = ROOT / "build" / "classes" / hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (classes := Path(scratch, "classes")).mkdir()
            options = ["-nowarn", "-proc:none", "-cp", jars / "*", "-d", classes]
            subprocess.run([javac, *options, *sources], check=True)
            with suppress(OSError):  # Another process was first.
                classes.rename(folder)
    return str(folder)
