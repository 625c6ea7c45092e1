"""What gave a stage its number of tasks, and how to give it another."""

import math
from collections.abc import Callable
from typing import NamedTuple

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice
from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.diagnosis.spark_settings import MIB, Settings, size_setting
from longpole.analysis.diagnosis.work_costs import (
    COLUMNAR,
    calls_costly_function,
    reading_ms,
    shuffle_ms,
    worked_ms,
)
from longpole.analysis.timing.shapes import grows_on_demand
from longpole.model import spark_defaults as conf
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import REQUIRED, UDFS, Kind, kind_named, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.tree import QueryPlan, writers

TASKS_PER_SLOT = 3
# One setting decides these for every stage, so their stages share one finding.
SET_FOR_ALL = ("shuffle_partitions", "adaptive_coalescing", "default_parallelism", "file_splits")
ORIGINS = (
    *SET_FOR_ALL,
    *("cache", "coalesce", "input_splits", "jdbc", "range", "rdd_partitions", "repartition"),
    *("row_groups", "single_partition", "small_input", "source", "stream", "unsplittable_file"),
)

_INITIAL_PARTITIONS = "spark.sql.adaptive.coalescePartitions.initialPartitionNum"
_BY_NUMBER = ("REPARTITION_BY_NUM", "REPARTITION_WITH_NUM")
_OVER_TARGET = 1.5  # AQE goes by rough sizes
_ROW_GROUP_BYTES = 128 * MIB  # Parquet's default
_GOOD_TASK_BYTES = 128 * MIB
_ROW_BYTES = 50  # when shuffled, at least
_WRITE_BYTE_MS, _WRITE_ROW_MS = 100e-6, 500e-6
_WORTH_MOVING = 0.5  # of a stage's work must be left to spread, after twice the shuffle's cost


class Repartition(NamedTuple):
    """A shuffle that is added in the middle of a stage."""

    kept_ms: float  # task time that stays in the stage's present tasks
    moved_ms: float  # and that which is spread, with the reading of the shuffle


class Origin(NamedTuple):
    kind: str
    why: str  # a sentence
    resize: Callable[[int], Advice | None]  # None if no step would do any good
    repartition: Repartition | None = None  # if that is how it gets more tasks


def task_count(stage: Stage) -> int:
    return stage.num_tasks or stage.tasks_succeeded or 1


def fewest_tasks(context: RuleContext, stage: Stage) -> int:
    """That keep every slot busy, and none of which reads too much."""
    read = (stage.input_bytes or 0) + (stage.shuffle_read_bytes or 0)
    return max(TASKS_PER_SLOT * context.slots(stage), math.ceil(read / _GOOD_TASK_BYTES))


def repartition_of(context: RuleContext, stage: Stage, fixed_ms: float) -> Repartition | None:
    """None unless it would pay. `fixed_ms` is the work on the narrow side of the shuffle."""
    if _filter_is_costly(context, stage):
        return None
    rows = (stage.input_records or 0) + (stage.shuffle_read_records or 0)
    size = (stage.input_bytes or 0) + (stage.shuffle_read_bytes or 0)
    return _shuffling(stage, fixed_ms, rows, size)


def _shuffling(stage: Stage, fixed_ms: float, rows: int, size: int) -> Repartition | None:
    each_way_ms = shuffle_ms(rows, max(size, rows * _ROW_BYTES))
    dealing_ms = rows * unit_costs.ROUND_ROBIN_RECORD_MS
    movable_ms = worked_ms(stage) - fixed_ms
    if movable_ms - 2 * (2 * each_way_ms + dealing_ms) < _WORTH_MOVING * worked_ms(stage):
        return None
    return Repartition(fixed_ms + each_way_ms + dealing_ms, movable_ms + each_way_ms)


def _filter_is_costly(context: RuleContext, stage: Stage) -> bool:
    """Spark moves a filter, with the functions in it, to before a repartition."""
    plan = context.plan(stage.query_id)
    return plan is not None and any(
        calls_costly_function(op) or any(kind_of(below) in UDFS for below in plan.inputs(op))
        for op in context.operators(stage)
        if kind_of(op) is Kind.FILTER
    )


