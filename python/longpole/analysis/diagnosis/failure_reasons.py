"""Why an attempt failed or an executor went, from what is kept of Spark's message."""

import re
from typing import NamedTuple

from longpole.analysis.memo import per_run
from longpole.model.records import Executor
from longpole.model.run import Run
from longpole.model.spark_values import is_true


class Reason(NamedTuple):
    label: str
    pattern: str | None = None  # None if the message alone cannot tell


# The first that matches wins, so causes come before their consequences.
REASONS = {
    "broadcast_memory": Reason(
        "a broadcast that was too large",
        r"memory to build and broadcast|Cannot broadcast the table|notEnoughMemoryToBuild",
    ),
    "broadcast_timeout": Reason("a broadcast that timed out", r"Could not execute broadcast"),
    "result_size": Reason("results too large for the driver", r"maxResultSize"),
    "fetch_failure": Reason(
        "shuffle files that could not be fetched", r"FetchFailed|Missing an output location"
    ),
    "container_memory": Reason(
        "containers killed for their memory",
        r"memory limits|OOMKilled|memoryOverhead|low on resource:? \[?memory"
        r"|(?:code|status):? -104\b",
    ),
    "gpu_memory": Reason(
        "a GPU out of memory",
        r"CUDA out of memory|GPU OutOfMemory|(?:torch|cupy)[\w.]{0,32}\.OutOfMemoryError",
    ),
    "native_memory": Reason(
        "a JVM out of memory other than its heap",
        r"direct (?:buffer )?memory|Metaspace|native thread",
    ),
    "heap_memory": Reason(
        "executors out of heap",
        r"OutOfMemory|GC overhead|heap space|Cannot grow BufferHolder|(?:code|status):? 52\b",
    ),
    "driver_memory": Reason("the driver out of heap"),
    "disk_full": Reason("a full disk", r"No space left|ephemeral.(?:local )?storage|DiskPressure"),
    "scale_down": Reason("executors that were scaled down", r"scale.?down|autoscal"),
    "preemption": Reason(
        "executors that were taken away",
        r"preempt|decommission|\bspot\b|evicted|\*?lost\*? node|node.{0,20}shut|was deleted",
    ),
    "killed": Reason("executors that were killed (often for memory)", r"(?:code|status):? 137\b"),
    "python_crash": Reason("Python workers that died", r"Python worker exited|\bMemoryError"),
    "executor_lost": Reason(
        "lost executors", r"ExecutorLost|heartbeat timed out|RPC client disassociated|Resubmitted"
    ),
    "error": Reason("an error in the job's own code or data"),
}
_PATTERNS = {kind: re.compile(r.pattern, re.IGNORECASE) for kind, r in REASONS.items() if r.pattern}
_ON_PURPOSE = re.compile(
    r"by driver|idle|explicit|scale.?down|autoscal|cluster termination", re.IGNORECASE
)


def reason_kind(text: str) -> str:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(text)), "error")


def was_cancelled(error: str | None) -> bool:
    return "cancel" in (error or "").lower() and reason_kind(error or "") == "error"


@per_run
def lost_executors(run: Run) -> list[Executor]:
    """Not those that were given back, nor those that went once all the work was done."""
    ends = [job.end_ms or run.info.observed_ms for job in run.jobs]
    done_ms = run.info.observed_ms if run.failed else max(ends, default=0)
    # Before Spark 3.4 a decommission does not say who asked for it.
    dynamic = is_true(run.setting("spark.dynamicAllocation.enabled"))
    unharmed = dynamic and not any(stage.tasks_failed or stage.attempt for stage in run.stages)

    def given_back(reason: str) -> bool:
        return bool(_ON_PURPOSE.search(reason)) or (unharmed and "decommission" in reason.lower())

    return [
        executor
        for executor in run.executors
        if executor.removed_ms is not None
        and executor.removed_ms <= done_ms
        and not given_back(executor.removed_reason or "")
    ]
