"""Task events, which are nearly all of a log, decoded into the rows that the listener sends."""

from collections import Counter
from functools import cache
from struct import Struct
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, field

from longpole.events.app_state import AppState
from longpole.events.schema import Attempt, Core, Count, Id, Time
from longpole.model.records import StageKey
from longpole.model.task_columns import (
    COLUMNS,
    FACT_COLUMNS,
    METRIC_COLUMNS,
    POSITION,
    RESUBMITTED,
    START_COLUMNS,
    SUCCESS,
    UNKNOWN,
    Ints,
)
from longpole.model.tasks import packed_keys, unpacked_keys

_Measure = Annotated[int, Meta(ge=-(1 << 63), lt=1 << 53)]

_BATCH_ROWS = 2_048  # Small enough to be turned into columns within the CPU's cache.


# Fields are in the order in which Spark writes them, which is the fastest to decode.
class _Pushed(Core):
    corrupt_merged_block_chunks: _Measure = UNKNOWN
    merged_fetch_fallback_count: _Measure = UNKNOWN
    merged_remote_blocks_fetched: _Measure = UNKNOWN
    merged_local_blocks_fetched: _Measure = UNKNOWN
    merged_remote_chunks_fetched: _Measure = UNKNOWN
    merged_local_chunks_fetched: _Measure = UNKNOWN
    merged_remote_bytes_read: _Measure = UNKNOWN
    merged_local_bytes_read: _Measure = UNKNOWN
    merged_remote_requests_duration: _Measure = UNKNOWN


# Spark 1 leaves out a whole group when the task did none of that, so those default to zero.
class _ShuffleRead(Core):
    remote_blocks_fetched: _Measure = 0
    local_blocks_fetched: _Measure = 0
    fetch_wait_time: _Measure = 0
    remote_bytes_read: _Measure = 0
    remote_bytes_read_to_disk: _Measure = UNKNOWN
    local_bytes_read: _Measure = 0
    total_records_read: _Measure = 0
    remote_requests_duration: _Measure = UNKNOWN
    push_based_shuffle: _Pushed = field(default_factory=_Pushed)


class _ShuffleWrite(Core):
    shuffle_bytes_written: _Measure = 0
    shuffle_write_time: _Measure = 0
    shuffle_records_written: _Measure = 0


class _Input(Core):
    bytes_read: _Measure = 0
    records_read: _Measure = 0


class _Output(Core):
    bytes_written: _Measure = 0
    records_written: _Measure = 0


class _Metrics(Core):
    executor_deserialize_time: _Measure = UNKNOWN
    executor_deserialize_cpu_time: _Measure = UNKNOWN
    executor_run_time: _Measure = UNKNOWN
    executor_cpu_time: _Measure = UNKNOWN
    peak_execution_memory: _Measure = UNKNOWN
    peak_on_heap_execution_memory: _Measure = UNKNOWN
    peak_off_heap_execution_memory: _Measure = UNKNOWN
    result_size: _Measure = UNKNOWN
    jvm_gc_time: _Measure = UNKNOWN
    result_serialization_time: _Measure = UNKNOWN
    memory_bytes_spilled: _Measure = UNKNOWN
    disk_bytes_spilled: _Measure = UNKNOWN
    shuffle_read_metrics: _ShuffleRead = field(default_factory=_ShuffleRead)
    shuffle_write_metrics: _ShuffleWrite = field(default_factory=_ShuffleWrite)
    input_metrics: _Input = field(default_factory=_Input)
    output_metrics: _Output = field(default_factory=_Output)


class _ExecutorMetrics(Core):
    heap: _Measure = field(name="JVMHeapMemory", default=0)
    young_gc_ms: _Measure = field(name="MinorGCTime", default=0)
    full_gc_ms: _Measure = field(name="MajorGCTime", default=0)


class _Reason(Core):
    reason: str
    class_name: str | None = None
    description: str | None = None
    full_stack_trace: str | None = None
    message: str | None = None
    loss_reason: str | None = None
    kill_reason: str | None = None


class _Info(Core, kw_only=True):
    task_id: Count
    index: Id = UNKNOWN
    attempt: Id = 0
    launch_time: Time
    executor_id: str
    host: str | None = None
    locality: str | None = None
    speculative: bool = False
    getting_result_time: Time = 0
    finish_time: Time = 0


class _StartInfo(Core):
    task_id: Count
    launch_time: Time
    executor_id: str


class _TaskStart(Core, kw_only=True):
    stage_id: Id
    stage_attempt_id: Attempt = 0
    task_info: _StartInfo


class _TaskEnd(Core, kw_only=True):
    stage_id: Id
    stage_attempt_id: Attempt = 0
    task_end_reason: _Reason
    task_info: _Info
    task_executor_metrics: _ExecutorMetrics = field(default_factory=_ExecutorMetrics)
    task_metrics: _Metrics | None = None


_decode_start = msgspec.json.Decoder(_TaskStart).decode
_decode_end = msgspec.json.Decoder(_TaskEnd).decode
_pack_start = Struct(f"{len(START_COLUMNS)}q").pack
_pack_facts = Struct(f"{len(FACT_COLUMNS)}q").pack
_pack_metrics = Struct(f"{len(METRIC_COLUMNS)}q").pack
_NO_METRICS = _pack_metrics(*[UNKNOWN] * len(METRIC_COLUMNS))
_OPEN = ord("[")


