"""`small_files`: time that goes to listing, opening, creating and committing files."""

import math
import re
from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.diagnosis.partitioning import is_sorted
from longpole.analysis.diagnosis.plan_needs import PLANS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.spark_settings import MIB
from longpole.analysis.diagnosis.table_rules import LAKES, compaction, is_upkeep
from longpole.analysis.diagnosis.wording import listed, spread
from longpole.analysis.diagnosis.work_costs import bytes_scanned
from longpole.analysis.simulation.replay import Change
from longpole.model import spark_defaults as conf
from longpole.model.records import Interval, Job, Operator, Stage, StageKey
from longpole.plan.kinds import Kind
from longpole.plan.metrics import Metric
from longpole.plan.text import WITHHELD
from longpole.plan.tree import QueryPlan

_LISTING = "Listing leaf files"
_ONE_TASK_A_FILE = ("textFile", "hadoopFile", "newAPIHadoopFile", "sequenceFile")
_READ_BUFFER_BYTES = 65_536
_ROWS_PER_FILE = "spark.sql.files.maxRecordsPerFile"
_FILE_NAME = re.compile(r"/[^/]+\.(?:json|csv|txt|gz)$")


class SmallFiles(Rule):
    id = "small_files"
    finds = ("small_files.read", "small_files.write", "table_layout.small_files")
    needs = PLANS
    explains = (
        *("tiny_tasks", "io_wait", "gc", "work_skew", "serialization"),
        *("plan.row_format", "plan.inferred_schema"),
    )

    SMALL_BYTES, GOOD_BYTES = 4 * MIB, 128 * MIB  # the first is what Spark plans for opening a file
    MANY = 100
    MOST = 0.95
    REMOTE_FACTOR = 5  # an object store answers in tens of milliseconds

    def find(self) -> Iterator[Candidate]:
        yield from _reads(self.context)
        yield from _writes(self.context)


def _are_small(context: RuleContext, stage: Stage, files: int, size: int) -> bool:
    many = max(SmallFiles.MANY, 2 * context.slots(stage))
    return files >= many and size <= SmallFiles.SMALL_BYTES * files


def _each_ms(local_ms: float, context: RuleContext) -> float:
    return local_ms if context.run.on_one_machine else local_ms * SmallFiles.REMOTE_FACTOR


def _file_share(stage: Stage, files: int, size: int, each_ms: float) -> float:
    """Of the stage's time: what so many files can cost, and what so few bytes cannot."""
    held_ms = stage.slot_time_ms or 1
    return max(
        min(
            files * each_ms / held_ms, 1 - size * unit_costs.SCAN_BYTE_MS / held_ms, SmallFiles.MOST
        ),
        0,
    )


def _reads(context: RuleContext) -> Iterator[Candidate]:
    each_ms = _each_ms(unit_costs.OPEN_FILE_MS, context)
    for plan, scan in context.of_kind(Kind.SCAN):
        stage = context.longest(scan.stage_ids)
        if not stage:
            continue
        files, size = Metric.FILES_READ.of(scan) or 0, bytes_scanned(context, stage, scan)
        if not _are_small(context, stage, files, size) or is_upkeep(context, plan):
            continue
        in_lake = scan.format in LAKES
        share = _file_share(stage, files, size, each_ms)
        preparing, cut = _preparation(context, plan, files)
        before_ms = sum(end - start for start, end in cut)
        before_ms += sum(context.elapsed.get(key, 0) for key in preparing)
        yield Candidate(
            "table_layout" if in_lake else "small_files",
            "small_files" if in_lake else "read",
            stage,
            Change(
                scaled=dict.fromkeys(preparing, 1 - SmallFiles.MOST) | {stage.key: 1 - share},
                cut=cut,
            ),
            share * context.elapsed[stage.key] + before_ms,
            partial(_explain_read, context, stage, scan, files, size, before_ms),
            warm_up_ms=context.warm_up_ms(stage) / 4,
            subject=scan.table,
        )
    for stage in context.stages:
        files, size = stage.tasks_succeeded, stage.input_bytes or 0
        if (
            files >= SmallFiles.MANY
            and 0 < size < MIB * files
            and {*_ONE_TASK_A_FILE} & {*stage.scopes}
            # A task that reads a piece of a larger file, as under minPartitions, fills its buffers.
            and (stage.median_task_bytes or 1) % _READ_BUFFER_BYTES
        ):
            share = _file_share(
                stage, files, size, SmallFiles.REMOTE_FACTOR * unit_costs.OPEN_FILE_MS
            )
            costs = {stage: share * (stage.slot_time_ms or 0)}
            explain = partial(_explain_read, context, stage, None, files, size, 0)
            yield context.less_work("small_files", "read", costs, explain)


