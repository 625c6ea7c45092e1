"""Keeps the state of one application as its events arrive, and gives it out as a `Run`."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from longpole.events import schema
from longpole.events.cluster import Caches, Executors, cluster_manager
from longpole.events.packed_tasks import unpack_tasks
from longpole.events.progress import ProgressEvent, batch_of
from longpole.events.queries import Queries
from longpole.events.samples import Samples, SamplesEvent, WorkerEvent
from longpole.events.scheduling import Scheduling, is_cached
from longpole.model.records import RunInfo, StreamEnd
from longpole.model.run import Run, new_run_id
from longpole.model.spark_values import chosen_collector
from longpole.model.streams import Batch
from longpole.model.task_columns import POSITION, Ints
from longpole.redaction.redactor import MASK, Redactor
from longpole.settings import GOALS, PREFIX

_SQL = "org.apache.spark.sql.execution.ui.SparkListener"
_PROGRESS = "org.apache.spark.sql.streaming.StreamingQueryListener$QueryProgressEvent"
_STREAM_END = "org.apache.spark.sql.streaming.StreamingQueryListener$QueryTerminatedEvent"
_EVENT_NAME = re.compile(rb'\{"Event":"([^"]*)"')
_COLLECTOR_FAMILIES = {"PS": "Parallel", "Copy": "Serial", "ZGC": "Z"}
_NAMED = msgspec.json.Decoder(schema.Named)


class AppState:
    """Not thread-safe. The runs that it gives out are."""

    def __init__(self, source: str) -> None:
        self.redactor = Redactor()
        self.scheduling = Scheduling(self.redactor)
        self.queries = Queries(self.redactor)
        self.executors = Executors(self.redactor)
        self.caches = Caches()
        self.samples = Samples()
        self.batches: list[Batch] = []
        self.texts = self.scheduling.tasks.texts
        self.config: dict[str, str] = {}
        self.application: schema.ApplicationStart | None = None
        self.end_ms: int | None = None
        self.first_ms: int | None = None
        self.now_ms = 0
        self.status = schema.ListenerStatus(more=False, timestamp=0, lost_events=0)
        self._stream_ends: dict[str, StreamEnd] = {}
        self._facts: dict[str, Any] = {"source": source}
        self._handlers: dict[str, tuple[Callable[[bytes], Any], Callable[[Any], None]]] = {
            name: (msgspec.json.Decoder(kind).decode, handler)
            for name, (kind, handler) in self._routes().items()
        }

    def _routes(self) -> dict[str, tuple[type, Callable[[Any], None]]]:
        core: dict[str, tuple[type, Callable[[Any], None]]] = {
            "LogStart": (schema.LogStart, self._start_log),
            "ApplicationStart": (schema.ApplicationStart, self._start_application),
            "ApplicationEnd": (schema.ApplicationEnd, self._end_application),
            "EnvironmentUpdate": (schema.EnvironmentUpdate, self._update_environment),
            "ResourceProfileAdded": (schema.ResourceProfileAdded, self.executors.add_profile),
            "ExecutorAdded": (schema.ExecutorAdded, self.executors.add),
            "ExecutorRemoved": (schema.ExecutorRemoved, self.executors.remove),
            "BlockManagerAdded": (schema.BlockManagerAdded, self.executors.add_block_manager),
            "BlockUpdated": (schema.BlockUpdated, self.caches.update_block),
            "UnpersistRDD": (schema.UnpersistRdd, self.caches.unpersist),
            "JobStart": (schema.JobStart, self._start_job),
            "JobEnd": (schema.JobEnd, self._end_job),
            "StageSubmitted": (schema.StageEvent, self._submit_stage),
            "StageCompleted": (schema.StageEvent, self._complete_stage),
        }
        return {f"SparkListener{name}": route for name, route in core.items()} | {
            f"{_SQL}SQLExecutionStart": (schema.QueryStart, self._start_query),
            f"{_SQL}SQLAdaptiveExecutionUpdate": (schema.PlanUpdate, self.queries.replan),
            f"{_SQL}DriverAccumUpdates": (schema.DriverMetrics, self.queries.add_driver_metrics),
            f"{_SQL}SQLExecutionEnd": (schema.QueryEnd, self._end_query),
            _PROGRESS: (ProgressEvent, self._add_batch),
            _STREAM_END: (schema.StreamTerminated, self._end_stream),
            "LongpoleTasks": (schema.ListenerTasks, self._add_packed_tasks),
            "LongpoleSamples": (SamplesEvent, self.samples.add_event),
            "LongpoleWorker": (WorkerEvent, self.samples.add_worker_event),
            "LongpoleStatus": (schema.ListenerStatus, self._update_status),
            "DBCEventLoggingListenerMetadata": (schema.LogStart, self._start_log),
        }

    def add_event(self, line: bytes) -> str:
        """Takes one JSON event and returns its name. Raises ValueError if it is corrupt.

        Task events are left to `add_tasks`.
        """
        start = _EVENT_NAME.match(line)
        name = start[1].decode() if start else _NAMED.decode(line).event
        if route := self._handlers.get(name):
            decode, handle = route
            handle(decode(line))
        elif start:
            _NAMED.decode(line)
        return name

    def add_tasks(self, starts: Ints, ends: Ints) -> None:
        """Takes started and ended tasks as arrays with a row for each column."""
        self.scheduling.add_tasks(starts, ends)
        for times in (starts[POSITION["launch_ms"]], ends[POSITION["finish_ms"]]):
            if times.size:
                self.saw(int(times.max()))
                self.saw(int(times.min()))
        heap = ends[POSITION["executor_heap_bytes"]]
        sampled = np.flatnonzero(heap > 0)
        if sampled.size:
            peaks = np.zeros(len(self.texts.values), np.int64)
            np.maximum.at(peaks, ends[POSITION["executor_id"]][sampled], heap[sampled])
            for code in np.flatnonzero(peaks):
                self.executors.saw_heap(self.texts[code], int(peaks[code]))

    def saw(self, time_ms: int | None) -> None:
        """Notes that the application was alive at this time."""
        if time_ms:
            self.now_ms = max(self.now_ms, time_ms)
            self.first_ms = min(self.first_ms or time_ms, time_ms)

    def forget(self, job_ids: set[int], until_ms: int) -> None:
        """Lets go of these jobs, and of all else that was over by then."""
        self.scheduling.forget(job_ids)
        self.queries.forget(until_ms)
        self.samples.keep_only({stage_id for stage_id, _ in self.scheduling.stages})
        self.caches.keep_only(
            {r for s in self.scheduling.stages.values() for r in s.cached_rdd_ids}
        )
        self.batches = [batch for batch in self.batches if batch.end_ms > until_ms]
        self._stream_ends = {
            k: end for k, end in self._stream_ends.items() if end.end_ms > until_ms
        }

    def snapshot(self, **known: Any) -> Run:
        """The run so far. `known` holds `RunInfo` fields that no event gives, or overrides."""
        jobs, stages, tasks = self.scheduling.snapshot(self.now_ms)
        return Run(
            info=RunInfo(**self._info() | known),
            jobs=jobs,
            stages=stages,
            queries=self.queries.snapshot(),
            executors=self.executors.snapshot(self.config),
            caches=self.caches.snapshot(),
            batches=self.batches[:],
            samples=self.samples.rows(),
            python_use=self.samples.python_use(),
            tasks=tasks,
        )

    def _info(self) -> dict[str, Any]:
        config = self.config
        application = self.application or schema.ApplicationStart(self.first_ms or 0)
        app_id = application.app_id or config.get("spark.app.id")
        app_name = self.redactor.name(application.app_name) or config.get("spark.app.name")
        collector = chosen_collector(config.get("spark.executor.extraJavaOptions", ""))
        goal, name = config.get(f"{PREFIX}goal"), config.get(f"{PREFIX}name")
        # In its log, Spark hides a name that holds a word such as "token".
        name = None if name == MASK else name
        return self._facts | {
            "run_id": new_run_id(application.timestamp, app_id, application.app_attempt_id),
            "name": name or app_name or app_id or "unnamed",
            "note": config.get(f"{PREFIX}note"),
            "goal": goal if goal in GOALS else None,
            "app_id": app_id,
            "app_attempt": application.app_attempt_id,
            "app_name": app_name,
            "start_ms": application.timestamp,
            "end_ms": self.end_ms,
            "observed_ms": self.now_ms,
            "problems": self._listener_problems(),
            "lost_events": self.status.lost_events,
            "stream_ends": tuple(self._stream_ends.values()),
            "collector": collector or self._facts.get("collector"),
            "cluster_manager": cluster_manager(config),
            "config": config,
        }

    def _listener_problems(self) -> tuple[str, ...]:
        lost, failure = self.status.lost_events, self.status.failure
        return (
            *([f"The listener failed with {failure}."] if failure else []),
            *([f"{lost:,} of Spark's events were lost."] if lost else []),
        )

    def _add_packed_tasks(self, event: schema.ListenerTasks) -> None:
        self.add_tasks(*unpack_tasks(event, self.texts, self.redactor))
        for executor_id, (young_ms, full_ms) in event.collections.items():
            self.executors.saw_collections(executor_id, young_ms, full_ms)

    def _update_status(self, event: schema.ListenerStatus) -> None:
        self.status = event
        if self._facts["source"] == "eventlog":
            self._facts["source"] = "journal"
        if self.end_ms is None:
            self.saw(event.timestamp)

    def _start_log(self, event: schema.LogStart) -> None:
        self._facts["spark_version"] = event.spark_version

    def _start_application(self, event: schema.ApplicationStart) -> None:
        self.application = event
        self.saw(event.timestamp)

    def _end_application(self, event: schema.ApplicationEnd) -> None:
        self.end_ms = event.timestamp
        if event.exit_code:
            self._facts["ended_by"] = "exception"
        self.saw(event.timestamp)

    def _update_environment(self, event: schema.EnvironmentUpdate) -> None:
        properties = {key: value or "" for key, value in event.spark_properties.items()}
        self.config = self.config | self.redactor.settings(properties)
        for fact, label in (("java_version", "Java Version"), ("scala_version", "Scala Version")):
            if version := event.jvm_information.get(label):
                self._facts[fact] = version.removeprefix("version ")
        if collector := event.jvm_information.get("Collector"):
            family = collector.split()[0]
            self._facts["collector"] = _COLLECTOR_FAMILIES.get(family, family)

    def _start_job(self, event: schema.JobStart) -> None:
        self.saw(event.submission_time)
        self.scheduling.start_job(event, self.now_ms)

    def _end_job(self, event: schema.JobEnd) -> None:
        self.saw(event.completion_time)
        self.scheduling.end_job(event, self.now_ms)

    def _submit_stage(self, event: schema.StageEvent) -> None:
        info = event.stage_info
        self.saw(info.submission_time)
        self.scheduling.submit_stage(info, self.executors.task_cpus(info.profile_id, self.config))
        for rdd in filter(is_cached, info.rdd_info):
            self.caches.add(rdd)

    def _complete_stage(self, event: schema.StageEvent) -> None:
        info = event.stage_info
        self.saw(info.completion_time)
        known = self.scheduling.stages.get((info.stage_id, info.stage_attempt_id))
        if known is None or known.num_tasks is None:
            self._submit_stage(event)
        stage = self.scheduling.complete_stage(info, self.now_ms)
        self.queries.add_stage_metrics(stage.query_id, info)

    def _start_query(self, event: schema.QueryStart) -> None:
        self.saw(event.time)
        self.queries.start(event)

    def _end_query(self, event: schema.QueryEnd) -> None:
        self.saw(event.time)
        self.queries.end(event)

    def _end_stream(self, event: schema.StreamTerminated) -> None:
        self._stream_ends[event.id] = StreamEnd(event.id, self.now_ms, event.exception is not None)

    def _add_batch(self, event: ProgressEvent) -> None:
        if batch := batch_of(event, self.redactor):
            self.batches.append(batch)
            self.saw(batch.end_ms)
