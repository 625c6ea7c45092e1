"""The rows of a run's small tables. Each class is also that table's stored schema.

Points in time are milliseconds since the epoch. `None` means that Spark did not measure it.
Text is redacted before it gets here.
"""

from msgspec import Struct

StageKey = tuple[int, int]
Interval = tuple[int, int]


class Record(Struct, frozen=True, gc=False):
    """Records are immutable, so snapshots of a live run can share them."""


class Pause(Record, frozen=True):
    """Time in which the user, not the application, was being waited for: between cells."""

    start_ms: int
    end_ms: int


class StreamEnd(Record, frozen=True):
    """How a Structured Streaming query last ended."""

    stream_id: str
    end_ms: int
    failed: bool


class RunInfo(Record, frozen=True, kw_only=True):
    run_id: str
    name: str
    source: str = "live"  # live, eventlog or journal
    parent_run_id: str | None = None  # the application's run, for a run() block
    note: str | None = None
    goal: str | None = None
    app_id: str | None = None
    app_attempt: str | None = None
    app_name: str | None = None
    start_ms: int  # of the application, or of the block
    end_ms: int | None = None  # None while it runs, or when it was cut off
    ended_by: str | None = None  # exception, signal or death, when the program did not end well
    observed_ms: int  # the last moment that the run covers
    problems: tuple[str, ...] = ()  # why the data is partial, a sentence each
    lost_events: int = 0
    pauses: tuple[Pause, ...] = ()
    stream_ends: tuple[StreamEnd, ...] = ()
    spark_version: str | None = None
    scala_version: str | None = None
    java_version: str | None = None
    python_version: str | None = None
    collector: str | None = None
    cluster_manager: str | None = None  # local, local-cluster, standalone, yarn, kubernetes...
    git_commit: str | None = None
    config: dict[str, str] = {}


class Job(Record, frozen=True, kw_only=True):
    job_id: int
    start_ms: int
    end_ms: int | None = None
    status: str = "running"  # running, succeeded or failed
    error: str | None = None
    query_id: int | None = None
    stage_ids: tuple[int, ...] = ()  # as listed, skipped ones too
    description: str | None = None
    group: str | None = None
    call_site: str | None = None
    blocks: tuple[str, ...] = ()  # ids of the run() blocks that it ran in
    stream_id: str | None = None
    batch_id: int | None = None


class Stage(Record, frozen=True, kw_only=True):
    """One submitted attempt of a stage. Skipped stages are never submitted."""

    stage_id: int
    attempt: int = 0
    job_id: int | None = None  # the job that submitted it, so a shared stage counts once
    query_id: int | None = None
    name: str | None = None
    status: str = "running"  # running, succeeded or failed
    error: str | None = None
    num_tasks: int | None = None
    task_cpus: float = 1.0
    parent_ids: tuple[int, ...] = ()  # a skipped parent is given as the stage that did its work
    rdd_ids: tuple[int, ...] = ()
    cached_rdd_ids: tuple[int, ...] = ()
    rdd_kinds: tuple[str, ...] = ()  # ShuffledRDD, FileScanRDD, PythonRDD...
    scopes: tuple[str, ...] = ()  # operations, as in Spark's DAG picture
    union_partitions: tuple[int, ...] = ()  # of each RDD that it unions, in the order of its tasks
    submitted_ms: int | None = None
    first_launch_ms: int | None = None
    completed_ms: int | None = None

    # The rest is derived from the stage's tasks by `stage_summary`.
    duration_ms: int | None = None  # None until it completes
    tasks_succeeded: int = 0
    tasks_failed: int = 0
    tasks_killed: int = 0
    tasks_running: int = 0
    tasks_overdue: int = 0  # still running, far past the median
    longest_running_ms: int | None = None
    tasks_abandoned: int = 0  # begun in a stage that failed, and never reported to have ended
    abandoned_slot_time_ms: int = 0  # theirs, up to the stage's end
    # Sums over all task attempts.
    task_time_ms: int | None = 0
    slot_time_ms: int | None = 0
    lost_slot_time_ms: int | None = 0  # in failed and killed attempts
    cpu_ns: int | None = 0
    gc_ms: int | None = 0
    deserialize_ms: int | None = 0
    fetch_wait_ms: int | None = 0
    shuffle_write_ns: int | None = 0
    input_bytes: int | None = 0
    input_records: int | None = 0
    output_bytes: int | None = 0
    output_records: int | None = 0
    shuffle_read_bytes: int | None = 0
    shuffle_read_records: int | None = 0
    shuffle_write_bytes: int | None = 0
    shuffle_write_records: int | None = 0
    memory_spill_bytes: int | None = 0
    disk_spill_bytes: int | None = 0
    result_bytes: int | None = 0
    # Over successful tasks. Bytes and records are those read, from input and shuffle.
    median_task_ms: int | None = None
    p95_task_ms: int | None = None
    max_task_ms: int | None = None
    median_task_bytes: int | None = None
    max_task_bytes: int | None = None
    median_task_records: int | None = None
    max_task_records: int | None = None
    tail_ms: int | None = None  # how much sooner it ends if no task outlasts the median

    @property
    def key(self) -> StageKey:
        return (self.stage_id, self.attempt)

    @property
    def tasks_ended(self) -> int:
        return self.tasks_succeeded + self.tasks_failed + self.tasks_killed


