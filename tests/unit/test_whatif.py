from datetime import timedelta

import pytest
from msgspec.structs import replace

import longpole
from longpole.analysis.cost import Prices, cost_of_time, run_cost
from longpole.analysis.prices import prices_for
from longpole.analysis.simulation.whatif import predict, scaling
from longpole.clock import deadline_ms
from longpole.model.records import Operator
from longpole.store.catalog import Catalog
from tests.support.operators import plan, shuffle
from tests.support.runs import T0, RunBuilder
from tests.support.shell import longpole as command
from tests.support.shell import longpole_json

MINUTE, HOUR = 60_000, 3_600_000


def nightly(**info):
    """Two executors of 4 cores and 4 GiB: 40 minutes of tasks, 10 on the driver, 10 in one task."""
    builder = RunBuilder("nightly", executors=2, cores=4, **info)
    builder.stage([10 * MINUTE] * 32)
    builder.wait(10 * MINUTE).stage([10 * MINUTE])
    return builder


def test_cost_follows_executors_over_the_applications_own_span():
    builder = nightly()
    builder.executors[1] = replace(builder.executors[1], removed_ms=T0 + 45 * MINUTE)
    cost = run_cost(builder.wait(HOUR).build())
    assert (cost.span_ms, cost.money, cost.billing) == (2 * HOUR, None, None)
    assert (cost.executor_hours, cost.core_hours, cost.gb_hours) == (2.75, 11, 11)
    assert (cost.used_core_hours, cost.idle_core_hours) == (5.5, 5.5)


@pytest.mark.parametrize(
    ("prices", "money", "billing"),
    [
        (Prices(core_hour=0.5, gb_hour=0.25), 6, "per_executor"),
        (Prices(executor_hour=3), 6, "per_executor"),
        (Prices(cluster_hour=7), 7, "fixed_cluster"),
        (Prices(cluster_hour=1, executor_hour=3, spot_discount=0.75), 1.75, "mixed"),
        (Prices(core_hour=0), 0, "per_executor"),
    ],
)
def test_money(prices, money, billing):
    run = nightly().build()
    cost = run_cost(run, prices)
    assert (cost.money, cost.billing) == (money, billing)
    assert cost_of_time(run, 15 * MINUTE, prices).money == money / 4


def test_a_spot_discount_says_how_much_rework_it_can_bear():
    cost = run_cost(nightly().build(), Prices(executor_hour=1, spot_discount=0.75))
    assert (cost.money, cost.on_demand_money, cost.spot_break_even) == (0.5, 2, 3)


def test_what_is_unknown_has_no_price():
    run = nightly().build(executors=[])
    cost = run_cost(run, Prices(core_hour=1, gb_hour=1))
    assert (cost.core_hours, cost.gb_hours, cost.money) == (8, None, None)


def test_twice_the_executors_raises_their_bill_but_not_a_fixed_clusters():
    run = nightly().build()
    by_executor = predict(run, executors=4, prices=Prices(executor_hour=3))
    assert (by_executor.slots, by_executor.wall_clock_ms) == (16, 40 * MINUTE)
    assert (by_executor.scaling.recorded.money, by_executor.money) == pytest.approx((6, 8))
    assert predict(run, executors=4, prices=Prices(cluster_hour=6)).money == pytest.approx(4)


def test_the_curve_says_where_machines_stop_helping_and_why():
    curve = scaling(nightly().build())
    minutes = {point.executors: point.wall_clock_ms / MINUTE for point in curve.points}
    assert minutes == {1: 100, 2: 60, 4: 40, 8: 30}
    assert (curve.knee_slots, curve.floor_ms, curve.weaknesses) == (32, 30 * MINUTE, ())
    assert "8 executors" in curve.why
    assert "10 min 00 s with no stage running" in curve.why


