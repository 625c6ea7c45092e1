"""`gc`: tasks stand still while their JVM collects garbage."""

import re
from collections.abc import Iterator
from functools import cached_property, partial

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
    # Young collections copy what is in use, whatever the heap's size. Only full ones get rarer.
    MOSTLY_FULL, SPARED_BY_DOUBLING = 0.5, 0.6

    def find(self) -> Iterator[Candidate]:
        """A pause stops every task in its JVM, so each of them would end that much sooner."""
        context = self.context
        for stage in context.stages:
            running_ms = ran_ms(self.run, stage)
            paused_ms = min(stage.gc_ms or 0, running_ms)
            if paused_ms > self.HIGH * running_ms:
                excess_ms = paused_ms - self.FINE * (running_ms - paused_ms)
                advice = self._other_collector() or self._fewer_objects(stage)
                if not advice and self._full_share is not None:
                    spared_ms = self.SPARED_BY_DOUBLING * self._full_share * paused_ms
                    excess_ms = min(excess_ms, spared_ms)
                explain = partial(self._explain, stage, paused_ms / running_ms, advice)
                found = context.less_work("gc", "pauses", {stage: excess_ms}, explain, subject="")
                found.warm_up_ms = min(found.estimate_ms, context.warm_up_ms(stage) / 4)
                yield found

    @property
    def _role(self) -> str:
        return "driver" if self.context.local else "executor"

    @cached_property
    def _heap(self) -> tuple[int, int, int]:
        """Its size, its peak or 0, and the cores that share it."""
        executors = self.run.executors
        peak = max((executor.peak_heap_bytes or 0 for executor in executors), default=0)
        cores = max((executor.cores or 1 for executor in executors), default=1)
        return heap_bytes(self.run.info.config, self._role), peak, cores

    @cached_property
    def _full_share(self) -> float | None:
        """Of all collection time in the executors' lives, if it was sampled."""
        full_ms = sum(executor.full_gc_ms or 0 for executor in self.run.executors)
        all_ms = full_ms + sum(executor.young_gc_ms or 0 for executor in self.run.executors)
        return full_ms / all_ms if all_ms else None

    def _explain(self, stage: Stage, share: float, advice: Advice | None) -> Explanation:
        (heap, peak, cores), full = self._heap, self._full_share
        return Explanation(
            title=f"Garbage collection takes {units.percent(share)} of stage {stage.stage_id}",
            evidence=f"{spread(stage)} Garbage collection was {units.percent(share)} of their"
            f" time, where under {units.percent(self.FINE)} is fine. A heap of {units.size(heap)}"
            f" serves {units.count(cores, 'core')}"
            + (f", and peaked at {units.size(peak)}." if peak else ".")
            + ("" if full is None else f" Full collections were {units.percent(full)} of it all.")
            + self._cached_objects(stage),
            advice=advice or more_heap(self.context, "so that collections come less often"),
            facts={"gc_share": share, "heap_bytes": heap, "peak_heap_bytes": peak or None},
            confirm="Run with -Xlog:gc (-verbose:gc on Java 8), which gives each collection's"
            " cause: System.gc(), a full heap, or many short-lived objects.",
            caveat="Collection time is the whole JVM's, so tasks that run together each report it."
            " A larger heap spares full collections, and not young ones."
            " Making fewer objects, with built-in functions, is the cure that costs nothing.",
        )

    def _other_collector(self) -> Advice | None:
        """Only the user's own choice. Beside a platform's, a second one stops the JVM."""
        role, settings = self._role, self.context.settings
        key = f"spark.{role}.extraJavaOptions"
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

    @cached_property
    def _calls_gc(self) -> bool:
        return any("java.lang.Runtime.gc" in sample.stack for sample in self.run.samples)

    def _fewer_objects(self, stage: Stage) -> Advice | None:
        """None if it is room that the heap lacks."""
        heap, peak, cores = self._heap
        if self._calls_gc:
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
        if self._full_share is not None and self._full_share < self.MOSTLY_FULL:
            return Advice(
                "hold_fewer_objects",
                "Make and hold fewer objects: use built-in functions, and go through a partition's"
                " rows one by one, where glom() or toList would gather them. Most of the time is in"
                " young collections, which a larger heap does little for.",
            )
        return None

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
