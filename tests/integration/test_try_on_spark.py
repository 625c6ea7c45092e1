"""`longpole try` gets its settings into real launchers, and sees when a script overrules them."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

import longpole
from tests.support import shell
from tests.support.spark import eventually, spark_program

pytestmark = [pytest.mark.spark, pytest.mark.slow]

KEY = "spark.sql.shuffle.partitions"
JOB = """
import longpole
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
builder = builder.config("spark.sql.adaptive.enabled", False)
spark = builder.config(map=longpole.config()).getOrCreate()
counts = spark.range(100).selectExpr("id % 10 AS k").groupBy("k").count()
counts.write.mode("overwrite").parquet("out")
spark.stop()
"""


def tried(folder, launcher, *settings):
    options = [word for setting in settings for word in ("--conf", setting)]
    command = [*launcher, shell.script_file(folder, JOB)]
    done = shell.longpole(
        "try", "--json", "--yes", "--runs", 2, *options, "--", *command, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["trials"][0]


def partitions(run_ids):
    return longpole.load(run_ids[0]).stages[-1].num_tasks


def test_under_spark_submit_the_setting_wins_over_the_commands_own(tmp_path):
    trial = tried(tmp_path, [spark_program("spark-submit"), "--conf", f"{KEY}=2"], f"{KEY}=3")
    assert (partitions(trial["run_ids_without"]), partitions(trial["run_ids_with"])) == (2, 3)
    assert (trial["took_effect"], trial["reasons"][-1]) == (True, "Every run wrote 10 rows.")


def test_under_python_a_key_that_the_script_sets_does_not_take_effect(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"--conf {KEY}=2 pyspark-shell")
    trial = tried(tmp_path, [sys.executable], f"{KEY}=3", "spark.sql.adaptive.enabled=true")
    assert (partitions(trial["run_ids_without"]), partitions(trial["run_ids_with"])) == (2, 3)
    assert trial["verdict"] == "not_applied"
    assert "spark.sql.adaptive.enabled=true did not take effect: the run had false" in trial["line"]


def test_a_setting_that_stops_spark_is_a_result(tmp_path):
    trial = tried(tmp_path, [sys.executable], "spark.driver.memory=100m")
    assert (trial["verdict"], trial["kept"]) == ("failed", False)
    assert "exited with status 1; its output is in" in trial["line"]


def test_ctrl_c_ends_spark_and_reports(tmp_path):
    endless = JOB.replace("spark.stop()", "open('begun', 'w'); spark.range(10**13).count()")
    command = [sys.executable, "-m", "longpole", "try", "--json", "--yes", "--conf", f"{KEY}=3"]
    command += ["--", sys.executable, shell.script_file(tmp_path, endless)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as trying:
        eventually((tmp_path / "begun").exists)
        started = psutil.Process(trying.pid).children(recursive=True)
        trying.send_signal(signal.SIGINT)
        told = json.loads(trying.communicate(timeout=60)[0])
    assert (trying.returncode, told["interrupted"], told["trials"][0]["pairs"]) == (130, True, 0)
    assert len(started) >= 2
    assert not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
