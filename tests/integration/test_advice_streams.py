"""Advice about a stream's state, followed to the letter on real Spark."""

import time

import pandas as pd
import pytest
from pyspark.sql import functions as F

from examples.gallery.case import costing
from tests.support.advice import slow_store
from tests.support.spark import eventually

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.advice]

BATCHES, ROWS = 10, 300


def events(spark):
    """Each batch is a minute after the last, so none of its rows is late."""
    source = spark.readStream.format("rate-micro-batch")
    return source.options(rowsPerBatch=ROWS, advanceMillisPerBatch=60_000, startTimestamp=1).load()


def first_batches(stream, mode, checkpoint, trigger="0 seconds"):
    batches = []
    writer = stream.writeStream.outputMode(mode).option("checkpointLocation", str(checkpoint))
    writer = writer.trigger(processingTime=trigger)
    query = writer.foreachBatch(lambda rows, _: batches.append(rows.collect())).start()
    eventually(lambda: len(batches) > BATCHES or not query.isActive)
    query.stop()
    return sorted(row for batch in batches[:BATCHES] for row in batch)


def counts(spark, followed):
    if followed:
        groups = events(spark).withWatermark("timestamp", "1 minute")
        groups = groups.groupBy(F.window("timestamp", "1 minute"), "value")
    else:
        groups = events(spark).groupBy("value")
    return groups.count().select("value", "count")


def matches(spark, followed):
    left, right = events(spark), events(spark).toDF("seen", "id")
    on = F.col("value") == F.col("id")
    if followed:
        left, right = (
            left.withWatermark("timestamp", "1 minute"),
            right.withWatermark("seen", "1 minute"),
        )
        on &= F.expr("seen BETWEEN timestamp - INTERVAL 1 MINUTE AND timestamp + INTERVAL 1 MINUTE")
    return left.join(right, on).select("value", "id")


@pytest.mark.parametrize(
    ("stream", "mode", "advice_id"),
    [(counts, "update", "watermark_aggregate"), (matches, "append", "watermark_join")],
)
def test_a_watermark_bounds_the_state(advisor, tmp_path, stream, mode, advice_id):
    def job(spark, followed):
        return first_batches(stream(spark, followed), mode, tmp_path / str(followed))

    _, after = advisor.follow(job, advice_id, {"spark.sql.shuffle.partitions": "1"})
    assert len(after.result) == BATCHES * ROWS
    assert "growing_state" not in [finding.kind for finding in after.findings]


def recent(rows):
    return rows.withWatermark("timestamp", "1 second").dropDuplicatesWithinWatermark(["key"])


@pytest.mark.harm
def test_a_new_checkpoint_has_more_state_partitions(advisor, tmp_path):
    def job(spark, followed):
        rows = recent(events(spark).withColumn("key", F.col("value")))
        return first_batches(rows.select(costing(2, "key")), "append", tmp_path / str(followed))

    partitions = "spark.sql.shuffle.partitions"
    finding, _ = advisor.follow(
        job, "resize_stream", {partitions: "1"}, "local[4]", then_settings={partitions: "12"}
    )
    assert f"{partitions}=12" in finding.advice


def test_a_streams_hot_key_is_filtered_out(advisor, tmp_path):
    def job(spark, followed):
        def seen(key, batches, state):
            rows = sum(map(len, batches))
            time.sleep(0.004 * rows * (key == (0,)))
            yield pd.DataFrame({"key": key, "rows": rows})

        key = F.when(F.col("value") % 10 == 0, F.col("value") % 70).otherwise(0)
        rows = events(spark).withColumn("key", key)
        groups = (rows.where("key > 0") if followed else rows).groupBy("key")
        counts = groups.applyInPandasWithState(
            seen, "key long, rows long", "n long", "update", "NoTimeout"
        )
        return first_batches(counts.where("key + rows > rows"), "update", tmp_path / str(followed))

    advisor.follow(job, "rekey_state", {"spark.sql.shuffle.partitions": "4"}, "local[4]")


def test_a_checkpoint_is_moved_to_quicker_storage(advisor, tmp_path):
    def job(spark, followed):
        checkpoint = tmp_path / "quick" if followed else f"slow://store{tmp_path}/slow"
        return first_batches(events(spark), "append", checkpoint, "250 milliseconds")

    advisor.follow(job, "stream_overhead", slow_store(rename=400))
