"""Real Spark for tests: its programs, and its own account of a run."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

QUIET = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "4",
}
CLUSTER = "local-cluster[2,1,1024]"
_HISTORY_SERVER = "org.apache.spark.deploy.history.HistoryServer"
# Each script begins with this.
SESSION = f"""
import json, os, signal, sys, threading, time
import longpole
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[2]").appName("script").config(map={QUIET!r})
"""


def spark_program(name):
    import pyspark

    return str(Path(pyspark.__file__).parent / "bin" / name)


def spark_major():
    import pyspark

    return int(pyspark.__version__.split(".")[0])


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


def free_port():
    return free_ports(1)[0]


def eventually(condition, seconds=60):
    """The first true value of `condition()`, which may ask a server that is still starting."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        # Until its API is attached, a Spark server answers every path with a web page.
        except (OSError, json.JSONDecodeError):
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def start_jvm(folder, main_class, *arguments, env=None):
    with (folder / f"{main_class}.log").open("a") as log:
        command = [spark_program("spark-class"), main_class, *map(str, arguments)]
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=env)


@contextmanager
def history_server(logs, applications, **settings):
    """Its address, once it lists so many applications."""
    port = free_port()
    settings |= {"fs.logDirectory": logs, "ui.port": port}
    options = " ".join(f"-Dspark.history.{key}={value}" for key, value in settings.items())
    environment = os.environ | {"SPARK_HISTORY_OPTS": options, "SPARK_DAEMON_MEMORY": "4g"}
    url = f"http://127.0.0.1:{port}"
    with start_jvm(logs.parent, _HISTORY_SERVER, env=environment) as process:
        try:
            eventually(lambda: len(get_json(f"{url}/api/v1/applications")) == applications)
            yield url
        finally:
            process.kill()


def get_json(url):
    with urllib.request.urlopen(url, timeout=30) as reply:
        return json.load(reply)


def live_api(spark):
    """The application's REST address, once its UI has caught up."""
    context = spark.sparkContext
    context._jsc.sc().listenerBus().waitUntilEmpty()
    return f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}"


def timestamp_ms(stamp):
    return round(datetime.fromisoformat(stamp.replace("GMT", "+00:00")).timestamp() * 1000)


def sparks_stages(api):
    """Each stage attempt that ran a task, under the report's key names."""
    stages = {}
    for stage in get_json(f"{api}/stages"):
        if "firstTaskLaunchedTime" not in stage:
            continue
        key = (stage["stageId"], stage["attemptId"])
        stages[key] = {
            "tasks_succeeded": stage["numCompleteTasks"],
            "tasks_failed": stage["numFailedTasks"],
            "tasks_killed": stage["numKilledTasks"],
            "task_time_ms": stage["executorRunTime"],
            "shuffle_write_bytes": stage["shuffleWriteBytes"],
            "disk_spill_bytes": stage["diskBytesSpilled"],
            "duration_ms": timestamp_ms(stage["completionTime"])
            - timestamp_ms(stage["firstTaskLaunchedTime"]),
        }
        if stage["numCompleteTasks"]:
            summary = get_json(f"{api}/stages/{key[0]}/{key[1]}/taskSummary?quantiles=0.5,0.95,1")
            names = ("median_task_ms", "p95_task_ms", "max_task_ms")
            stages[key] |= dict(zip(names, summary["executorRunTime"], strict=True))
    return stages


def assert_same_stages(report, api):
    theirs = sparks_stages(api)
    ours = {(stage["stage_id"], stage["attempt"]): stage for stage in report["stages"]}
    assert theirs and ours.keys() == theirs.keys()
    assert {key: {name: ours[key][name] for name in theirs[key]} for key in ours} == theirs
    for total in ("task_time_ms", "shuffle_write_bytes", "disk_spill_bytes"):
        assert report["baseline"][total] == sum(stage[total] for stage in theirs.values())


def stored_text(folder):
    """Everything in a history, with Parquet's compression undone."""
    import pyarrow.parquet as pq

    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return "\n".join(
        str(pq.ParquetFile(path).read().to_pylist())
        if path.suffix == ".parquet"
        else path.read_bytes().decode(errors="replace")
        for path in files
    )
