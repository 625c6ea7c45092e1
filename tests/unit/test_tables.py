"""Delta, Iceberg and JDBC, in hand-built runs that have the real components' plans and metrics."""

import pytest

import longpole
from longpole.analysis.diagnosis.table_rules import iceberg_call, in_sql
from longpole.analysis.report import build_report
from longpole.analysis.summary import summarize
from longpole.analysis.tables.usage import table_uses
from longpole.model.records import Operator, Query
from longpole.store.catalog import Catalog
from tests.support.findings import causes, covers, only, warm
from tests.support.runs import MB, T0

ROWS, FILES, SIZE = "number of output rows", "number of files read", "size of files read"
PATH, NAME, ICEBERG = "s3://lake/t1", "spark_catalog.shop.orders", "lake.shop.orders"
MARK = "__delta_internal_is_row_deleted"


def chain(stage, *nodes):
    """Each node is a name, its metrics and further fields, and is the parent of the next."""
    return [
        Operator(
            operator_id=at,
            parent_id=at - 1 if at else None,
            name=name,
            metrics=metrics,
            **{"stage_ids": (stage,) if metrics else ()} | fields,
        )
        for at, (name, metrics, fields) in enumerate(nodes)
    ]


def delta_scan(rows, files=16, **fields):
    metrics = {ROWS: rows, FILES: files, SIZE: files * 100 * MB}
    return "Scan", metrics, {"format": "delta", "table": NAME} | fields


def iceberg_scan(rows, metrics=(), **fields):
    planned = {"number of result data files": 16, "total data file size (bytes)": 1600 * MB}
    planned |= {"number of skipped data files": 0, "number of result delete files": 0}
    fields = {"format": "iceberg", "table": ICEBERG} | fields
    return "BatchScan", {ROWS: rows} | planned | dict(metrics), fields


def delta_log(metrics, **fields):
    return "Scan", metrics, {"format": "delta_log", "table": "s3://lake/t1/"} | fields


def command(builder, name, metrics, root_id=None):
    """Opens a query around all that follows. Returns its id."""
    operators = tuple(chain(None, (name, metrics, {"format": "delta", "stage_ids": ()})))
    times = {"start_ms": T0 + builder.now, "end_ms": T0 + builder.now + 12_300}
    query_id = len(builder.queries)
    builder.queries.append(Query(query_id=query_id, root_id=root_id, operators=operators, **times))
    return query_id


def delta_merge(builder, copied=3_000_000, changed=966, root_id=None, **scan):
    metrics = {
        "number of target rows rewritten unmodified": copied,
        "number of updated rows": changed - 6,
        "number of deleted rows": 6,
        "number of files added to target": 4,
        "number of target files before skipping": 40,
        "number of target files after skipping": 16,
    }
    merge = command(builder, "Execute MergeIntoCommand", metrics, root_id)
    nested = {"root_id": merge if root_id is None else root_id}
    log = builder.stage([300] * 4)
    builder.query([log], chain(log, delta_log({ROWS: 42})), **nested)
    find = builder.stage([2000] * 4)
    builder.query(
        [find], chain(find, delta_scan(copied, traits=("chosen_files",), **scan)), **nested
    )
    rows = (copied + changed - 6) // 4
    builder.query([builder.stage([10_000] * 4, output_records=rows, output_bytes=MB)], **nested)
    return builder


@covers("table_layout.write_amplification")
def test_a_delta_merge_that_copies_its_table():
    finding = only(delta_merge(warm()))
    assert finding.title == "A MERGE copies 3.00M rows to change 966"
    assert f"ALTER TABLE {NAME} SET TBLPROPERTIES ('delta.enableDeletionVectors'" in finding.advice
    assert (finding.query_id, finding.recoverable_ms) == (0, 8500)
    assert causes(delta_merge(warm(), copied=900_000, changed=100_006)) == []
    assert only(delta_merge(warm(), columns=("id", MARK))).advice_id == "delta_use_vectors"
    key = "spark.databricks.delta.merge.deletionVectors.persistent"
    assert only(delta_merge(warm(config={key: "false"}))).setting.key == key


def test_deltas_own_queries_count_for_the_statement_and_its_table():
    run = delta_merge(warm()).build()
    (use,) = table_uses(run)
    assert (use.table, use.format, use.scans, use.metadata_ms) == (NAME, "delta", 1, 300)
    assert (use.files_before_skipping, use.files_after_skipping) == (40, 16)
    assert (use.rows_written, use.rows_changed, use.rows_copied) == (3_000_960, 966, 3_000_000)
    assert {job.statement for job in build_report(run).jobs} == {None, f"MERGE {NAME}"}
    Catalog().save(run)
    assert "MERGE shop.orders" in " ".join(str(longpole.report("job")).split())
    checked = longpole.check("job", max={"rows_copied": 1_000_000, "files_written": 4})
    assert [budget["status"] for budget in checked.to_dict()["budgets"]] == ["broken", "kept"]


