"""A third set of jobs, in the form of `jobs.py`.

The causes are model-labelled: each was written down before its job first ran, by a model that had
read neither the rules nor any of their findings.
"""

import hashlib
import json
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, Observation, Window
from pyspark.sql import functions as F

from examples.gallery.data import FOLDER, scratch

from .jobs import job
from .lake import path, write_once

_IN_PARTS = "FORMAT parquet, PARTITION_BY part"

# Each is a query and the options of DuckDB's COPY.
_INPUTS = {
    "landed_items": (
        """SELECT *, strftime(l_shipdate, '%Y-%m') AS month FROM lineitem
           WHERE l_shipdate BETWEEN '1995-07-01' AND '1997-12-31'""",
        "FORMAT json, PARTITION_BY month",
    ),
    "items.csv": ("SELECT * FROM lineitem WHERE l_orderkey <= 2000000", "FORMAT csv"),
    "more_items.csv": ("SELECT * FROM lineitem WHERE l_orderkey <= 4000000", "FORMAT csv"),
    "weekly_orders": (
        """SELECT *, yearweek(o_orderdate) AS week FROM orders
           WHERE year(o_orderdate) BETWEEN 1996 AND 1997 ORDER BY week""",
        "FORMAT parquet, PARTITION_BY week",
    ),
    "customer_snapshots": (
        """SELECT c_custkey, c_mktsegment, c_nationkey, c_acctbal - 10 * n AS c_acctbal,
                  DATE '1998-08-02' - n::INT AS snapshot FROM customer, range(30) days(n)""",
        "FORMAT parquet, PARTITION_BY snapshot",
    ),
    "order_payloads": (
        """SELECT o_orderkey AS id, to_json(orders)::VARCHAR AS payload,
                  o_orderkey // 32 % 4 AS part FROM orders""",
        _IN_PARTS,
    ),
    # Nine lines in ten are booked to standing order 1, and nine in ten are sold at home.
    "bookings": (
        """SELECT * REPLACE (if(hash(l_orderkey) % 10 = 0, l_orderkey, 1) AS l_orderkey),
                  if(l_suppkey % 10 > 0, 'US', ['CA', 'MX', 'GB'][l_suppkey % 3 + 1]) AS country,
                  l_orderkey // 32 % 4 AS part FROM lineitem""",
        _IN_PARTS,
    ),
    "credit_lines.parquet": (
        "SELECT c_custkey, c_mktsegment, c_acctbal::DOUBLE AS balance FROM customer LIMIT 12000",
        "FORMAT parquet",
    ),
}


def source(name: str) -> str:
    return str(FOLDER / "third" / name)


def prepare() -> None:
    for name, (query, options) in _INPUTS.items():
        write_once(source(name), query, options)
    if not Path(source("model.npz")).exists():
        draw = np.random.default_rng(0)
        draft = Path(scratch("model.npz"))
        customers, months = draw.integers(-99, 99, (150_001, 24)), draw.integers(-99, 99, (13, 24))
        np.savez_compressed(draft, customers=customers, months=months)
        draft.rename(source("model.npz"))


# The plan


@job("plan")
def not_in_on_two_columns(spark, fixed):
    """NOT IN on a pair of nullable columns, which only a nested loop can answer."""
    recalled = "SELECT l_partkey, l_suppkey FROM lineitem WHERE l_orderkey <= 9000"
    if fixed:
        cleared = f"""NOT EXISTS (
            SELECT 1 FROM ({recalled}) r
            WHERE r.l_partkey = i.l_partkey AND r.l_suppkey = i.l_suppkey)"""
    else:
        cleared = f"(l_partkey, l_suppkey) NOT IN ({recalled})"
    return spark.sql(f"""
        SELECT l_shipmode, count(*) FROM lineitem i
        WHERE l_shipdate >= '1998-03-01' AND {cleared} GROUP BY 1""").collect()