def origin_of(context: RuleContext, stage: Stage) -> Origin:
    kinds = {*map(kind_named, stage.scopes), *map(kind_of, context.operators(stage))}
    shuffled, read = stage.shuffle_read_bytes or 0, stage.input_bytes or 0
    if Kind.COALESCE in kinds or "coalesce" in stage.scopes:
        return _coalesce(context, stage)
    if read <= shuffled and (shuffles := context.shuffles_read(stage)):
        return _sql_shuffle(context, stage, shuffles[0], kinds)
    if shuffled > read:
        if "ShuffledRowRDD" in stage.rdd_kinds:
            return _shuffle_partitions(context, stage, kinds)
        return _rdd(context, stage, "the operation that shuffles")
    if any(context.shared(_cache_builders)[rdd] != stage.stage_id for rdd in stage.cached_rdd_ids):
        return _if_it_pays(context, stage, "cache", "It reads a cache", "before cache()")
    scans = [op for op in context.operators(stage) if kind_of(op) is Kind.SCAN]
    if "JDBCRDD" in stage.rdd_kinds or any(scan.format == "jdbc" for scan in scans):
        return _jdbc(context, stage, scans)
    if "FileScanRDD" in stage.rdd_kinds or any(
        op.filter_columns or Metric.FILES_READ.of(op) for op in scans
    ):
        return _files(context, stage, scans)
    if read:
        why = "It has a task for each split of its input."
        otherwise = "Have the source give {n} splits: more files, or minPartitions in textFile()."
        return _after_source(context, stage, "input_splits", why, otherwise)
    if Kind.RANGE in kinds:
        return _in_code("range", "range() set the count", "Pass numPartitions={n} to range().")
    if "ParallelCollectionRDD" in stage.rdd_kinds and not context.operators(stage):
        return _rdd(context, stage, "parallelize() or range()")
    return _after_source(context, stage, "source", "The stage's source set the count.")


def _cache_builders(context: RuleContext) -> dict[int, int]:
    return {rdd: s.stage_id for s in reversed(context.run.stages) for rdd in s.cached_rdd_ids}


def _in_code(kind: str, why: str, advice: str) -> Origin:
    return Origin(
        kind, f"{why}.", lambda n: Advice(f"resize_{kind}", advice.replace("{n}", str(n)))
    )


def _if_it_pays(context: RuleContext, stage: Stage, kind: str, why: str, where: str) -> Origin:
    repartition = repartition_of(context, stage, 0)

    def resize(wanted: int) -> Advice | None:
        if wanted < task_count(stage):
            return Advice("coalesce", f"Call coalesce({wanted}) {where}.")
        return repartition and Advice("repartition", f"Call repartition({wanted}) {where}.")

    return Origin(kind, f"{why}.", resize, repartition)


def _jdbc(context: RuleContext, stage: Stage, scans: list[Operator]) -> Origin:
    count, table = task_count(stage), next((scan.table for scan in scans if scan.table), "a table")

    def resize(wanted: int) -> Advice:
        # Each partition is a connection and a query, so the database is asked for no more at once.
        slots = context.slots(stage)
        return Advice(
            "resize_jdbc",
            f"Read with numPartitions={min(wanted, slots) if count < slots else wanted}, an indexed"
            " numeric or date partitionColumn, and its lowerBound and upperBound.",
        )

    why = f"It reads {table} by JDBC, in {units.count(count, 'partition')}."
    return Origin("jdbc", why, resize)


def _after_source(
    context: RuleContext, stage: Stage, kind: str, why: str, otherwise: str = ""
) -> Origin:
    """A repartition does not split the read, so it pays only if costly work follows."""
    repartition = repartition_of(
        context, stage, reading_ms(context, stage, kind == "unsplittable_file")
    )

    def resize(wanted: int) -> Advice | None:
        if wanted < task_count(stage):
            return Advice("coalesce", f"Call coalesce({wanted}) straight after the source.")
        if repartition:
            return Advice("repartition", f"Call repartition({wanted}) straight after the source.")
        return Advice("split_input", otherwise.format(n=wanted)) if otherwise else None

    return Origin(kind, why, resize, repartition)


