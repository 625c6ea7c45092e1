"""Advice about plans, skew, caches and partitions, followed to the letter on real Spark.

A job takes the finding to follow, or None. It reads its numbers and sides from the advice's own
words. The result must stay the same, the finding must go, and the job must get cheaper.
Advice that a gallery case follows is left to the gallery.
"""

import functools
import gzip
import re
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import longpole
from examples.gallery.case import checksum, costing
from tests.support.advice import advised

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.advice]

SHUFFLED = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.shuffle.partitions": "16",
}
HOT = "k = 7"


@pytest.fixture
def follow(advisor):
    def check(job, kind, advice_id, settings=None, master="local[8]"):
        """On eight slots tasks sleep, so that two cores will do. On two, they compute."""

        def warmed(spark, finding):
            checksum(spark.range(0, 2, 1, 2).select(costing(120)))
            return job(spark, finding)

        def run(finding, more):
            outcome = advisor.run(warmed, finding, (settings or {}) | more, master)
            assert not isinstance(outcome.result, Exception), outcome.result
            return outcome, {f"{f.cause}.{f.kind}": f for f in outcome.findings}, longpole.load()

        first, found, before = run(None, {})
        assert kind in found, (list(found), first.seconds)
        finding = found[kind]
        assert finding.advice_id == advice_id, finding.advice
        second, found, after = run(finding, advised(finding))
        print(
            f"\n{advice_id}: promised {finding.recoverable_ms / 1000:.1f} s,"
            f" went from {first.seconds:.1f} s to {second.seconds:.1f} s"
        )
        assert second.result == first.result
        assert kind not in found or found[kind].recoverable_ms < finding.recoverable_ms / 2
        # A busy machine stretches the clock, but neither sleep nor CPU time.
        if master == "local[8]" or kind.startswith("too_few"):
            assert longest_task(after) < longest_task(before) / 1.5
        elif 4 * cpu(before) > task_time(before) * 1e6:  # Spark counts no CPU for Python.
            assert cpu(after) < cpu(before)
        return before, after

    return check


def longest_task(run):
    return max(stage.max_task_ms or 0 for stage in run.stages)


def task_time(run):
    return sum(stage.task_time_ms for stage in run.stages)


def cpu(run):
    return sum(stage.cpu_ns for stage in run.stages)


def number(finding, after):
    return int(re.search(rf"{re.escape(after)}(\d+)", finding.advice)[1])


def hot_rows(spark):
    """Half have one key. Some have none, and some have no match."""
    key = F.when(F.col("id") % 2 == 0, 7).when(F.col("id") % 101 != 0, F.col("id"))
    return spark.range(0, 1600, 1, 8).select("id", key.cast("long").alias("k"))


def hot_cost(value):
    return costing(F.when(F.expr(HOT), 4).otherwise(0), value)


def other_rows(spark):
    """Grouped, so that AQE could not split their join. Some have no match."""
    return spark.range(5, 1200, 1, 2).groupBy(F.col("id").alias("k")).agg(F.max("id").alias("tier"))


def salted(hot, other, finding, how, hot_is_left):
    salts = number(finding, "below ")
    hot = hot.withColumn(
        "salt", F.when(F.expr(HOT), F.pmod(F.hash("id"), F.lit(salts))).otherwise(0)
    )
    every = F.sequence(F.lit(0), F.when(F.expr(HOT), salts - 1).otherwise(0))
    other = other.withColumn("salt", F.explode(every))
    left, right = (hot, other) if hot_is_left else (other, hot)
    return left.join(right, ["k", "salt"], how).drop("salt")


def total(joined):
    cost = F.when(F.col("tier") == 7, 4).otherwise(0)
    return checksum(joined.select(costing(cost, F.coalesce("id", F.lit(-1))), "k", "tier"))