class Operator(Record, frozen=True, kw_only=True):
    """One node of a physical plan: its structure, and none of its literals."""

    operator_id: int  # its position in `Query.operators`, which lists parents first
    parent_id: int | None = None
    name: str
    work_id: int = 0  # equal, within a run, for subtrees that compute the same thing
    table: str | None = None  # a name or a path
    format: str | None = None
    columns: tuple[str, ...] = ()  # read by a scan; used by a filter, UDF or join condition
    keys: tuple[str, ...] = ()  # of a shuffle, aggregate, window or sort; a join's left side
    right_keys: tuple[str, ...] = ()
    join_type: str | None = None
    build_side: str | None = None  # left or right
    partitioning: str | None = None  # hash, range, round_robin or single
    partitions: int | None = None
    origin: str | None = None  # why a shuffle is there: ENSURE_REQUIREMENTS, REPARTITION_BY_NUM...
    filter_columns: tuple[str, ...] = ()  # that a scan's data filters use
    pushed_columns: tuple[str, ...] = ()  # whose filters the source took
    pruning_columns: tuple[str, ...] = ()  # in partition filters
    traits: tuple[str, ...] = ()  # aggregate functions, partial, distinct, coalesced, skewed
    functions: tuple[str, ...] = ()  # the built-in SQL functions that it calls, once for each call
    udfs: tuple[str, ...] = ()  # the user's functions that it calls
    codegen_id: int | None = None  # of the WholeStageCodegen that it is, or is compiled into
    truncated: bool = False  # Spark cut a list short, so columns, keys or functions are missing
    metrics: dict[str, int] = {}  # Spark's names; times in ms
    stage_ids: tuple[int, ...] = ()  # completed stages that updated its metrics
    writer_stage_ids: tuple[int, ...] = ()  # those of them that wrote this shuffle


class Query(Record, frozen=True, kw_only=True):
    """One SQL execution, with its latest plan."""

    query_id: int
    root_id: int | None = None  # the execution that it is nested in
    start_ms: int
    end_ms: int | None = None
    description: str | None = None
    error: str | None = None
    blocks: tuple[str, ...] = ()
    config: dict[str, str] = {}  # settings changed at run time
    adaptive: bool = False
    operators: tuple[Operator, ...] = ()


class Executor(Record, frozen=True, kw_only=True):
    executor_id: str
    host: str | None = None
    cores: int | None = None
    memory_bytes: int | None = None  # the heap asked for
    overhead_bytes: int | None = None  # all else asked for: overhead, off-heap, Python
    storage_bytes: int | None = None  # the most that it can cache
    peak_heap_bytes: int | None = None
    young_gc_ms: int | None = None  # as last sampled, since its JVM started
    full_gc_ms: int | None = None
    added_ms: int | None = None
    removed_ms: int | None = None
    removed_reason: str | None = None


class Cache(Record, frozen=True, kw_only=True):
    """A persisted RDD. Sizes are peaks, and need block updates, which most logs leave out."""

    rdd_id: int
    level: str  # as in StorageLevel: MEMORY_ONLY, MEMORY_AND_DISK_SER...
    partitions: int | None = None
    cached_partitions: int | None = None
    memory_bytes: int | None = None
    disk_bytes: int | None = None
    evicted_partitions: int | None = None
    unpersisted: bool = False


class Location(Record, frozen=True, kw_only=True):
    """Where one Python thread of the driver was, in the user's own code, for a stretch of time."""

    start_ms: int
    end_ms: int
    thread: int
    file: str  # a path, or a notebook cell such as "Cell [3]"
    line: int
    function: str | None = None
    call: str | None = None  # the PySpark function that this line was in, if any


class Earlier(Record, frozen=True, kw_only=True):
    """What a live run still knows of the jobs that it has let go of. It is never stored."""

    until_ms: int
    jobs: int
    wall_clock_ms: int
    totals: Stage  # their counts and sums
    slowest: Stage | None
    blocks: "dict[str, Earlier]" = {}  # the same for each open run() block