@job("plan")
def union_where_all_was_meant(spark, fixed):
    """UNION removes duplicates from open and closed lines, which cannot have any."""
    lines = """
        SELECT l_orderkey, l_linenumber, l_shipmode, l_shipinstruct, l_quantity, l_comment,
               {} AS booked FROM lineitem WHERE l_linestatus = '{}'"""
    union = "UNION ALL" if fixed else "UNION"
    ledger = f"{lines.format('l_commitdate', 'O')} {union} {lines.format('l_receiptdate', 'F')}"
    return spark.sql(f"""
        SELECT year(booked), l_shipmode, sum(l_quantity) FROM ({ledger}) GROUP BY 1, 2""").collect()


@job("plan")
def filter_beside_the_partition_column(spark, fixed):
    """One month is loaded by a filter on the date, and the folders are named by another column."""
    schema = f"{spark.table('lineitem').schema.toDDL()}, month string"
    landed = spark.read.json(source("landed_items"), schema)
    month = F.col("month") if fixed else F.date_format("l_shipdate", "yyyy-MM")
    out = scratch("december")
    landed.where(month == "1997-12").write.parquet(out)
    return Path(out)


@job("plan")
def pandas_for_each_customer(spark, fixed):
    """`applyInPandas` on thousands of tiny groups, for what built-in aggregates can do."""

    def summarise(orders):
        return pd.DataFrame({"orders": [len(orders)], "spent": [orders["price"].sum()]})

    orders = spark.table("orders").where("o_custkey <= 12000")
    customers = orders.selectExpr("o_custkey", "bigint(o_totalprice) AS price").groupBy("o_custkey")
    if fixed:
        summary = customers.agg(F.count("*").alias("orders"), F.sum("price").alias("spent"))
    else:
        summary = customers.applyInPandas(summarise, "orders long, spent long")
    return summary.groupBy("orders").agg(F.max("spent"), F.count("*")).collect()


@job("plan")
def json_loads_in_a_udf(spark, fixed):
    """A Python UDF parses JSON, where `from_json` would."""
    schema = spark.table("orders").schema

    @F.udf(schema)
    def parse(payload):
        order = json.loads(payload, parse_float=Decimal)
        return order | {"o_orderdate": date.fromisoformat(order["o_orderdate"])}

    parsed = F.from_json("payload", schema) if fixed else parse("payload")
    orders = spark.read.parquet(source("order_payloads")).select(parsed.alias("order"))
    return orders.groupBy("order.o_orderpriority").agg(F.max("order.o_custkey")).collect()


@job("plan.exploding_join")
def joined_to_every_snapshot(spark, fixed):
    """Orders meet all thirty snapshots of their customer, and the latest is picked afterwards."""
    customers = spark.read.parquet(source("customer_snapshots"))
    orders = spark.table("orders").where("o_orderdate >= '1997-01-01'")
    on = F.col("o_custkey") == F.col("c_custkey")
    if fixed:
        current = orders.join(customers.where("snapshot = '1998-08-02'"), on)
    else:
        newest = F.row_number().over(Window.partitionBy("o_orderkey").orderBy(F.desc("snapshot")))
        current = orders.join(customers, on).withColumn("newest", newest).where("newest = 1")
    overdrawn = F.col("c_acctbal") < 0
    return current.groupBy("c_mktsegment", overdrawn).agg(F.sum("o_totalprice")).collect()


@job("plan.repeated_scan")
def quality_checks_one_by_one(spark, fixed):
    """Each data-quality rule counts its violations in a pass of its own over the extract."""
    items = spark.read.csv(path("items_csv"), spark.table("lineitem").schema, header=True)
    rules = (
        "l_orderkey IS NULL",
        "l_partkey IS NULL",
        "l_quantity NOT BETWEEN 1 AND 49",
        "l_extendedprice <= 0",
        "l_discount > 0.09",
        "l_receiptdate < l_shipdate",
        "l_returnflag NOT IN ('A', 'N', 'R')",
        "trim(l_shipmode) = ''",
    )
    if fixed:
        counts = items.agg(*(F.count_if(F.expr(rule)) for rule in rules)).first()
    else:
        counts = [items.where(rule).count() for rule in rules]
    return list(zip(rules, counts, strict=True))