@pytest.mark.parametrize(
    ("how", "hot_is_left", "advice_id"),
    [
        ("left", True, "salt_join"),
        ("left", False, "salt_inner_part"),
        ("full", True, "salt_inner_part"),
    ],
)
@pytest.mark.harm
def test_salting_an_outer_join(follow, monkeypatch, how, hot_is_left, advice_id):
    def job(spark, finding):
        hot, other = hot_rows(spark), other_rows(spark)
        if not finding:
            return total(hot.join(other, "k", how) if hot_is_left else other.join(hot, "k", how))
        assert f"rows on the {'left' if hot_is_left else 'right'} side with a" in finding.advice
        if advice_id == "salt_join":
            return total(salted(hot, other, finding, how, hot_is_left))
        joined = salted(hot, other, finding, "inner", hot_is_left)
        kept = [(other, hot), (hot, other)] if "each side's" in finding.advice else [(other, hot)]
        for side, against in kept:
            unmatched = side.join(against.select("k").distinct(), "k", "left_anti")
            joined = joined.unionByName(unmatched, allowMissingColumns=True)
        return total(joined)

    # As if the other side were too large to broadcast.
    monkeypatch.setattr("longpole.analysis.diagnosis.joins.SMALL_SIDE_BYTES", 0)
    follow(job, "data_skew.join", advice_id, SHUFFLED)


@pytest.mark.harm
def test_forcing_a_skew_join_before_an_aggregation(follow):
    def job(spark, finding):
        hot = hot_rows(spark).withColumn("note", F.sha2(F.col("id").cast("string"), 512))
        joined = hot.join(spark.range(0, 1600, 1, 2).select(F.col("id").alias("k")), "k")
        cost = hot_cost(F.hash("note"))
        return checksum(joined.withColumn("n", cost).groupBy("k").agg(F.sum("n")))

    settings = SHUFFLED | {
        "spark.sql.adaptive.enabled": "true",
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "1k",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "2k",
    }
    follow(job, "data_skew.join", "spark.sql.adaptive.forceOptimizeSkewedJoin", settings)


@pytest.mark.harm
def test_a_skewed_window_of_totals(follow):
    def job(spark, finding):
        rows = hot_rows(spark)
        if finding:
            totals = rows.groupBy("k").agg(F.sum("id").alias("total")).withColumnRenamed("k", "key")
            rows = rows.join(F.broadcast(totals), F.col("k").eqNullSafe(F.col("key")))
        else:
            rows = rows.withColumn("total", F.sum("id").over(Window.partitionBy("k")))
        return checksum(rows.select(hot_cost("total"), "id"))

    follow(job, "data_skew.window", "aggregate_and_join", SHUFFLED)


def test_repeats_on_the_right_of_an_anti_join(follow, monkeypatch):
    def job(spark, finding):
        right = hot_rows(spark).select(F.col("k").alias("key"), (F.col("id") % 2).alias("flag"))
        text = F.concat_ws("", "tier", "flag")
        digest = F.sha2(F.repeat(text, F.when(F.col("tier") == 7, 2_000_000).otherwise(1)), 512)
        on = (F.col("k") == F.col("key")) & (digest == "0")
        left = other_rows(spark)
        return checksum(left.join(right.distinct() if finding else right, on, "left_anti"))

    monkeypatch.setattr("longpole.analysis.diagnosis.joins.SMALL_SIDE_BYTES", 0)
    follow(job, "data_skew.join", "distinct_side", SHUFFLED)


def test_the_first_row_of_each_key_without_a_window(follow):
    def job(spark, finding):
        rows = hot_rows(spark).withColumn("at", F.when(F.col("id") % 400 != 6, F.col("id")))
        if finding:
            first = F.min_by("id", F.struct("at", "id")).alias("id")
            return checksum(rows.groupBy("k").agg(first).select("k", hot_cost("id")))
        rank = F.row_number().over(Window.partitionBy("k").orderBy("at", "id"))
        ranked = rows.withColumn("rank", rank).select("k", hot_cost("id").alias("id"), "rank")
        return checksum(ranked.where("rank = 1").select("k", "id"))

    follow(job, "data_skew.window", "avoid_window", SHUFFLED)


def test_ties_in_a_sort(follow):
    def job(spark, finding):
        ordered = hot_rows(spark).orderBy("k", *["id"] * bool(finding))
        rows = ordered.select("k", hot_cost("id")).collect()
        return [row.k for row in rows], sorted(row[1] for row in rows)

    follow(job, "data_skew.sort", "break_ties", SHUFFLED)


