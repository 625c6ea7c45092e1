"""Streams, applications of many jobs, and their metrics."""

import http.server
import threading

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

import longpole
from longpole.analysis.baseline import run_baseline
from longpole.capture import recording, retention
from longpole.capture.sessions import current_run
from tests.support.spark import eventually, free_port

pytestmark = pytest.mark.spark


@pytest.mark.matrix
def test_a_stream_has_numbers_for_each_batch_and_its_waiting_is_no_gap(start_spark, tmp_path):
    spark = start_spark(longpole.config())
    rows = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", 50)
    sink = rows.option("numPartitions", 2).load().writeStream.format("noop").queryName("clicks")
    stream = (
        sink.option("checkpointLocation", str(tmp_path)).trigger(processingTime="2 seconds").start()
    )
    eventually(lambda: len(stream.recentProgress) >= 4)
    stream.stop()
    report = longpole.report().to_dict()
    progress = {p["batchId"]: p["durationMs"]["triggerExecution"] for p in stream.recentProgress}
    batches = report["batches"]
    assert {b["batch_id"]: b["baseline"]["wall_clock_ms"] for b in batches} == progress
    assert {(b["stream_name"], b["input_rows"]) for b in batches} == {("clicks", 50)}
    assert sum(b["baseline"]["task_time_ms"] for b in batches) == report["baseline"]["task_time_ms"]
    assert report["baseline"]["wall_clock_ms"] <= sum(progress.values())
    assert "driver_gap" not in [finding["cause"] for finding in report["findings"]]


def test_old_jobs_leave_memory_and_stay_in_the_numbers_and_the_history(start_spark, monkeypatch):
    monkeypatch.setattr(retention, "MOST_JOBS", 60)
    monkeypatch.setattr(retention, "KEPT_JOBS", 40)
    monkeypatch.setattr(recording, "_SAVE_SECONDS", 0.1)
    monkeypatch.setattr(recording, "_RARER_WITH_A_JOURNAL", 100_000)  # No timed save will come.
    spark = start_spark(longpole.config(name="long"))
    spark._jvm.Jobs.tiny(spark._jsc, 5, 1)
    with longpole.run("block") as block:
        for _ in range(5):
            spark._jvm.Jobs.tiny(spark._jsc, 70, 2)
            eventually(lambda: len(current_run().jobs) <= 60)
    spark.stop()
    for held, name, jobs, tasks in (
        (current_run(), "long", 355, 705),
        (block.snapshot(), "block", 350, 700),
    ):
        stored = longpole.load(name)
        assert (len(stored.jobs), len(stored.tasks), stored.complete) == (jobs, tasks, True)
        assert len(held.jobs) + held.earlier.jobs == jobs
        assert run_baseline(held) == run_baseline(stored)
        report = longpole.report(held).to_dict()
        assert report["baseline"] == longpole.history(name).to_dict()[0]["baseline"]
        assert (
            sum(p["ms"] for p in report["time_split"]["parts"])
            == report["baseline"]["wall_clock_ms"]
        )


def test_while_the_history_is_down_memory_stays_bounded_and_the_loss_is_said(
    start_spark, monkeypatch, tmp_path
):
    for name, limit in {"MOST_JOBS": 20, "KEPT_JOBS": 10, "MOST_UNSAVED_JOBS": 40}.items():
        monkeypatch.setattr(retention, name, limit)
    monkeypatch.setattr(recording, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(recording, "_UNSAVED_SECONDS", 0)
    (tmp_path / "file").write_text("not a folder")
    spark = start_spark(longpole.config(history=tmp_path / "file" / "history"))
    spark._jvm.Jobs.tiny(spark._jsc, 30, 1)
    assert [len(current_run().jobs) for _ in range(3)] == [30] * 3
    spark._jvm.Jobs.tiny(spark._jsc, 30, 1)
    held = eventually(lambda: (run := current_run()).earlier and run)
    assert len(held.jobs) + held.earlier.jobs == 60
    assert "lacks some old jobs" in held.info.problems[0]
    spark.stop()
    (tmp_path / "file").unlink()
    eventually(lambda: len(longpole.history()))


def test_the_numbers_reach_a_collector(start_spark):
    received = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append(ExportMetricsServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{collector.server_port}"
        spark = start_spark({"spark.longpole.otel": address} | longpole.config(name="sent"))
        spark._jvm.Jobs.tiny(spark._jsc, 1, 8)
        spark.stop()

        def finished_gauges():
            metrics = received[-1].resource_metrics[0].scope_metrics[0].metrics if received else ()
            gauges = {metric.name: metric.gauge.data_points[0].as_double for metric in metrics}
            return gauges.get("longpole.complete") and gauges

        gauges = eventually(finished_gauges, 10)
        collector.shutdown()
    report = longpole.report().to_dict()
    assert gauges["longpole.wall_clock"] == report["baseline"]["wall_clock_ms"] / 1000
    assert gauges["longpole.effective_parallelism"] == report["effective_parallelism"]
    assert gauges["longpole.findings"] == len(report["findings"])


def test_a_dead_collector_costs_one_warning(start_spark, caplog):
    spark = start_spark(
        {"spark.longpole.otel": f"http://127.0.0.1:{free_port()}"} | longpole.config()
    )
    spark._jvm.Jobs.tiny(spark._jsc, 1, 8)
    eventually(lambda: caplog.records, 20)
    spark.stop()
    assert longpole.load("test").complete
    assert ["OpenTelemetry" in record.getMessage() for record in caplog.records] == [True]
