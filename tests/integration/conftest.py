"""One JVM serves every test that runs Spark in this process. Each gets a context of its own."""

import pytest

from longpole.capture import safety
from longpole.settings import use_history
from tests.support.advice import Advisor
from tests.support.class_archive import archive_options
from tests.support.jvm import compiled_classes
from tests.support.spark import QUIET


@pytest.fixture(scope="session", autouse=True)
def archived_classes():
    """Loading classes is a third of a short Spark application."""
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("JDK_JAVA_OPTIONS", archive_options())
        yield


@pytest.fixture
def start_spark(tmp_path):
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    # Launched bare, so that no test's settings stay behind as its system properties.
    bare = SparkConf().set("spark.driver.extraClassPath", compiled_classes())
    with pytest.MonkeyPatch.context() as environment:
        environment.delenv("JAVA_TOOL_OPTIONS")  # What is sampled and priced runs at full speed.
        SparkContext._ensure_initialized(conf=bare)
    safety._warned.clear()
    sessions = []

    def start(settings=None, master="local[4]"):
        local = {"spark.sql.warehouse.dir": str(tmp_path / "warehouse")}
        builder = SparkSession.builder.master(master).appName("test")
        sessions.append(builder.config(map=QUIET | local | (settings or {})).getOrCreate())
        sessions[-1].sparkContext.setLogLevel("OFF")
        return sessions[-1]

    yield start
    for session in sessions:
        if session.sparkContext._jsc is not None:
            session.stop()
    use_history(None)


@pytest.fixture
def optimising_jvm(monkeypatch):
    """For a test whose own JVM works long enough to gain by the optimising compiler."""
    monkeypatch.delenv("JAVA_TOOL_OPTIONS")


@pytest.fixture
def spark(start_spark):
    """A plain local session, which nothing records yet."""
    return start_spark()


@pytest.fixture
def advisor(start_spark, tmp_path):
    return Advisor(start_spark, tmp_path)