def salt_of(finding):
    return [F.pmod(F.hash("id"), F.lit(number(finding, "below "))).alias("salt")] if finding else []


def test_an_aggregation_in_two_steps(follow):
    def job(spark, finding):
        rows = hot_rows(spark).select("*", *salt_of(finding))
        keys = ["k", "salt"] if finding else ["k"]
        groups = rows.repartition(*keys).withColumn("n", hot_cost("id")).groupBy(*keys)
        totals = groups.agg(F.sum("n").alias("total"), F.count("n").alias("n"))
        if finding:
            totals = totals.groupBy("k").agg(F.sum("total").alias("total"), F.sum("n").alias("n"))
        return checksum(totals.select("k", F.col("total") / F.col("n")))

    follow(job, "data_skew.aggregation", "aggregate_twice", SHUFFLED)


def test_salted_groups_for_a_python_function(follow):
    def job(spark, finding):
        def subtotal(group):
            time.sleep(0.025 * len(group) * (group.k.iloc[0] == 0))
            return group[["k"]].head(1).assign(total=group.id.sum())

        rows = spark.range(0, 1600, 1, 8).withColumn("k", F.col("id") % 2 * (F.col("id") % 60))
        groups = rows.select("*", *salt_of(finding)).groupBy("k", *["salt"] * bool(finding))
        totals = groups.applyInPandas(subtotal, "k long, total long")
        return sorted(totals.groupBy("k").sum("total").collect())

    follow(job, "data_skew.grouped_function", "salt_groups", SHUFFLED)


@pytest.mark.harm
def test_a_window_over_all_rows(follow):
    def job(spark, finding):
        rows = spark.range(0, 800, 1, 8)
        if finding:
            rows = rows.crossJoin(F.broadcast(rows.agg(F.sum("id").alias("total"))))
        else:
            rows = rows.withColumn("total", F.sum("id").over(Window.partitionBy()))
        return checksum(rows.select(costing(4, F.col("total") - F.col("id"))))

    follow(job, "too_few_tasks.single_partition", "resize_single_partition")


@pytest.mark.harm
def test_shuffle_partitions_under_an_initial_number(follow):
    def job(spark, finding):
        return checksum(spark.range(0, 1600, 1, 8).repartition("id").select(costing(5)))

    key = "spark.sql.adaptive.coalescePartitions.initialPartitionNum"
    small = {"spark.sql.adaptive.coalescePartitions.minPartitionSize": "1b"}
    follow(job, "too_few_tasks.shuffle_partitions", key, small | {key: "2"})


def write_gzip(folder, lines, files=1):
    folder.mkdir()
    for n in range(files):
        (folder / f"{n}.csv.gz").write_bytes(gzip.compress("".join(lines[n::files]).encode(), 1))
    return str(folder)


@pytest.mark.parametrize(
    ("in_filter", "advice_id"), [(False, "repartition"), (True, "split_input")]
)
@pytest.mark.harm
def test_costly_rows_in_one_gzip_file(follow, tmp_path, in_filter, advice_id):
    lines = [f"{n}\n" for n in range(800)]

    def job(spark, finding):
        files = number(finding, "or in ") if finding and in_filter else 1
        rows = spark.read.csv(write_gzip(tmp_path / str(bool(finding)), lines, files), "id long")
        if finding and not in_filter:
            rows = rows.repartition(number(finding, "repartition("))
        return checksum(rows.where(costing(4) >= 0) if in_filter else rows.select(costing(4)))

    follow(
        job,
        "too_few_tasks.unsplittable_file",
        advice_id,
        {"spark.sql.files.openCostInBytes": "512"},
    )


@pytest.mark.harm
def test_a_plain_file_in_two_splits(follow, tmp_path):
    (tmp_path / "rows.csv").write_text("".join(f"{n},{'x' * 1000}\n" for n in range(1600)))

    def job(spark, finding):
        rows = spark.read.csv(str(tmp_path / "rows.csv"), "id long, padding string")
        return checksum(rows.select(costing(4)))

    settings = {"spark.sql.files.openCostInBytes": "512", "spark.sql.files.minPartitionNum": "2"}
    follow(job, "too_few_tasks.file_splits", "spark.sql.files.maxPartitionBytes", settings)


