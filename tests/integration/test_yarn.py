"""Two users on a real YARN and HDFS: from drivers in both modes, and from their shells."""

import getpass
import json
import signal

import pytest

from longpole import load
from longpole.analysis.findings import diagnose
from tests.support.advice import advised
from tests.support.shell import longpole, longpole_json, run_script
from tests.support.signalled import CUT_OFF, ready_driver
from tests.support.yarn import yarn  # noqa: F401

pytestmark = [pytest.mark.spark, pytest.mark.slow]

JOB = """
import json
import longpole
from pyspark.sql import SparkSession
spark = SparkSession.builder.appName("nightly").config(map=longpole.config()).getOrCreate()
with longpole.run("block"):
    spark.sparkContext._jsc.parallelize([], 4).count()
standing = longpole.report().to_dict()["standing"]["line"]
spark.stop()
verdict = longpole.check("nightly").verdict
runs = [(run.name, run.complete) for run in longpole.history()]
print("READ", json.dumps([standing, verdict, runs]))
"""


def read_back(printed):
    return [json.loads(line[5:]) for line in printed.splitlines() if line.startswith("READ ")]


def test_in_cluster_mode_each_user_has_a_private_history_beside_the_logs(yarn, tmp_path):  # noqa: F811
    for user in ("alice", "bob"):
        run_script(tmp_path, JOB, yarn.spark_submit("cluster"), env=yarn.environment(user))
    assert "Longpole cannot" not in yarn.printed()
    for standing, _, runs in (both := read_back(yarn.printed())):
        assert runs == [["nightly", True], ["block", True]]
        assert "cannot" not in standing
    assert len(both) == 2

    bob, logs = yarn.environment("bob"), f"{yarn.hdfs}/logs"
    stored = longpole_json(
        "report", "nightly", "--history", "hdfs:/logs/longpole-history-bob", env=bob
    )
    assert [stage["tasks_succeeded"] for stage in stored["stages"]] == [4]
    refused = longpole("history", "--history", f"{logs}/longpole-history", env=bob)
    assert refused.returncode == 2 and "Permission denied: user=bob" in refused.stderr

    # On Java 25, Spark writes these logs as the node's account.
    node, local = yarn.environment(getpass.getuser()), tmp_path / "local"
    imported = longpole_json("import", f"{logs}/*app*", "--history", local, env=node)
    first = ("--history", f"{logs}/longpole-history")
    alices = longpole_json("report", "nightly", *first, env=yarn.environment("alice"))
    assert sorted(result["run_id"] for result in imported) == [alices["run_id"], stored["run_id"]]


def test_in_client_mode_users_share_a_named_history_and_a_signal_loses_nothing(yarn, tmp_path):  # noqa: F811
    # Like /logs itself, a history that an administrator made for everyone.
    submit = yarn.spark_submit("client", {"spark.longpole.history": "hdfs:///shared"})
    done = run_script(tmp_path, JOB, submit, env=yarn.environment("alice"))
    assert read_back(done.stdout)[0][2] == [["nightly", True], ["block", True]]

    bob = yarn.environment("bob")
    script = "jobs(3); start_endless_job(); hold_the_gil()"
    master = "builder = SparkSession.builder"
    with ready_driver(tmp_path, script, submit, master, bob) as driver:
        driver.terminate()
        assert driver.wait(60) == 128 + signal.SIGTERM
    listing = longpole("history", "--history", "hdfs:///shared", "--json", env=bob)
    (listed,) = json.loads(listing.stdout)
    assert "no permission to read 2 files" in listing.stderr
    report = longpole_json("report", listed["run_id"], "--history", "hdfs:///shared", env=bob)
    assert (report["name"], len(report["jobs"]), report["failed"]) == ("job", 4, True)
    assert report["incomplete_reasons"] == [CUT_OFF]


def test_a_history_that_is_closed_to_a_driver_is_named_with_the_cause(yarn, tmp_path):  # noqa: F811
    script = JOB.partition("standing =")[0].replace("builder", 'builder.master("local")')
    closed = {"LONGPOLE_HISTORY": "hdfs:/user/alice/history"}
    done = run_script(tmp_path, script, env=yarn.environment("bob") | closed)
    assert "cannot write to hdfs:/user/alice/history" in done.stderr
    assert "Permission denied: user=bob, access=WRITE" in done.stderr
    assert not list(tmp_path.glob("hdfs*"))


def follow_on_yarn(cluster, folder, job, settings, advice_id, status=0):
    """The settings that the job is advised, and its findings once it has run well with them."""

    def run(settings, status):
        submit = cluster.spark_submit("client", settings | {"spark.longpole.history": folder / "h"})
        run_script(
            folder,
            JOB.partition("with ")[0] + job,
            submit,
            status=status,
            env=cluster.environment(),
        )
        return {f.advice_id: f for f in diagnose(load("nightly", history=folder / "h")).findings}

    changes = advised(run(settings, status)[advice_id])
    return changes, run(settings | changes, 0)


HOLDING = """
import time
def hold(_):
    held = b"x" * (1200 << 20)
    time.sleep(4)
    return len(held) >> 20
assert spark.sparkContext.parallelize([0], 1).map(hold).collect() == [1200]
"""


def test_a_container_that_was_killed_is_given_more_overhead(yarn, tmp_path):  # noqa: F811
    key = "spark.executor.memoryOverhead"
    settings = {key: "512m", "spark.executor.memory": "512m", "spark.task.maxFailures": 1}
    changes, after = follow_on_yarn(yarn, tmp_path, HOLDING, settings, key, status=1)
    assert changes == {key: "1g"} and not any(finding.fatal for finding in after.values())


# Much longer than the executors wait for it. With a row for each task, it cannot be widened.
NARROW = """
for turn in range(10):
    pause = "reflect('java.lang.Thread', 'sleep', 2000L)"
    assert len(spark.range(0, 2, 1, 2).selectExpr(pause).collect()) == 2
"""


@pytest.mark.advice
def test_executors_that_the_work_cannot_use_are_not_asked_for(yarn, tmp_path):  # noqa: F811
    key = "spark.executor.instances"
    settings = {key: 2, "spark.executor.cores": 300}
    changes, after = follow_on_yarn(yarn, tmp_path, NARROW, settings, key)
    assert changes == {key: "1"} and key not in after