@pytest.mark.parametrize(
    ("minutes", "executors"), [(200, 1), (60, 2), (55, 3), (39, 8), (29, None)]
)
def test_the_cheapest_size_that_meets_a_deadline(minutes, executors):
    point = scaling(nightly().build(), deadline_ms=minutes * MINUTE).deadline.point
    assert (point and point.executors) == executors


def test_a_deadline_may_be_met_more_cheaply_by_filling_the_last_wave():
    builder = RunBuilder(executors=8, cores=1)
    builder.stage([MINUTE] * 20)
    # Seven executors need three waves, 21 executor-minutes. Ten need two, and 20.
    assert predict(builder.build(), deadline_ms=3 * MINUTE).executors == 10


@pytest.mark.parametrize(
    ("info", "words"),
    [
        ({"config": {"spark.dynamicAllocation.enabled": "true"}}, "Dynamic allocation"),
        ({"end_ms": None}, "unfinished"),
        ({"cluster_manager": "local"}, "one machine"),
    ],
)
def test_weak_predictions_say_so(info, words):
    (weakness,) = scaling(nightly(**info).build()).weaknesses
    assert words in weakness


@pytest.mark.parametrize(("config", "warned"), [({}, 1), ({"spark.default.parallelism": "4"}, 0)])
def test_a_count_that_may_follow_the_cores_is_kept_and_the_range_allows_for_a_new_split(
    config, warned
):
    builder = RunBuilder(config=config)
    builder.stage([MINUTE] * 4, stage={"rdd_kinds": ("ParallelCollectionRDD",)})
    answer = predict(builder.build(), 16)
    assert sum("anew" in text for text in answer.scaling.weaknesses) == warned
    assert answer.wall_clock_ms == MINUTE and (answer.low_ms < MINUTE / 4) == warned


def two_task_scan(files, format="csv", megabytes=100, times=(MINUTE, MINUTE)):
    builder = RunBuilder(cores=2)
    stage = builder.stage(list(times))
    metrics = {"number of files read": files, "size of files read": megabytes << 20}
    scan = Operator(operator_id=0, name="Scan", format=format, metrics=metrics, stage_ids=(stage,))
    builder.query([stage], [scan])
    return builder.build()


@pytest.mark.parametrize(
    ("run", "slots", "seconds"),
    [
        (two_task_scan(files=1), 8, 15),
        (two_task_scan(files=1), 1, 120),
        (two_task_scan(files=1), 1000, 120 / 26),  # No split is under 4 MB.
        (two_task_scan(files=4), 8, 30),  # They may be gzipped.
        (two_task_scan(files=1, format="parquet", megabytes=250), 8, 60),
        (two_task_scan(files=1, format="parquet", times=(MINUTE, 20)), 8, 60),
    ],
)
def test_a_file_scan_is_split_anew_as_far_as_its_files_are_known_to_allow(run, slots, seconds):
    assert predict(run, slots).wall_clock_ms == pytest.approx(1000 * seconds, abs=1)


@pytest.mark.parametrize(("empty", "seconds"), [(0, 15), (196, 30)])
def test_a_shuffle_that_aqe_merged_is_split_anew_as_far_as_it_has_partitions(empty, seconds):
    builder = RunBuilder(cores=2)
    writer = builder.stage([1] * 2)
    fields = {"stage": {"parent_ids": (writer,)}, "shuffle_local_bytes": 40 << 20}
    reader = builder.stage([MINUTE] * 2, **fields)
    # No task updates the reader's metrics, so it names no stage.
    merged = {"traits": ("coalesced",), "metrics": {"number of empty partitions": empty}}
    nodes = ("AQEShuffleRead", None, merged), ("Exchange", 0, shuffle(writer, reader, 80 << 20))
    builder.query([writer, reader], plan(*nodes))
    assert predict(builder.build(), 8).wall_clock_ms == pytest.approx(1000 * seconds, rel=0.01)


