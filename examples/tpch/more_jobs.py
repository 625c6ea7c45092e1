"""A second set of jobs, in the form of `jobs.py`.

The causes are model-labelled: each was written down before its job first ran, by a model that had
read neither the rules nor any of their findings.
"""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.sql import Window
from pyspark.sql import functions as F

from examples.gallery.data import FOLDER, scratch

from .jobs import job
from .lake import path, write_once

# Each is a query on `orders`, and the column by which its folder is partitioned.
_SHAPES = {
    "orders_by_day": ("SELECT * FROM orders ORDER BY o_orderdate", "o_orderdate"),
    "orders_by_year": ("SELECT *, year(o_orderdate) AS year FROM orders", "year"),
    "order_messages": (
        """SELECT o_orderdate AS received, to_json(orders)::VARCHAR AS payload,
                  year(o_orderdate) AS year FROM orders""",
        "year",
    ),
}


def shape(name: str) -> str:
    return str(FOLDER / "partitioned" / name)


def prepare() -> None:
    for name, (query, column) in _SHAPES.items():
        write_once(shape(name), query, f"FORMAT parquet, PARTITION_BY {column}")


# The plan


@job("plan")
def match_on_either_key(spark, fixed):
    """Customers screened against suppliers with OR in the join, which leaves no key to hash."""
    pairs = """
        SELECT c_custkey, s_suppkey, c_mktsegment FROM customer JOIN supplier ON {}
        WHERE c_mktsegment IN ('AUTOMOBILE', 'BUILDING', 'MACHINERY')"""
    rules = ("c_phone = s_phone", "c_acctbal = s_acctbal")
    if fixed:
        matches = " UNION ".join(pairs.format(rule) for rule in rules)
    else:
        matches = pairs.format(" OR ".join(rules))
    return spark.sql(matches).groupBy("c_mktsegment").count().collect()


@job("plan")
def filter_after_enrichment(spark, fixed):
    """All history goes through `mapInPandas`, and the filter for one month cannot get past it."""

    def enrich(batches):
        for batch in batches:
            yield batch.assign(
                express=batch["l_shipmode"].isin(["AIR", "REG AIR"]),
                pallets=batch["l_quantity"].astype("int64") // 12 + 1,
            )

    columns = (
        "l_orderkey",
        "l_shipdate",
        "l_shipmode",
        "l_shipinstruct",
        "l_quantity",
        "l_comment",
    )
    items = spark.table("lineitem").select(*columns)
    schema = f"{items.schema.toDDL()}, express boolean, pallets long"
    march = "l_shipdate BETWEEN '1998-03-01' AND '1998-03-31'"
    if fixed:
        enriched = items.where(march).mapInPandas(enrich, schema)
    else:
        enriched = items.mapInPandas(enrich, schema).where(march)
    return enriched.groupBy("l_shipinstruct", "express").agg(F.sum("pallets")).collect()


@job("plan")
def detour_through_rdd(spark, fixed):
    """`.rdd.map(...).toDF()`, to derive two columns that built-in functions could."""
    orders = spark.table("orders").select("o_orderdate", "o_orderpriority", "o_totalprice")
    if fixed:
        booked = orders.select(
            F.year("o_orderdate").alias("year"),
            F.substring("o_orderpriority", 1, 1).cast("int").alias("rank"),
            F.col("o_totalprice").alias("price"),
        )
    else:
        booked = orders.rdd.map(
            lambda row: (row.o_orderdate.year, int(row.o_orderpriority[0]), row.o_totalprice)
        ).toDF("year int, rank int, price decimal(15,2)")
    return booked.groupBy("year", "rank").agg(F.sum("price")).collect()


@job("plan.exploding_join")
def running_total_by_self_join(spark, fixed):
    """Each day is joined to all earlier days for a running total, where a window would do."""
    if fixed:
        running = """
            SELECT clerk, day, sum(sales) OVER (PARTITION BY clerk ORDER BY day) AS so_far
            FROM daily"""
    else:
        running = """
            SELECT a.clerk, a.day, sum(b.sales) AS so_far
            FROM daily a JOIN daily b ON b.clerk = a.clerk AND b.day <= a.day GROUP BY 1, 2"""
    return spark.sql(f"""
        WITH daily AS (
            SELECT o_clerk AS clerk, o_orderdate AS day, count(*) AS sales FROM orders
            WHERE o_orderpriority IN ('1-URGENT', '2-HIGH') GROUP BY 1, 2)
        SELECT clerk, min(day) FROM ({running}) WHERE so_far >= 500 GROUP BY 1""").collect()


