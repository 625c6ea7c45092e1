"""`gc`: tasks stand still while their JVM collects garbage."""

import re
from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.finding import SettingChange
from longpole.analysis.diagnosis.memory_advice import more_heap
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import spread
from longpole.analysis.identity import runs_python
from longpole.analysis.task_time import ran_ms
from longpole.model.records import Stage
from longpole.model.spark_values import chosen_collector, heap_bytes
from longpole.plan.kinds import Kind, kind_named

_OLD_COLLECTORS = ("Serial", "Parallel", "ParallelOld", "ConcMarkSweep", "ParNew")
_AS_OBJECTS = ("MEMORY_ONLY", "MEMORY_AND_DISK")
_COLLECTOR_OPTIONS = re.compile(
    r"-XX:[+-]Use\w+GC\b|-Xmn\S+|-XX:(?:Max)?New\w+=\S+|-XX:\w*(?:Tenuring|Survivor|CMS)\S+"
)


class GarbageCollection(Rule):
    id = "gc"
    finds = ("gc.pauses",)

    FINE, HIGH = 0.05, 0.10  # of task time
    ROOMY = 0.6  # a heap that peaks below this share of its size is not short of room
    # Where the peak was not sampled: what running tasks read or hold, as a share of the heap.
    LOADED = 0.01

    def find(self) -> Iterator[Candidate]:
        """A pause stops every task in its JVM, so each of them would end that much sooner."""
        context = self.context
        for stage in context.stages:
            running_ms = ran_ms(self.run, stage)
            paused_ms = min(stage.gc_ms or 0, running_ms)
            if paused_ms > self.HIGH * running_ms:
                excess = {stage: paused_ms - self.FINE * (running_ms - paused_ms)}
                explain = partial(self._explain, stage, paused_ms / running_ms)
                found = context.less_work("gc", "pauses", excess, explain, subject="")
                found.warm_up_ms = min(found.estimate_ms, context.warm_up_ms(stage) / 4)
                yield found

    def _explain(self, stage: Stage, share: float) -> Explanation:
        executors, role = self.run.executors, "driver" if self.context.local else "executor"
        heap = heap_bytes(self.run.info.config, role)
        peak = max((executor.peak_heap_bytes or 0 for executor in executors), default=0)
        cores = max((executor.cores or 1 for executor in executors), default=1)
        return Explanation(
            title=f"Garbage collection takes {units.percent(share)} of stage {stage.stage_id}",
            evidence=f"{spread(stage)} Garbage collection was {units.percent(share)} of their"
            f" time, where under {units.percent(self.FINE)} is fine. A heap of {units.size(heap)}"
            f" serves {units.count(cores, 'core')}"
            + (f", and peaked at {units.size(peak)}." if peak else ".")
            + self._cached_objects(stage),
            advice=self._other_collector(role) or self._less_pressure(stage, heap, peak, cores),
            facts={"gc_share": share, "heap_bytes": heap, "peak_heap_bytes": peak or None},
            confirm="Run with -Xlog:gc (-verbose:gc on Java 8), which gives each collection's"
            " cause: System.gc(), a full heap, or many short-lived objects.",
            caveat="Collection time is the whole JVM's, so tasks that run together each report it."
            " The saving is for collections of a usual length, which a larger heap may not reach."
            " Making fewer objects, with built-in functions, is the cure that costs nothing.",
        )

    def _other_collector(self, role: str) -> Advice | None:
        """Only the user's own choice. Beside a platform's, a second one stops the JVM."""
        key, settings = f"spark.{role}.extraJavaOptions", self.context.settings
        options = settings.text(key)
        platforms = chosen_collector(settings.text(f"spark.{role}.defaultJavaOptions"))
        if platforms or (collector := chosen_collector(options)) not in _OLD_COLLECTORS:
            return None
        kept = [option for option in options.split() if not _COLLECTOR_OPTIONS.match(option)]
        change = SettingChange(key, " ".join([*kept, "-XX:+UseG1GC"]), options)
        return Advice(
            "g1",
            f"Use G1 in place of the {collector} collector: in {key}, take out every collector and"
            " generation option, and add -XX:+UseG1GC.",
            None if "(redacted)" in options else change,
        )

    def _less_pressure(self, stage: Stage, heap: int, peak: int, cores: int) -> Advice:
        if any("java.lang.Runtime.gc" in sample.stack for sample in self.run.samples):
            text = (
                "Remove the call to System.gc() that the samples show: each one stops every task."
            )
            return Advice("no_explicit_gc", text)
        if not (peak >= self.ROOMY * heap if peak else self._loaded(stage, heap / cores)):
            return Advice(
                "fewer_collections",
                "Nothing shows the heap to be full, so do not enlarge it yet. Remove any call to"
                " System.gc(), and make fewer objects in UDFs and RDD code.",
            )
        return more_heap(self.context, "so that collections come less often")

    def _cached_objects(self, stage: Stage) -> str:
        """Only evidence: serializing such a cache can cost more than its collections did."""
        if runs_python(stage) or Kind.CACHE_SCAN in map(kind_named, stage.scopes):
            return ""
        return "".join(
            f" RDD {cache.rdd_id} is cached as objects, which every full collection walks."
            for cache in self.run.caches
            if cache.rdd_id in stage.cached_rdd_ids and cache.level in _AS_OBJECTS
        )

    def _loaded(self, stage: Stage, heap_per_core: float) -> bool:
        held = int(self.context.tasks(stage)["peak_execution_bytes"].max(initial=0))
        most = max(held, stage.max_task_bytes or 0)
        return bool(stage.disk_spill_bytes) or most >= self.LOADED * heap_per_core
