"""Work that is repeated, and caches that are of no use."""

import pytest

from longpole.analysis.findings import diagnose
from longpole.model.records import Cache
from tests.support.findings import causes, covers, only, warm
from tests.support.operators import kinds, one_stage, plan, rows, scan, shuffle
from tests.support.runs import MB


def test_the_same_query_run_again_is_taken_to_be_meant():
    assert causes(one_stage(("MapInPandas", None, {}), times=3)) == []


@covers("caching.recomputed")
def test_the_same_costly_step_in_three_queries():
    builder = warm(cores=4)
    for work_id in (11, 12, 13):
        stage = builder.stage([60_000] * 4)
        nodes = ("Sort", None, {"work_id": work_id}), ("MapInPandas", 0, {"stage_ids": (stage,)})
        builder.query([stage], plan(*nodes))
    finding = only(builder)
    assert (finding.cause, finding.kind) == ("caching", "recomputed")
    assert finding.recoverable_ms == pytest.approx(120_000, rel=0.06)


def test_a_columnar_scan_is_not_worth_caching():
    assert causes(one_stage(("Scan", None, scan(10**9)), times=9)) == []


def joined_and_grouped(builder, columns, last, joined=10**6):
    """A shuffled scan, and then a join and an aggregation. Returns the stages and the nodes."""
    reading, joining = builder.stage([30_000] * 4), builder.stage([50_000] * 4)
    base, ran = 100 * len(builder.stages), {"stage_ids": (joining,)}
    nodes = [
        (last, None, {}),
        ("HashAggregate", 0, rows(1000, keys=("day",), **ran)),
        ("SortMergeJoin", 1, rows(joined, keys=("id",), join_type="Inner", **ran)),
        ("Exchange", 2, shuffle(reading, joining, MB)),
        ("Scan", 3, scan(10**6, columns=columns) | {"stage_ids": (reading,)}),
        ("Scan", 2, scan(50, table="days") | ran),
    ]
    nodes = [
        (name, parent, fields | {"work_id": base + at})
        for at, (name, parent, fields) in enumerate(nodes)
    ]
    builder.query([reading, joining], plan(*nodes))


def test_queries_that_differ_in_their_columns_and_last_steps_share_work():
    builder = warm(cores=4)
    for columns, last in ((("id",), "CollectLimit"), (("id", "price"), "Sort")):
        joined_and_grouped(builder, columns, last)
    finding = only(builder)
    assert (finding.kind, finding.operators) == ("recomputed", ("HashAggregate",))
    assert finding.recoverable_ms == pytest.approx(0.95 * (30_000 + 0.6 * 50_000), rel=0.01)


def test_steps_that_give_other_rows_are_other_work():
    builder = warm(cores=4)
    for joined in (10**6, 10**6 - 1):
        joined_and_grouped(builder, ("id",), "Sort", joined)
    assert causes(builder) == []


@pytest.mark.parametrize(("size", "level"), [(MB, "MEMORY_AND_DISK"), (500 * MB, "DISK_ONLY")])
def test_an_rdd_that_one_query_computes_three_times(size, level):
    builder = warm(cores=4)
    stages = [
        builder.stage([60_000] * 4, input_bytes=size, stage={"rdd_ids": (0, 1, own)})
        for own in (7, 8, 9)
    ]
    builder.query(stages, plan(("Sort", None, {})))
    finding = only(builder)
    assert finding.facts["times"] == 3 and level in finding.advice


@pytest.mark.parametrize(
    ("step", "partitioning", "advice"),
    [
        ("MapInPandas", "range", ["cache_before_sort"]),
        ("SortMergeJoin", "range", []),
        ("MapInPandas", "hash", []),
    ],
)
def test_stages_of_a_plan_that_share_an_rdd(step, partitioning, advice):
    builder = warm(cores=4)
    ran = tuple(builder.stage([60_000] * 4, stage={"rdd_ids": (0, 1, own)}) for own in (7, 8))
    exchange = shuffle(ran[1], 9, MB, partitioning=partitioning)
    builder.query(ran, plan(("Exchange", None, exchange), (step, 0, {"stage_ids": ran})))
    assert [finding.advice_id for finding in diagnose(builder.build()).findings] == advice


@pytest.mark.parametrize(("times", "found"), [(1, ["read_once"]), (2, [])])
def test_a_cache_needs_a_second_reader(times, found):
    reader = ("InMemoryTableScan", None, rows(10**9))
    builder = one_stage(reader, times=times, cached_rdd_ids=(5,))
    assert kinds(builder, caches=[Cache(rdd_id=5, level="MEMORY_AND_DISK")]) == found