def _coalesce(context: RuleContext, stage: Stage) -> Origin:
    count = task_count(stage)
    # The shuffle goes where the coalesce was, so what is written still has these few tasks.
    written_ms = (stage.output_bytes or 0) * _WRITE_BYTE_MS
    written_ms += (stage.output_records or 0) * _WRITE_ROW_MS
    rows = stage.output_records or stage.input_records or stage.shuffle_read_records or 0
    repartition = _shuffling(stage, written_ms, rows, stage.output_bytes or 0)
    if is_sorted(context, stage):
        repartition = None

    def resize(wanted: int) -> Advice:
        if wanted > count and repartition:
            return Advice(
                "repartition_for_coalesce",
                f"Use repartition({count}) in place of coalesce({count}), so that the work before"
                " it keeps its own partitions.",
            )
        advice = f"use coalesce({wanted}) in place of coalesce({count})."
        return Advice("resize_coalesce", _if_files_may_change(stage, wanted, advice))

    why = f"coalesce({count}) adds no shuffle, so it also narrows everything before it."
    return Origin("coalesce", why, resize, repartition)


def is_sorted(context: RuleContext, stage: Stage) -> bool:
    by_range = any(shuffle.partitioning == "range" for shuffle in context.shuffles_read(stage))
    return by_range or not {"sortBy", "sortByKey"}.isdisjoint(stage.scopes)


def _if_files_may_change(stage: Stage, wanted: int, advice: str) -> str:
    if stage.output_records and task_count(stage) == 1 < wanted:
        return f"If the output need not be one file, {advice}"
    return advice[0].upper() + advice[1:]


def _sql_shuffle(context: RuleContext, stage: Stage, shuffle: Operator, kinds: set[Kind]) -> Origin:
    count, plan = task_count(stage), context.plan(stage.query_id)
    rebalanced = (shuffle.origin or "").startswith("REBALANCE")
    if shuffle.origin in _BY_NUMBER or (shuffle.partitioning == "round_robin" and not rebalanced):
        asked = shuffle.partitions or count
        call = "repartitionByRange" if shuffle.partitioning == "range" else "repartition"
        keys = ", ..." if shuffle.keys else ""

        def resize(wanted: int) -> Advice:
            advice = f"use {call}({wanted}{keys}) in place of {call}({asked}{keys})"
            advice += ", with the same columns." if keys else "."
            return Advice("resize_repartition", _if_files_may_change(stage, wanted, advice))

        return Origin("repartition", f"{call}({asked}{keys}) set the count.", resize)
    if shuffle.partitioning == "single":
        if plan and Kind.WINDOW in kinds:
            return _whole_window(ordered=kind_of(next(plan.above(shuffle), shuffle)) is Kind.SORT)
        if plan and _limit_was_not_reached(context, plan, shuffle):
            return _in_code(
                "single_partition",
                "A limit brings its rows to one task, although this one dropped none",
                "If the limit is only a guard, remove it. A larger input then gives more rows.",
            )
        why = "A limit or an aggregation without keys brings its rows to one task"
        return _if_it_pays(context, stage, "single_partition", why, "after it")
    if reads_locally(context, stage, shuffle):
        why = "AQE turned its join into a broadcast, so it has the partitions of the stage before."
        return _after_source(context, stage, "source", why)
    if count < (shuffle.partitions or 0) and Kind.SHUFFLE_READ in kinds:
        return _adaptive(context, stage, shuffle.partitions or 0)
    return _shuffle_partitions(context, stage, kinds)