@job("plan.repeated_scan")
def pivot_by_joins(spark, fixed):
    """A column for each month, each from an aggregation of its own that is joined on."""
    items = spark.table("lineitem").withColumn("month", F.month("l_shipdate"))
    net = F.sum(F.col("l_extendedprice") - F.col("l_quantity"))
    months = range(1, 13)
    report = spark.table("supplier").select(F.col("s_suppkey").alias("l_suppkey"), "s_nationkey")
    if fixed:
        wide = items.groupBy("l_suppkey").pivot("month", list(months)).agg(net)
        report = report.join(wide, "l_suppkey", "left")
    else:
        for month in months:
            one = items.where(items.month == month).groupBy("l_suppkey").agg(net.alias(str(month)))
            report = report.join(one, "l_suppkey", "left")
    return report.groupBy("s_nationkey").agg(*(F.max(str(month)) for month in months)).collect()


@job("plan.inferred_schema")
def schema_from_every_message(spark, fixed):
    """The schema for `from_json` is inferred from the whole archive, to parse one week of it."""
    messages = spark.read.parquet(shape("order_messages"))
    if fixed:
        schema = "o_custkey long, o_orderpriority string"
    else:
        schema = spark.read.json(messages.select("payload").rdd.map(lambda row: row[0])).schema
    week = messages.where("year = 1998 AND received BETWEEN '1998-07-06' AND '1998-07-12'")
    orders = week.select(F.from_json("payload", schema).alias("order")).select("order.*")
    return orders.groupBy("o_orderpriority").agg(F.count("*"), F.max("o_custkey")).collect()


@job("plan.growing_lineage")
def follow_merged_accounts(spark, fixed):
    """Chains of merged accounts are followed by self-joins, each of which doubles the plan."""
    links = spark.sql("""
        SELECT s_suppkey AS account, s_suppkey % 100 = 0 AS resolved,
               if(s_suppkey % 100 = 0, s_suppkey, s_suppkey + 1) AS heir FROM supplier""")
    while links.where("NOT resolved").count():
        onward = links.toDF("heir", "next_resolved", "next_heir")
        links = links.join(onward, "heir").selectExpr(
            "account", "next_resolved AS resolved", "next_heir AS heir"
        )
        if fixed:
            links = links.localCheckpoint()
    return links.groupBy("heir").count().collect()


@job("plan.group_by_key")
def dearest_part_for_each_search(spark, fixed):
    """`groupByKey` gathers every part that a two-word search finds, and one of them is kept."""

    def searches(part):
        name, price, key = part
        return [(words, (price, key)) for words in permutations(name.split(), 2)]

    parts = spark.table("part").selectExpr(
        "concat_ws(' ', p_name, p_container)", "int(p_retailprice * 100)", "p_partkey"
    )
    hits = parts.rdd.flatMap(searches)
    return (hits.reduceByKey(max) if fixed else hits.groupByKey().mapValues(max)).collect()


# Caching


@job("caching")
def unpersisted_before_use(spark, fixed):
    """A cache is released once the reports are defined, which is before any of them has run."""
    slow_movers = spark.sql("""
        SELECT l_partkey, l_suppkey, sum(l_quantity) AS units, max(l_shipdate) AS last_sold
        FROM lineitem GROUP BY 1, 2 HAVING units < 100 AND last_sold < '1997-01-01'""").cache()
    reports = [
        slow_movers.groupBy(F.year("last_sold")).agg(F.sum("units")),
        slow_movers.groupBy("l_suppkey").count().where("count >= 8"),
        slow_movers.orderBy("last_sold", "l_partkey", "l_suppkey").limit(100),
        slow_movers.agg(F.count_distinct("l_partkey")),
    ]
    if not fixed:
        slow_movers.unpersist()
    rows = [row for report in reports for row in report.collect()]
    slow_movers.unpersist()
    return rows


@job("caching")
def k_means_on_uncached_points(spark, fixed):
    """Each round of k-means builds its points again from the table."""

    def totals(block, centres):
        nearest = np.abs(block[:, None, :] - centres).sum(axis=2).argmin(axis=1)
        groups = [block[nearest == n] for n in range(len(centres))]
        return np.array([[*group.sum(axis=0), len(group)] for group in groups])

    orders = spark.table("orders").where("o_orderstatus = 'O'")
    rows = orders.selectExpr("int(o_totalprice / 400)", "datediff('1998-12-31', o_orderdate)").rdd
    points = rows.map(tuple).glom().filter(len).map(np.array)
    if fixed:
        points.cache()
    centres = np.array([[100, 300], [100, 1000], [700, 300], [700, 1000]])
    for _ in range(6):
        sums = points.map(lambda block, centres=centres: totals(block, centres)).reduce(np.add)
        centres = sums[:, :2] // sums[:, 2:]
    points.unpersist()
    return centres.tolist()


