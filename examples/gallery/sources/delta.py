"""Delta Lake tables."""

import json
import shutil
from functools import cache
from pathlib import Path

from .. import data
from ..case import checksum
from .lab import case, orders
from .statements import ROWS, a_days_statements, look_up_customers, merge, read_often

_VECTORS = "ALTER TABLE {} SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')"


@cache
def _written(rows, files):
    return data.scratch(f"delta-{rows}-{files}")


def _table(lab, rows=ROWS, files=16, then=()):
    """A fresh copy of a table, after these statements."""
    original, path = _written(rows, files), data.scratch(f"{lab.log.stem}/orders")
    table = f"delta.`{path}`"
    with lab.unrecorded() as spark:
        if not Path(original).exists():
            orders(spark, rows, files).write.format("delta").save(original)
        shutil.copytree(original, path)
        for statement in then:
            spark.sql(statement.format(table))
    return table


def _merge(lab, table, changed, config=None):
    with lab.recorded(config) as spark:
        merge(spark, table, changed)
    with lab.unrecorded() as spark:
        return checksum(spark.table(table))


@case("table_layout.write_amplification")
def delta_merge_of_few_rows(lab, fixed):
    """A MERGE changes a thousand rows, some in every file. Fix: deletion vectors."""
    return _merge(lab, _table(lab, then=[_VECTORS] if fixed else ()), range(0, ROWS, ROWS // 1000))


@case("table_layout.write_amplification")
def delta_vectors_turned_off(lab, fixed):
    """The table has deletion vectors, and a setting keeps MERGE from them. Fix: remove it."""
    off = {} if fixed else {"spark.databricks.delta.merge.deletionVectors.persistent": "false"}
    return _merge(lab, _table(lab, then=[_VECTORS]), range(0, ROWS, ROWS // 1000), off)


@case(None)
def delta_merge_of_the_newest_rows(lab):
    """A MERGE changes most rows of the files that it touches."""
    return _merge(lab, _table(lab), range(ROWS - ROWS // 8, ROWS + 1000))


@case("table_layout.no_skipping")
def delta_customer_in_every_file(lab, fixed):
    """Look-ups by a column that the files are not ordered by. Fix: Z-order them by it."""
    fix = [
        "SET spark.databricks.delta.optimize.maxFileSize = 9000000",
        "OPTIMIZE {} ZORDER BY (customer)",
    ]
    table = _table(lab, then=fix if fixed else ())
    with lab.recorded() as spark:
        return look_up_customers(spark, table)


@case(None)
def delta_look_up_by_id(lab):
    """A look-up that reads one file, and a total that needs them all."""
    table = _table(lab)
    with lab.recorded() as spark:
        return checksum(spark.table(table).where("id = 77")), checksum(spark.table(table))


@case("table_layout.small_files")
def delta_small_files(lab, fixed):
    """A table of 600 tiny files. Fix: OPTIMIZE."""
    table = _table(lab, 60_000, 600, ["OPTIMIZE {}"] if fixed else ())
    with lab.recorded() as spark:
        return read_often(spark, table)


@case("table_layout.delete_files")
def delta_mostly_deleted(lab, fixed):
    """Deletion vectors hide three rows in four. Fix: REORG ... APPLY (PURGE)."""
    purge = ["REORG TABLE {} APPLY (PURGE)"] if fixed else []
    table = _table(lab, then=[_VECTORS, "DELETE FROM {} WHERE id % 4 > 0", *purge])
    with lab.recorded() as spark:
        return read_often(spark, table)


@case("table_layout.slow_metadata")
def delta_log_without_checkpoints(lab, fixed):
    """Thousands of commits since the last checkpoint. Fix: a checkpoint every ten."""
    interval = "ALTER TABLE {} SET TBLPROPERTIES ('delta.checkpointInterval' = '%d')"
    table = _table(lab, 10_000, 1, [interval % 100_000])
    log = Path(table.split("`")[1], "_delta_log")
    # Through Spark, these commits would take an hour.
    for version in range(2, 2500):
        commit = {"txn": {"appId": "loader", "version": version}}
        (log / f"{version:020}.json").write_text(json.dumps(commit))
    if fixed:
        with lab.unrecorded() as spark:
            spark.sql((interval % 10).format(table))
    with lab.recorded() as spark:
        return checksum(spark.table(table))


@case(None)
def delta_small_statements(lab):
    """A table too small for its copies to matter."""
    data.scratch("warehouse")
    with lab.recorded() as spark:
        result = a_days_statements(spark, "orders", "delta", "delta.enableDeletionVectors = true")
        spark.sql("OPTIMIZE orders")
    return result