def _limit_was_not_reached(context: RuleContext, plan: QueryPlan, shuffle: Operator) -> bool:
    """AQE then takes away the limit after the shuffle, and leaves the one before it."""
    before = any(kind_of(op) is Kind.LIMIT for op in plan.inputs(shuffle))
    writer = next((context.run.stage_by_key.get((n, 0)) for n in writers(shuffle)), None)
    if not before or not writer or kind_of(next(plan.above(shuffle), shuffle)) is Kind.LIMIT:
        return False
    # It does so too if one task gave exactly the limit, and no other gave a row.
    return int((context.tasks(writer)["written_records"] > 0).sum()) > 1


def has_hot_partition(context: RuleContext, stage: Stage) -> bool:
    """Whether a task read more than AQE merges into one, and so had one large shuffle partition."""
    shuffles, settings = context.shuffles_read(stage), context.settings_of(stage)
    if stage.input_bytes or not shuffles or any(s.origin != REQUIRED for s in shuffles):
        return False
    target: float = settings.size(conf.ADVISORY_SIZE)
    # Where executors come and go, it may have planned for fewer slots.
    if settings.flag(conf.PARALLELISM_FIRST) and not grows_on_demand(context.run):
        planned_for = (
            settings.number(conf.MIN_PARTITION_NUM)
            or settings.number("spark.default.parallelism")
            or context.slots(stage)
        )
        target = min(target, (stage.shuffle_read_bytes or 0) / planned_for)
    # Partitions under the minimum size are added to a neighbour, however large that is.
    largest = _OVER_TARGET * target + 3 * settings.size(conf.MIN_PARTITION_SIZE)
    return bool(target) and (stage.max_task_bytes or 0) > largest


def reads_locally(context: RuleContext, stage: Stage, shuffle: Operator) -> bool:
    """Whether each task reads what one task of the stage before wrote, whatever its keys."""
    plan = context.plan(stage.query_id)
    return plan is not None and any("local" in op.traits for op in plan.wrappers(shuffle))


def _whole_window(ordered: bool) -> Origin:
    why = "A window without partitionBy brings every row to one task"
    if ordered:
        advice = (
            "A partitionBy changes what the window computes: add one only if its rows may be"
            " ordered within groups. For unique ids alone, use monotonically_increasing_id()."
        )
    else:
        advice = "Compute the window's totals with agg(), and crossJoin them back as a broadcast."
    return _in_code("single_partition", why, advice)


def _partitions_key(settings: Settings, adaptive: bool) -> str:
    overridden = (
        adaptive and settings.flag(conf.COALESCING) and settings.is_set(_INITIAL_PARTITIONS)
    )
    return _INITIAL_PARTITIONS if overridden else conf.SHUFFLE_PARTITIONS


def _shuffle_partitions(context: RuleContext, stage: Stage, kinds: set[Kind]) -> Origin:
    settings, job = context.settings_of(stage), context.run.job_by_id.get(stage.job_id)
    if Kind.STATE in kinds or "StateStoreRDD" in stage.rdd_kinds:
        return _in_code(
            "stream",
            "The stream's checkpoint pins its number of state partitions",
            "This takes a new checkpoint, which loses the stream's state and its place in the"
            f" source. If you can rebuild them, start one with {conf.SHUFFLE_PARTITIONS}={{n}}.",
        )
    if job and job.stream_id:
        return _in_code(
            "stream",
            f"The stream's checkpoint pins {conf.SHUFFLE_PARTITIONS}",
            "Before the join or aggregation, call repartition({n}, ...) on its keys.",
        )
    query = context.run.query_by_id.get(stage.query_id)
    key = _partitions_key(settings, query is not None and query.adaptive)
    if not stage.attempt and settings.number(key) not in (0, stage.num_tasks):
        advice = "Ask the repartition() or coalesce() before it for {n} partitions."
        return _in_code("repartition", "The query's code set the count", advice)
    why = f"{key} is {settings.text(key)}."
    return Origin("shuffle_partitions", why, lambda n: settings.set(key, n))