@job("plan.growing_lineage")
def split_and_union_for_each_rule(spark, fixed):
    """Each pricing rule splits the table, updates one half and unions it back: the plan doubles."""
    rules = (
        ("p_size > 40", 3),
        ("p_container LIKE 'JUMBO%'", 5),
        ("p_type LIKE 'PROMO%'", -4),
        ("p_type LIKE '%COPPER'", 2),
        ("p_mfgr = 'Manufacturer#2'", 1),
        ("p_retailprice > 1800", -2),
        ("p_name LIKE '%green%'", 6),
    )
    parts = spark.table("part").withColumn("markup", F.lit(10))
    for condition, points in rules:
        applies, raised = F.expr(condition), F.col("markup") + points
        if fixed:
            parts = parts.withColumn(
                "markup", F.col("markup") + F.when(applies, points).otherwise(0)
            )
        else:
            parts = parts.where(applies).withColumn("markup", raised).union(parts.where(~applies))
    return parts.groupBy("markup").count().collect()


@job("plan.group_by_key")
def average_by_grouping(spark, fixed):
    """`groupByKey` ships every line whole, for an average of one field."""

    def keyed(line):
        fields = line.split(",")
        return fields[2], fields

    def average(lines):
        return sum(float(fields[4]) for fields in lines) / len(lines)

    lines = spark.sparkContext.textFile(source("items.csv"), 8)
    by_supplier = lines.filter(lambda line: not line.startswith("l_")).map(keyed)
    if not fixed:
        return by_supplier.groupByKey().mapValues(average).collect()
    totals = by_supplier.aggregateByKey(
        (0.0, 0),
        lambda total, fields: (total[0] + float(fields[4]), total[1] + 1),
        lambda one, other: (one[0] + other[0], one[1] + other[1]),
    )
    return totals.mapValues(lambda total: total[0] / total[1]).collect()


# Caching


@job("caching")
def row_counts_for_the_log(spark, fixed):
    """A `count()` for the log after each step runs all of the earlier steps again."""
    counts = {}

    def logged(step, rows):
        if fixed:
            counts[step] = Observation()
            return rows.observe(counts[step], F.count("*").alias("rows"))
        counts[step] = rows.count()
        return rows

    items = spark.table("lineitem").where("l_shipdate >= '1996-01-01'")
    late = logged("late", items.where("l_receiptdate > l_commitdate"))
    delay = F.max(F.datediff("l_receiptdate", "l_commitdate")).alias("delay")
    delays = logged("orders", late.groupBy(F.col("l_orderkey").alias("o_orderkey")).agg(delay))
    orders = logged("matched", delays.join(spark.table("orders"), "o_orderkey"))
    claims = logged("claims", orders.where("delay * o_totalprice > 5000000"))
    customers = spark.table("customer").withColumnRenamed("c_custkey", "o_custkey")
    claims = logged("addressed", claims.join(customers, "o_custkey"))
    report = claims.groupBy("c_mktsegment").agg(F.sum("o_totalprice")).collect()
    return report + [(step, n.get["rows"] if fixed else n) for step, n in counts.items()]


@job("caching")
def parsed_again_for_each_sink(spark, fixed):
    """Messages are parsed and routed to five folders, and each write parses them all again."""
    messages = spark.read.parquet(source("order_payloads"))
    schema = "o_custkey long, o_orderstatus string, o_totalprice decimal(15,2), o_orderdate date"
    orders = messages.select("id", F.inline(F.array(F.from_json("payload", schema))))
    if fixed:
        orders.cache()
    routes = {
        "review": "o_totalprice > 400000",
        "free_shipping": "o_totalprice BETWEEN 1000 AND 5000",
        "key_accounts": "o_custkey <= 1000",
        "pending": "o_orderstatus = 'P'",
        "recent": "o_orderdate >= '1998-07-01'",
    }
    out = scratch("routed")
    for route, condition in routes.items():
        orders.where(condition).write.parquet(f"{out}/{route}")
    return Path(out)