def _preparation(
    context: RuleContext, plan: QueryPlan, files: int
) -> tuple[list[StageKey], list[Interval]]:
    """The listing and schema inference that came before the query, and the gaps around them."""
    run, query_id = context.run, plan.query.query_id
    gaps = [gap for gap in context.gaps_of_query.get(query_id, ()) if gap.kind == "file_listing"]
    first = min(s.job_id or 0 for s in context.stages_of_query[query_id])
    stages: list[StageKey] = []
    for job_id in range(first - 1, first - 5, -1):
        job = run.job_by_id.get(job_id)
        own = [run.stage_by_key.get((stage_id, 0)) for stage_id in job.stage_ids] if job else []
        if not job or job.query_id is not None:
            break
        if _lists(job) or any(stage and "FileScanRDD" in stage.rdd_kinds for stage in own):
            stages += (stage.key for stage in own if stage)
            gaps += context.gaps_before_job.get(job_id + 1, ())
    cut, budget_ms = [], files * _each_ms(unit_costs.OPEN_FILE_MS, context) / 20
    for gap in gaps:
        if gap.kind != "user_code" and (ms := int(min(gap.ms, budget_ms))) > 0:
            cut.append((gap.start_ms, gap.start_ms + ms))
            budget_ms -= ms
    return stages, cut


def _lists(job: Job) -> bool:
    return (job.description or "").startswith(_LISTING)


def _explain_read(
    context: RuleContext, stage: Stage, scan: Operator | None, files: int, size: int, before_ms: int
) -> Explanation:
    # Given many paths, a plan names the first file.
    table = _FILE_NAME.sub("", (scan and scan.table) or "its input")
    evidence = (
        f"{spread(stage)} It read {units.count(files, 'file')} of {table}, of"
        f" {units.size(size / files)} on average."
    )
    if scan:
        open_cost = units.size(context.settings_of(stage).size(conf.OPEN_COST))
        evidence += f" Spark plans each as {open_cost} to open."
    if before_ms >= 100:
        evidence += f" Listing them and reading their schema took {units.duration(before_ms)} more."
    partitions = (scan and Metric.PARTITIONS_READ.of(scan)) or 0
    advice = f"Compact {table} into {units.count(math.ceil(size / SmallFiles.GOOD_BYTES), 'file')}."
    if 2 * partitions > files:
        advice = f"Partition {table} by a coarser column: it has {partitions:,} partitions."
    elif partitions > 1:
        advice = f"Compact {table} into one file for each of its {partitions:,} partitions."
    step = Advice("coarser_partitions" if 2 * partitions > files else "compact", advice)
    return Explanation(
        title=f"Stage {stage.stage_id} opens {units.count(files)} small files",
        evidence=evidence,
        confirm="The same query on a compacted copy takes a fraction of the task time.",
        advice=compaction(scan) if scan and scan.format in LAKES and step.id == "compact" else step,
        facts={"files": files, "bytes": size, "partitions": partitions},
        operator_ids=(scan.operator_id,) if scan else (),
        caveat="Compacting reads them all once, so it is best done by the job that writes them."
        " Spark does not time opening a file, so that part is an estimate.",
    )