# Code in tasks


@job("hot_code")
def timestamps_parsed_one_by_one(spark, fixed):
    """A pandas UDF calls `pd.to_datetime` on each value, and not on the series."""

    @F.pandas_udf("int")
    def weekday(stamps: pd.Series) -> pd.Series:
        if fixed:
            parsed = pd.to_datetime(stamps, format="%Y-%m-%d")
        else:
            parsed = stamps.map(lambda stamp: pd.to_datetime(stamp, format="%Y-%m-%d"))
        return parsed.dt.dayofweek

    orders = spark.table("orders").where("o_orderdate >= '1996-07-01'")
    return orders.groupBy(weekday(F.col("o_orderdate").cast("string"))).count().collect()


@job("hot_code")
def blocklist_as_a_list(spark, fixed):
    """Each order is looked up in a broadcast list, which should have been a set."""
    debtors = spark.table("customer").where("c_acctbal < -500").select("c_custkey").collect()
    keys = [row.c_custkey for row in debtors]
    blocked = spark.sparkContext.broadcast(set(keys) if fixed else keys)
    orders = spark.table("orders").where("o_orderpriority = '2-HIGH'")
    pairs = orders.select("o_custkey", "o_orderstatus").rdd
    held = pairs.filter(lambda order: order[0] in blocked.value)
    return list(held.map(lambda order: order[1]).countByValue().items())


@job("hot_code")
def months_by_way_of_strings(spark, fixed):
    """Dates are cut to the month by formatting them and parsing the text again."""
    if fixed:
        month = "trunc({}, 'MM')"
    else:
        month = "to_date(concat(date_format({}, 'yyyy-MM'), '-01'), 'yyyy-MM-dd')"
    keys = ", ".join(month.format(day) for day in ("l_shipdate", "l_commitdate", "l_receiptdate"))
    return spark.sql(f"SELECT {keys}, count(*) FROM lineitem GROUP BY 1, 2, 3").collect()


# The driver


@job("driver_gap")
def loaded_through_the_driver(spark, fixed):
    """A table is read with pandas, and handed to Spark as a list of dictionaries."""
    columns = ["o_orderkey", "o_custkey", "o_clerk", "o_orderpriority"]
    if fixed:
        orders = spark.read.parquet(path("orders")).where("o_orderstatus = 'F'").select(columns)
    else:
        frame = pd.read_parquet(path("orders"), columns=[*columns, "o_orderstatus"])
        frame = frame.loc[frame["o_orderstatus"] == "F", columns]
        orders = spark.createDataFrame(frame.to_dict("records"))
    latest = F.max("o_orderkey"), F.max("o_custkey")
    return orders.groupBy("o_clerk", "o_orderpriority").agg(*latest).collect()


@job("driver_gap")
def audience_in_a_literal_list(spark, fixed):
    """The keys of a campaign's audience are pasted into `isin`, in place of a semi-join."""
    audience = spark.table("customer").where("c_acctbal > 8250").select("c_custkey")
    orders = spark.table("orders")
    if fixed:
        orders = orders.join(audience, orders.o_custkey == audience.c_custkey, "semi")
    else:
        orders = orders.where(orders.o_custkey.isin([row[0] for row in audience.collect()]))
    return orders.groupBy(F.year("o_orderdate")).agg(F.sum("o_totalprice")).collect()


# Files and tasks


@job("small_files", {"spark.sql.files.maxRecordsPerFile": "500"})
def row_limit_of_another_export(spark, fixed):
    """A limit of 500 rows a file, set for an upload to a CRM, is still on for the next write."""
    out = scratch("open_orders")
    orders = spark.table("orders").where("o_orderstatus = 'O'")
    orders.select("o_orderkey", "o_custkey", "o_orderdate", "o_totalprice").write.parquet(out)
    return Path(out)


@job("small_files")
def folder_for_each_day(spark, fixed):
    """A modest table is partitioned by day, into 2,400 folders. The fix is to partition by year."""
    orders = spark.read.parquet(shape("orders_by_year" if fixed else "orders_by_day"))
    by_quarter = orders.groupBy(F.quarter("o_orderdate"), "o_orderstatus")
    return by_quarter.agg(F.sum("o_totalprice"), F.count("*")).collect()