def test_an_inferred_schema(follow, tmp_path):
    lines = [f"{n},{n / 7},2024-01-{n % 28 + 1:02},name {n}\n" for n in range(2_600_000)]
    path, schemas = write_gzip(tmp_path / "rows", lines), []

    def job(spark, finding):
        rows = (
            spark.read.csv(path, schemas[0]) if finding else spark.read.csv(path, inferSchema=True)
        )
        schemas.append(rows.schema)
        return checksum(rows)

    follow(job, "plan.inferred_schema", "give_schema", master="local[2]")


def test_one_aggregate_under_four_actions(follow):
    def job(spark, finding):
        rows = spark.range(0, 3_000_000, 1, 2).selectExpr("id % 20000 k", "id")
        tags = spark.range(0, 3_000_000, 1, 2).selectExpr("id", "id % 3 tag").hint("merge")
        totals = (
            rows.join(tags, "id")
            .groupBy("k", "tag")
            .agg(F.sum("id").alias("a"), F.max("id").alias("b"))
        )
        if finding:
            totals = totals.coalesce(number(finding, "coalesce(")).cache()
        return [
            totals.count(),
            totals.where("a % 2 = 0").count(),
            totals.where("b > 9").count(),
            checksum(totals),
        ]

    follow(job, "caching.recomputed", "cache", {"spark.sql.shuffle.partitions": "16"}, "local[2]")


def test_a_costly_step_before_a_sort(follow):
    def job(spark, finding):
        rows = spark.range(0, 40, 1, 2).select(costing(110).alias("id"))
        return (rows.cache() if finding else rows).orderBy("id").collect()

    before, after = follow(job, "caching.recomputed", "cache_before_sort", master="local[2]")
    assert task_time(after) < task_time(before) / 1.3


def test_a_join_that_is_cut_down_later(follow):
    def job(spark, finding):
        sales = spark.range(0, 300_000, 1, 2).selectExpr("id % 1000 item", "id % 700 day", "id")
        stock = spark.range(0, 700_000, 1, 2).selectExpr("id % 1000 item", "id div 1000 counted")
        weeks = F.broadcast(spark.range(700).selectExpr("id day", "id * 3 % 700 counted"))
        if finding:
            assert "join on day, counted earlier" in finding.advice
            return checksum(
                sales.join(weeks, "day").join(stock, ["item", "counted"]).select("id", "counted")
            )
        return checksum(
            sales.join(stock.hint("merge"), "item")
            .join(weeks, ["day", "counted"])
            .select("id", "counted")
        )

    follow(job, "plan.exploding_join", "reorder_joins", master="local[2]")


def test_one_table_for_sixteen_counts(follow, tmp_path):
    numbers = np.random.default_rng(1).integers(0, 1 << 40, (2, 5_000_000))
    table = pa.table({"a": numbers[0], "b": numbers[1]})
    pq.write_table(
        table,
        tmp_path / "t.parquet",
        row_group_size=500_000,
        compression="gzip",
        compression_level=1,
    )

    def job(spark, finding):
        rows = spark.read.parquet(str(tmp_path / "t.parquet"))
        conditions = [(F.col("a") + F.col("b")) % 16 == n for n in range(16)]
        if finding:
            return [*rows.agg(*(F.count(F.when(each, 1)) for each in conditions)).first()]
        return [rows.where(each).count() for each in conditions]

    follow(job, "plan.repeated_scan", "one_pass", master="local[2]")


def test_a_side_is_aggregated_before_its_join(follow):
    def job(spark, finding):
        sales = spark.range(0, 900_000, 1, 2).selectExpr("id % 1000 item", "id % 700 day", "id")
        stock = spark.range(0, 900_000, 1, 2).selectExpr("id % 1000 item").hint("merge")
        stock = stock.groupBy("item").count() if finding else stock.withColumn("count", F.lit(1))
        weighed = F.sum(F.col("id") * F.col("count"))
        return sorted(sales.join(stock, "item").groupBy("day").agg(weighed).collect())

    follow(job, "plan.exploding_join", "aggregate_before_join", master="local[2]")


