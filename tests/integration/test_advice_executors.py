"""Advice about idle executors, followed to the letter on real Spark."""

import time

import pytest

import longpole
from longpole.analysis.cost import run_cost
from tests.support.jvm import compiled_classes

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.advice]

DYNAMIC = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.dynamicAllocation.initialExecutors": "1",
    "spark.standalone.executorRemoveDelayOnDisconnection": "100ms",
}
# So many cores that seconds of them are worth giving back.
LARGE_EXECUTOR = "local-cluster[1,1000,1024]"


def assert_cheaper():
    before, after = (run_cost(longpole.load(run.run_id)).core_hours for run in longpole.history())
    assert after < before / 1.5


def wait_for_input():
    time.sleep(8)


def test_spark_is_started_when_its_input_is_there(advisor):
    def job(spark, followed):
        if not followed:
            wait_for_input()
        return len(spark.range(0, 9, 1, 1).collect())

    advisor.follow(job, "start_later", DYNAMIC, LARGE_EXECUTOR)
    assert_cheaper()


def test_a_shells_cache_no_longer_holds_its_executor(advisor):
    def job(spark, followed):
        rows = spark.range(0, 9, 1, 1).cache()
        counted = len(rows.collect())
        if followed:
            rows.unpersist()
        wait_for_input()
        return counted

    shell = {"spark.dynamicAllocation.executorIdleTimeout": "1s", "spark.app.name": "PySparkShell"}
    advisor.follow(job, "unpersist", DYNAMIC | shell, LARGE_EXECUTOR)
    assert_cheaper()


def test_a_plugin_that_is_slow_to_start_is_not_blamed_on_the_driver(advisor):
    plugin = {"spark.plugins": "SlowPlugin", "spark.executor.extraClassPath": compiled_classes()}
    outcome = advisor.run(
        lambda spark, _: spark.range(0, 9, 1, 1).count(), False, plugin, "local-cluster[1,1,1024]"
    )
    assert [finding.advice_id for finding in outcome.findings] == ["read_start_up_log"]
