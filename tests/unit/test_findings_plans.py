"""Work that a query need not have done."""

import pytest

from longpole.analysis.findings import diagnose
from tests.support.findings import causes, covers, only, warm
from tests.support.operators import ROWS, kinds, one_stage, plan, rows, scan, shuffle
from tests.support.runs import MB


@covers("plan.python_udf")
def test_a_python_udf_is_priced_by_its_calls():
    for count, found in ((100_000_000, ["plan"]), (1000, [])):
        assert causes(one_stage(("BatchEvalPython", None, {"metrics": {ROWS: count}}))) == found


@pytest.mark.parametrize(
    ("column", "fields", "found"),
    [
        ("id", {}, ["unpushed_filter"]),
        ("id", {"pushed_columns": ("id",)}, []),
        ("day", {"partitions": 30}, ["unpruned_partitions"]),
    ],
)
def test_a_selective_filter_that_the_scan_did_not_take(column, fields, found):
    condition = ("Filter", None, {"columns": (column,), "metrics": {ROWS: 10}})
    assert kinds(one_stage(condition, ("Scan", 0, scan(10**9, **fields)))) == found


@pytest.mark.parametrize(("count", "found"), [(10**7, ["plan"]), (10**9, [])])
def test_text_is_a_fault_only_when_little_of_it_is_wanted(count, found):
    assert causes(one_stage(("Scan", None, scan(count, format="csv")))) == found


