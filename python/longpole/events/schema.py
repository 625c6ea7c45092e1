"""The parts of Spark's JSON events that are read. Decoding skips all the rest.

Defaults cover the fields that old versions of Spark leave out.
"""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

# A value past these bounds makes its line corrupt, before it can overflow a table.
Id = Annotated[int, Meta(ge=0, lt=1 << 31)]
Attempt = Annotated[int, Meta(ge=0, lt=1 << 20)]
Time = Annotated[int, Meta(ge=0, lt=1 << 43)]
Count = Annotated[int, Meta(ge=0, lt=1 << 53)]

_ACRONYMS = {"id": "ID", "ids": "IDs", "rdd": "RDD", "jvm": "JVM", "cpu": "CPU", "gc": "GC"}
_SMALL_WORDS = {"of": "of"}


def _title(name: str) -> str:
    spelled = _ACRONYMS | _SMALL_WORDS
    return " ".join(spelled.get(word, word.title()) for word in name.split("_"))


class Core(Struct, rename=_title, gc=False):
    """The scheduler's events spell their keys "Like This"."""


class Sql(Struct, rename="camel", gc=False):
    """SQL and streaming events spell them "likeThis"."""


class Named(Core):
    event: str


class LogStart(Core):
    spark_version: str | None = None
    timestamp: Time | None = None


class ApplicationStart(Core):
    timestamp: Time
    app_name: str | None = None
    app_id: str | None = None
    app_attempt_id: str | None = None


class ApplicationEnd(Core):
    timestamp: Time
    exit_code: int | None = field(default=None, name="ExitCode")


class EnvironmentUpdate(Core):
    jvm_information: dict[str, str | None] = field(default_factory=dict)
    spark_properties: dict[str, str | None] = field(default_factory=dict)


class ResourceRequest(Core):
    amount: Annotated[float, Meta(ge=0, le=1 << 31)]


class ResourceProfileAdded(Core):
    profile_id: Id = field(name="Resource Profile Id")
    executor_resource_requests: dict[str, ResourceRequest] = field(default_factory=dict)
    task_resource_requests: dict[str, ResourceRequest] = field(default_factory=dict)


class ExecutorInfo(Core):
    host: str | None = None
    total_cores: Id | None = None
    profile_id: Id = field(name="Resource Profile Id", default=0)


class ExecutorAdded(Core):
    timestamp: Time
    executor_id: str
    executor_info: ExecutorInfo


class ExecutorRemoved(Core):
    timestamp: Time
    executor_id: str
    removed_reason: str | None = None


class BlockManagerId(Core):
    executor_id: str


class BlockManagerAdded(Core):
    block_manager_id: BlockManagerId
    maximum_memory: Count | None = None


class StorageLevel(Core):
    use_disk: bool = False
    use_memory: bool = False
    use_off_heap: bool = False
    deserialized: bool = False


class BlockInfo(Core):
    block_manager_id: BlockManagerId
    block_id: str
    storage_level: StorageLevel
    memory_size: Count = 0
    disk_size: Count = 0


class BlockUpdated(Core):
    block_updated_info: BlockInfo


class UnpersistRdd(Core):
    rdd_id: Id


class Rdd(Core):
    rdd_id: Id
    name: str | None = None
    scope: str | None = None
    parent_ids: tuple[Id, ...] = ()
    storage_level: StorageLevel = field(default_factory=StorageLevel)
    number_of_partitions: Id | None = None


class Scope(Sql):
    name: str = ""


class Accumulable(Core):
    id: int
    value: Any = None


class StageInfo(Core):
    stage_id: Id
    stage_attempt_id: Attempt = 0
    stage_name: str | None = None
    number_of_tasks: Id | None = None
    rdd_info: list[Rdd] = field(default_factory=list)
    parent_ids: list[Id] = field(default_factory=list)
    submission_time: Time | None = None
    completion_time: Time | None = None
    failure_reason: str | None = None
    accumulables: list[Accumulable] = field(default_factory=list)
    profile_id: Id = field(name="Resource Profile Id", default=0)


class StageEvent(Core):
    stage_info: StageInfo


class RddId(Core):
    rdd_id: Id


class ListedStage(Core):
    stage_id: Id
    stage_name: str | None = None
    rdd_info: list[RddId] = field(default_factory=list)


class JobProperties(Struct, gc=False):
    query_id: str | None = field(name="spark.sql.execution.id", default=None)
    description: str | None = field(name="spark.job.description", default=None)
    group: str | None = field(name="spark.jobGroup.id", default=None)
    tags: str | None = field(name="spark.job.tags", default=None)
    stream_id: str | None = field(name="sql.streaming.queryId", default=None)
    batch_id: str | None = field(name="streaming.sql.batchId", default=None)


class JobStart(Core):
    job_id: Id
    submission_time: Time | None = None
    stage_infos: list[ListedStage] = field(default_factory=list)
    stage_ids: list[Id] = field(default_factory=list)
    properties: JobProperties | None = None


class JobFailure(Core):
    message: str | None = None


class JobResult(Core):
    result: str = "JobSucceeded"
    exception: JobFailure | None = None


class JobEnd(Core):
    job_id: Id
    completion_time: Time | None = None
    job_result: JobResult = field(default_factory=JobResult)


class QueryStart(Sql):
    execution_id: Count
    time: Time
    root_execution_id: Annotated[int, Meta(ge=-1, lt=1 << 53)] | None = None
    description: str | None = None
    # Adaptive execution replaces a plan many times, and only the last is worth decoding.
    spark_plan_info: Raw = Raw()
    modified_configs: dict[str, str | None] | None = None
    job_tags: list[str] | None = None


class PlanUpdate(Sql):
    execution_id: Count
    spark_plan_info: Raw


class DriverMetrics(Sql):
    execution_id: Count
    accum_updates: list[tuple[int, int]]


class QueryEnd(Sql):
    execution_id: Count
    time: Time
    error_message: str | None = None


class StreamTerminated(Sql):
    id: str
    exception: str | None = None


class ListenerTasks(Core):
    """Task rows, as `TaskPage.java` packs them."""

    texts: list[str]
    starts: bytes
    ends: bytes
    collections: dict[str, tuple[int, int]] = {}  # each executor's young and full ones, in ms


class ListenerStatus(Core):
    """The last line of each batch."""

    more: bool
    timestamp: int
    lost_events: int
    failure: str | None = None
    late_start: int | None = None
    journaled: bool = False  # whether the history would have the run without this Python
    exit: str | None = None  # why the JVM is exiting: "signal" or "death"
