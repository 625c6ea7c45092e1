"""Failures: their reason, what they are tied to, and a step that would get the job through."""

import pytest
from msgspec.structs import replace

from longpole.analysis.diagnosis.failure_reasons import lost_executors
from longpole.analysis.findings import diagnose
from longpole.events.cluster import Executors
from longpole.events.schema import ExecutorAdded, ExecutorInfo
from longpole.model.records import Operator, StreamEnd
from longpole.redaction.redactor import Redactor
from tests.support.findings import causes, covers, only, warm
from tests.support.runs import MB, T0

OUT_OF_HEAP = "java.lang.OutOfMemoryError: Java heap space"
POD = (
    "ExecutorLostFailure (executor 3 exited caused by one of the running tasks) Reason: \n"
    "The executor with id 3 exited with exit code 137(SIGKILL, possible container OOM).\n\n"
    "The API gave the following "
)
EVICTED = POD + "brief reason: Evicted\nThe API gave the following message: "
OVERHEAD = "spark.executor.memoryOverhead"


def retried(error, **info):
    builder = warm(**info)
    builder.stage(
        [30_000] * 5,
        partition_index=[0, 1, 2, 3, 0],
        task_attempt=[0, 0, 0, 0, 1],
        reason=["ExceptionFailure"] + ["Success"] * 4,
        error=[error] + [None] * 4,
    )
    return builder


@covers(
    "failures.heap_memory",
    "failures.native_memory",
    "failures.gpu_memory",
    "failures.container_memory",
    "failures.preemption",
    "failures.scale_down",
    "failures.fetch_failure",
    "failures.killed",
    "failures.python_crash",
    "failures.disk_full",
    "failures.executor_lost",
    "failures.error",
)
@pytest.mark.parametrize("kept", [str, Redactor().error], ids=["whole", "as stored"])
@pytest.mark.parametrize(
    ("error", "kind", "advice"),
    [
        (OUT_OF_HEAP, "heap_memory", "spark.executor.memory"),
        ("java.lang.OutOfMemoryError: Direct buffer memory", "native_memory", "native_memory"),
        ("torch.OutOfMemoryError: CUDA out of memory.", "gpu_memory", "hold_less_on_the_gpu"),
        ("rapids.jni.GpuRetryOOM: GPU OutOfMemory", "gpu_memory", "hold_less_on_the_gpu"),
        ("Container killed by YARN for exceeding memory limits", "container_memory", OVERHEAD),
        (
            POD + "container statuses:\n\t termination reason: OOMKilled",
            "container_memory",
            OVERHEAD,
        ),
        (EVICTED + "The node was low on resource: memory.", "container_memory", OVERHEAD),
        (EVICTED + "The node was low on resource: ephemeral-storage.", "disk_full", "more_disk"),
        (EVICTED + "The node is being drained.", "preemption", "spark.decommission.enabled"),
        ("Executor decommission: spark scale down", "scale_down", "spark.decommission.enabled"),
        ("FetchFailedException: Connection reset", "fetch_failure", "spark.shuffle.io.maxRetries"),
        ("Command exited with code 137", "killed", "find_the_killer"),
        ("Python worker exited unexpectedly (crashed)", "python_crash", OVERHEAD),
        ("Executor heartbeat timed out after 120000 ms", "executor_lost", "read_executor_log"),
        ("ValueError: no such rate", "error", "fix_the_error"),
    ],
)
def test_each_failure_has_its_own_step(error, kind, advice, kept):
    finding = only(retried(kept(error), cluster_manager="kubernetes"))
    assert (finding.cause, finding.kind, finding.recoverable_ms) == ("failures", kind, 30_000)
    assert (finding.advice_id, finding.fatal) == (advice, False)
    assert [task.role for task in finding.tasks] == ["failed", "retry"]


def test_yarn_gives_no_notice_of_preemption_so_decommissioning_is_not_advised():
    assert only(retried("Container was preempted", cluster_manager="yarn")).setting is None


