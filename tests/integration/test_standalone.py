"""A standalone master and two workers on loopback, beside the History Server."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import longpole
from tests.support.shell import longpole_json, run_script
from tests.support.spark import (
    assert_same_stages,
    eventually,
    free_port,
    get_json,
    history_server,
    spark_program,
    start_jvm,
    timestamp_ms,
)

pytestmark = [pytest.mark.spark, pytest.mark.slow]

SETTINGS = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.timeout": "3s",
    "spark.dynamicAllocation.executorIdleTimeout": "3s",
    "spark.executor.cores": "4",
    "spark.executor.memory": "512m",
    "spark.task.cpus": "2",
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.5",
    "spark.speculation.efficiency.enabled": "false",
    "spark.shuffle.io.maxRetries": "0",
    "spark.locality.wait": "0",
    "spark.eventLog.enabled": "true",
    "spark.ui.enabled": "false",
}
JOB = """
import os, signal, time
import longpole
from pyspark import TaskContext
from pyspark.sql import SparkSession

assert ".zip" in longpole.__file__
spark = SparkSession.builder.config(map=longpole.config(name="cluster")).getOrCreate()
sc = spark.sparkContext
killed = os.path.abspath("killed")

def executors():
    return sc._jsc.sc().getExecutorIds().size()

while executors() < 2:
    sc.parallelize(range(8), 8).foreach(lambda _: time.sleep(0.5))

def straggle(index):
    time.sleep(30 if index == 0 and TaskContext.get().attemptNumber() == 0 else 0.3)
sc.parallelize(range(8), 8).foreach(straggle)
# Spark takes seconds to kill the overtaken attempt, which would otherwise die with its executor.
while any(each.numRunningTasks() for each in sc._jsc.statusTracker().getExecutorInfos()):
    time.sleep(0.1)

def kill_executor(pair):
    import psutil
    if not os.path.exists(killed):
        open(killed, "w").close()
        next(p for p in psutil.Process().parents() if p.name() == "java").kill()
    time.sleep(0.2)
pairs = sc.parallelize(range(64), 8).map(lambda n: time.sleep(0.05) or (n, n))
pairs.partitionBy(8).foreachPartition(kill_executor)

while executors():
    time.sleep(0.5)
time.sleep(1)
spark.stop()
"""


@pytest.fixture
def daemons(tmp_path):
    started = []

    def start(main_class, *arguments, options=""):
        environment = os.environ | {
            "SPARK_DAEMON_JAVA_OPTS": options,
            "SPARK_LOCAL_HOSTNAME": arguments[1] if "--host" in arguments else "127.0.0.1",
            "SPARK_LOG_DIR": str(tmp_path),
        }
        name = f"org.apache.spark.deploy.{main_class}"
        started.append(start_jvm(tmp_path, name, *arguments, env=environment))

    yield start
    for process in reversed(started):
        process.terminate()
        process.wait()


def test_the_numbers_equal_the_history_servers_as_executors_come_and_go(daemons, tmp_path):
    port, ui = free_port(), free_port()
    master = f"spark://127.0.0.1:{port}"
    no_rest = "-Dspark.master.rest.enabled=false"
    daemons("master.Master", "--host", "127.0.0.1", "-p", port, "--webui-port", ui, options=no_rest)
    eventually(lambda: get_json(f"http://127.0.0.1:{ui}/json/"))
    # Spark speculates only on another host.
    for host in ("127.0.0.2", "127.0.0.3"):
        size = ("--cores", 4, "--memory", "1g", "--work-dir", tmp_path / host)
        daemons("worker.Worker", "--host", host, "--webui-port", free_port(), *size, master)

    logs = tmp_path / "logs"
    logs.mkdir()
    package = Path(longpole.__file__).parent
    archive = shutil.make_archive(tmp_path / "longpole", "zip", package.parent, package.name)
    settings = SETTINGS | {"spark.eventLog.dir": logs, "spark.pyspark.python": sys.executable}
    options = (word for key, value in settings.items() for word in ("--conf", f"{key}={value}"))
    submit = [spark_program("spark-submit"), "--master", master, "--py-files", archive, *options]
    run_script(tmp_path, JOB, submit)

    report, run = longpole_json("report", "cluster"), longpole.load("cluster")
    assert report["complete"]
    with history_server(logs, applications=1) as url:
        api = f"{url}/api/v1/applications/{run.info.app_id}"
        assert_same_stages(report, api)
        executors = get_json(f"{api}/allexecutors")
    tasks = run.to_pandas("tasks")
    assert tasks.speculative.any() and (tasks.outcome == "killed").any()
    assert "ExecutorLostFailure" in set(tasks.reason)
    assert any(stage.attempt for stage in run.stages)
    assert {stage.task_cpus for stage in run.stages} == {2}

    theirs = {
        e["id"]: (timestamp_ms(e["addTime"]), timestamp_ms(e["removeTime"]))
        for e in executors
        if e["id"] != "driver"
    }
    assert {e.executor_id: (e.added_ms, e.removed_ms) for e in run.executors} == theirs
    core_ms = sum(4 * (removed - added) for added, removed in theirs.values())
    assert report["cost"]["core_hours"] == pytest.approx(core_ms / 3_600_000)
    assert report["time_split"]["slots"] == 4