def test_two_merges_in_one_foreach_batch_keep_their_own_rows():
    builder = warm()
    builder.queries.append(Query(query_id=0, start_ms=T0, end_ms=T0 + 99_000))
    delta_merge(delta_merge(builder, root_id=0), copied=40, root_id=0)
    (use,) = table_uses(builder.build())
    assert (use.writes, use.rows_written, use.rows_copied) == (2, 3_001_960, 3_000_040)


def iceberg_delete(matched, samples=0):
    builder = warm()
    find, scan = builder.stage([500] * 4), builder.stage([1000] * 4)
    write = builder.stage([10_000] * 4, output_records=(4_000_000 - matched) // 4, output_bytes=MB)
    passes = {"stage_ids": (scan, *[99] * samples), "columns": ("id", "_file")}
    nodes = chain(
        find,
        ("ReplaceData", {}, {"format": "iceberg", "table": ICEBERG}),
        iceberg_scan(4_000_000 * (1 + samples), **passes),
        ("Subquery", {}, {}),
        ("HashAggregate", {ROWS: 16}, {}),
        ("Filter", {ROWS: matched}, {}),
    )
    builder.query([find, scan, write], nodes)
    return builder


@pytest.mark.parametrize("samples", [0, 1])
def test_spark_3_counts_no_copies_so_they_come_from_the_matches(samples):
    builder = iceberg_delete(400, samples)
    assert only(builder).advice.endswith("('write.delete.mode' = 'merge-on-read').")
    summary = summarize(builder.build())
    assert (summary.rows_copied, summary.files_written) == (3_999_600, None)


def test_iceberg_on_spark_4_leaves_out_the_counts_that_are_zero():
    counts = {"total number of records": 39_980, "number of added delete files": 1}
    write = ("WriteDelta", counts, {"format": "iceberg"})
    (use,) = table_uses(reading(write, iceberg_scan(9, columns=("_file",))).build())
    assert (use.table, use.rows_written, use.files_written) == (ICEBERG, 0, 0)
    assert (use.rows_copied, use.delete_files_written) == (0, 1)


def reading(*nodes, task_ms=(5000,) * 4, listed=None, **columns):
    builder = warm()
    if listed:
        stats = builder.stage([100] * 4)
        log = delta_log({ROWS: listed}, traits=("file_stats",))
        builder.query([stats], chain(stats, log), root_id=1, start_ms=T0 + 1)
    stage = builder.stage(list(task_ms), **columns)
    builder.query([stage], chain(stage, *nodes), **{"start_ms": T0} if listed else {})
    return builder


def filtered(scan, kept=50, columns=("customer",), **fields):
    return ("Filter", {ROWS: kept}, {"columns": columns} | fields), scan


@covers("table_layout.no_skipping")
def test_a_selective_filter_that_skips_no_file():
    pushed = {"pushed_columns": ("customer",)}
    finding = only(reading(*filtered(delta_scan(10**7, **pushed)), listed=17))
    assert finding.title == "A filter on customer reads 16 of 17 files for 50 rows"
    assert finding.advice.endswith(f"= {100 * MB}; OPTIMIZE {NAME} ZORDER BY (customer).")
    join = ("BroadcastHashJoin", {}, {"keys": ("id",)})
    scan = iceberg_scan(10**7, **pushed)
    finding = only(reading(join, *filtered(scan, columns=("id", "customer"))))
    assert "CALL lake.system.rewrite_data_files" in finding.advice
    assert "sort_order => 'customer'" in finding.advice


@pytest.mark.parametrize(
    ("condition", "listed"),
    [
        ({}, 400),
        ({"kept": 10**6}, 16),
        ({"functions": ("contains",)}, 16),
        ({"columns": ("customer", "note")}, 16),
    ],
)
def test_filters_that_no_new_order_would_help(condition, listed):
    scan = delta_scan(10**7, pushed_columns=("customer",))
    assert causes(reading(*filtered(scan, **condition), listed=listed)) == []


@covers("table_layout.small_files")
def test_small_files_get_the_formats_own_command_unless_it_is_running():
    small = ("Scan", {FILES: 5000, SIZE: 50 * MB}, {"format": "delta", "table": NAME})
    assert only(reading(small)).advice == f"Run OPTIMIZE {NAME}."
    listed = {"number of result data files": 5000, "total data file size (bytes)": 50 * MB}
    assert only(reading(iceberg_scan(9, listed))).advice_id == "iceberg_compact"

    builder = warm()
    optimize = command(builder, "Execute OptimizeTableCommand", {})
    stage = builder.stage([5000] * 4)
    builder.query([stage], chain(stage, small), root_id=optimize)
    assert "table_layout" not in causes(builder)


def test_iceberg_does_not_count_the_files_of_a_skipped_manifest():
    skipped = {"number of skipped data files": 4}
    (use,) = table_uses(reading(iceberg_scan(9, skipped)).build())
    assert (use.files_before_skipping, use.files_after_skipping, use.skipped_share) == (
        20,
        16,
        pytest.approx(0.2),
    )
    skipped["number of skipped data manifests"] = 1
    (use,) = table_uses(reading(iceberg_scan(9, skipped)).build())
    assert (use.files_read, use.files_before_skipping) == (16, None)


@covers("table_layout.delete_files")
def test_reads_that_mostly_drop_deleted_rows():
    deletes = {"number of result delete files": 90, "number of row deletes applied": 3 * 10**7}
    finding = only(reading(iceberg_scan(10**7, deletes)))
    assert (finding.advice_id, finding.facts["deleted_share"]) == ("iceberg_apply_deletes", 0.75)
    scan = delta_scan(4 * 10**7, columns=("id", MARK))
    finding = only(reading(*filtered(scan, 10**7, (MARK,))))
    assert finding.advice == f"Run REORG TABLE {NAME} APPLY (PURGE)."
    mixed = reading(*filtered(scan, 10**7, (MARK, "id")))
    assert causes(mixed) == [] and table_uses(mixed.build())[0].deleted_rows_read is None


@covers("table_layout.slow_metadata")
def test_a_long_log_and_many_manifests():
    log = {FILES: 900, SIZE: MB, "number of partitions read": 900}
    finding = only(reading(delta_log(log)))
    assert f"ALTER TABLE delta.`{PATH}` SET TBLPROPERTIES ('delta.checkpoint" in finding.advice
    assert causes(reading(delta_log({FILES: 9, "number of partitions read": 9}))) == []

    builder = warm().wait(9000)
    stage = builder.stage([300] * 4)
    planning = {"number of scanned data manifests": 700, "total planning duration (ms)": 8000}
    builder.query([stage], chain(stage, iceberg_scan(9, planning)))
    finding = only(builder)
    assert (finding.advice_id, finding.recoverable_ms) == ("iceberg_manifests", 7200)


def test_names_are_quoted_as_sql_needs():
    assert in_sql("my-cat.db.`a.b`") == "`my-cat`.db.`a.b`"
    assert in_sql("file:/a`b") == "delta.`file:/a``b`"
    assert iceberg_call("p", "db.t") == "CALL system.p(table => 'db.t')"


def jdbc_scan(rows, fetch_ms=None):
    metrics = {ROWS: rows, "JDBC query execution time": 40}
    if fetch_ms is not None:
        metrics["JDBC remote data fetch and translation time"] = fetch_ms
    return "Scan", metrics, {"format": "jdbc", "table": "orders", "partitions": 4}


@covers("data_skew.jdbc_bounds")
@pytest.mark.parametrize(("at", "advice"), [(3, "jdbc_bounds"), (1, "jdbc_partition_column")])
def test_one_range_with_nearly_all_the_rows(at, advice):
    rows = [97 * 10**5 if n == at else 10**5 for n in range(4)]
    finding = only(reading(jdbc_scan(10**7), task_ms=[n // 500 for n in rows], input_records=rows))
    assert (finding.advice_id, finding.recoverable_ms) == (advice, 19_400 - 5000)


@covers("plan.jdbc_filter")
def test_a_filter_that_the_database_never_saw():
    assert only(reading(*filtered(jdbc_scan(10**7)))).keys == ("customer",)
    assert causes(reading(*filtered(jdbc_scan(10**7), kept=5 * 10**6))) == []


@covers("io_wait.jdbc_fetch_size")
@pytest.mark.parametrize("fetch_ms", [19_000, None])
def test_a_long_wait_for_each_row_read(fetch_ms):
    finding = only(reading(jdbc_scan(200_000, fetch_ms), cpu_ns=5 * 10**8))
    assert (finding.kind, finding.facts["waited_ms"]) == ("jdbc_fetch_size", 17_960)
    assert causes(reading(jdbc_scan(10**7, fetch_ms), cpu_ns=5 * 10**8)) == []


@covers("io_wait.jdbc_row_writes")
def test_a_long_wait_for_each_row_written():
    def writing(rows, size):
        save = ("Execute SaveIntoDataSourceCommand", {}, {})
        return reading(save, cpu_ns=5 * 10**8, output_records=rows, output_bytes=size)

    assert only(writing(5000, 0)).advice_id == "jdbc_batches"
    assert causes(writing(10**6, 0)) == causes(writing(5000, 99)) == []
