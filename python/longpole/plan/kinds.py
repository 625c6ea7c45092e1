"""What an operator does, whatever Spark or an accelerator calls it.

Kinds are worked out from stored fields, so an old run gets the same ones as a new run.
"""

import re
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache

from longpole.model.records import Operator


class Kind(Enum):
    """Each value matches Spark's names for that kind, without an accelerator's affixes.

    The first match wins.
    """

    CODEGEN = "WholeStageCodegen"
    SHUFFLE_READ = r"\w*ShuffleRead\w*|ShuffleExchangeSource"
    WRAPPER = (
        r"AdaptiveSparkPlan|\w*(?:Query|Result|ShuffleMap)Stage|\w*Adapter|InputIterator"
        r"|\w*(?:Columnar|Row)To\w*(?:Columnar|Row)|\w*(?:Coalesce|Resize|Append)Batches"
        r"|ShuffleCoalesce|BringBackToHost|\w*(?:Load|Offload)ArrowData|SinkPlaceHolder"
    )
    REUSED = "ReusedExchange|ReusedSubquery"
    SUBQUERY = r"Subquery\w*"
    BROADCAST = "BroadcastExchange"
    SHUFFLE = r"(?:Union)?(?:Shuffle|Tungsten)?Exchange(?:Sink)?"

    CACHE_SCAN = r"InMemory\w*Scan|InMemoryRelation"
    LOCAL_ROWS = "LocalTableScan|OneRowRelation|CommandResult|EmptyRelation"
    RDD_SCAN = "(?:External)?RDDScan|PhysicalRDD"
    STREAM_SCAN = r"(?:MicroBatch|Continuous|RealTimeStream)Scan|StreamingRelation"
    TABLE_LOG = "(?!)"  # a table format reading its own metadata
    SCAN = r"\w*Scan"  # files, a table or a database
    RANGE = "Range"
    WRITE_FILES = "WriteFiles"  # the tasks' part of the WRITE above it
    WRITE = (
        r"(?:Execute )?\w*(?:InsertInto|SaveInto|AsSelect|WriteInto|MergeInto|AppendData)\w*"
        r"|Execute (?:Update|Delete)Command\w*|Overwrite\w+|ReplaceData|WriteDelta"
        r"|WriteTo\w*DataSource\w*|\w*WritingCommand"
    )
    COMMAND = (
        r"Execute \w+|ExecutedCommand"
        r"|(?:Show|Describe|Create|Drop|Alter|Set|Refresh|Rename|Replace|Truncate|DeleteFrom"
        r"|Cache|Uncache)[A-Z]\w*|Call"
    )

    STATE = r"\w*State\w*|Streaming(?:Dedup|GlobalLimit|SymmetricHashJoin)\w*"
    SORT_MERGE_JOIN = "SortMergeJoin"
    BROADCAST_HASH_JOIN = "BroadcastHashJoin"
    SHUFFLED_HASH_JOIN = "(?:Shuffled?)?(?:Sized|A?[sS]ymmetric)?HashJoin"
    NESTED_LOOP_JOIN = "BroadcastNestedLoopJoin"
    CARTESIAN_JOIN = "CartesianProduct"

    ROW_UDF = "BatchEvalPython(?:UDTF)?"  # Python, on pickled rows
    ARROW_UDF = "(?:Arrow)?EvalPython(?:UDTF)?"
    PYTHON_MAP = "(?:Python)?MapIn(?:Pandas|Arrow)"
    PYTHON_GROUPS = "FlatMap(?:Co)?GroupsIn(?:Pandas|Arrow)"
    OBJECT_MAP = (
        r"MapPartitions\w*|MapElements|AppendColumns\w*|SerializeFromObject|DeserializeToObject"
        r"|\w*ScriptTransformation"
    )
    OBJECT_GROUPS = r"MapGroups|CoGroup|FlatMapGroupsInR\w*"

    AGGREGATE = r"\w*Aggregate\w*|(?:Grouping)?Agg(?:WithRollup)?|(?:Merging|Updating)Sessions"
    WINDOW_LIMIT = "WindowGroupLimit"
    WINDOW = r"\w*Window\w*"
    SORT = "Sort"
    LIMIT = r"\w*Limit|CollectTail|TakeOrderedAndProject|Top[KN]"
    FILTER = "Filter"
    PROJECT = "Project|EventTimeWatermark|CollectMetrics|AttachDistributedSequence|MergeRows"
    GENERATE = "Generate|Explode"
    EXPAND = "Expand"
    UNION = "Union(?:Loop)?"
    COALESCE = "Coalesce"
    SAMPLE = "Sample"
    UNKNOWN = r".*"

    __hash__ = object.__hash__  # Enum's own is slow, and plans can be large.


SOURCES = (Kind.SCAN, Kind.STREAM_SCAN)
SHUFFLED_JOINS = (Kind.SORT_MERGE_JOIN, Kind.SHUFFLED_HASH_JOIN)
KEYLESS_JOINS = (Kind.NESTED_LOOP_JOIN, Kind.CARTESIAN_JOIN)
JOINS = (*SHUFFLED_JOINS, Kind.BROADCAST_HASH_JOIN, *KEYLESS_JOINS)
REQUIRED = "ENSURE_REQUIREMENTS"  # the origin of a shuffle that Spark added, and no code asked for
UDFS = (Kind.ROW_UDF, Kind.ARROW_UDF)
# They say how a plan was run, and nothing of what the query does.
INCIDENTAL = (Kind.CODEGEN, Kind.SHUFFLE_READ, Kind.WRAPPER)

_AFFIXES = re.compile(
    r"^(?:Photon|Gpu|Comet|Velox|Native|CH(?=[A-Z][a-z])|Columnar(?!To))+|(?:Exec)?Transformer$|Exec$"
)
_ENGINES = {
    "Photon": re.compile("^Photon"),
    "RAPIDS": re.compile("^(?:Execute )?Gpu"),
    "Comet": re.compile("^Comet"),
    "Gluten": re.compile("^Velox|^Columnar(?!To)|Transformer$"),
}
_PYTHON = re.compile(r"Python|Pandas|InArrow")


@lru_cache(maxsize=1024)
def kind_named(name: str) -> Kind:
    plain = _AFFIXES.sub("", name)
    return next(kind for kind in Kind if re.fullmatch(kind.value, plain, re.DOTALL))


def kind_of(operator: Operator) -> Kind:
    if operator.format == "delta_log":
        return Kind.TABLE_LOG
    # Spark calls an RDD's scan just "Scan", as it does a table's.
    if operator.name == "Scan" and not operator.format and operator.columns in ((), ("obj",)):
        return Kind.CACHE_SCAN if "cached" in operator.traits else Kind.RDD_SCAN
    return kind_named(operator.name)


def is_incidental(operator: Operator) -> bool:
    return kind_named(operator.name) in INCIDENTAL


def is_adaptive(operators: Iterable[Operator]) -> bool:
    return any(operator.name == "AdaptiveSparkPlan" for operator in operators)


def writes_through_hive(operator: Operator) -> bool:
    return kind_named(operator.name) is Kind.WRITE and "Hive" in operator.name


def engine_of(operator: Operator) -> str | None:
    """The accelerator that ran it, if any."""
    return next((name for name, mark in _ENGINES.items() if mark.search(operator.name)), None)


@lru_cache(maxsize=1024)
def is_python(*names: str) -> bool:
    """Whether any of these operators or RDDs runs Python code."""
    return any(map(_PYTHON.search, names))