# Code in tasks


@job("hot_code")
def regex_for_each_stop_word(spark, fixed):
    """Stop words are removed by one `regexp_replace` each, and not by one for them all."""
    words = ["the", "to", "of", "about", "above", "across", "after", "against", "along", "among"]
    words += ["around", "at", "before", "behind", "by", "for", "from", "over"]
    text = F.col("o_comment")
    for pattern in ["|".join(words)] if fixed else words:
        text = F.regexp_replace(text, rf"\b(?:{pattern})\b", "")
    return spark.table("orders").groupBy("o_orderpriority").agg(F.sum(F.length(text))).collect()


@job("hot_code")
def model_loaded_for_each_batch(spark, fixed):
    """A pandas UDF loads its model from disk for each batch, and not once for each task."""
    file = source("model.npz")

    def load():
        with np.load(file) as model:
            return model["customers"], model["months"]

    def predict(model, customer, month):
        return pd.Series((model[0][customer.to_numpy()] * model[1][month.to_numpy()]).sum(axis=1))

    @F.pandas_udf("long")
    def score_batch(customer: pd.Series, month: pd.Series) -> pd.Series:
        return predict(load(), customer, month)

    @F.pandas_udf("long")
    def score_batches(batches: Iterator[tuple[pd.Series, pd.Series]]) -> Iterator[pd.Series]:
        model = load()
        for customer, month in batches:
            yield predict(model, customer, month)

    score = (score_batches if fixed else score_batch)("o_custkey", F.month("o_orderdate"))
    scored = spark.table("orders").withColumn("score", score)
    return scored.groupBy("o_orderpriority").agg(F.sum("score")).collect()


# The driver


@job("driver_gap")
def files_read_one_by_one(spark, fixed):
    """Each week's folder is read by a call of its own, and the frames are unioned."""
    if fixed:
        orders = spark.read.parquet(source("weekly_orders"))
    else:
        weeks = (
            spark.read.parquet(str(folder)).withColumn("week", F.lit(int(folder.name[-6:])))
            for folder in sorted(Path(source("weekly_orders")).iterdir())
        )
        orders = reduce(DataFrame.unionByName, weeks)
    return orders.groupBy("week").agg(F.sum("o_totalprice")).collect()


@job("driver_gap", {"spark.sql.execution.arrow.pyspark.enabled": "false"})
def to_pandas_without_arrow(spark, fixed):
    """A training set goes to pandas row by row, because Arrow is turned off."""
    orders = spark.table("orders").selectExpr(
        "o_orderkey",
        "o_custkey",
        "o_clerk",
        "month(o_orderdate) AS month",
        "weekday(o_orderdate) AS weekday",
        "int(left(o_orderpriority, 1)) AS priority",
        "double(o_totalprice) AS price",
    )
    frame = orders.toPandas()
    features = frame[["month", "weekday", "priority"]].assign(intercept=1).to_numpy("float64")
    weights, *_ = np.linalg.lstsq(features, frame["price"].to_numpy())
    return list(enumerate(weights.round(2).tolist()))


# Files and tasks


@job("small_files")
def folder_for_each_customer(spark, fixed):
    """`partitionBy` on a customer's key, for look-ups that a sorted file would serve."""
    orders = spark.table("orders").where("o_custkey <= 1200")
    orders = orders.select("o_orderkey", "o_custkey", "o_orderdate", "o_totalprice")
    out = scratch("by_customer")
    if fixed:
        orders.sortWithinPartitions("o_custkey").write.parquet(out)
    else:
        orders = orders.withColumn("customer", F.col("o_custkey"))
        orders.repartition(8, "customer").write.partitionBy("customer").parquet(out)
    return Path(out)


