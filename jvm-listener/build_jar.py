"""Compiles the listener against PySpark's own jars. Arguments go to javac."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parent / "python" / "longpole"
JAR = PACKAGE / "capture" / "longpole.jar"
# Others among Spark's jars have manifests that javac warns about.
LIBRARIES = ("spark-", "scala-library", "hadoop-client", "jackson-", "json4s", "metrics-", "slf4j")
NO_JDK = (
    "Longpole needs a JDK (17 or later for Spark 4), and found no javac. Install one with "
    "`sudo apt install default-jdk-headless`, `sudo dnf install java-25-openjdk-devel` or "
    "`brew install --cask temurin@25`."
)


def find_javac() -> str:
    home = os.environ.get("JAVA_HOME")
    javac = (home and shutil.which("javac", path=f"{home}/bin")) or shutil.which("javac")
    # macOS has a javac that only says that there is no JDK.
    if not javac or subprocess.run([javac, "-version"], capture_output=True).returncode:
        sys.exit(NO_JDK)
    return javac


def build_jar(*flags: str) -> None:
    javac = find_javac()
    pyspark = importlib.util.find_spec("pyspark")
    if pyspark is None or pyspark.origin is None:
        sys.exit("The listener compiles against PySpark's jars: pip install pyspark")
    jars = Path(pyspark.origin).parent / "jars"
    spark_jars = os.pathsep.join(str(jar) for name in LIBRARIES for jar in jars.glob(f"{name}*"))
    # The oldest Java that this Spark runs on. Wheels are built against Spark 3.
    release = "8" if any(jars.glob("spark-core_*-3.*")) else "17"
    with tempfile.TemporaryDirectory() as classes:
        options = ["--release", release, "-proc:none", "-cp", spark_jars, "-d", classes]
        sources = map(str, sorted(HERE.glob("src/**/*.java")))
        if subprocess.call([javac, *options, *(flags or ["-nowarn"]), *sources]):
            sys.exit("The listener did not compile.")
        for patterns in PACKAGE.glob("*/*.txt"):
            shutil.copy(patterns, Path(classes, "longpole"))
        partial = JAR.with_suffix(".partial.jar")
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as jar:
            for file in sorted(Path(classes).rglob("*.*")):
                jar.write(file, file.relative_to(classes))
        partial.replace(JAR)


if __name__ == "__main__":
    if sys.argv[1:] == ["--find-jdk"]:
        find_javac()
    else:
        build_jar(*sys.argv[1:])
