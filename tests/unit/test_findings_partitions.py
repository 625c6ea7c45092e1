"""What set a stage's number of tasks, and the step that really changes it."""

import pytest

from longpole.analysis.findings import diagnose
from longpole.model import spark_defaults as conf
from tests.support.findings import causes, covers, only, warm
from tests.support.operators import kinds, plan, scan, shuffle
from tests.support.runs import MB

INITIAL = "spark.sql.adaptive.coalescePartitions.initialPartitionNum"
FILES = {"rdd_kinds": ("FileScanRDD",)}
# By origin: the stage's fields, its tasks' columns, its operator, and the query's fields.
SHUFFLED = {"shuffle_local_bytes": 100}
ORIGINS = {
    "shuffle_partitions": ({}, SHUFFLED, "Exchange", {}),
    "adaptive_coalescing": (
        {"scopes": ("AQEShuffleRead",)},
        SHUFFLED,
        "Exchange",
        {"partitions": 9000},
    ),
    "repartition": ({}, SHUFFLED, "Exchange", {"origin": "REPARTITION_BY_NUM"}),
    "single_partition": ({"scopes": ("Window",)}, SHUFFLED, "Exchange", {"partitioning": "single"}),
    "stream": ({"scopes": ("StateStoreSave",)}, SHUFFLED, "Exchange", {}),
    "coalesce": ({"scopes": ("Coalesce",)}, {}, "Range", {}),
    "range": ({}, {}, "Range", {}),
    "source": ({}, {}, "LocalTableScan", {}),
    "cache": ({"cached_rdd_ids": (4,)}, {}, "InMemoryTableScan", {}),
    "jdbc": ({}, {}, "BatchScan", {"format": "jdbc"}),
    "input_splits": ({}, {"input_bytes": 100}, None, {}),
    "rdd_partitions": ({"scopes": ("partitionBy",)}, SHUFFLED, None, {}),
    "default_parallelism": ({}, SHUFFLED, None, {}),
    "file_splits": (FILES, {"input_bytes": 100}, "Scan", scan(9, 1, 100 * MB, format="csv")),
    "small_input": (FILES, {"input_bytes": 100}, "Scan", scan(9, 2, MB)),
    "row_groups": (FILES, {"input_bytes": 100}, "Scan", scan(9, 2, 100 * MB)),
    "unsplittable_file": (FILES, {"input_bytes": 100}, "Scan", scan(9, 2, 900 * MB, format="csv")),
}
NARROW_ONLY = ("single_partition", "small_input", "row_groups", "unsplittable_file")


def run_of(origin, task_ms, config=None, job=None, **columns):
    stage, read, name, fields = ORIGINS[origin]
    count = str(len(task_ms))
    counts = {conf.SHUFFLE_PARTITIONS: count, "spark.default.parallelism": count}
    builder = warm(cores=8, config=counts | (config or {}))
    writer = builder.stage([500] * 8, stage={"cached_rdd_ids": stage.get("cached_rdd_ids", ())})
    reader = builder.stage(task_ms, stage=stage, job=job, **read | columns)
    if name == "Exchange":
        fields = shuffle(writer, reader, MB, partitions=len(task_ms)) | fields
    if name:
        operators = plan((name, None, {"stage_ids": (reader,)} | fields))
        builder.query([writer, reader], operators, adaptive=True)
    return builder


def of_cause(builder, cause):
    return next(finding for finding in diagnose(builder.build()).findings if finding.cause == cause)


def narrow(origin, **options):
    return of_cause(run_of(origin, [60_000] * 2, **options), "too_few_tasks")


