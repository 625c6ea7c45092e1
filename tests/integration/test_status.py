"""`failed`, for each way in which a real program ends."""

import os
import subprocess
import threading

import pytest

import longpole
from tests.support.needs import need
from tests.support.shell import longpole_json, run_script
from tests.support.spark import SESSION, eventually

pytestmark = pytest.mark.spark


def statuses():
    return {row["name"]: row["failed"] for row in longpole_json("history")}


@pytest.mark.matrix
@pytest.mark.parametrize("ending", ["raise KeyError('mine')", "sys.exit(1)"])
def test_an_error_on_its_way_out_fails_the_run_and_one_that_was_handled_does_not(tmp_path, ending):
    script = f"""
def main(name, end):
    spark = builder.config(map=longpole.config(name=name)).getOrCreate()
    try:
        spark._jvm.java.lang.Thread.sleep(1)
        end()
    finally:
        spark.stop()

for name, end in [("crash", lambda: 1 / 0), ("exit 0", sys.exit), ("exit 3", lambda: sys.exit(3))]:
    try:
        main(name, end)
    except BaseException:
        pass
try:
    import absent
except ImportError:
    main("inside except", int)
main("after stop", int)
{ending}
"""
    run_script(tmp_path, SESSION + script, status=1)
    failed = {name for name, has_failed in statuses().items() if has_failed}
    assert failed == {"crash", "exit 3", "after stop"} and len(statuses()) == 5


@pytest.mark.matrix
def test_a_failed_broadcast_fails_the_run_until_a_later_action_succeeds(start_spark):
    spark = start_spark(
        longpole.config() | {"spark.sql.adaptive.enabled": "false", "spark.sql.broadcastTimeout": 1}
    )
    slow = spark.range(1).selectExpr("reflect('java.lang.Thread', 'sleep', 3000 + id) as id")
    with pytest.raises(Exception, match="broadcast"):
        spark.range(10).join(slow.hint("broadcast"), "id").count()
    assert longpole.report().failed
    spark.range(1).count()
    assert not longpole.report().failed


@pytest.mark.matrix
def test_stopping_a_stream_in_mid_batch_is_no_failure_and_its_crash_is(start_spark, tmp_path):
    spark = start_spark(longpole.config())
    rows = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", 1).load()
    slow = rows.selectExpr("reflect('java.lang.Thread', 'sleep', 60000 + value)")
    stream = slow.writeStream.format("noop").option("checkpointLocation", str(tmp_path / "a"))
    query = stream.start()
    eventually(lambda: any(stage.tasks_running for stage in longpole.load().stages))
    query.stop()
    run = longpole.load()
    assert run.jobs[-1].status == "failed" and not run.failed

    called = threading.Event()
    crashing = rows.writeStream.foreachBatch(lambda *_: called.set() or 1 / 0)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        crashing.option("checkpointLocation", str(tmp_path / "b")).start().awaitTermination()
    assert called.is_set() and longpole.report().failed


@pytest.mark.slow
def test_on_spark_3_4_nothing_is_recorded_and_one_message_points_to_event_logs(
    tmp_path, history_dir
):
    oldest = os.environ.get("LONGPOLE_TEST_OLDEST")
    need(oldest, "LONGPOLE_TEST_OLDEST, the environment with PySpark 3.4 that .ci/run makes")
    python, old_spark = f"{oldest}/bin/python", f"{oldest}/pyspark-3.4"
    jar = subprocess.check_output([python, "-m", "longpole", "jar"], text=True).strip()
    script = f"""
spark = builder.config(map=longpole.config()).getOrCreate()
with longpole.run("block"):
    print(spark.version, spark.range(5).count())
longpole.attach(spark)
spark.stop()
print("with the plugin", file=sys.stderr, flush=True)
plugged = SparkSession.builder.master("local").config("spark.plugins", "longpole.Plugin")
plugged.config("spark.longpole.history", {str(history_dir)!r}).getOrCreate().range(5).count()
"""
    prelude = SESSION + f"builder.config('spark.driver.extraClassPath', {jar!r})\n"
    path = os.pathsep.join(filter(None, (old_spark, os.environ.get("PYTHONPATH"))))
    environment = os.environ | {"PYTHONPATH": path, "SPARK_HOME": f"{old_spark}/pyspark"}
    environment |= {"JAVA_HOME": f"{oldest}/lib/jvm", "PYSPARK_PYTHON": python}
    done = run_script(tmp_path, prelude + script, launcher=(python,), env=environment)
    assert done.stdout.startswith("3.4.") and done.stdout.endswith(" 5\n")
    for part in done.stderr.split("with the plugin"):
        (message,) = [line for line in part.splitlines() if "Longpole" in line]
        assert "not 3.4." in message and "event log" in message
    assert not history_dir.exists()
