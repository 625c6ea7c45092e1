"""Findings about the cluster's size and its comings and goings."""

import pytest
from msgspec.structs import replace

from longpole.analysis.findings import diagnose
from longpole.analysis.summary import summarize
from longpole.analysis.timing.driver_gaps import driver_gaps
from longpole.model.records import Cache, Job, Stage
from longpole.model.samples import Sample
from tests.support.advice import advised
from tests.support.findings import causes, covers, only, warm
from tests.support.runs import MB, T0, RunBuilder

DYNAMIC = {"spark.dynamicAllocation.enabled": "true"}


@covers("sizing.spare_memory")
def test_a_heap_that_is_never_filled_is_given_back():
    builder = warm(executors=2, cores=4, config={"spark.executor.memory": "16g"})
    builder.stage([1_800_000] * 8)
    sized = {"memory_bytes": 16_384 * MB, "peak_heap_bytes": 2048 * MB}
    builder.executors = [replace(executor, **sized) for executor in builder.executors]
    finding = only(builder)
    assert (finding.cause, finding.kind, finding.recoverable_ms) == ("sizing", "spare_memory", 0)
    assert (finding.setting.value, finding.setting.previous) == ("4g", "16g")
    assert finding.recoverable_gb_hours == pytest.approx(12, rel=0.001)


@covers("sizing.too_many_executors")
def test_executors_that_short_stages_cannot_use_are_given_back():
    builder = RunBuilder(executors=512, cores=4)
    for _ in range(15):
        builder.stage([300] * 8)
    finding = only(builder)
    assert (finding.cause, finding.kind) == ("sizing", "too_many_executors")
    assert (finding.setting.key, finding.setting.value) == ("spark.executor.instances", "2")


@pytest.mark.parametrize(
    ("tasks", "idle_ms", "told"),
    [
        (4, 5_000, ["too_many_executors", "idle_executors"]),
        (128, 60_000, ["idle_executors"]),
    ],
)
def test_idle_time_hides_a_smaller_cluster_only_if_it_frees_more(tasks, idle_ms, told):
    builder = RunBuilder(executors=64, cores=4)
    for _ in range(20):
        builder.stage([400] * tasks)
    builder.wait(idle_ms)
    assert [f.kind for f in diagnose(builder.build()).findings if f.cause == "sizing"] == told


@pytest.mark.parametrize(
    ("config", "reason", "noted_ms", "kind", "advice"),
    [
        (DYNAMIC, "Executor killed by driver.", 60_000, "released_executors", "minExecutors=1"),
        # Spark may note a release well after the executor stopped taking tasks.
        (DYNAMIC, "Executor killed by driver.", 100_000, "released_executors", "minExecutors=1"),
        ({}, "worker lost", 60_000, "lost_executors", "why they were lost"),
    ],
)
@covers("executor_wait.released_executors", "executor_wait.lost_executors")
def test_a_wait_for_a_replacement_says_why_the_first_went(config, reason, noted_ms, kind, advice):
    builder = RunBuilder(cores=4, config=config)
    builder.stage([60_000] * 4)
    pending = {"job": {"start_ms": T0 + 60_000}, "stage": {"submitted_ms": T0 + 60_000}}
    builder.stage([60_000] * 4, at=120_000, executor_id="1", **pending)
    (first,) = builder.executors
    builder.executors = [
        replace(first, removed_ms=T0 + noted_ms, removed_reason=reason),
        replace(first, executor_id="1", added_ms=T0 + 120_000),
    ]
    finding = only(builder)
    assert (finding.cause, finding.kind, finding.recoverable_ms) == ("executor_wait", kind, 60_000)
    assert advice in finding.advice


@pytest.mark.parametrize(("scope", "blamed"), [("Window", True), ("Sort", False)])
def test_a_setting_that_forces_an_operator_to_spill_is_named_where_that_runs(scope, blamed):
    key = "spark.sql.windowExec.buffer.spill.threshold"
    builder = warm(config={key: "2000"})
    builder.stage([60_000] * 4, stage={"scopes": (scope,)}, disk_spill_bytes=2000 * MB)
    finding = only(builder)
    assert (finding.cause, f"Remove {key} (now 2000)" in finding.advice) == ("spill", blamed)