@pytest.mark.parametrize(
    ("config", "previous", "value", "beside_the_heap_mb"),
    [
        (
            {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "15g"},
            "819m",
            "1638m",
            819 + 15_360,
        ),
        ({"spark.emr.default.executor.memory": "18g"}, "1536m", "3g", 1536),
        ({"spark.executor.pyspark.memory": "2g"}, "819m", "1638m", 819 + 2048),
        ({"spark.yarn.executor.memoryOverheadFactor": "0.1875"}, "1536m", "3g", 1536),
        ({"spark.executor.memory": str(8 << 30), OVERHEAD: "512"}, "512", "1g", 512),
    ],
)
def test_the_overhead_is_what_spark_asked_for(config, previous, value, beside_the_heap_mb):
    config = {"spark.master": "yarn", "spark.executor.memory": "8g"} | config
    setting = only(
        retried("exceeding memory limits", cluster_manager="yarn", config=config)
    ).setting
    assert (setting.previous, setting.value) == (previous, value)

    executors = Executors(Redactor())
    executors.add(ExecutorAdded(timestamp=T0, executor_id="1", executor_info=ExecutorInfo()))
    (executor,) = executors.snapshot(config)
    assert (executor.memory_bytes, executor.overhead_bytes) == (8192 * MB, beside_the_heap_mb * MB)


@pytest.mark.parametrize(
    ("reason", "removed_ms", "lost"),
    [
        ("Executor decommission: spark scale down", 5000, False),
        ("Executor killed by driver.", 5000, False),
        ("Command exited with code 143", 20_000, False),  # once all the work was done
        ("Command exited with code 143", 5000, True),
        ("Executor decommission: spot interruption", 5000, True),
    ],
)
def test_only_an_executor_that_was_still_wanted_is_lost(reason, removed_ms, lost):
    builder = warm(executors=2)
    builder.stage([10_000] * 4)
    gone = {"removed_ms": T0 + removed_ms, "removed_reason": Redactor().error(reason)}
    builder.executors[1] = replace(builder.executors[1], **gone)
    assert bool(lost_executors(builder.wait(20_000).build())) == lost


def plan(*nodes):
    """A chain of operators, the root first."""
    return [
        Operator(operator_id=n, parent_id=n - 1 if n else None, **node)
        for n, node in enumerate(nodes)
    ]


def broadcast_join(join="BroadcastHashJoin", **metrics):
    rows = {"name": "Scan", "table": "clicks", "metrics": {"number of output rows": 6_000_000}}
    return plan({"name": join}, {"name": "BroadcastExchange", "metrics": metrics}, rows)


def died(operators, error=OUT_OF_HEAP, **stage):
    builder, failed = warm(), {"status": "failed", "error": error}
    stage_id = builder.stage(
        [200] * 4, reason="ExceptionFailure", error=error, job=failed, stage=failed | stage
    )
    if operators:
        builder.query([stage_id], operators, error=error)
    return only(builder)


GATHERING = {"name": "ObjectHashAggregate", "traits": ("collect_list",), "keys": ("user",)}


@pytest.mark.parametrize(
    ("operators", "error", "stage", "culprit", "advice"),
    [
        (
            plan(GATHERING),
            OUT_OF_HEAP,
            {"scopes": (GATHERING["name"],)},
            "collect_list",
            "no_whole_groups",
        ),
        (plan(GATHERING), OUT_OF_HEAP, {"scopes": ("Sort",)}, None, "spark.executor.memory"),
        (
            (),
            OUT_OF_HEAP,
            {"scopes": ("groupByKey",), "parent_ids": (0,)},
            "groupByKey",
            "no_whole_groups",
        ),
        (broadcast_join(**{"data size": 900 * MB}), OUT_OF_HEAP, {}, "a broadcast", "no_broadcast"),
        (broadcast_join(**{"data size": MB}), OUT_OF_HEAP, {}, None, "spark.executor.memory"),
        (
            plan({"name": "ShuffledHashJoin"}),
            f"{OUT_OF_HEAP} in UnsafeHashedRelation",
            {},
            "ShuffledHashJoin",
            "merge_join",
        ),
    ],
)
def test_out_of_memory_is_tied_to_its_operator(operators, error, stage, culprit, advice):
    finding = died(operators, error, **stage)
    assert (finding.kind, finding.fatal) == ("heap_memory", True)
    assert (finding.facts["culprit"], finding.advice_id) == (culprit, advice)