@job("tiny_tasks")
def min_partitions_for_a_cluster(spark, fixed):
    """A small text file is cut into 100 partitions, and each later step inherits the number."""
    lines = spark.sparkContext.textFile(path("shipments"), None if fixed else 100)
    pairs = lines.map(lambda line: tuple(map(int, line.split(","))))
    return pairs.reduceByKey(add).collect()


@job("too_few_tasks")
def multi_line_just_in_case(spark, fixed):
    """`multiLine` is on for a CSV file with no line breaks in its values, so it cannot be split."""
    schema = spark.table("lineitem").schema
    items = spark.read.csv(source("more_items.csv"), schema, header=True, multiLine=not fixed)
    bounds = [bound(column) for column in items.columns for bound in (F.min, F.max)]
    return items.agg(*bounds).collect()


@job("too_few_tasks")
def simulation_on_a_small_file(spark, fixed):
    """A small file makes one partition, though each of its rows starts a simulation."""

    @F.pandas_udf("long")
    def value_at_risk(keys: pd.Series, balances: pd.Series) -> pd.Series:
        def simulate(key, balance):
            paths = np.random.default_rng(key).normal(0, 0.05, (12, 4000)).cumsum(axis=0)
            return int(abs(balance) * np.quantile(paths.max(axis=0), 0.99))

        return pd.Series(map(simulate, keys, balances))

    lines = spark.read.parquet(source("credit_lines.parquet"))
    if fixed:
        lines = lines.repartition(4)
    risks = lines.withColumn("risk", value_at_risk("c_custkey", "balance"))
    return risks.groupBy("c_mktsegment").agg(F.sum("risk")).collect()


# Skew


@job("data_skew")
def standing_order_in_a_join(spark, fixed):
    """An inner join of two large tables, in which one key has nine rows in ten."""
    spark.read.parquet(source("bookings")).createOrReplaceTempView("bookings")
    lines = """
        SELECT {} o_orderpriority, o_orderdate, b.*
        FROM bookings b JOIN orders ON o_orderkey = l_orderkey {}"""
    if fixed:
        hot = lines.format("/*+ BROADCAST(orders) */", "WHERE l_orderkey = 1")
        joined = f"{hot} UNION ALL {lines.format('', 'WHERE l_orderkey <> 1')}"
    else:
        joined = lines.format("", "")
    return spark.sql(f"""
        SELECT o_orderpriority, country, l_shipmode, l_shipinstruct, sum(l_quantity),
               sum(l_extendedprice), max(l_discount), max(l_receiptdate - o_orderdate)
        FROM ({joined}) GROUP BY 1, 2, 3, 4""").collect()


@job("data_skew")
def one_writer_for_each_country(spark, fixed):
    """A shuffle by country before a sorted, partitioned write, and one country has most rows."""
    bookings = spark.read.parquet(source("bookings")).select(
        "l_partkey", "l_suppkey", "l_shipdate", "l_extendedprice", "country"
    )
    keys = ("country", "l_partkey")
    spread = bookings.repartitionByRange(8, *keys) if fixed else bookings.repartition("country")
    out = scratch("by_country")
    spread.sortWithinPartitions(*keys, "l_shipdate").write.partitionBy("country").parquet(out)
    return spark.read.parquet(out).groupBy("country").agg(F.sum("l_extendedprice")).collect()


@job("work_skew")
def oldest_accounts_need_rehashing(spark, fixed):
    """Only the oldest accounts need a costly new hash, and they all lie in the first file."""

    def migrate(account):
        key, segment, secret = account
        if key <= 3000:
            secret = hashlib.pbkdf2_hmac("sha256", secret.encode(), b"%d" % key, 20_000).hex()
        return segment, secret

    accounts = spark.table("customer").select("c_custkey", "c_mktsegment", F.md5("c_phone"))
    if fixed:
        accounts = accounts.repartition(4)
    return accounts.rdd.map(migrate).reduceByKey(max).collect()
