import os
import sys

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

os.environ.update(
    PYSPARK_PYTHON=sys.executable,
    PYSPARK_DRIVER_PYTHON=sys.executable,
    SPARK_LOCAL_IP="127.0.0.1",
    # Most JVMs here live for seconds, and the optimising compiler would double their CPU time.
    JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test-only",
    AWS_DEFAULT_REGION="us-east-1",
)


@pytest.fixture(autouse=True)
def history_dir(tmp_path, monkeypatch):
    """Every test has a history of its own."""
    monkeypatch.setenv("LONGPOLE_HISTORY", str(tmp_path / "history"))
    return tmp_path / "history"