def test_a_cross_join_of_sides_that_are_aggregated_first(follow):
    def job(spark, finding):
        left, right = (spark.range(0, 42_000, 1, 2).selectExpr(f"id % 50 {c}") for c in "ab")
        if finding:
            left, right = left.distinct(), right.distinct()
        return left.crossJoin(right).agg(F.max(F.hash("a", "b"))).first()

    follow(job, "plan.cross_join", "add_join_condition", master="local[2]")


def test_one_pass_for_the_branches_of_a_union(follow, tmp_path):
    path = write_gzip(tmp_path / "rows", [f"{n},{n % 7}\n" for n in range(1_600_000)], files=2)

    def job(spark, finding):
        rows = spark.read.csv(path, "id long, day int")
        branches = [((F.col("id") + F.col("day")) % n == 0, F.col("id") * n) for n in range(2, 10)]
        if finding:
            every = F.explode(F.array(*(F.when(wanted, value) for wanted, value in branches)))
            return checksum(rows.select(every.alias("value")).dropna())
        parts = [rows.where(wanted).select(value) for wanted, value in branches]
        return checksum(functools.reduce(lambda a, b: a.union(b), parts))

    follow(job, "plan.repeated_scan", "one_pass_union", master="local[2]")


def test_an_rdd_join_with_a_small_side(follow):
    def job(spark, finding):
        context = spark.sparkContext
        sales = context.range(0, 5_000_000, 1, 2).map(lambda n: (n % 1000, n))
        tags = context.parallelize([(n % 900, n % 7) for n in range(1000)], 2)
        if finding:
            assert "(the argument of join())" in finding.advice
            lookup = context.broadcast(tags.groupByKey().mapValues(list).collectAsMap())
            joined = sales.flatMap(
                lambda s: ((s[0], (s[1], t)) for t in lookup.value.get(s[0], ()))
            )
        else:
            joined = sales.join(tags)
        return joined.map(lambda row: row[1][0] * row[1][1]).sum()

    follow(job, "plan.small_side", "broadcast_rdd", master="local[2]")


def test_group_by_key(follow):
    def job(spark, finding):
        pairs = spark.sparkContext.range(0, 12_000_000, 1, 2).map(lambda n: (n % 1000, n))
        sums = pairs.reduceByKey(int.__add__) if finding else pairs.groupByKey().mapValues(sum)
        return sorted(sums.collect())

    before, after = follow(job, "plan.group_by_key", "reduce_by_key", master="local[2]")
    assert after.stages[-1].shuffle_read_bytes < before.stages[-1].shuffle_read_bytes / 100


def test_a_filter_after_a_python_function(follow):
    def job(spark, finding):
        def signed(batches):
            for batch in batches:
                yield batch.assign(sign=[sum(range(n % 400)) for n in batch["id"]])

        rows = spark.range(0, 3_000_000, 1, 2).selectExpr("id % 50 day", "id * 2 id")
        rows = rows.where("day = 3") if finding else rows
        return checksum(rows.mapInPandas(signed, "day long, id long, sign long").where("day = 3"))

    follow(job, "plan.late_filter", "filter_first", master="local[2]")


def test_a_detour_through_an_rdd(follow):
    def job(spark, finding):
        rows = spark.range(0, 2_500_000, 1, 2)
        if finding:
            return checksum(rows.selectExpr("id % 7 day"))
        return checksum(rows.rdd.map(lambda row: (row.id % 7,)).toDF("day long"))

    follow(job, "plan.rdd_detour", "stay_in_dataframes", master="local[2]")


def test_a_limit_that_is_never_reached(follow):
    def job(spark, finding):
        rows = spark.range(0, 1600, 1, 8).where("id % 101 > 0")
        return checksum((rows if finding else rows.limit(1590)).select(costing(4)))

    follow(job, "too_few_tasks.single_partition", "resize_single_partition")