@covers("serialization.unregistered_kryo")
def test_kryo_that_writes_class_names_is_told_to_register_them():
    builder = warm(config={"spark.serializer": "org.apache.spark.serializer.KryoSerializer"})
    shuffled = {"shuffle_write_records": 10**8, "shuffle_write_bytes": 4 * 10**9}
    builder.stage([60_000] * 4, stage={"rdd_kinds": ("ShuffledRDD",)}, **shuffled)
    finding = only(builder)
    assert (finding.cause, finding.kind) == ("serialization", "unregistered_kryo")
    assert "spark.kryo.classesToRegister" in finding.advice


def test_a_lower_upper_bound_brings_down_every_count_above_it():
    bounds = {"spark.dynamicAllocation.minExecutors": "100", "spark.executor.instances": "512"}
    builder = RunBuilder(executors=512, cores=4, config=DYNAMIC | bounds)
    for _ in range(15):
        builder.stage([300] * 8)
    assert advised(only(builder)) == dict.fromkeys(
        ("spark.dynamicAllocation.maxExecutors", *bounds), "2"
    )


@pytest.mark.parametrize(
    ("version", "config", "also"),
    [
        ("3.3.0", {}, {"spark.dynamicAllocation.shuffleTracking.enabled": "true"}),
        ("2.4.8", {"spark.shuffle.service.enabled": "true"}, {}),
        ("2.4.8", {}, None),
    ],
)
def test_dynamic_allocation_comes_with_a_bound_and_a_way_to_keep_shuffles(version, config, also):
    builder = warm(executors=10, app_name="Spark shell", spark_version=version, config=config)
    builder.wait(3_600_000).stage([60_000] * 40)
    bounded = DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "10"}
    assert advised(only(builder)) == ({} if also is None else bounded | also)


def test_a_smaller_heap_keeps_the_overhead_that_python_had():
    config = {"spark.executor.memory": "16g", "spark.yarn.executor.memoryOverheadFactor": "0.1875"}
    builder = warm(executors=2, cluster_manager="yarn", config=config)
    builder.stage([1_800_000] * 8)
    sized = {"memory_bytes": 16_384 * MB, "peak_heap_bytes": 2048 * MB}
    builder.executors = [replace(executor, **sized) for executor in builder.executors]
    wanted = {"spark.executor.memory": "4g", "spark.executor.memoryOverhead": "3g"}
    assert advised(only(builder)) == wanted


@covers("executor_wait.ramp_up", "executor_wait.slow_start")
@pytest.mark.parametrize(
    ("config", "kind", "initial"),
    [
        (DYNAMIC, "ramp_up", "3"),
        (DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "2"}, "ramp_up", "2"),
        ({}, "slow_start", None),
    ],
)
def test_late_executors_are_asked_for_at_the_start_within_the_bound(config, kind, initial):
    builder = RunBuilder(executors=3, config=config)
    builder.executors = [replace(e, added_ms=T0 + 120_000) for e in builder.executors]
    builder.stage([10_000] * 12, at=120_000, job={"start_ms": T0}, stage={"submitted_ms": T0})
    finding = only(builder)
    assert (finding.kind, finding.setting and finding.setting.value) == (kind, initial)


@covers("executor_wait.no_executor")
def test_a_job_that_never_had_an_executor_is_not_the_drivers_fault():
    builder = RunBuilder(executors=0, cluster_manager="yarn").wait(720_000)
    ended = {"status": "failed", "error": "Job 0 cancelled because SparkContext was shut down"}
    builder.jobs = [Job(job_id=0, start_ms=T0, end_ms=T0 + 720_000, stage_ids=(0,), **ended)]
    times = {"submitted_ms": T0, "completed_ms": T0 + 720_000}
    builder.stages = [Stage(stage_id=0, job_id=0, num_tasks=2, **times, **ended)]
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms, finding.fatal) == ("no_executor", 720_000, True)
    assert finding.facts["executor_bytes"] == (1024 + 384) * MB


@covers("executor_wait.slots_held")
def test_a_block_that_waits_with_executors_present_is_behind_another_job():
    builder = RunBuilder(parent_run_id="application")
    builder.stage([500] * 4, at=54_000, job={"start_ms": T0}, stage={"submitted_ms": T0})
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms) == ("slots_held", 54_000)


@pytest.mark.parametrize(("tasks_ms", "kind"), [(60_000, "slots_held"), (6000, "scheduling")])
def test_tasks_that_outlast_their_cancelled_job_hold_up_the_next(tasks_ms, kind):
    builder, cancelled = RunBuilder(), {"status": "failed", "error": "Job 0 cancelled"}
    builder.stage(
        [tasks_ms] * 4,
        reason="TaskKilled",
        job=cancelled | {"end_ms": T0 + 6000},
        stage=cancelled | {"completed_ms": T0 + 6000},
    )
    waiting = {"job": {"start_ms": T0 + 6000}, "stage": {"submitted_ms": T0 + 6000}}
    builder.stage([500] * 4, at=60_000, **waiting)
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms) == (kind, 54_000)