def _adaptive(context: RuleContext, stage: Stage, planned: int) -> Origin:
    settings, total = context.settings_of(stage), stage.shuffle_read_bytes or 0
    count = task_count(stage)

    def resize(wanted: int) -> Advice | None:
        each = total / wanted
        if wanted < count:
            why = f"so that AQE heeds its target of {settings.text(conf.ADVISORY_SIZE)}"
            return settings.set(conf.PARALLELISM_FIRST, "false", why) or settings.set(
                conf.ADVISORY_SIZE, size_setting(each)
            )
        if wanted > planned and planned < 2 * count:
            key = _partitions_key(settings, adaptive=True)
            return settings.set(key, wanted, "since AQE only merges them")
        if has_hot_partition(context, stage):
            return None
        # AQE aims at a task for each core, unless that would make them smaller than its minimum.
        least = settings.size(conf.MIN_PARTITION_SIZE)
        if settings.flag(conf.PARALLELISM_FIRST) and total / context.slots(stage) < least:
            why = "so that AQE leaves a task for each slot"
            return settings.set(conf.MIN_PARTITION_SIZE, size_setting(each), why)
        if each < least:
            return settings.set(conf.COALESCING, "false", f"to keep all {planned:,} partitions")
        return settings.set(conf.ADVISORY_SIZE, size_setting(each), f"for about {wanted:,} tasks")

    why = f"AQE merged {planned:,} shuffle partitions into {count:,}, going by their bytes alone."
    return Origin("adaptive_coalescing", why, resize)


def _rdd(context: RuleContext, stage: Stage, where: str) -> Origin:
    key, settings = "spark.default.parallelism", context.settings
    if settings.number(key) == stage.num_tasks and "partitionBy" not in stage.scopes:
        return Origin(
            "default_parallelism", f"{key} is {stage.num_tasks}.", lambda n: settings.set(key, n)
        )
    where = "partitionBy()" if "partitionBy" in stage.scopes else where
    why = f"The count comes from {where}"
    return _in_code("rdd_partitions", why, f"Ask {where} for {{n}} partitions.")


def _files(context: RuleContext, stage: Stage, scans: list[Operator]) -> Origin:
    settings, count = context.settings_of(stage), task_count(stage)
    total = sum(Metric.BYTES_READ.of(op) or 0 for op in scans) or stage.input_bytes or 0
    files = sum(Metric.FILES_READ.of(op) or 0 for op in scans)
    open_cost, largest = settings.size(conf.OPEN_COST), settings.size(conf.MAX_PARTITION_BYTES)
    slots, size = context.slots(stage), units.size(total)
    columnar = any(op.format in COLUMNAR for op in scans)
    # A task with more than a split's bytes has a whole file. Spark splits for the slots that it
    # has when it plans, so without a count of the files only a lone task is sure to show that.
    split = min(largest, total / slots) if files >= count or count == 1 else largest
    if not columnar and total / max(files, count) > 1.5 * max(split, open_cost):
        why = f"Its {size} of files cannot be split: gzip, or multi-line records."
        otherwise = (
            "Store the data as Parquet, or in {n} files. A repartition would not split the read."
        )
        return _after_source(context, stage, "unsplittable_file", why, otherwise)
    if total / count <= open_cost <= largest and count < TASKS_PER_SLOT * slots:
        why = f"Spark sizes a scan by its bytes, and this one has only {size}."
        return _after_source(context, stage, "small_input", why)
    if (
        columnar
        and files
        and max(files, total / _ROW_GROUP_BYTES) <= count < TASKS_PER_SLOT * slots
    ):
        why = f"Its {units.count(files, 'file')} of {size} split only between row groups."
        return _after_source(context, stage, "row_groups", why, "Store the data in {n} files.")

    def resize(wanted: int) -> Advice | None:
        each = max(math.ceil(total / wanted), open_cost)
        if wanted < count and each <= largest:
            return Advice("coalesce", f"Call coalesce({wanted}) straight after the source.")
        why = f"for about {wanted:,} tasks"
        return settings.set(conf.MAX_PARTITION_BYTES, size_setting(each), why)

    limit = settings.text(conf.MAX_PARTITION_BYTES)
    why = f"It reads {size} of files in {units.count(count, 'split')}."
    return Origin("file_splits", f"{why} {conf.MAX_PARTITION_BYTES} is {limit}.", resize)
