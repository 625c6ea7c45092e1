"""One job, captured live and read from its log, gives the same tables and report."""

from contextlib import suppress
from dataclasses import replace as replace_run

import pytest
from msgspec.structs import asdict, replace

import longpole
from longpole.model.run import TABLES

pytestmark = [pytest.mark.spark, pytest.mark.matrix]

# What only a Python process on the driver can see.
SAMPLED_TABLES = ("locations", "samples", "python_use")
DRIVER_FACTS = ("source", "python_version", "git_commit", "collector")


def work(spark, folder):
    orders = spark.range(0, 20_000, 1, 4).selectExpr("id", "id % 50 AS customer")
    orders.write.parquet(str(folder / "orders"))
    stored = spark.read.parquet(str(folder / "orders")).where("id > 10").cache()
    names = spark.range(50).selectExpr("id AS customer", "id * 2 AS tier")
    stored.join(names, "customer").groupBy("tier").count().collect()
    with suppress(Exception):
        spark.range(0, 1, 1, 1).selectExpr("raise_error('on purpose')").collect()


def test_tables_and_report_are_the_same(start_spark, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    logging = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": logs.as_uri(),
        "spark.eventLog.logBlockUpdates.enabled": "true",
        "spark.executor.metrics.pollingInterval": "20ms",
    }
    spark = start_spark(longpole.config(name="both", note="one job") | logging)
    work(spark, tmp_path)
    spark.stop()
    live, logged = longpole.load(), longpole.load(logs)

    assert live.complete and logged.complete
    assert sum(stage.tasks_failed for stage in live.stages) == 1
    assert live.executors[0].young_gc_ms and live.executors[0].full_gc_ms is not None
    for table in set(TABLES) - set(SAMPLED_TABLES):
        assert live.to_arrow(table).to_pylist() == logged.to_arrow(table).to_pylist(), table
    info = replace(live.info, **{fact: getattr(logged.info, fact) for fact in DRIVER_FACTS})
    assert asdict(info) == asdict(logged.info)
    seen_alike = replace_run(live, info=info, **dict.fromkeys(SAMPLED_TABLES, ()))
    assert longpole.report(seen_alike).to_dict() == longpole.report(logged).to_dict()

    (result,) = longpole.import_logs(logs)
    assert (result.status, result.run_id) == ("unchanged", live.run_id)