@covers("caching.read_once", "caching.does_not_fit")
def test_a_cache_that_does_not_fit():
    def run(level, reads):
        builder = warm(cores=4)
        for ms in (80_000, *[60_000] * reads):
            builder.stage([ms] * 4, input_records=10**8, stage={"cached_rdd_ids": (5,)})
        cache = Cache(rdd_id=5, level=level, partitions=4, cached_partitions=2, memory_bytes=MB)
        return diagnose(builder.build(caches=[cache])).findings

    (finding,) = run("MEMORY_ONLY", 2)
    # Half of the 80 s that filled it, in each of two reads.
    assert (finding.kind, finding.recoverable_ms) == ("does_not_fit", 80_000)
    assert not run("MEMORY_AND_DISK", 2)
    assert [finding.kind for finding in run("MEMORY_ONLY", 0)] == ["read_once"]


@pytest.mark.parametrize(("form", "found"), [("parquet", ["read_once"]), ("jdbc", [])])
def test_copying_columnar_files_into_a_cache_is_most_of_its_stage(form, found):
    nodes = ("InMemoryTableScan", None, rows(1000)), ("Scan", 0, scan(1000, format=form))
    builder = one_stage(*nodes, cached_rdd_ids=(5,))
    assert kinds(builder, caches=[Cache(rdd_id=5, level="MEMORY_AND_DISK")]) == found


def test_an_aggregate_whose_own_stage_is_short_is_still_the_step_to_cache():
    builder = warm(cores=4)
    for work_id, last in ((10, "CollectLimit"), (20, "Sort")):
        reading, merging = builder.stage([30_000] * 4), builder.stage([20] * 4)
        nodes = [
            (last, None, {"work_id": work_id}),
            ("HashAggregate", 0, rows(9, keys=("day",), stage_ids=(merging,))),
            ("Exchange", 1, shuffle(reading, merging, MB, work_id=work_id + 1)),
            ("Scan", 2, scan(10**9) | {"stage_ids": (reading,)}),
        ]
        builder.query([reading, merging], plan(*nodes))
    assert only(builder).recoverable_ms == pytest.approx(0.95 * 30_000, abs=2)


@pytest.mark.parametrize(
    ("own_rdds", "found"),
    [((3, 4, 5, 6, 7), ["recomputed"]), ((3, 4, 5), []), ((3, 3, 3, 3, 3), [])],
)
def test_rounds_of_an_algorithm_are_no_poll(own_rdds, found):
    builder = warm(cores=4)
    for own in own_rdds:
        fields = {"stage": {"rdd_ids": (0, 1, own)}, "job": {"call_site": "reduce at fit.py:9"}}
        builder.stage([20_000] * 4, input_bytes=MB, **fields)
    assert kinds(builder) == found


@pytest.mark.parametrize(("keys", "advice"), [((), ["one_pass"]), (("day",), [])])
def test_a_join_that_is_too_large_to_cache_is_totalled_in_one_pass(keys, advice):
    builder = warm(cores=4)
    for n in range(4):
        ran = {"stage_ids": (builder.stage([60_000] * 4),)}
        operators = plan(
            ("HashAggregate", None, rows(n, keys=keys, work_id=10 + n, **ran)),
            ("BroadcastHashJoin", 0, rows(10**9, keys=("id",), join_type="Inner", **ran)),
            ("Scan", 1, scan(10**9) | ran),
            ("Scan", 1, scan(50, table="days")),
        )
        builder.query(ran["stage_ids"], operators)
    assert [finding.advice_id for finding in diagnose(builder.build()).findings] == advice


@pytest.mark.parametrize(("inputs", "found"), [("aaa", ["recomputed"]), ("abc", [])])
def test_a_costly_generator_is_the_same_work_only_on_the_same_column(inputs, found):
    builder = warm(cores=4)
    for n, column in enumerate(inputs):
        ran = {"stage_ids": (builder.stage([60_000] * 4),)}
        parsing = rows(10**6, columns=(column,), functions=("inline", "from_json"), **ran)
        nodes = ("Sort", None, {"work_id": 10 + n}), ("Generate", 0, parsing)
        builder.query(ran["stage_ids"], plan(*nodes, ("Scan", 1, scan(10**6) | ran)))
    assert kinds(builder) == found