@pytest.mark.parametrize(("left", "found"), [(200_000, ["plan"]), (1, [])])
def test_a_cross_join_but_not_with_one_row(left, found):
    sides = [("Range", 0, {"metrics": {ROWS: count}}) for count in (left, 10**10 // left)]
    assert causes(one_stage(("BroadcastNestedLoopJoin", None, {}), *sides)) == found


def test_a_slow_condition_is_priced_by_the_pairs_share_of_the_stage():
    def saved(rows, **join):
        sides = [("Range", 0, {"metrics": {ROWS: rows}})] * 2
        found = diagnose(one_stage(("BroadcastNestedLoopJoin", None, join), *sides).build())
        return sum(finding.recoverable_ms for finding in found.findings)

    whole = saved(10**6)
    assert saved(40_000) == whole > 0
    # Too few pairs to have taken that long, but for a costly function.
    assert saved(6_000) == 0
    assert saved(6_000, functions=("levenshtein",)) == whole


@covers("small_files.read")
def test_small_files_are_counted():
    finding = only(one_stage(("Scan", None, scan(10**6, files=20_000, size=200 * MB))))
    assert finding.cause == "small_files"
    assert finding.advice == "Compact events into 2 files."


@covers("plan.undone_repartition")
def test_a_repartition_is_undone_only_if_nothing_costly_used_it():
    def run(between, **fields):
        builder = warm(cores=4)
        first, second, third = (builder.stage([20_000] * 4) for _ in range(3))
        asked = shuffle(first, second, 5000 * MB, 10**9, origin="REPARTITION_BY_NUM")
        nodes = [
            ("Exchange", None, shuffle(second, third, MB)),
            (between, 0, fields),
            ("Exchange", 1, asked),
        ]
        builder.query([first, second, third], plan(*nodes))
        return causes(builder)

    assert run("Project") == ["plan"]
    assert run("MapInPandas") == run("Project", functions=("from_json",)) == []


@pytest.mark.parametrize("name", ["Scan", "BatchScan", "PhotonScan", "GpuScan", "CometNativeScan"])
@covers("plan.row_format")
def test_a_scan_is_judged_whatever_runs_it(name):
    assert only(one_stage((name, None, scan(10**7, format="csv")))).recoverable_ms == 23_302


def test_a_v2_scan_has_its_stage_s_bytes():
    builder = warm(cores=4)
    stage = builder.stage([60_000] * 4, input_bytes=1000 * MB)
    builder.query([stage], plan(("BatchScan", None, rows(10**7, format="csv", stage_ids=(stage,)))))
    assert kinds(builder) == ["row_format"]


@pytest.mark.parametrize("fields", [{"truncated": True}, {"columns": ("c",) * 24}])
def test_a_list_of_columns_that_was_cut_short_is_not_a_few(fields):
    assert causes(one_stage(("Scan", None, scan(10**5, format="csv", **fields)))) == []


def test_scans_in_one_stage_add_up():
    def saved(*sizes):
        scans = [
            ("Scan", 0, scan(10**6, size=size * MB, format="csv", table=str(n)))
            for n, size in enumerate(sizes)
        ]
        return only(one_stage(("Union", None, {}), *scans)).recoverable_ms

    assert saved(1500, 1500, 1500) == pytest.approx(saved(4500), abs=2)


@covers("plan.unpushed_filter", "plan.unpruned_partitions", "plan.cross_join")
def test_each_fault_names_its_operator():
    for nodes in (
        [("Filter", None, rows(10, columns=("id",))), ("Scan", 0, scan(10**9))],
        [("Filter", None, rows(10, columns=("day",))), ("Scan", 0, scan(10**9, partitions=30))],
        [("Project", None, {}), ("CartesianProduct", 0, {}), *[("Range", 1, rows(10**6))] * 2],
    ):
        assert only(one_stage(*nodes)).operator_ids == (1,)


def test_unknown_operators_are_unchecked_with_their_share():
    builder = warm(cores=4)
    for name, ms in (("Frobnicate", 15_000), ("Sort", 44_800)):
        stage = builder.stage([ms] * 4)
        builder.query([stage], plan((name, None, {}), ("Range", 0, {"stage_ids": (stage,)})))
    reasons = [each.reason for each in diagnose(builder.build()).unchecked]
    assert any(
        reason.startswith("25% of task time") and "Frobnicate" in reason for reason in reasons
    )


def shuffled_join(small_mb, above="Project", **large):
    builder = warm(cores=4)
    left, right, stage = (builder.stage([ms] * 4) for ms in (30_000, 200, 30_000))
    nodes = [
        (above, None, {"keys": ("customer",)}),
        ("SortMergeJoin", 0, {"keys": ("customer",), "join_type": "Inner", "stage_ids": (stage,)}),
        ("Exchange", 1, shuffle(left, stage, 5000 * MB, 10**8, **large)),
        ("Exchange", 1, shuffle(right, stage, small_mb * MB)),
    ]
    builder.query([left, right, stage], plan(*nodes))
    return builder


@covers("plan.small_side")
def test_a_small_side_is_broadcast_only_if_the_large_shuffle_would_go():
    assert "right side" in only(shuffled_join(5)).advice
    assert causes(shuffled_join(500)) == []
    assert causes(shuffled_join(5, origin="REPARTITION_BY_COL")) == []
    assert causes(shuffled_join(5, above="Window")) == []


@pytest.mark.parametrize(
    ("other", "join", "advice_id"),
    [
        (1000, "Inner", "broadcast_other_side"),
        (1000, "LeftOuter", "shuffle_hash"),
    ],
)
@covers("plan.large_broadcast")
def test_a_large_broadcast(other, join, advice_id):
    (finding,) = broadcasting(other, join)
    assert finding.advice_id == advice_id
    assert finding.recoverable_ms == pytest.approx(20_250, rel=0.01)


def test_a_large_broadcast_may_still_be_cheaper_than_shuffling_the_other_side():
    assert broadcasting(10**10, "Inner") == []


def broadcasting(other, join):
    builder = warm(cores=4)
    built = builder.stage([1000] * 4)
    joined = builder.wait(20_000).stage([5000] * 4)
    times = {"time to collect": 1000, "time to build": 15_000, "time to broadcast": 5000}
    nodes = [
        ("BroadcastHashJoin", None, {"join_type": join, "stage_ids": (joined,)}),
        ("Range", 0, rows(other, stage_ids=(joined,))),
        ("BroadcastExchange", 0, {"metrics": times | {"data size": 900 * MB, ROWS: 10**7}}),
        ("Range", 2, rows(10**7, stage_ids=(built,))),
    ]
    builder.query([built, joined], plan(*nodes))
    return [f for f in diagnose(builder.build()).findings if f.kind == "large_broadcast"]


def exploding(out, *above):
    at = len(above)
    sides = [("Scan", at, scan(10**6, columns=(f"{p}_part", f"{p}_supplier"))) for p in ("l", "ps")]
    keys = {"keys": ("l_part",), "right_keys": ("ps_part",), "join_type": "Inner"}
    return one_stage(*above, ("SortMergeJoin", 0 if above else None, rows(out, **keys)), *sides)


@pytest.mark.parametrize(
    ("above", "advice_id", "words"),
    [
        ((), "complete_join_key", "l_supplier = ps_supplier"),
        ((("HashAggregate", None, rows(10)),), "aggregate_before_join", "by l_part"),
        (
            (("BroadcastHashJoin", None, rows(10, keys=("day",), join_type="Inner")),),
            "reorder_joins",
            "on day earlier",
        ),
    ],
)
@covers("plan.exploding_join")
def test_a_join_that_multiplies_its_rows(above, advice_id, words):
    finding = only(exploding(10**8, *above))
    assert finding.advice_id == advice_id and words in finding.advice and "100x" in finding.title


def test_a_join_with_a_unique_side_does_not_explode():
    assert causes(exploding(2 * 10**6)) == []


def branches(*counts):
    builder, nodes = warm(cores=4), [("BroadcastNestedLoopJoin", None, {})]
    stages = [builder.stage([20_000] * 4) for _ in counts]
    for stage, count in zip(stages, counts, strict=True):
        nodes.append(("HashAggregate", 0, {"traits": ("partial",), "stage_ids": (stage,)}))
        nodes.append(("Scan", len(nodes) - 1, scan(count) | {"stage_ids": (stage,)}))
    builder.query(stages, plan(*nodes))
    return builder


@covers("plan.repeated_scan")
def test_a_table_that_is_read_again_and_again():
    finding = only(branches(*[10**9] * 4))
    assert (finding.title, finding.recoverable_ms) == ("events is read 4 times", 45_000)
    assert causes(branches(10**9, 10**9)) == []
    assert causes(branches(10**9, 10**8, 10**7)) == []


@covers("plan.inferred_schema")
def test_a_schema_that_is_inferred():
    def run(name, **columns):
        builder = warm(cores=4)
        builder.stage(
            [30_000] * 4, input_bytes=100 * MB, stage={"name": f"{name} at a.py:3"}, **columns
        )
        builder.stage([30_000] * 4)
        return builder

    finding = only(run("csv"))
    assert (finding.kind, finding.recoverable_ms) == ("inferred_schema", 30_000)
    assert causes(run("count")) == causes(run("json", output_records=5)) == []


def rdd_shuffle(call, *written, out=0):
    builder = warm(cores=4, config={"spark.serializer": "Kryo", "spark.kryo.registrator": "a.B"})
    parents = tuple(
        builder.stage(
            [size // 10_000] * 4, shuffle_write_bytes=size, shuffle_write_records=size // 30
        )
        for size in written
    )
    stage = {"parent_ids": parents, "scopes": (call,)}
    builder.stage([40_000] * 4, shuffle_local_bytes=sum(written), output_bytes=out, stage=stage)
    return builder


@covers("plan.small_side", "plan.group_by_key")
def test_rdds_that_shuffle_more_than_they_need():
    assert only(rdd_shuffle("join", 200 * MB, MB)).advice_id == "broadcast_rdd"
    assert only(rdd_shuffle("groupByKey", 200 * MB)).advice_id == "reduce_by_key"
    assert causes(rdd_shuffle("join", 200 * MB, 100 * MB)) == []
    assert causes(rdd_shuffle("fullOuterJoin", 200 * MB, MB)) == []
    assert causes(rdd_shuffle("groupByKey", 200 * MB, out=150 * MB)) == []
    assert causes(rdd_shuffle("reduceByKey", 200 * MB)) == []


@pytest.mark.parametrize(
    ("folders", "key", "partitioning", "advice"),
    [
        (0, "day", "hash", "repartition(1)"),
        (30, "day", "hash", "repartition(day)"),
        (30, "?", "hash", "repartition(<the partitionBy columns>)"),
        (0, "day", "range", "coalesce(1)"),
    ],
)
@covers("small_files.write")
def test_small_files_are_merged_without_losing_a_sort(folders, key, partitioning, advice):
    builder = warm(cores=4)
    first, last = builder.stage([200] * 4), builder.stage([1000] * 200, output_records=5)
    metrics = {
        "number of written files": 200 * max(folders, 1),
        "written output": MB,
        "number of dynamic part": folders,
    }
    nodes = [
        ("Execute InsertIntoHadoopFsRelationCommand", None, {"metrics": metrics, "keys": (key,)}),
        ("Exchange", 0, shuffle(first, last, MB, partitioning=partitioning)),
    ]
    builder.query([first, last], plan(*nodes))
    assert advice in only(builder).advice


def test_a_filter_on_a_hash_has_no_plain_form():
    condition = ("Filter", None, rows(10, columns=("id",), functions=("sha2",)))
    assert causes(one_stage(condition, ("Scan", 0, scan(10**9)))) == []


@pytest.mark.parametrize(("columns", "found"), [(2, ["row_format"]), (9, [])])
def test_filtered_text_is_a_fault_only_for_very_few_columns(columns, found):
    fields = {"columns": tuple("abcdefghi"[:columns]), "pushed_columns": ("a",)}
    assert kinds(one_stage(("Scan", None, scan(10**5, format="csv", **fields)))) == found


@pytest.mark.parametrize(
    ("partitions", "small"),
    [((4, 2), "the argument of join()"), ((3, 3), None), ((), None)],
)
def test_pysparks_join_has_both_sides_in_one_stage(partitions, small):
    builder, written = warm(cores=4), [50 * MB] * 4 + [MB // 2] * 2
    union = {"name": "join at job.py:9", "union_partitions": partitions}
    writer = builder.stage(
        [20_000] * 4 + [200] * 2,
        shuffle_write_bytes=written,
        stage=union | {"rdd_kinds": ("PairwiseRDD", "PythonRDD", "UnionRDD")},
    )
    reader = {"parent_ids": (writer,), "rdd_kinds": ("PythonRDD", "ShuffledRDD")}
    builder.stage([20_000] * 4, shuffle_local_bytes=sum(written) // 4, stage=reader)
    found = [f for f in diagnose(builder.build()).findings if f.kind == "small_side"]
    assert [f"({small})" in finding.advice for finding in found] == [True] * bool(small)


@covers("plan.rdd_detour")
def test_a_detour_through_a_python_rdd():
    back = ("Scan", None, rows(10**8))
    there = only(one_stage(back, rdd_kinds=("PythonRDD", "SQLExecutionRDD")))
    assert (there.kind, there.recoverable_ms) == ("rdd_detour", 37_500)
    assert causes(one_stage(back, rdd_kinds=("PythonRDD", "ParallelCollectionRDD"))) == []


@pytest.mark.parametrize(
    ("name", "column", "kept", "found"),
    [
        ("MapInPandas", "day", 10, ["late_filter"]),
        ("MapInPandas", "day", 500, []),
        ("MapInPandas", "score", 10, []),
        ("MapInPandas", "?", 10, []),
        ("FlatMapGroupsInPandas", "id", 10, ["late_filter"]),
        ("FlatMapGroupsInPandas", "day", 10, []),
    ],
)
def test_a_filter_that_could_come_before_a_python_function(name, column, kept, found):
    step = (name, 0, rows(1000, columns=("id", "day", "?"), keys=("id",)))
    assert kinds(one_stage(("Filter", None, rows(kept, columns=(column,))), step)) == found


@covers("plan.late_filter")
def test_a_late_filter_is_priced_by_the_rows_that_it_drops():
    step = ("MapInPandas", 0, rows(1000, columns=("day",)))
    finding = only(one_stage(("Filter", None, rows(200, columns=("day",))), step))
    assert finding.recoverable_ms == 48_000 and "If the function leaves day" in finding.advice


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"spark.sql.files.maxRecordsPerFile": "500"}, "maxRecordsPerFile (now 500)"),
        ({}, "or use fewer buckets"),
    ],
)
def test_tasks_that_split_their_own_output_are_not_merged(config, advice):
    builder = warm(cores=4, config=config)
    stage = builder.stage([60_000] * 4, output_records=750_000)
    metrics = {"number of written files": 6000, "written output": MB, "number of dynamic part": 0}
    builder.query([stage], plan(("Execute InsertIntoHiveTable", None, {"metrics": metrics})))
    assert advice in only(builder).advice


def deduplicated(kept, user=("Project", {}), source=("Union", {}), **aggregate):
    builder, taken = warm(cores=4), 10**9
    first, second = builder.stage([60_000] * 4), builder.stage([60_000] * 4)
    keyed = {"keys": ("id", "day")} | aggregate
    operators = plan(
        (user[0], None, user[1]),
        ("HashAggregate", 0, rows(kept, stage_ids=(second,), **keyed)),
        ("Exchange", 1, shuffle(first, second, 9000 * MB, taken)),
        ("HashAggregate", 2, rows(taken, stage_ids=(first,), **keyed)),
        (source[0], 3, rows(taken, stage_ids=(first,), **source[1])),
    )
    builder.query([first, second], operators)
    return builder


@covers("plan.idle_distinct")
def test_a_search_for_duplicates_is_named_only_if_it_found_none_and_can_be_removed():
    advice = only(deduplicated(10**9)).advice
    assert advice.startswith("On data that has duplicates, this changes the result.")
    assert "UNION ALL" in advice
    needed = [
        deduplicated(10**9 - 1),
        deduplicated(10**9, functions=("sum",)),
        deduplicated(10**9, user=("HashAggregate", {"functions": ("count",)})),
        deduplicated(10**9, user=("HashAggregate", {"traits": ("distinct",), "keys": ("day",)})),
        deduplicated(10**9, source=("BroadcastHashJoin", {"join_type": "LeftAnti"})),
    ]
    assert list(map(kinds, needed)) == [[]] * len(needed)


@covers("plan.no_partition_filter")
@pytest.mark.parametrize("written", [[9, 0, 0, 0], [9, 0, 0, 0, 0, 0, 0, 9]])
def test_partitions_are_worth_naming_if_the_kept_rows_lie_together(written):
    def found(written, **fields):
        builder = warm(cores=4)
        stage = builder.stage([60_000] * len(written), input_records=10**8, output_records=written)
        pushed = {"filter_columns": ("id",), "pushed_columns": ("id",), "stage_ids": (stage,)}
        table = scan(10**9, partitions=30, **pushed, **fields)
        builder.query([stage], plan(("Filter", None, rows(9, columns=("id",))), ("Scan", 0, table)))
        return kinds(builder)

    assert found(written) == ["no_partition_filter"]
    assert found(written, pruning_columns=("day",)) == []
    assert found([9, 9, 0, 0]) == []


def test_text_that_is_read_for_other_columns_each_time_is_read_again():
    def found(form):
        builder = warm(cores=4)
        for n, column in enumerate("abc"):
            stage = builder.stage([60_000] * 4)
            table = scan(10**9, format=form, columns=(column,), stage_ids=(stage,))
            total = ("HashAggregate", None, {"work_id": 10 + n})
            builder.query([stage], plan(total, ("Scan", 0, table)))
        return kinds(builder)

    assert (found("csv"), found("parquet")) == (["repeated_scan"], [])


@pytest.mark.parametrize(("size", "small"), [(190_123, True), (3 * 65_536, False)])
def test_pieces_of_a_large_text_file_are_no_small_files(size, small):
    builder = warm(cores=4)
    builder.stage([300] * 400, input_bytes=size, stage={"scopes": ("textFile",)})
    assert ("small_files" in causes(builder)) == small