def _without_accumulables(line: bytes) -> bytes:
    """Most of a task end is a list that we don't read, and finding its end beats parsing it.

    It is the line's first list. Unless it is plainly that one, flat and whole, the line stays.
    """
    head, _, rest = line.partition(b"[")
    accumulables, _, tail = rest.partition(b"]")
    if tail[:8] == b'},"Task ' and _OPEN not in accumulables:
        return head + b"0" + tail
    return line


def _metrics(task: _Metrics) -> bytes:
    read, written = task.shuffle_read_metrics, task.shuffle_write_metrics
    pushed = read.push_based_shuffle
    row = (
        task.executor_run_time,
        task.executor_cpu_time,
        task.executor_deserialize_time,
        task.executor_deserialize_cpu_time,
        task.result_size,
        task.result_serialization_time,
        task.jvm_gc_time,
        task.memory_bytes_spilled,
        task.disk_bytes_spilled,
        task.peak_execution_memory,
        task.peak_on_heap_execution_memory,
        task.peak_off_heap_execution_memory,
        task.input_metrics.bytes_read,
        task.input_metrics.records_read,
        task.output_metrics.bytes_written,
        task.output_metrics.records_written,
        written.shuffle_bytes_written,
        written.shuffle_write_time,
        written.shuffle_records_written,
        read.remote_blocks_fetched,
        read.local_blocks_fetched,
        read.fetch_wait_time,
        read.remote_bytes_read,
        read.remote_bytes_read_to_disk,
        read.local_bytes_read,
        read.total_records_read,
        read.remote_requests_duration,
    )
    return _pack_metrics(*row + msgspec.structs.astuple(pushed))


def _message(reason: _Reason) -> str | None:
    if reason.class_name:
        headline = ": ".join(filter(None, (reason.class_name, reason.description)))
        return reason.full_stack_trace or headline
    return reason.message or reason.loss_reason or reason.kill_reason


class TaskEvents:
    """Hands task events to an `AppState` in batches. A corrupt line raises, and adds nothing."""

    def __init__(self, app_state: AppState) -> None:
        self.unended: Counter[StageKey] = Counter()
        self.highest_id = UNKNOWN
        self._app_state = app_state
        self._code = code = app_state.texts.code
        self._place = cache(lambda *texts: tuple(map(code, texts)))
        self._starts: list[bytes] = []
        self._ends: list[bytes] = []

    def add_start(self, line: bytes) -> None:
        event = _decode_start(line)
        info = event.task_info
        self._starts.append(
            _pack_start(
                info.task_id,
                event.stage_id,
                event.stage_attempt_id,
                info.launch_time,
                self._code(info.executor_id),
            )
        )

    def add_end(self, line: bytes) -> None:
        event = _decode_end(_without_accumulables(line))
        info, reason, metrics = event.task_info, event.task_end_reason, event.task_metrics
        executor, host, locality = self._place(info.executor_id, info.host, info.locality)
        outcome, error, jvm = SUCCESS, UNKNOWN, event.task_executor_metrics
        if reason.reason != "Success":
            outcome = self._code(reason.reason)
            error = self._code(self._app_state.redactor.error(_message(reason)))
        facts = _pack_facts(
            info.task_id,
            event.stage_id,
            event.stage_attempt_id,
            info.launch_time,
            executor,
            host,
            locality,
            outcome,
            error,
            info.index,
            info.attempt,
            info.speculative,
            info.finish_time,
            info.getting_result_time and info.finish_time - info.getting_result_time,
            jvm.heap or UNKNOWN,
        )
        if jvm.heap > 0:
            executors = self._app_state.executors
            executors.saw_collections(info.executor_id, jvm.young_gc_ms, jvm.full_gc_ms)
        self._ends.append(facts + (_NO_METRICS if metrics is None else _metrics(metrics)))
        if len(self._ends) >= _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        starts, ends = _columns(self._starts, START_COLUMNS), _columns(self._ends, COLUMNS)
        self._starts, self._ends = [], []
        # A clock that steps back makes Spark log a negative time.
        np.maximum(ends, UNKNOWN, out=ends)
        for rows in (starts, ends):
            self.highest_id = int(rows[POSITION["task_id"]].max(initial=self.highest_id))
        self.unended.update(_count_by_stage(starts))
        first_ends = ends[: len(START_COLUMNS), ends[POSITION["reason"]] != RESUBMITTED]
        self.unended.subtract(_count_by_stage(first_ends))
        self._app_state.add_tasks(starts, ends)


def _columns(rows: list[bytes], names: tuple[str, ...]) -> Ints:
    return np.frombuffer(b"".join(rows), np.int64).reshape(-1, len(names)).T.copy()


def _count_by_stage(rows: Ints) -> dict[StageKey, int]:
    stages = packed_keys(rows[POSITION["stage_id"]], rows[POSITION["attempt"]])
    keys, counts = np.unique(stages, return_counts=True)
    return dict(zip(unpacked_keys(keys), counts.tolist(), strict=True))