@pytest.mark.parametrize(
    ("origin", "advice"),
    [
        ("shuffle_partitions", f"{conf.SHUFFLE_PARTITIONS}=24 (now 2)"),
        ("adaptive_coalescing", conf.MIN_PARTITION_SIZE),
        ("repartition", "repartition(24, ...) in place of repartition(2, ...), with the same"),
        ("single_partition", "crossJoin"),
        ("stream", "new checkpoint, which loses the stream's state"),
        ("coalesce", "repartition(2) in place of coalesce(2)"),
        ("range", "numPartitions=24"),
        ("source", "repartition(24)"),
        ("cache", "repartition(24) before cache()"),
        ("jdbc", "numPartitions=8,"),
        ("input_splits", "repartition(24)"),
        ("rdd_partitions", "partitionBy() for 24"),
        ("default_parallelism", "spark.default.parallelism=24"),
        ("file_splits", f"{conf.MAX_PARTITION_BYTES}=4m"),
        ("small_input", "repartition(24)"),
        ("row_groups", "repartition(24)"),
        ("unsplittable_file", "repartition(24)"),
    ],
)
@covers(
    "too_few_tasks.shuffle_partitions",
    "too_few_tasks.adaptive_coalescing",
    "too_few_tasks.repartition",
    "too_few_tasks.single_partition",
    "too_few_tasks.stream",
    "too_few_tasks.coalesce",
    "too_few_tasks.range",
    "too_few_tasks.source",
    "too_few_tasks.cache",
    "too_few_tasks.jdbc",
    "too_few_tasks.input_splits",
    "too_few_tasks.rdd_partitions",
    "too_few_tasks.default_parallelism",
    "too_few_tasks.file_splits",
    "too_few_tasks.small_input",
    "too_few_tasks.row_groups",
    "too_few_tasks.unsplittable_file",
)
def test_too_few_tasks_says_what_set_the_count(origin, advice):
    finding = narrow(origin)
    assert finding.kind == origin and advice in finding.advice


@pytest.mark.parametrize("origin", [name for name in ORIGINS if name not in NARROW_ONLY])
@covers(
    "tiny_tasks.shuffle_partitions",
    "tiny_tasks.adaptive_coalescing",
    "tiny_tasks.repartition",
    "tiny_tasks.stream",
    "tiny_tasks.coalesce",
    "tiny_tasks.range",
    "tiny_tasks.source",
    "tiny_tasks.cache",
    "tiny_tasks.jdbc",
    "tiny_tasks.input_splits",
    "tiny_tasks.rdd_partitions",
    "tiny_tasks.default_parallelism",
    "tiny_tasks.file_splits",
)
def test_tiny_tasks_says_what_set_the_count(origin):
    finding = of_cause(run_of(origin, [10] * 8000), "tiny_tasks")
    assert finding.kind == origin and "Call repartition" not in finding.advice


def test_the_initial_number_of_partitions_overrides_the_usual_setting():
    config = {INITIAL: "2", conf.SHUFFLE_PARTITIONS: "200"}
    assert narrow("shuffle_partitions", config=config).setting.key == INITIAL


def test_no_setting_is_advised_that_a_checkpoint_pins():
    assert narrow("stream").setting is None
    assert narrow("shuffle_partitions", job={"stream_id": "s"}).setting is None


def test_a_repartition_is_priced_without_the_read_and_with_its_shuffle():
    # Each task reads for 5.3 s and writes the shuffle for 0.8 s. The rest goes to eight slots.
    finding = narrow("unsplittable_file", input_bytes=40 * MB, input_records=1_000_000)
    assert finding.advice_id == "repartition"
    assert finding.recoverable_ms == pytest.approx(60_000 - 6_200 - 2 * 55_000 / 8, rel=0.01)


@pytest.mark.parametrize("origin", ["unsplittable_file", "row_groups", "input_splits"])
def test_where_reading_is_the_cost_only_other_files_help(origin):
    finding = narrow(origin, input_bytes=800 * MB)
    assert finding.advice_id == "split_input" and finding.recoverable_ms == 45_000


@pytest.mark.parametrize(
    ("origin", "rows_each", "saved_ms"),
    [("range", 1, None), ("range", 2, 30_000), ("range", 4, 45_000), ("cache", 1, 45_000)],
)
def test_work_is_split_no_finer_than_its_rows(origin, rows_each, saved_ms):
    """A cache's records are batches, so they set no bound."""
    findings = diagnose(run_of(origin, [60_000] * 2, input_records=rows_each).build()).findings
    saved = {finding.cause: finding.recoverable_ms for finding in findings}.get("too_few_tasks")
    assert saved == (saved_ms and pytest.approx(saved_ms, rel=0.01))


