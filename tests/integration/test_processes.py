"""The one line under each launcher, and each way in which a program ends by itself."""

import os
import subprocess
import time

import pytest

from tests.support.jvm import compiled_classes
from tests.support.shell import longpole_json, run_script
from tests.support.spark import SESSION, spark_program

pytestmark = pytest.mark.spark

RECORDED = (
    SESSION
    + """
spark = builder.config(map=longpole.config(name="job")).getOrCreate()
spark.sparkContext.parallelize(range(6), 6).count()
"""
)


def stored():
    report = longpole_json("report", "job")
    return report["complete"], sum(stage["tasks_succeeded"] for stage in report["stages"])


@pytest.mark.slow
@pytest.mark.endurance
@pytest.mark.usefixtures("optimising_jvm")
def test_fifty_thousand_tasks_beside_a_slow_listener_and_a_quiet_exit_without_stop(tmp_path):
    script = f"""
builder = builder.config("spark.driver.extraClassPath", {compiled_classes()!r})
builder = builder.config("spark.extraListeners", "Troublemakers$SlowListener")
spark = builder.config(map=longpole.config(name="job")).getOrCreate()
spark.sparkContext.setLogLevel("OFF")
spark._jvm.Jobs.tiny(spark._jsc, 10, 5000)
"""
    done = run_script(tmp_path, SESSION + script)
    assert "ongpole" not in done.stderr and "Traceback" not in done.stderr
    assert stored() == (True, 50_000)


@pytest.mark.slow
@pytest.mark.endurance
@pytest.mark.usefixtures("optimising_jvm")
def test_memory_is_flat_through_twenty_thousand_jobs_and_the_next_context_starts_afresh(tmp_path):
    script = f"""
import psutil
builder = builder.config("spark.driver.extraClassPath", {compiled_classes()!r})
builder = builder.config("spark.ui.retainedJobs", 10).config("spark.ui.retainedStages", 10)
spark = builder.config(map=longpole.config(name="job")).getOrCreate()
for half in range(2):
    spark._jvm.Jobs.many(spark._jsc, 10_000)
    longpole.report()
    spark._jvm.System.gc()
    time.sleep(2)  # Spark's cleaner lets go of what that collection found.
    spark._jvm.System.gc()
    heap = spark._jvm.Runtime.getRuntime()
    print(psutil.Process().memory_info().rss >> 20, heap.totalMemory() - heap.freeMemory() >> 20)
spark.stop()
SparkSession.builder.appName("next").config(map=longpole.config()).getOrCreate()
"""
    python_mb, jvm_mb, later_python_mb, later_jvm_mb = map(
        int, run_script(tmp_path, SESSION + script).stdout.split()
    )
    assert later_python_mb - python_mb < 30 and later_jvm_mb - jvm_mb < 10
    assert stored() == (True, 20_000)
    assert [run["name"] for run in longpole_json("history")] == ["job", "next"]
    assert len(list((tmp_path / "history").rglob("*.parquet"))) < 25


@pytest.mark.matrix
def test_under_spark_submit_an_exception_leaves_a_whole_run(tmp_path):
    launcher = [spark_program("spark-submit"), "--conf", "spark.longpole.note=from submit"]
    run_script(tmp_path, RECORDED + "raise KeyError('mine')", launcher, status=1)
    assert stored() == (True, 6)
    assert longpole_json("report", "job")["note"] == "from submit"


def test_in_the_shell_time_at_the_prompt_is_not_counted(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [spark_program("pyspark"), "--master", "local[2]"]
    environment = {**os.environ, "PYSPARK_DRIVER_PYTHON_OPTS": "-i -u"}
    with subprocess.Popen(command, cwd=tmp_path, text=True, env=environment, **pipes) as shell:
        action = "print('counted', sc.parallelize(range(3), 3).count())\n"
        shell.stdin.write("import longpole\n")
        shell.stdin.write("SparkSession.builder.config(map=longpole.config('job')).getOrCreate()\n")
        shell.stdin.write(action)
        shell.stdin.flush()
        assert any("counted 3" in line for line in shell.stdout)
        time.sleep(3)
        shell.communicate(action, timeout=60)
    assert stored() == (True, 6)
    report = longpole_json("report", "job")
    in_jobs = sum(job["baseline"]["wall_clock_ms"] for job in report["jobs"])
    assert report["baseline"]["wall_clock_ms"] < in_jobs + 1000