def test_the_range_widens_with_distance_and_reaches_below_a_stall():
    builder = RunBuilder()
    builder.stage([1000] * 640)
    points = [predict(builder.build(), slots) for slots in (4, 8, 32)]
    assert all(p.low_ms <= p.wall_clock_ms <= p.high_ms for p in points)
    widths = [point.high_ms / point.low_ms for point in points]
    assert widths[0] == 1 < widths[1] < widths[2]
    builder.stage([1000] * 7 + [60 * MINUTE])
    assert predict(builder.build(), 8).low_ms < 2 * MINUTE


def test_real_runs_at_other_sizes_correct_the_replay_unless_they_did_other_work():
    def store(day, cores, task_ms, records=100):
        builder = RunBuilder("job", cores=cores, start_ms=T0 + day * 86_400_000)
        builder.stage([task_ms] * 64, input_records=records)
        return Catalog().save(builder.build()).run_id

    small = store(0, 4, 1000)
    store(1, 16, 4000)  # Four times the slots gained nothing.
    store(2, 64, 9000, records=900)
    answers = {slots: longpole.whatif(small, slots=slots) for slots in (8, 16, 64)}
    assert {n: a.wall_clock_ms for n, a in answers.items()} == {8: 16_000, 16: 16_000, 64: 4000}
    assert answers[8].scaling.history_slots == (16,)
    store(3, 4, 5000)
    assert longpole.whatif(small, slots=16).wall_clock_ms == 4000


def test_jobs_from_several_threads_weaken_a_prediction():
    builder = RunBuilder(config={"spark.scheduler.mode": "FAIR"})
    builder.stage([MINUTE], at=0)
    builder.stage([MINUTE], at=0)
    threads, pools = scaling(builder.build()).weaknesses
    assert "Several threads" in threads and "FAIR" in pools


def test_no_tasks_no_curve():
    assert scaling(RunBuilder().build()) is None
    with pytest.raises(longpole.LongpoleError, match="nothing to replay"):
        longpole.whatif(RunBuilder().build(), slots=4)


def test_prices_come_from_the_call_then_the_run_then_the_environment(monkeypatch):
    for name in ("CORE_HOUR", "GB_HOUR", "SPOT_DISCOUNT"):
        monkeypatch.setenv(f"LONGPOLE_PRICE_{name}", "60%" if "SPOT" in name else "3")
    config = {"spark.longpole.price.core_hour": "2", "spark.longpole.price.gb_hour": "2"}
    prices = prices_for(nightly(config=config).build(), core_hour=0, cluster_hour=None)
    assert prices == Prices(core_hour=0, gb_hour=2, spot_discount=0.6)


@pytest.mark.parametrize(
    ("text", "ms"),
    [("90s", 90_000), ("1h30m", 90 * MINUTE), ("1.5 H", 90 * MINUTE), (timedelta(hours=1), HOUR)],
)
def test_deadlines(text, ms):
    assert deadline_ms(text) == ms


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"slots": 0}, "slots must be from 1"),
        ({"executors": 10**30}, "executors must be from 1"),
        ({"slots": 2.5}, "whole number"),
        ({"slots": 2, "executors": 2}, "not both"),
        ({"deadline": "30"}, "such as 90s"),
        ({"deadline": "-5m"}, "such as 90s"),
        ({"core_hour": "cheap"}, "must be a number"),
        ({"core_hour": float("nan")}, "zero or more"),
        ({"spot_discount": 70}, "share below 1"),
    ],
)
def test_bad_requests_name_the_cause(options, cause):
    with pytest.raises(longpole.LongpoleError, match=cause):
        longpole.whatif(nightly().build(), **options)


def test_the_command(tmp_path):
    Catalog(tmp_path).save(nightly().build())
    asked = ("whatif", "nightly", "--history", tmp_path)
    answer = longpole_json(*asked, "--slots", 16, "--core-hour", 0.75)
    assert (answer["wall_clock_ms"], answer["money"]) == (40 * MINUTE, pytest.approx(8))
    assert "3 executors" in command(*asked, "--deadline", "55m").stdout
    refused = command(*asked, "--slots", 0)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