@pytest.mark.parametrize(("rows_each", "saved_ms"), [(1, None), (2, 40_000), (1000, 70_000)])
def test_a_slow_task_is_spread_no_finer_than_its_rows(rows_each, saved_ms):
    run = run_of("range", [10_000] * 7 + [90_000], input_records=rows_each).build()
    saved = {finding.cause: finding.recoverable_ms for finding in diagnose(run).findings}
    assert saved.get("work_skew") == (saved_ms and pytest.approx(saved_ms, rel=0.01))


def test_cheap_rows_are_not_worth_a_shuffle():
    assert causes(run_of("source", [60_000] * 2, input_records=10**8)) == []


def test_a_file_in_two_splits_is_not_called_unsplittable():
    builder = warm(cores=4)
    builder.stage([60_000] * 2, input_bytes=35 * MB, stage=FILES)
    assert kinds(builder) == ["file_splits"]


def test_one_output_file_is_not_given_up_unannounced():
    finding = of_cause(run_of("repartition", [60_000], output_records=5), "too_few_tasks")
    assert finding.advice.startswith("If the output need not be one file")


def test_narrow_stages_side_by_side_do_not_hide_each_other():
    builder = warm(cores=9)
    start = builder.now
    for name in ("map", "filter"):
        builder.stage(
            [300_000] * 3, at=start, stage={"name": name, "rdd_kinds": ("ParallelCollectionRDD",)}
        )
    finding = only(builder)
    assert finding.stage_ids == (1, 2) and finding.recoverable_ms == pytest.approx(
        100_000, rel=0.05
    )


def test_a_coalesce_is_replaced_by_a_shuffle_of_the_rows_that_reach_it():
    finding = narrow("coalesce", input_records=10**8, output_records=10)
    assert finding.advice_id == "repartition_for_coalesce"
    assert narrow("coalesce", output_records=10**8).advice_id == "resize_coalesce"


@pytest.mark.parametrize(
    ("size", "config", "found"),
    [
        (2 * MB, {}, "too_few_tasks"),
        (80 * MB, {}, "data_skew"),
        (60 * MB, {"spark.sql.adaptive.coalescePartitions.minPartitionNum": "1"}, "too_few_tasks"),
    ],
)
def test_one_task_is_a_hot_key_if_aqe_would_have_left_more(size, config, found):
    builder = warm(cores=8, config=config)
    writer = builder.stage([500] * 8)
    merged = {"scopes": ("AQEShuffleRead",)}
    reader = builder.stage([60_000], stage=merged, shuffle_local_bytes=size)
    nodes = (
        ("FlatMapGroupsInPandas", None, {"keys": ("customer",), "stage_ids": (reader,)}),
        ("Exchange", 0, shuffle(writer, reader, size, origin="ENSURE_REQUIREMENTS")),
    )
    builder.query([writer, reader], plan(*nodes), adaptive=True)
    assert causes(builder) == [found]


@pytest.mark.parametrize(
    ("after", "writing", "advice"),
    [("Filter", 8, "remove it"), ("GlobalLimit", 8, "after it"), ("Filter", 1, "after it")],
)
def test_only_a_limit_that_dropped_no_row_is_removed(after, writing, advice):
    builder = warm(cores=8)
    writer = builder.stage([500] * 8, shuffle_write_records=[9] * writing + [0] * (8 - writing))
    reader = builder.stage([60_000], **SHUFFLED)
    single = shuffle(writer, reader, MB, partitioning="single", keys=(), partitions=1)
    nodes = (after, None, {}), ("Exchange", 0, single), ("LocalLimit", 1, {})
    builder.query([writer, reader], plan(*nodes))
    assert advice in only(builder).advice
