"""`spill` and `gc`: the price of too little memory for each task."""

import math
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from longpole import units
from longpole.analysis.causes import unit_costs
from longpole.analysis.causes.finding import SettingChange
from longpole.analysis.causes.inquiry import Inquiry
from longpole.analysis.causes.partitioning import origin_of
from longpole.analysis.causes.query_plan import unique
from longpole.analysis.causes.spark_settings import MIB, size_setting
from longpole.analysis.causes.suspect import Account, Step, Suspect
from longpole.analysis.causes.wording import listed, spread
from longpole.model.records import Stage
from longpole.model.spark_values import chosen_collector

_SPILLING = 0.5  # the most of a stage's computing that spilling can be
# Settings that force a spill, and the operator that each is for.
_FORCED_SPILLS = {
    "spark.shuffle.spill.numElementsForceSpillThreshold": "",
    "spark.shuffle.spill.maxSizeInBytesForSpillThreshold": "",
} | {
    f"spark.sql.{owner}.buffer.spill.{limit}": operator
    for owner, operator in (
        ("windowExec", "Window"),
        ("sessionWindow", "Session"),
        ("sortMergeJoinExec", "SortMergeJoin"),
        ("cartesianProductExec", "CartesianProduct"),
    )
    for limit in ("threshold", "size.threshold")
}
_FINE_GC, _HIGH_GC = 0.05, 0.10  # of task time
_MOST_CORES = 5
_ROOMY = 0.6  # a heap that peaks below this share of its size is not short of room
_COLLECTOR_OPTIONS = re.compile(
    r"-XX:[+-]Use\w+GC\b|-Xmn\S+|-XX:(?:Max)?New\w+=\S+|-XX:\w*(?:Tenuring|Survivor|CMS)\S+"
)


def more_memory(inquiry: Inquiry, why: str) -> Step:
    key = "spark.driver.memory" if inquiry.local else "spark.executor.memory"
    step = inquiry.settings.set(key, size_setting(2 * inquiry.settings.size(key, MIB)), why)
    return step or Step("Give the executors more memory.")


def spills(inquiry: Inquiry) -> Iterator[Suspect]:
    for stage in inquiry.stages:
        if stage.disk_spill_bytes:
            yield spill(inquiry, stage)


def spill(inquiry: Inquiry, stage: Stage) -> Suspect:
    cost_ms = (stage.disk_spill_bytes or 0) * unit_costs.SPILL_BYTE_MS
    cost_ms += (stage.memory_spill_bytes or 0) * unit_costs.SPILL_MEMORY_BYTE_MS
    costs = {stage: unit_costs.task_time_ms(stage, cost_ms, _SPILLING)}
    return inquiry.less_work("spill", "disk", costs, partial(_explain_spill, inquiry, stage))


def _explain_spill(inquiry: Inquiry, stage: Stage) -> Account:
    tasks = inquiry.tasks(stage)
    spilled = tasks["disk_spill_bytes"] > 0
    count = int(spilled.sum()) or stage.tasks_succeeded
    who = f"{count:,} of its {units.count(len(tasks), 'task')}" if len(tasks) else "Its tasks"
    evidence = (
        f"{spread(stage)} {who} spilled {units.size(stage.disk_spill_bytes)} to disk, which was"
        f" {units.size(stage.memory_spill_bytes)} in memory."
    )
    spillers = unique(op.name for op in inquiry.operators(stage) if op.metrics.get("spill size"))
    if spillers:
        evidence += f" The spill is in {listed(spillers)}."
    # A task needs room for what it spilled and for what it still held. Half as much again is slack.
    held = int(np.median(tasks["peak_execution_bytes"][spilled])) if spilled.any() else 0
    needed = (stage.memory_spill_bytes or 0) / count + max(held, 0)
    factor = math.ceil(1.5 * needed / held) if held > 0 else 4
    wanted = (stage.num_tasks or count) * min(factor, 64)
    origin = origin_of(inquiry, stage)
    step = _unforce(inquiry, stage) or origin.resize(wanted)
    return Account(
        title=f"Stage {stage.stage_id} spills {units.size(stage.disk_spill_bytes)} to disk",
        evidence=f"{evidence} {origin.why}",
        confirm="With smaller tasks the spill goes, and the stage's task time falls with it.",
        step=step or more_memory(inquiry, "so that a task's data fits"),
        caveat="Spark does not time spilling, so the saving is estimated from the bytes. More"
        " memory for each core does the same at more cost. Leave spark.memory.fraction alone.",
        operators=spillers,
    )