def collecting(config, peak_mb=None, **columns):
    builder = warm(config={"spark.executor.memory": "4g"} | config)
    builder.stage([60_000] * 4, gc_ms=20_000, **columns)
    peak = peak_mb and peak_mb * MB
    builder.executors = [replace(e, peak_heap_bytes=peak) for e in builder.executors]
    return builder


OPTIONS, PLATFORMS = "spark.executor.extraJavaOptions", "spark.executor.defaultJavaOptions"
DOUBLED = {"spark.executor.memory": "8g"}


@covers("gc.pauses")
@pytest.mark.parametrize(
    ("config", "peak_mb", "advice", "settings"),
    [
        ({}, 3900, "spark.executor.memory", DOUBLED),
        ({"spark.executor.memory": str(4 << 30)}, 3900, "spark.executor.memory", DOUBLED),
        ({"spark.emr.default.executor.memory": "4096M"}, 3900, "larger_nodes", {}),
        ({}, 500, "fewer_collections", {}),
        ({}, None, "fewer_collections", {}),
        ({OPTIONS: "-Xss4m -XX:+UseParallelGC"}, 3900, "g1", {OPTIONS: "-Xss4m -XX:+UseG1GC"}),
        ({OPTIONS: "-Dx=*********(redacted) -XX:+UseSerialGC"}, 3900, "g1", {}),
        ({PLATFORMS: "-XX:+UseParallelGC"}, 3900, "spark.executor.memory", DOUBLED),
    ],
)
def test_gc_advice_starts_from_the_heap_and_the_runs_settings(config, peak_mb, advice, settings):
    finding = only(collecting(config, peak_mb))
    # The 40 s of real work keeps its usual 5%.
    assert (finding.cause, finding.recoverable_ms) == ("gc", 18_000)
    assert (finding.advice_id, advised(finding)) == (advice, settings)


@pytest.mark.parametrize(
    ("young_ms", "full_ms", "advice", "saved_ms"),
    [(4000, 16_000, "spark.executor.memory", 9600), (16_000, 4000, "hold_fewer_objects", 18_000)],
)
def test_a_larger_heap_is_worth_only_its_full_collections(young_ms, full_ms, advice, saved_ms):
    builder = collecting({}, 3900)
    sampled = {"young_gc_ms": young_ms, "full_gc_ms": full_ms}
    builder.executors = [replace(e, **sampled) for e in builder.executors]
    finding = only(builder)
    assert (finding.advice_id, finding.recoverable_ms) == (advice, saved_ms)


def test_objects_cached_in_a_full_heap_are_named():
    run = collecting({}, 3900, stage={"cached_rdd_ids": (7,)}).build(
        caches=[Cache(rdd_id=7, level="MEMORY_ONLY")]
    )
    (finding,) = (finding for finding in diagnose(run).findings if finding.cause == "gc")
    assert "RDD 7 is cached as objects" in finding.evidence
    assert finding.advice_id == "spark.executor.memory"


def test_a_sampled_call_for_a_collection_is_named_however_full_the_heap():
    stack = "org.apache.spark.scheduler.Task.run;java.lang.System.gc;java.lang.Runtime.gc"
    sample = Sample(stage_id=1, runtime="jvm", stack=stack, count=5, time_ms=500)
    (finding,) = diagnose(collecting({}, 3900).build(samples=[sample])).findings
    assert finding.advice_id == "no_explicit_gc"


@pytest.mark.parametrize(("version", "run_ms"), [("3.5.3", 60_000), ("4.0.0", 240_000)])
def test_shares_are_of_the_time_that_tasks_ran_whatever_their_cpus(version, run_ms):
    builder = RunBuilder(cores=16, spark_version=version)
    builder.stage(
        [run_ms] * 4, finish_ms=T0 + 60_000, gc_ms=20_000, cpu_ns=30 * 10**9, stage={"task_cpus": 4}
    )
    assert only(builder).facts["gc_share"] == pytest.approx(1 / 3)
    row = summarize(builder.build())
    assert (row.gc_share, row.cpu_share) == pytest.approx((1 / 3, 3 / 4))