def test_a_limit_on_the_rows_of_a_file(follow, tmp_path):
    def job(spark, finding):
        if not finding:
            spark.conf.set("spark.sql.files.maxRecordsPerFile", 100)
        spark.range(0, 80_000, 1, 2).write.parquet(str(tmp_path), mode="overwrite")
        return sorted(pq.read_table(tmp_path)["id"].to_pylist())

    tmp_path /= "out"
    follow(job, "small_files.write", "larger_files", master="local[2]")


def test_an_or_in_a_join_condition(follow):
    def job(spark, finding):
        def side(prefix):
            mail = F.when(F.col("id") % 5 > 0, F.hex(F.col("id") % 9000)).alias(f"{prefix}mail")
            return spark.range(0, 14_000, 1, 2).select(mail, F.hex("id").alias(f"{prefix}phone"))

        left, right = side(""), side("their_")
        a, b = (F.col(name) == F.col(f"their_{name}") for name in ("mail", "phone"))
        if finding:
            rest = left.join(right, b).where(~a.eqNullSafe(True))
            return checksum(left.join(right, a).union(rest))
        return checksum(left.join(right, a | b))

    follow(job, "plan.cross_join", "bucket_join", master="local[2]")


def test_a_join_key_is_completed(follow, tmp_path):
    ids = np.arange(350_000)
    for name, rows in (("l", ids), ("ps", ids[:50_000])):
        columns = {"part": rows % 1000, "supplier": rows // 1000 % 50, f"{name}_cost": rows}
        table = pa.table({f"{name}_{column}": values for column, values in columns.items()})
        pq.write_table(table, tmp_path / name)

    def job(spark, finding):
        items, supplies = (spark.read.parquet(str(tmp_path / name)) for name in ("l", "ps"))
        on = "l_part = ps_part"
        if finding:
            assert finding.advice.startswith("Fewer matches change the result")
            on += " AND " + re.search(r"perhaps (\w+ = \w+)", finding.advice)[1]
        items.join(supplies, F.expr(on)).write.parquet(str(tmp_path / "out"), mode="overwrite")
        meant = pc.field("l_supplier") == pc.field("ps_supplier")
        return pq.read_table(tmp_path / "out", filters=meant).num_rows

    follow(job, "plan.exploding_join", "complete_join_key", master="local[2]")


def test_an_approximate_percentile_of_a_hot_key(follow):
    def job(spark, finding):
        key = F.when(F.col("id") % 10 > 0, 7).otherwise(F.col("id") % 1000)
        rows = spark.range(0, 4_000_000, 1, 2).select(key.alias("k"), F.hash("id").alias("n"))
        median = (F.percentile_approx if finding else F.percentile)("n", 0.5)
        medians = dict(rows.groupBy("k").agg(median).collect())
        return len(medians), round(medians[7] / 2**32, 2)

    follow(job, "data_skew.aggregation", "collect_less", SHUFFLED, "local[2]")


@pytest.mark.harm
def test_not_in_becomes_not_exists(follow):
    def job(spark, finding):
        for name, rows in (("items", 200_000), ("recalled", 16_000)):
            columns = ("nullif(id % 997, -1) part", "nullif(id % 991, -1) supplier")
            spark.range(0, rows, 1, 2).selectExpr(*columns).createTempView(name)
        cleared = "(part, supplier) NOT IN (SELECT * FROM recalled)"
        if finding:
            same = "r.part = i.part AND r.supplier = i.supplier"
            cleared = f"NOT EXISTS (SELECT 1 FROM recalled r WHERE {same})"
        return checksum(spark.sql(f"SELECT * FROM items i WHERE {cleared}"))

    follow(job, "plan.cross_join", "not_exists", master="local[2]")


def test_a_union_of_rows_that_cannot_repeat(follow):
    def job(spark, finding):
        columns = "id, id % 7, id % 9, hex(id), string(id), id * 3"
        halves = (f"SELECT {columns} FROM range({n}, 6000000, 2, 2)" for n in (0, 1))
        return checksum(spark.sql((" UNION ALL " if finding else " UNION ").join(halves)))

    follow(job, "plan.idle_distinct", "keep_all_rows", master="local[2]")


def test_a_filter_on_the_folders_that_can_hold_the_rows(follow, tmp_path):
    (table := tmp_path / "table").mkdir()
    for month in range(12):
        lines = [f"{month * 30 + n % 30},{n},{n / 7}\n" for n in range(1000)]
        write_gzip(table / f"month={month}", lines * 1000)

    def job(spark, finding):
        rows = spark.read.csv(str(table), "day int, id long, share double")
        if finding:
            assert "add a filter on month" in finding.advice
            rows = rows.where("month = 11")
        return checksum(rows.where("day div 30 = 11").groupBy("day").sum("id", "share"))

    settings = {"spark.sql.files.minPartitionNum": "12"}
    follow(job, "plan.no_partition_filter", "filter_partitions", settings, "local[2]")


def test_many_small_groups_are_handed_to_python_together(follow):
    def job(spark, finding):
        def total(group):
            if finding:
                return group.groupby("k", as_index=False, dropna=False).sum()
            return pd.DataFrame({"k": [group["k"].iloc[0]], "id": [group["id"].sum()]})

        rows = spark.range(0, 60_000, 1, 2).selectExpr("id % 6000 k", "id")
        groups = rows.groupBy(F.pmod(F.hash("k"), F.lit(200)) if finding else "k")
        return checksum(groups.applyInPandas(total, "k long, id long"))

    follow(job, "plan.tiny_groups", "larger_groups", master="local[2]")


def test_the_newest_row_is_picked_before_the_join(follow):
    def newest(rows, key):
        rank = F.row_number().over(Window.partitionBy(key).orderBy(F.desc("day")))
        return rows.withColumn("rank", rank).where("rank = 1").drop("rank")

    def job(spark, finding):
        orders = spark.range(0, 800_000, 1, 2).selectExpr("id", "id % 5000 customer")
        days = spark.range(0, 200_000, 1, 2).selectExpr("id % 5000 customer", "id div 5000 day")
        if finding:
            return checksum(orders.join(newest(days, "customer"), "customer"))
        return checksum(newest(orders.join(days, "customer"), "id"))

    follow(job, "plan.exploding_join", "rank_before_join", master="local[2]")


def test_duplicates_on_both_sides_of_a_join_are_found(follow):
    def job(spark, finding):
        key = F.when(F.col("id") < 15, 7).otherwise(F.col("id"))
        left, right = (spark.range(0, 16_000, 1, 4).select(key.alias("k")) for _ in "lr")
        if finding:
            assert "only if they are a mistake" in finding.advice
            left = left.dropDuplicates(["k"])
        joined = left.join(right, "k")
        return checksum(
            joined.select(costing(F.when(F.expr(HOT), 20).otherwise(0), "k")).distinct()
        )

    follow(job, "work_skew.costly_rows", "find_duplicates", SHUFFLED)


def test_columns_that_python_does_not_use_are_dropped(follow):
    def job(spark, finding):
        prices = (f"cast(id % 1000 + {n} AS decimal(12, 2)) price{n}" for n in range(8))
        rows = spark.range(0, 4_000_000, 1, 2).selectExpr("id", *prices)
        rows = rows.select("id") if finding else rows
        return checksum(rows.mapInPandas(lambda some: (b[["id"]] for b in some), "id long"))

    follow(job, "plan.wide_batches", "fewer_columns", master="local[2]")


def test_totals_of_a_large_join_are_taken_together(follow):
    def job(spark, finding):
        left, right = (
            spark.range(0, 5_000_000, 1, 2).selectExpr("id div 4 id", f"id % 9 {c}") for c in "ab"
        )
        joined = left.join(right.hint("merge"), "id")
        totals = [F.count(F.when(F.col("a") + F.col("b") > n, 1)) for n in range(5)]
        if finding:
            return [*joined.agg(*totals).first()]
        return [joined.agg(total).first()[0] for total in totals]

    follow(job, "caching.recomputed", "one_pass", master="local[2]")