def _unforce(inquiry: Inquiry, stage: Stage) -> Step | None:
    settings = inquiry.settings_of(stage)
    steps = " ".join((*stage.scopes, *(operator.name for operator in inquiry.operators(stage))))
    for key, operator in _FORCED_SPILLS.items():
        if settings.is_set(key) and operator in steps:
            return Step(
                f"Remove {key} (now {settings.text(key)}), which spills however much is free."
            )
    return None


def collections(inquiry: Inquiry) -> Iterator[Suspect]:
    """A pause stops every task in its JVM, so each of them would end that much sooner."""
    for stage in inquiry.stages:
        task_time_ms = min(stage.task_time_ms or 0, stage.slot_time_ms or 0)
        paused_ms = min(stage.gc_ms or 0, task_time_ms)
        if paused_ms > _HIGH_GC * task_time_ms:
            excess_ms = paused_ms - _FINE_GC * (task_time_ms - paused_ms)
            explain = partial(_explain_gc, inquiry, stage, paused_ms / task_time_ms)
            suspect = inquiry.less_work("gc", "pauses", {stage: excess_ms}, explain, subject="")
            suspect.warm_up_ms = min(suspect.estimate_ms, inquiry.warm_up_ms(stage) / 4)
            yield suspect


def _explain_gc(inquiry: Inquiry, stage: Stage, share: float) -> Account:
    executors = inquiry.run.executors
    heap = max((executor.memory_bytes or 0 for executor in executors), default=0)
    peak = max((executor.peak_heap_bytes or 0 for executor in executors), default=0)
    cores = max((executor.cores or 0 for executor in executors), default=0)
    evidence = (
        f"{spread(stage)} Garbage collection was {units.percent(share)} of their time, where under"
        f" {units.percent(_FINE_GC)} is fine."
    )
    if heap and cores:
        evidence += f" A heap of {units.size(heap)} serves {units.count(cores, 'core')}"
        evidence += f", and peaked at {units.size(peak)}." if peak else "."
    return Account(
        title=f"Garbage collection takes {units.percent(share)} of stage {stage.stage_id}",
        evidence=evidence,
        confirm="Run with -Xlog:gc (-verbose:gc on Java 8). Full collections mean too little heap"
        " or calls to System.gc(), and frequent young ones too many short-lived objects.",
        step=_gc_step(inquiry, cores, roomy=0 < peak < _ROOMY * heap),
        caveat="Collection time is the whole JVM's, so tasks that run together each report it."
        " Making fewer objects, with built-in functions, is the cure that costs nothing.",
    )


def _gc_step(inquiry: Inquiry, cores: int, roomy: bool) -> Step:
    settings, info = inquiry.settings, inquiry.run.info
    key = f"spark.{'driver' if inquiry.local else 'executor'}.extraJavaOptions"
    options = settings.text(key)
    old_java = (info.java_version or "").startswith("1.")
    chosen = chosen_collector(f"{options} {settings.text(key.replace('extra', 'default'))}")
    collector = chosen or info.collector or ("Parallel" if old_java else "G1")
    step = None
    if collector in ("Serial", "Parallel", "ParallelOld", "ConcMarkSweep", "ParNew"):
        kept = [option for option in options.split() if not _COLLECTOR_OPTIONS.match(option)]
        # The options may be long, so the advice leaves their text to the setting.
        step = Step(
            f"Use G1 in place of the {collector} collector: in {key}, put -XX:+UseG1GC for any"
            " collector and generation options.",
            SettingChange(key, " ".join([*kept, "-XX:+UseG1GC"]), options or "unset"),
        )
    elif cores > _MOST_CORES and not inquiry.local:
        why = "with more executors, so that a pause stops fewer tasks"
        step = settings.set("spark.executor.cores", _MOST_CORES, why, was=str(cores))
    elif roomy:
        step = Step("Make fewer objects: use built-in functions in place of UDFs and RDD code.")
    return step or more_memory(inquiry, "so that collections come less often")
