"""Sampling inside tasks, on real Spark."""

import os
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import longpole
from longpole.analysis.profile.shares import python_cpu_ms
from longpole.render.pages.progress import Progress
from longpole.render.text import to_text
from tests.support import hot_job
from tests.support.connect import Server
from tests.support.shell import longpole as command
from tests.support.shell import run_script, script_file
from tests.support.spark import CLUSTER, QUIET, eventually, spark_program
from tests.support.yarn import yarn  # noqa: F401

pytestmark = pytest.mark.spark


def spinner():
    """Made here so that it is pickled by value, as a script's function is."""

    def spin(seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            pass

    return spin


def run_hot_job(spark, folder):
    script = script_file(folder, hot_job.SOURCE)
    exec(compile(script.read_text(), str(script), "exec"), {"spark": spark, "__name__": "__main__"})
    return script


@pytest.mark.matrix
def test_the_hot_function_and_the_hot_line_are_named(start_spark, tmp_path):
    spark = start_spark(longpole.config(), master="local[2]")
    script = run_hot_job(spark, tmp_path)
    spark.stop()
    run = longpole.load("test")
    hot_job.assert_both_are_found(run, hot_job.hot_line(script))
    assert 0 < python_cpu_ms(run) < sum(stage.task_time_ms for stage in run.stages)
    (stage_id,) = {use.stage_id for use in run.python_use}
    folded = command("profile", "test", "--stage", stage_id).stdout.splitlines()
    assert all(line.startswith(f"stage {stage_id};") for line in folded)
    assert sum(int(line.rpartition(" ")[2]) for line in folded if ";spin (" in line) > 2500


@pytest.mark.matrix
def test_plans_cache_hits_and_results_are_as_they_were_before_it_began(spark):
    from pyspark.sql import functions as F

    def drawn(number):
        random.seed(number)
        time.sleep(0.05)  # Long enough for a sample, which must not draw from the same generator.
        return random.random()

    def query():
        return spark.range(0, 4, 1, 1).select(F.udf(drawn, "double", useArrow=False)("id"))

    before = query().cache()
    expected = before.collect()
    longpole.attach(spark)
    after = query()
    assert after.sameSemantics(before) and before.sameSemantics(after)
    assert after.semanticHash() == before.semanticHash()
    assert "InMemoryTableScan" in after._jdf.queryExecution().executedPlan().toString()
    before.unpersist(blocking=True)
    assert query().collect() == expected
    assert longpole.load().python_use


def test_profile_false_sends_nothing_and_takes_nothing(start_spark):
    spark = start_spark(longpole.config(profile=False), master="local[1]")

    def loaded(_):
        time.sleep(0.3)
        return [name for name in sys.modules if "longpole_sampler" in name]

    assert spark.sparkContext.parallelize([0], 1).map(loaded).collect() == [[]]
    run = longpole.load()
    assert run.stages and not run.samples and not run.python_use


@pytest.mark.slow
@pytest.mark.matrix
def test_every_kind_of_python_function_is_sampled(start_spark):
    import pandas as pd
    from pyspark.sql import functions as F

    spark, spin = start_spark(longpole.config(), master="local[2]"), spinner()
    one = spark.range(0, 1, 1, 1)
    seconds = 1.2  # After a worker's imports, samples can be 0.8 s apart.

    def in_arrow_udf(number):
        spin(seconds)

    def in_pandas_udf(numbers: pd.Series) -> pd.Series:
        spin(seconds)
        return numbers

    def in_map(batches):
        for batch in batches:
            spin(seconds)
            yield batch

    def in_group(group):
        spin(seconds)
        return group

    def in_rdd(number):
        spin(seconds)

    class Table:
        def eval(self):
            spin(seconds)
            yield (1,)

    jobs = {
        ("in_arrow_udf", "EvalPython"): one.select(F.udf(in_arrow_udf, useArrow=True)("id")),
        ("in_pandas_udf", "ArrowEvalPython"): one.select(F.pandas_udf(in_pandas_udf, "long")("id")),
        ("in_map", "MapInPandas"): one.mapInPandas(in_map, "id long"),
        ("in_group", "GroupsInPandas"): one.groupBy("id").applyInPandas(in_group, "id long"),
        ("eval", "UDTF"): F.udtf(Table, returnType="a int")(),
        ("in_rdd", "filter"): spark.sparkContext.range(1, numSlices=1).map(str).filter(in_rdd),
    }
    for (udf, operator), job in jobs.items():
        with longpole.run(udf) as block:
            job.collect()
        spots = [spot for spot in block.report().hotspots if spot.function == "spin"]
        assert spots and spots[0].udf == udf and operator in spots[0].operator, (udf, spots)
        assert Path(spots[0].location).name.startswith("test_profile.py:")


@pytest.mark.slow
@pytest.mark.matrix
def test_a_frozen_executor_holds_nothing_up_and_a_late_one_is_sampled(start_spark, tmp_path):
    import psutil

    spark = start_spark(longpole.config() | {"spark.locality.wait": "0"}, master=CLUSTER)
    context, spin, flag = spark.sparkContext, spinner(), tmp_path / "executor"
    eventually(lambda: spark._jsc.sc().getExecutorIds().size() == 2)

    def stuck(_):
        import psutil

        jvm = next(p for p in psutil.Process().parents() if p.name() == "java")
        if not flag.exists():
            flag.write_text(str(jvm.pid))
            spin(300)
        return "longpole" in sys.modules

    with ThreadPoolExecutor(1) as pool, ExitStack() as on_exit:
        on_exit.callback(context.cancelAllJobs)
        job = pool.submit(context.parallelize([0], 1).map(stuck).collect)
        (task,) = eventually(
            lambda: [task for task in longpole.report().running_tasks if task.function == "spin"]
        )
        assert "test_profile.py:" in task.location
        assert "was last seen in line" in " ".join(
            to_text(Progress().page(longpole.load())).split()
        )

        frozen = psutil.Process(int(flag.read_text()))
        workers = frozen.children(recursive=True)
        os.kill(frozen.pid, signal.SIGSTOP)
        try:
            # A scheduler that waited for the frozen executor would take 20 s for each request.
            for _ in range(10):
                began = time.monotonic()
                assert spark._jsc.parallelize([1], 1).count() == 1
                assert time.monotonic() - began < 15
                time.sleep(0.1)
        finally:
            for process in (frozen, *workers):
                process.kill()
        assert job.result() == [False]

    eventually(lambda: sum(e.removed_ms is None for e in longpole.load().executors) == 2)
    with longpole.run("late") as block:
        script = run_hot_job(spark, tmp_path)
    run = longpole.load(block)
    hot_job.assert_both_are_found(run, hot_job.hot_line(script))
    on_late = run.to_pandas().query("executor_id == '2'").task_id
    assert {sample.task_id for sample in run.samples if sample.runtime == "jvm"} & set(on_late)


@pytest.mark.slow
@pytest.mark.matrix
def test_a_users_jvm_class_is_named_with_its_line(start_spark):
    spark = start_spark(longpole.config(), master="local[2]")
    spark.udf.registerJavaFunction("hot", "HotUdf", "long")
    spark.sql("SELECT hot(id) FROM range(0, 6, 1, 2)").collect()
    top = longpole.report().hotspots[0]
    assert (top.function, top.location) == ("HotUdf.spin", "HotUdf.java:11")


@pytest.mark.matrix
def test_the_jvms_own_classes_for_reflection_are_not_taken_for_the_users(start_spark):
    spark = start_spark(longpole.config(), master="local[2]")
    spark.sql("SELECT reflect('java.lang.Thread', 'sleep', 1500L) FROM range(0, 2, 1, 2)").collect()
    stacks = [sample.stack for sample in longpole.load().samples]
    assert any("java.lang.Thread.sleep" in stack for stack in stacks)
    assert not [stack for stack in stacks if "(" in stack]  # Only the user's frames have a place.


@pytest.mark.slow
def test_from_a_notebook_cell_over_connect(tmp_path):
    notebook = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.user_ns["spark"] = builder.config(map=longpole.config(name="hot")).getOrCreate()
        shell.run_cell({hot_job.SOURCE.strip()!r}, store_history=True).raise_error()
    """
    server = Server(tmp_path)
    try:
        run_script(tmp_path, server.client(notebook))
    finally:
        server.stop()
    hot_job.assert_both_are_found(longpole.load("hot"), "Cell [1]:6")


@pytest.mark.slow
def test_the_plugin_alone_samples_the_jvm(tmp_path):
    settings = QUIET | {"spark.plugins": "longpole.Plugin"}
    launcher = [spark_program("spark-submit"), "--master", "local[2]", "--name", "hot"]
    launcher += ["--jars", command("jar").stdout.strip()]
    launcher += [word for pair in settings.items() for word in ("--conf", "=".join(pair))]
    start = "from pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\n"
    run_script(tmp_path, start + hot_job.SOURCE + "spark.stop()", launcher)
    report = longpole.report("hot")
    assert {"regexp_extract", "waiting on Python"} <= {spot.function for spot in report.hotspots}
    assert any("Python workers were not sampled" in item.reason for item in report.unchecked)


@pytest.mark.slow
def test_on_yarn(yarn, tmp_path):  # noqa: F811
    start = (
        "import longpole\nfrom pyspark.sql import SparkSession\n"
        'spark = SparkSession.builder.config(map=longpole.config(name="hot")).getOrCreate()\n'
    )
    environment = yarn.environment("alice") | {"LONGPOLE_HISTORY": os.environ["LONGPOLE_HISTORY"]}
    run_script(tmp_path, start + hot_job.SOURCE, yarn.spark_submit("client", {}), env=environment)
    hot_job.assert_both_are_found(longpole.load("hot"), hot_job.hot_line(tmp_path / "job.py"))