def _writes(context: RuleContext) -> Iterator[Candidate]:
    for plan, write in context.of_kind(Kind.WRITE):
        files = Metric.FILES_WRITTEN.of(write) or 0
        size = Metric.BYTES_WRITTEN.of(write) or 0
        stages = context.stages_of_query[plan.query.query_id]
        stage = max(stages, key=lambda s: (s.output_records or 0, s.stage_id))
        if not _are_small(context, stage, files, size):
            continue
        each_ms = _each_ms(unit_costs.CREATE_FILE_MS, context)
        share = _file_share(stage, files, size, each_ms)
        gaps = context.gaps_of_query.get(plan.query.query_id, ())
        commits = [gap for gap in gaps if gap.kind == "commit"]
        yield Candidate(
            "small_files",
            "write",
            stage,
            Change(scaled={stage.key: 1 - share}, cut=[(g.start_ms, g.end_ms) for g in commits]),
            share * context.elapsed[stage.key] + sum(gap.ms for gap in commits),
            partial(_explain_write, context, stage, write, files, size),
            warm_up_ms=context.warm_up_ms(stage) / 4,
        )


def _explain_write(
    context: RuleContext, stage: Stage, write: Operator, files: int, size: int
) -> Explanation:
    folders = Metric.FOLDERS_WRITTEN.of(write) or 0
    keys = "" if WITHHELD in write.keys else listed(write.keys)
    evidence = (
        f"{spread(stage)} It wrote {units.count(files, 'file')} of {units.size(size / files)} on"
        f" average to {write.table or 'its output'}"
        f"{f', in {folders:,} folders' if folders else ''}."
    )
    if committing := Metric.JOB_COMMIT_MS.of(write):
        evidence += f" Committing them took the driver {units.duration(committing)}."
    count = max(math.ceil(size / SmallFiles.GOOD_BYTES), 1)
    caveat = "A repartition adds a shuffle, and one large folder then falls to one task."
    limit = context.settings_of(stage).number(_ROWS_PER_FILE)
    at_limit = 0 < limit * files <= 2 * (stage.output_records or 0)
    # Left to itself, a task writes one file to each folder.
    counts_folders = Metric.FOLDERS_WRITTEN.of(write) is not None
    if at_limit or (counts_folders and files > 2 * stage.tasks_succeeded * max(folders, 1)):
        evidence += " Each task split its own output, so fewer tasks would not help."
        step = (
            f"remove {_ROWS_PER_FILE} (now {limit:.0f})"
            if at_limit
            else "remove or raise the write's maxRecordsPerFile, or use fewer buckets"
        )
        advice = Advice("larger_files", f"If its readers allow it, {step}.")
        caveat = "A reader may rely on the limit."
    elif is_sorted(context, stage) and (not folders or files > 2 * folders):
        advice = Advice("coalesce", f"Call coalesce({count}) before the write: it keeps the order.")
    elif not folders:
        advice = Advice("repartition", f"Call repartition({count}) before the write.")
    elif files > 2 * folders:
        by = keys or "<the partitionBy columns>"
        text = f"Call repartition({by}) before the write, for one file in each folder."
        advice = Advice("repartition_by_folder", text)
    else:
        text = f"If its readers allow it, partition it by a coarser column than {keys or 'this'}."
        advice = Advice("coarser_partitions", text)
    return Explanation(
        title=f"Stage {stage.stage_id} writes {units.count(files)} small files",
        evidence=evidence,
        confirm="With fewer files, the stage's task time and the commit both shrink.",
        advice=advice,
        facts={"files": files, "bytes": size, "folders": folders},
        caveat=f"{caveat} Every later reader gains too, which is not counted here.",
        operators=(write.name,),
        operator_ids=(write.operator_id,),
        keys=write.keys,
    )