def test_in_local_mode_a_full_heap_ends_the_run_before_its_job_can_fail():
    builder = warm(cluster_manager="local")
    builder.stage([60_000] * 4)
    stopped = {"status": "failed", "error": "Job 2 cancelled because SparkContext was shut down"}
    builder.stage([200], reason="ExceptionFailure", error=OUT_OF_HEAP, job=stopped, stage=stopped)
    finding = only(builder)
    assert (finding.fatal, finding.setting.key) == (True, "spark.driver.memory")


def test_results_that_were_for_a_broadcast_are_not_called_a_collect():
    finding = died(broadcast_join(), "bigger than spark.driver.maxResultSize")
    assert (finding.kind, finding.advice_id) == ("broadcast_memory", "no_broadcast")


@covers("failures.broadcast_memory", "failures.driver_memory", "failures.result_size")
@pytest.mark.parametrize(
    ("operators", "error", "kind", "advice"),
    [
        (
            broadcast_join(),
            "Not enough memory to build and broadcast",
            "broadcast_memory",
            "no_broadcast",
        ),
        (broadcast_join(), OUT_OF_HEAP, "broadcast_memory", "no_broadcast"),
        (
            broadcast_join("BroadcastNestedLoopJoin"),
            OUT_OF_HEAP,
            "broadcast_memory",
            "smaller_broadcast",
        ),
        (
            broadcast_join(**{"time to build": 9}),
            OUT_OF_HEAP,
            "driver_memory",
            "spark.driver.memory",
        ),
        (
            plan({"name": "Range"}),
            "bigger than spark.driver.maxResultSize",
            "result_size",
            "collect_less",
        ),
    ],
)
def test_a_query_can_fail_after_its_jobs_have_succeeded(operators, error, kind, advice):
    builder = warm()
    builder.stage([60_000] * 4)
    builder.query([builder.stage([200] * 4)], operators, error=error)
    finding = only(builder)
    assert (finding.kind, finding.advice_id, finding.fatal) == (kind, advice, True)
    assert ("clicks, of 6.00M rows" in finding.evidence) == (kind == "broadcast_memory")


@covers("failures.broadcast_timeout")
@pytest.mark.parametrize(("timeout", "advised"), [("300", "600"), ("10min", "1200"), ("1", "600")])
def test_a_broadcast_is_given_more_time_whatever_the_unit(timeout, advised):
    builder, cancelled = warm(), {"status": "failed", "error": "Job 1 cancelled"}
    stage_id = builder.stage([300_000] * 4, reason="TaskKilled", job=cancelled, stage=cancelled)
    config = {"spark.sql.broadcastTimeout": timeout}
    builder.query([stage_id], error="Could not execute broadcast in 300 secs.", config=config)
    finding = only(builder)
    assert (finding.setting.value, finding.recoverable_ms) == (advised, 300_000)


def test_what_ended_the_run_comes_first_however_quick():
    builder = warm(cores=8)
    builder.stage([60_000])
    builder.stage([200] * 8, job={"status": "failed", "error": "ValueError"})
    findings = diagnose(builder.build()).findings
    assert [finding.cause for finding in findings] == ["failures", "too_few_tasks"]


def test_a_failure_that_the_program_got_over_is_worth_only_its_time():
    builder = warm()
    builder.stage([200] * 4, job={"status": "failed", "error": "ValueError"})
    builder.stage([60_000] * 4)
    assert causes(builder) == []


@pytest.mark.parametrize(("failed", "found"), [(False, []), (True, ["failures"])])
def test_stopping_a_stream_in_mid_batch_is_no_failure(failed, found):
    builder = warm(stream_ends=(StreamEnd("clicks", T0 + 5200, failed),))
    broken = {"status": "failed", "error": "java.lang.InterruptedException"}
    builder.stage([5000] * 4, job=broken | {"stream_id": "clicks"}, stage=broken)
    assert causes(builder) == found
