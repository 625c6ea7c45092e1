"""Spark's classes, loaded once and kept under build/ for every later JVM to map."""

import hashlib
import os
import sys
import tempfile
from pathlib import Path

from tests.support.needs import ROOT, need_program
from tests.support.shell import run_script
from tests.support.spark import SESSION

# What this job loads is what the archive holds.
_TYPICAL_JOB = """
settings = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": ".", "spark.ui.enabled": "true"}
spark = builder.config(map=settings | {"spark.ui.port": "0"}).getOrCreate()
spark.range(100).selectExpr("id", "id % 7 AS k").write.parquet("rows")
rows = spark.read.parquet("rows")
rows.join(rows.groupBy("k").count(), "k").orderBy("id").collect()
spark.sparkContext.parallelize([(1, 1)]).reduceByKey(max).count()
spark.stop()
"""


def archive_options():
    """For `JDK_JAVA_OPTIONS`. A JVM with another class path passes over the archive."""
    import pyspark

    java = Path(os.environ.get("JAVA_HOME") or need_program("java")).resolve()
    jars = sorted((Path(pyspark.__file__).parent / "jars").iterdir())
    inputs = [java, _TYPICAL_JOB, *((jar, jar.stat().st_mtime) for jar in jars)]
    name = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
    archive = ROOT / "build" / "archives" / f"{name}.jsa"
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            recording = os.environ | {"SPARK_SUBMIT_OPTS": "-XX:ArchiveClassesAtExit=spark.jsa"}
            run_script(Path(scratch), SESSION + _TYPICAL_JOB, [sys.executable], env=recording)
            Path(scratch, "spark.jsa").rename(archive)
    # The JVM's remarks on an archive would go to standard output, which Spark and tests parse.
    return f'"-XX:SharedArchiveFile={archive}" -Xlog:disable'
