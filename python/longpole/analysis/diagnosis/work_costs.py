"""The part of a stage's task time that goes to reading, shuffling or handling rows."""

from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.profile.reading import Activity
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import Kind, engine_of, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.tree import QueryPlan, writers

COLUMNAR = ("parquet", "orc", "delta", "iceberg")
ROW_FORMATS = ("csv", "json", "xml")
SHUFFLING = 0.85  # the most of a stage's computing that its shuffle can be
CACHED_COLUMNS = 4  # the plan does not say how wide a cached row is
# To enter or leave a stage, or be sorted, costs a row about as much as passing so many operators.
EDGE_WEIGHT = 10

# Upper figures for reading, so that no advice counts on moving work that is really the read.
_READ_BYTE_MS, _READ_ROW_MS, _READ_COMPRESSED_BYTE_MS = 50e-6, 100e-6, 125e-6
_OBJECT_MS, _GATHERED_OBJECT_MS = 1300e-6, 3000e-6  # to serialize one; to restore and group it
_PICKLED_BYTE_MS = 150e-6
_READING = (Activity.DECODING, Activity.COMPRESSION, Activity.STORAGE_WAIT, Activity.DATABASE_WAIT)
_UNCOUNTED = (Kind.CACHE_SCAN, Kind.RDD_SCAN, Kind.LOCAL_ROWS, Kind.UNKNOWN)
_COSTLY = frozenset(
    [
        "udf",
        "reflect",
        "java_method",
        "regexp_extract",
        "regexp_extract_all",
        "regexp_replace",
        "rlike",
        "get_json_object",
        "from_json",
        "json_tuple",
        "parse_json",
        "to_json",
        "from_csv",
        "from_xml",
        "xpath",
        "xpath_string",
        "parse_url",
        "sha",
        "sha1",
        "sha2",
        "md5",
        "levenshtein",
        "aes_decrypt",
        "aes_encrypt",
    ]
)


def worked_ms(stage: Stage) -> int:
    """Slot time, but for attempts that failed or were killed."""
    return (stage.slot_time_ms or 0) - (stage.lost_slot_time_ms or 0)


def most_pieces(context: RuleContext, stage: Stage, records: int, wanted: int) -> int:
    """A row cannot be split. In caches, RDDs and native engines, a record can be many rows."""
    operators = context.operators(stage)
    in_rows = operators and not any(kind_of(op) in _UNCOUNTED or engine_of(op) for op in operators)
    return min(wanted, records) if in_rows and records > 0 else wanted


def reading_ms(context: RuleContext, stage: Stage, compressed_text: bool = False) -> float:
    """The most that fetching and decoding its input is likely to have taken."""
    each_ms = _READ_COMPRESSED_BYTE_MS if compressed_text else _READ_BYTE_MS
    ms = (stage.input_bytes or 0) * each_ms + (stage.input_records or 0) * _READ_ROW_MS
    return min(
        max(ms, unit_costs.measured_ms(context.run, stage, *_READING) or 0), worked_ms(stage)
    )


def parsing_ms(context: RuleContext, stage: Stage, scan: Operator) -> float:
    """What a scan of text took."""
    size = bytes_scanned(context, stage, scan)
    if (sampled := unit_costs.measured_ms(context.run, stage, Activity.DECODING)) is not None:
        return sampled * min(size / max(stage.input_bytes or 0, 1), 1)
    return unit_costs.task_time_ms(stage, size * unit_costs.SCAN_BYTE_MS, 1)


def calls_costly_function(operator: Operator) -> bool:
    return not _COSTLY.isdisjoint(operator.functions)


def shuffle_ms(records: int, size: int) -> float:
    """To write a DataFrame's shuffle, and as much again to read it."""
    return records * unit_costs.SHUFFLE_RECORD_MS + size * unit_costs.SHUFFLE_BYTE_MS


def shuffle_costs(
    context: RuleContext, plan: QueryPlan, shuffle: Operator, sorts: bool = False
) -> dict[Stage, float]:
    """The task time that went to writing this shuffle, and to reading it."""
    records = plan.rows(shuffle) or 0
    each_way_ms = shuffle_ms(records, Metric.SHUFFLE_BYTES.of(shuffle) or 0)
    dealt = records if shuffle.partitioning == "round_robin" else 0
    ends = (
        (writers(shuffle), each_way_ms + dealt * unit_costs.ROUND_ROBIN_RECORD_MS),
        (plan.readers(shuffle), each_way_ms + sorts * records * unit_costs.SORT_RECORD_MS),
    )
    stages = ((context.longest(stage_ids), ms) for stage_ids, ms in ends)
    return {stage: unit_costs.task_time_ms(stage, ms, SHUFFLING) for stage, ms in stages if stage}


def rdd_shuffle_costs(writer: Stage, reader: Stage) -> dict[Stage, float]:
    """The same for objects that are gathered by key. PySpark counts batches, and not records."""
    size, records = writer.shuffle_write_bytes or 0, writer.shuffle_write_records or 0
    if "PairwiseRDD" in writer.rdd_kinds:
        writing_ms = gathering_ms = size * _PICKLED_BYTE_MS
    else:
        writing_ms = records * _OBJECT_MS + size * unit_costs.SHUFFLE_BYTE_MS
        gathering_ms = records * _GATHERED_OBJECT_MS + size * unit_costs.SCAN_BYTE_MS
    gathering_ms += (reader.disk_spill_bytes or 0) * unit_costs.SPILL_BYTE_MS
    waiting_ms = (reader.fetch_wait_ms or 0) + (reader.gc_ms or 0)
    return {
        writer: unit_costs.task_time_ms(writer, writing_ms, SHUFFLING),
        reader: unit_costs.task_time_ms(reader, gathering_ms, SHUFFLING) + waiting_ms,
    }


def rows_handled(context: RuleContext, stage: Stage) -> int:
    """Rows times operators: a measure of its work that the plan's row counts can share out."""
    edges = (
        stage.input_records,
        stage.shuffle_read_records,
        stage.shuffle_write_records,
        stage.output_records,
    )
    inside = [op for op in context.operators(stage) if kind_of(op) is not Kind.SHUFFLE]
    plan = context.plan(stage.query_id)
    sorts = [plan.rows(op) for op in inside if kind_of(op) is Kind.SORT] if plan else []
    costly = sum(filter(None, (*edges, *sorts)))
    return EDGE_WEIGHT * costly + sum(Metric.ROWS.of(op) or 0 for op in inside)


def bytes_scanned(context: RuleContext, stage: Stage, scan: Operator) -> int:
    """V2 sources do not say, so a stage's only scan is taken to have read its input."""
    if (size := Metric.BYTES_READ.of(scan)) is not None:
        return size
    scans = [op for op in context.operators(stage) if kind_of(op) is Kind.SCAN]
    return (stage.input_bytes or 0) if len(scans) == 1 else 0
