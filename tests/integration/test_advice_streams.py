"""Advice about a stream's state, followed to the letter on real Spark."""

import pytest
from pyspark.sql import functions as F

from tests.support.spark import eventually

pytestmark = [pytest.mark.spark, pytest.mark.slow]

BATCHES, ROWS = 10, 300


def events(spark):
    """Each batch is a minute after the last, so none of its rows is late."""
    source = spark.readStream.format("rate-micro-batch")
    return source.options(rowsPerBatch=ROWS, advanceMillisPerBatch=60_000, startTimestamp=1).load()


def first_batches(stream, mode, checkpoint):
    batches = []
    writer = stream.writeStream.outputMode(mode).option("checkpointLocation", str(checkpoint))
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