@job("tiny_tasks", {"spark.sql.files.maxPartitionBytes": "131072"})
def split_size_in_the_wrong_unit(spark, fixed):
    """128 MB was written in kilobytes, for a setting that takes bytes."""
    return spark.sql("""
        SELECT l_returnflag, l_linestatus, sum(l_quantity), max(l_discount), count(*)
        FROM lineitem WHERE l_shipdate <= '1998-09-02' GROUP BY 1, 2""").collect()


@job("too_few_tasks")
def safety_limit(spark, fixed):
    """A `limit` that is never reached, left in as a guard, puts all later work in one task."""
    items = spark.table("lineitem")
    if not fixed:
        items = items.limit(50_000_000)
    parts = spark.table("part").select("p_partkey", "p_brand")
    suppliers = spark.table("supplier").select("s_suppkey", "s_nationkey")
    sold = items.join(F.broadcast(parts), F.col("l_partkey") == F.col("p_partkey")).join(
        F.broadcast(suppliers), F.col("l_suppkey") == F.col("s_suppkey")
    )
    totals = [F.sum(amount) for amount in ("l_extendedprice", "l_quantity", "l_discount", "l_tax")]
    latest = [F.max(day) for day in ("l_shipdate", "l_commitdate", "l_receiptdate")]
    keys = ("s_nationkey", "p_brand", "l_shipmode", "l_shipinstruct", "l_returnflag")
    return sold.groupBy(*keys).agg(*totals, *latest).orderBy(F.desc(totals[0]), *keys).take(100)


@job("spill", {"spark.sql.windowExec.buffer.spill.threshold": "600"})
def window_told_to_spill(spark, fixed):
    """A window's spill threshold was lowered after another job ran out of memory."""
    orders = spark.table("orders").withColumn("month", F.trunc("o_orderdate", "MM"))
    by_price = Window.partitionBy("month").orderBy("o_totalprice", "o_orderkey")
    ranked = orders.repartitionByRange(40, "month").withColumn("decile", F.ntile(10).over(by_price))
    return ranked.groupBy("decile", "o_orderpriority").agg(F.sum("o_totalprice")).collect()


# Skew


@job("data_skew")
def one_channel_has_the_sales(spark, fixed):
    """`applyInPandas` for each channel, though the work is by part and nearly all is on the web."""

    measures = ["gap", "swing", "excess", "sizes", "busiest", "days"]

    def demand(sales):
        sales = sales.sort_values(["part", "day", "units"])
        by_part = sales.groupby("part")
        sales["gap"] = by_part["day"].diff().fillna(0).astype("int64")
        sales["swing"] = by_part["units"].diff().abs().fillna(0).astype("int64")
        sales["excess"] = sales["units"] - by_part["units"].transform("median").astype("int64")
        sales["sizes"] = by_part["units"].rank(method="dense").astype("int64")
        sales["busiest"] = sales.groupby(["part", sales["day"] // 7])["units"].transform("sum")
        sales["days"] = by_part["day"].transform("nunique")
        worst = sales.groupby("part", as_index=False)[measures].max()
        return worst.assign(channel=sales["channel"].iloc[0])

    sales = spark.sql("""
        SELECT if(l_suppkey % 50 = 0, l_shipmode, 'WEB') AS channel, int(l_partkey) AS part,
               unix_date(l_shipdate) AS day, int(l_quantity) AS units FROM lineitem""")
    groups = sales.groupBy("channel", F.col("part") % 16) if fixed else sales.groupBy("channel")
    schema = f"part int, {', '.join(f'{m} long' for m in measures)}, channel string"
    worst = groups.applyInPandas(demand, schema)
    return worst.groupBy("channel").sum(*measures).collect()


@job("work_skew")
def long_contracts_side_by_side(spark, fixed):
    """Contracts are split by ranges of their number, and the oldest have far more days to bill."""
    contracts = spark.sql("""
        SELECT o_orderkey AS contract, o_orderdate AS start, int(o_totalprice / 1000) AS rate,
               if(o_orderkey <= 600000, 3650, 7) AS days
        FROM orders WHERE o_orderpriority >= '3-MEDIUM'""")
    if fixed:
        contracts = contracts.repartition(8, "contract")
    else:
        contracts = contracts.repartitionByRange(8, "contract")
    billed = contracts.selectExpr("rate", "explode(sequence(start, start + days)) AS day")
    return (
        billed.where("weekday(day) < 5").groupBy("day").agg(F.sum("rate"), F.count("*")).collect()
    )