@covers("io_wait.fetch")
def test_fetch_wait_never_advises_what_is_set_nor_a_service_that_may_not_exist():
    builder = warm(cluster_manager="kubernetes", config={"spark.io.compression.codec": "zstd"})
    builder.stage([60_000] * 4, fetch_wait_ms=33_000)
    finding = only(builder)
    assert (finding.cause, finding.recoverable_ms, finding.setting) == ("io_wait", 30_000, None)


@covers("io_wait.shuffle_write")
@pytest.mark.parametrize(
    ("cores", "key"), [(1, "spark.shuffle.file.buffer"), (4, "spark.io.compression.codec")]
)
def test_larger_shuffle_buffers_are_advised_only_where_they_fit(cores, key):
    builder = warm(cores=cores)
    builder.stage([60_000] * cores, shuffle_write_ns=33 * 10**9)
    finding = only(builder)
    assert (finding.recoverable_ms, finding.setting.key) == (30_000, key)


@covers("io_wait.storage")
def test_waiting_on_storage_is_halved_by_twice_the_requests():
    builder = warm()
    builder.stage([60_000] * 4, cpu_ns=10**10, input_bytes=100 * MB)
    finding = only(builder)
    assert (finding.kind, finding.recoverable_ms) == ("storage", 25_000)
    assert "at least 8 tasks" in finding.advice


@covers("serialization.java_serializer")
def test_java_serialization_is_priced_by_its_records():
    builder = warm()
    builder.stage(
        [60_000] * 4, shuffle_read_records=18_000_000, stage={"rdd_kinds": ("ShuffledRDD",)}
    )
    finding = only(builder)
    # 800 ns a record, in tasks that had 90% of a core.
    assert (finding.setting.key, finding.recoverable_ms) == ("spark.serializer", 16_000)


@covers("serialization.closure")
def test_a_closure_is_large_if_tasks_of_later_waves_are_slow_to_unpack_it():
    def unpacking(cpu_ms):
        builder = warm()
        builder.stage([1000] * 80, deserialize_ms=500, deserialize_cpu_ns=cpu_ms * 10**6)
        return builder

    finding = only(unpacking(400))
    assert (finding.kind, finding.recoverable_ms) == ("closure", 9000)
    assert causes(unpacking(2)) == []


@pytest.mark.parametrize(("reader", "found"), [("CoGroupedRDD", 1), ("ShuffledRowRDD", 0)])
def test_rdd_code_under_a_query_is_serialized_too(reader, found):
    builder = warm()
    writer = builder.stage([60_000] * 4, shuffle_write_records=18_000_000)
    joined = builder.stage([1000] * 4, stage={"rdd_kinds": (reader,), "parent_ids": (writer,)})
    builder.query([writer, joined])
    assert causes(builder).count("serialization") == found


@pytest.mark.parametrize(("block_bytes", "wanted"), [(8192, "25"), (1024, "12"), (40_000, None)])
def test_small_blocks_are_answered_with_a_count_that_keeps_the_slots_busy(block_bytes, wanted):
    builder = warm()
    fetched = {"shuffle_remote_blocks": 100, "shuffle_remote_bytes": 100 * block_bytes}
    reducer = {"rdd_kinds": ("ShuffledRowRDD",)}
    builder.stage([2_000] * 200, fetch_wait_ms=1_000, stage=reducer, **fetched)
    assert advised(only(builder)).get("spark.sql.shuffle.partitions") == wanted


@pytest.mark.parametrize(
    ("first", "arrival_ms", "kind"),
    [(True, 0, "executor_wait"), (False, 19_800, "executor_wait"), (False, 9_000, "scheduling")],
)
def test_executors_that_are_listed_but_take_no_task_are_waited_for(first, arrival_ms, kind):
    builder = RunBuilder(executors=2)
    if not first:
        builder.stage([1_000])
    builder.executors[1] = replace(builder.executors[1], added_ms=T0 + arrival_ms)
    ready = T0 + builder.now
    builder.stage([1_000], at=20_000, job={"start_ms": ready}, stage={"submitted_ms": ready})
    gaps = driver_gaps(builder.build())
    assert [(gap.kind, gap.start_ms, gap.end_ms) for gap in gaps] == [(kind, ready, T0 + 20_000)]


@covers("executor_wait.not_ready")
def test_executors_that_are_there_in_time_are_not_asked_for_sooner():
    builder = RunBuilder(executors=2)
    builder.stage([9_000] * 8, at=20_000, job={"start_ms": T0}, stage={"submitted_ms": T0})
    finding = only(builder)
    assert (finding.advice_id, finding.recoverable_ms) == ("read_start_up_log", 20_000)
