"""The step that each reason for a failure calls for, and its caveat."""

from longpole.analysis.diagnosis.candidate import Advice
from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.diagnosis.memory_advice import more_heap, more_overhead
from longpole.analysis.diagnosis.spark_settings import Settings

_LEAST_TIMEOUT_S, _LEAST_RETRIES = 600, 10
_OUTSIDE_THE_HEAP = (
    "A larger heap does not help: this memory is outside it. Python shares the overhead unless"
    " spark.executor.pyspark.memory is set."
)
_HOLD_LESS = Advice(
    "hold_less_in_python",
    "Make the Python code hold less at once: smaller Arrow batches, or smaller groups if their"
    " results can be merged.",
)
_STEADY_CAPACITY = Advice(
    "steady_capacity", "Run this job on capacity that is not taken back, or in a queue of its own."
)
_PLAIN = {
    "killed": (
        Advice(
            "find_the_killer",
            "See what sent the kill: the kernel's log and the cluster manager's say.",
        ),
        "Status 137 is any SIGKILL. If it was for memory, raise the overhead.",
    ),
    "native_memory": (
        Advice(
            "native_memory",
            "Raise the limit that the error names: -XX:MaxDirectMemorySize, -XX:MaxMetaspaceSize,"
            " or the user's number of processes.",
        ),
        "The container must have room for it too, in its overhead.",
    ),
    "gpu_memory": (
        Advice(
            "hold_less_on_the_gpu",
            "Hold less on the GPU at once: use smaller batches, or run fewer tasks on each GPU.",
        ),
        "Neither a larger heap nor more overhead adds to a GPU's memory.",
    ),
    "result_size": (
        Advice(
            "collect_less", "Write the rows out, or aggregate them, in place of collecting them."
        ),
        "Raising spark.driver.maxResultSize risks the driver's heap.",
    ),
    "disk_full": (
        Advice(
            "more_disk",
            "Give spark.local.dir more room (on Kubernetes, a volume), or shuffle fewer columns.",
        ),
        "Shuffle files stay until the driver lets go of their RDD.",
    ),
    "executor_lost": (
        Advice(
            "read_executor_log", "Read the end of the lost executor's log, and fix what stopped it."
        ),
        "Memory kills and long garbage collections often look like this from the driver.",
    ),
    "error": (
        Advice("fix_the_error", "Fix the error. If a task may meet it again, handle it there."),
        "More retries only hide it, and any side effects of a task are repeated.",
    ),
}


def remedy(context: RuleContext, settings: Settings, kind: str) -> tuple[Advice, str]:
    """For every reason but those that `out_of_memory` ties to an operator."""
    if kind in ("container_memory", "python_crash"):
        return more_overhead(context) or _HOLD_LESS, _OUTSIDE_THE_HEAP
    if kind == "driver_memory":
        advice = more_heap(context, "or collect less", role="driver")
        return advice, "Rows take several times more room in memory than in their files."
    if kind == "broadcast_timeout":
        key = "spark.sql.broadcastTimeout"
        longer = settings.set(key, max(round(2 * settings.seconds(key)), _LEAST_TIMEOUT_S))
        caveat = "The time includes computing the broadcast side, and waiting for slots to do it."
        return longer or _PLAIN["error"][0], caveat
    if kind == "fetch_failure":
        key = "spark.shuffle.io.maxRetries"
        retries = max(2 * int(settings.number(key)), _LEAST_RETRIES)
        caveat = "A fetch failure is a symptom: look at the host that should have served the files."
        return settings.set(key, retries, "to outlast a pause") or _PLAIN["error"][0], caveat
    if kind in ("preemption", "scale_down"):
        caveat = "The time lost may still cost less than such capacity saves."
        return _move_shuffle_files(context) or _STEADY_CAPACITY, caveat
    return _PLAIN[kind]


def _move_shuffle_files(context: RuleContext) -> Advice | None:
    """YARN gives no notice when a queue takes a container back."""
    settings = context.settings
    if not settings.since(3, 1) or context.run.info.cluster_manager == "yarn":
        return None
    keys = (
        "spark.decommission.enabled",
        "spark.storage.decommission.enabled",
        *(() if settings.since(3, 4) else ("spark.storage.decommission.shuffleBlocks.enabled",)),
    )
    first, *others = [key for key in keys if not settings.flag(key)] or [""]
    why = "so that an executor that is given notice moves its shuffle files"
    advice = settings.set(first, "true", why, was="false") if first else None
    return settings.along_with(advice, dict.fromkeys(others, "true"))
