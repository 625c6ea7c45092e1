"""`data_skew` and `work_skew`: the slow tasks had more to read, or costlier rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from longpole import units
from longpole.analysis.diagnosis import needs, skew_remedies
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.context import RuleContext, even_tasks
from longpole.analysis.diagnosis.finding import TaskSample
from longpole.analysis.diagnosis.partitioning import (
    TASKS_PER_SLOT,
    Repartition,
    has_hot_partition,
    origin_of,
    reads_locally,
    repartition_of,
)
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.stragglers import SLOW, Stragglers, explains
from longpole.analysis.diagnosis.uneven_stages import uneven_stages
from longpole.analysis.diagnosis.wording import key_names, listed, samples, spread, unique, volume
from longpole.analysis.diagnosis.work_costs import most_pieces, reading_ms, worked_ms
from longpole.analysis.identity import runs_python
from longpole.analysis.profile.stragglers import straggler_sentence
from longpole.analysis.simulation.replay import Change
from longpole.analysis.timing import slots
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import JOINS, REQUIRED, Kind, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.text import WITHHELD
from longpole.plan.tree import QueryPlan

_HARDWARE = "Larger machines ease skew and do not remove it."
_KINDS = dict.fromkeys(JOINS, "join") | {
    Kind.WINDOW: "window",
    Kind.WINDOW_LIMIT: "window",
    Kind.PYTHON_GROUPS: "grouped_function",
    Kind.OBJECT_GROUPS: "grouped_function",
    Kind.AGGREGATE: "aggregation",
    Kind.STATE: "aggregation",
}


class Skew(Rule):
    id = "skew"
    finds = (
        *(f"data_skew.{kind}" for kind in unique(_KINDS.values())),
        *(f"data_skew.{kind}" for kind in ("input", "shuffle", "sort", "repartition")),
        *(f"work_skew.{kind}" for kind in ("output", "costly_rows", "unfinished")),
    )
    needs = (needs.task_detail,)
    explains = (
        *("tiny_tasks", "too_few_tasks", "spill", "gc", "io_wait", "caching.recomputed"),
        *("plan.small_side", "plan.exploding_join", "sizing.too_many_executors"),
    )
    rivals = {"too_few_tasks": 0.6}  # noqa: RUF012

    OVERDUE_MS = 2_000  # past the median, so that a slow start is not a straggler

    def find(self) -> Iterator[Candidate]:
        context = self.context
        uneven = context.shared(uneven_stages)
        for reading in uneven.skewed:
            found = _from_tasks(context, reading)
            found.stands_for *= uneven.stands_for[reading.stage]
            yield found
        yield from filter(None, (from_summary(context, stage) for stage in uneven.unread))
        for stage in context.stages:
            if stage.tasks_overdue and (candidate := still_running(context, stage)):
                yield candidate
        alone = (stage for stage in context.stages if stage.num_tasks == 1)
        yield from filter(None, (_merged_into_one(context, stage) for stage in alone))


def _merged_into_one(context: RuleContext, stage: Stage) -> Candidate | None:
    """AQE can add every small partition to the hot one, which leaves no task to compare it with."""
    found = _keyed_shuffle(context, stage)
    planned = (found and found[1].partitions) or 0
    if planned < 2 or stage.tasks_failed or not has_hot_partition(context, stage):
        return None
    if (count := context.slots(stage)) < 2:
        return None
    kind = _data_kind(context, stage)
    evidence = (
        f"{spread(stage)} One of its {planned:,} shuffle partitions held nearly all of the"
        f" {units.size(stage.shuffle_read_bytes)}, so AQE merged the rest into it."
    )
    return Candidate(
        "data_skew",
        kind,
        stage,
        even_tasks(stage, TASKS_PER_SLOT * count, worked_ms(stage)),
        worked_ms(stage) * (1 - 1 / count),
        partial(_describe, context, stage, "data_skew", kind, evidence),
    )


def _from_tasks(context: RuleContext, reading: Stragglers) -> Candidate:
    """The fix moves the slow tasks' extra work to other slots. It does not remove it."""
    stage, excess_ms = reading.stage, int(reading.excess_ms.sum())
    held_ms = reading.without(reading.excess_ms)
    if stage.tasks_failed or stage.tasks_running:
        held_ms[reading.rows] += excess_ms // len(reading.rows)
        change = Change(retimed={stage.key: held_ms})
    else:
        pieces = TASKS_PER_SLOT * context.slots(stage)
        if not _amplifiers(context, stage):
            records = int(reading.column("read_records")[reading.slow].sum())
            pieces = most_pieces(context, stage, records, pieces)
        in_order = held_ms[reading.tasks["task_id"].argsort()]
        change = Change(replaced={stage.key: np.append(in_order, [excess_ms // pieces] * pieces)})
    if reading.read_more:
        cause, kind = "data_skew", _data_kind(context, stage)
    else:
        cause, kind = "work_skew", "output" if reading.wrote_more else "costly_rows"
    notable = reading.slow & (10 * reading.excess_ms >= reading.excess_ms.max())
    roles = reading.side_by_side(notable)
    explain = partial(_explain, context, stage, cause, kind, roles, int(notable.sum()))
    candidate = Candidate(cause, kind, stage, change, int(reading.excess_ms.max()), explain)
    return _allowing_for(context, stage, candidate)


def from_summary(context: RuleContext, stage: Stage) -> Candidate | None:
    """Without task rows, the longest task is taken to be the one that read the most."""
    longest, median, tail_ms = stage.max_task_ms or 0, stage.median_task_ms or 0, stage.tail_ms
    if longest < 2 * SLOW * median or not tail_ms or stage.tasks_running:
        return None
    sizes = (
        (stage.max_task_bytes, stage.median_task_bytes),
        (stage.max_task_records, stage.median_task_records),
    )
    if any(
        explains((most or 0) / max(usual or 0, 1), longest / max(median, 1))
        for most, usual in sizes
    ):
        cause, kind = "data_skew", _data_kind(context, stage)
    else:
        cause, kind = "work_skew", "costly_rows"
    change = even_tasks(stage, TASKS_PER_SLOT * context.slots(stage), stage.slot_time_ms or 0)
    explain = partial(_explain, context, stage, cause, kind, {}, None)
    candidate = Candidate(
        cause, kind, stage, change, tail_ms, explain, context.warm_up_ms(stage) / 4
    )
    return _allowing_for(context, stage, candidate)


def _allowing_for(context: RuleContext, stage: Stage, candidate: Candidate) -> Candidate:
    """Warm-up looks like costly rows, and a repartition leaves the read as uneven as it was."""
    if candidate.cause == "work_skew":
        candidate.warm_up_ms = context.warm_up_ms(stage) / 4
    elif candidate.kind == "input" and (repartition := _repartition(context, stage)):
        candidate.stands_for = 1 - repartition.kept_ms / worked_ms(stage)
    return candidate


def _repartition(context: RuleContext, stage: Stage) -> Repartition | None:
    return repartition_of(context, stage, reading_ms(context, stage))


def still_running(context: RuleContext, stage: Stage) -> Candidate | None:
    """A task that has not ended has no metrics. What the shuffle has left says what it reads."""
    median, oldest = stage.median_task_ms or 0, stage.longest_running_ms or 0
    left = max((stage.num_tasks or 0) - stage.tasks_succeeded, stage.tasks_running)
    in_tail = left == stage.tasks_running <= stage.tasks_succeeded
    if not in_tail or oldest < max(median + Skew.OVERDUE_MS, 1.5 * (stage.p95_task_ms or 0)):
        return None
    parents = [context.run.stage_by_key.get((parent, 0)) for parent in stage.parent_ids]
    unread = [
        (sum(getattr(parent, written, 0) or 0 for parent in parents) - (read or 0)) / left
        for written, read in (
            ("shuffle_write_bytes", stage.shuffle_read_bytes),
            ("shuffle_write_records", stage.shuffle_read_records),
        )
    ]
    usual = (stage.median_task_bytes or 0, stage.median_task_records or 0)
    more = not stage.attempt and any(
        explains(each / max(typical, 1), oldest / max(median, 1))
        for each, typical in zip(unread, usual, strict=True)
    )
    cause, kind = ("data_skew", _data_kind(context, stage)) if more else ("work_skew", "unfinished")
    evidence = (
        f"Stage {stage.stage_id} is waiting for {left:,} of {units.count(stage.num_tasks, 'task')}."
        f" The oldest has run for {units.duration(oldest)}, against a median of"
        f" {units.duration(median)}. "
    ) + (
        f"The shuffle has {volume(*unread)} left for each, against {volume(*usual)} typically."
        if more
        else "Spark reports what a task read only when it ends."
    )
    return Candidate(
        cause,
        kind,
        stage,
        even_tasks(stage, TASKS_PER_SLOT * context.slots(stage), slots.held_ms(stage)),
        oldest - median,
        partial(_describe, context, stage, cause, kind, evidence),
    )


def _keyed_shuffle(context: RuleContext, stage: Stage) -> tuple[QueryPlan, Operator] | None:
    """The largest shuffle that the stage reads by key, which is the one that can hold a hot key."""
    shuffles = [s for s in context.shuffles_read(stage) if s.keys]
    plan = context.plan(stage.query_id)
    if not shuffles or not plan:
        return None
    return plan, max(shuffles, key=lambda shuffle: Metric.SHUFFLE_BYTES.of(shuffle) or 0)


def _data_kind(context: RuleContext, stage: Stage) -> str:
    shuffled = stage.shuffle_read_bytes or 0
    if (stage.input_bytes or 0) > shuffled or not (shuffled or stage.parent_ids):
        return "input"
    found = _keyed_shuffle(context, stage)
    if not found:
        return "shuffle"
    plan, shuffle = found
    if reads_locally(context, stage, shuffle):
        return "input"
    if user := plan.consumer(shuffle):
        return _KINDS[kind_of(user)]
    if shuffle.partitioning == "range":
        return "sort"
    return "shuffle" if shuffle.origin == REQUIRED else "repartition"


def _explain(
    context: RuleContext,
    stage: Stage,
    cause: str,
    kind: str,
    roles: dict[int, str],
    count: int | None,
) -> Explanation:
    tasks = samples(context.tasks(stage), roles) if roles else []
    evidence = f"{spread(stage)} {_contrast(stage, tasks, count, kind)}"
    return replace(_describe(context, stage, cause, kind, evidence), tasks=tasks)


def _describe(
    context: RuleContext, stage: Stage, cause: str, kind: str, evidence: str
) -> Explanation:
    evidence = " ".join(filter(None, (evidence, straggler_sentence(context.run, stage))))
    if cause == "work_skew":
        told = _costly_rows(context, stage, evidence)
    elif kind == "input":
        told = _uneven_input(context, stage, evidence)
    else:
        told = _hot_keys(context, stage, kind, evidence)
    names = [
        f"{which}_task_{of}" for of in ("ms", "bytes", "records") for which in ("median", "max")
    ]
    return replace(told, facts={name: getattr(stage, name) for name in names})


def _contrast(stage: Stage, tasks: list[TaskSample], count: int | None, kind: str) -> str:
    if not tasks or tasks[-1].role != "typical":
        if not stage.max_task_bytes and not stage.max_task_records:
            return "Spark recorded no input sizes for it."
        return (
            f"The largest task read {volume(stage.max_task_bytes, stage.max_task_records)}, the"
            f" median one {volume(stage.median_task_bytes, stage.median_task_records)}."
        )
    slow, typical = tasks[0], tasks[-1]
    which = f"Of {count:,} slow tasks, the slowest" if count and count > 1 else "The slow task"
    which += f" (partition {slow.partition})"
    if stage.max_task_bytes or stage.max_task_records:
        said = (
            f"{which} read {volume(slow.read_bytes, slow.read_records)}, a typical one"
            f" {volume(typical.read_bytes, typical.read_records)}."
        )
    else:
        said = f"{which} ran on executor {slow.executor_id}. Spark recorded no input sizes here."
    if any(task.role == "speculative" for task in tasks):
        said += " A speculative twin did no better, which points to the partition, not the host."
    if kind == "output":
        said += (
            f" It wrote {volume(slow.written_bytes, slow.written_records)}, against"
            f" {volume(typical.written_bytes, typical.written_records)}."
        )
    if slow.disk_spill_bytes and not typical.disk_spill_bytes:
        said += f" It also spilled {units.size(slow.disk_spill_bytes)}."
    for waited, what in ((slow.gc_ms, "garbage collection"), (slow.fetch_wait_ms, "fetch wait")):
        if waited and slow.run_ms and 2 * waited > slow.run_ms:
            said += f" {units.duration(waited)} of its time was {what}."
    return said


def _amplifiers(context: RuleContext, stage: Stage) -> tuple[str, ...]:
    operators = context.operators(stage)
    return unique(op.name for op in operators if kind_of(op) in (*JOINS, Kind.GENERATE))


def _costly_rows(context: RuleContext, stage: Stage, evidence: str) -> Explanation:
    if amplifiers := _amplifiers(context, stage):
        evidence += f" The stage runs {listed(amplifiers)}, which can multiply rows."
    elif runs_python(stage):
        evidence += " The stage runs Python code, whose cost may depend on the row."
    found = _keyed_shuffle(context, stage)
    user = found[0].consumer(found[1]) if found else None
    dealt = any(shuffle.partitioning == "round_robin" for shuffle in context.shuffles_read(stage))
    if user and kind_of(user) in JOINS:
        advice = Advice(
            "find_duplicates",
            f"Look for values of {key_names(user.keys)} that repeat on both sides of the join."
            " Removing the duplicates changes the result, so do that only if they are a mistake.",
        )
    elif dealt or user or not _repartition(context, stage):
        advice = Advice(
            "find_costly_rows", "Find the slow partitions' costly rows, and cut their cost."
        )
    else:
        wanted = max(TASKS_PER_SLOT * context.slots(stage), stage.num_tasks or 0)
        text = f"Spread the costly rows: call repartition({wanted}) before the costly step."
        advice = Advice("repartition", text)
    return Explanation(
        title=f"A few tasks of stage {stage.stage_id} run far longer than the rest",
        evidence=evidence,
        advice=advice,
        confirm="Run it again. If the same partitions are slow, it is their rows; if others are,"
        " it is a machine or a shared source.",
        caveat="The saving is from spreading the work, not from removing it, and one very costly"
        " row cannot be spread. Speculation does not help: the twin gets the same rows.",
    )


def _uneven_input(context: RuleContext, stage: Stage, evidence: str) -> Explanation:
    wanted = TASKS_PER_SLOT * context.slots(stage)
    if stage.input_records and not stage.median_task_records:
        evidence += " Most tasks read no rows, as when files have a few huge row groups."
    if stage.shuffle_read_bytes and not stage.input_bytes:
        evidence += " AQE turned its join into a broadcast, so its keys are not the cause: it has"
        evidence += " the partitions of the stage before."
    else:
        evidence += " This is before any shuffle, so AQE cannot split it."
    origin = origin_of(context, stage)
    advice = origin.resize(wanted) if origin.kind in ("cache", "jdbc") else None
    caveat = "It is best done by the job that writes them."
    if advice:
        caveat = origin.why
    elif _repartition(context, stage):
        advice = Advice("repartition", f"Call repartition({wanted}) straight after the read.")
        caveat = "One task still reads the large piece, and that is counted."
    return Explanation(
        title=f"Stage {stage.stage_id} has uneven input partitions",
        evidence=evidence,
        advice=advice
        or Advice(
            "split_input",
            f"Store the input as {max(wanted, stage.tasks_succeeded)} pieces of even size. A"
            " repartition would not split the read.",
        ),
        confirm="Count the source's rows by spark_partition_id(). Look for a file that cannot be"
        " split, one huge row group or a backfilled date.",
        caveat=f"{caveat} {_HARDWARE}",
    )


def _hot_keys(context: RuleContext, stage: Stage, kind: str, evidence: str) -> Explanation:
    found = _keyed_shuffle(context, stage)
    if not found or kind == "shuffle":
        return Explanation(
            title=f"A few keys hold most of stage {stage.stage_id}'s data",
            evidence=evidence,
            advice=Advice("salt_keys", _by_operation(stage, skew_remedies.salts(context, stage))),
            confirm="Call countByKey() on a sample of the pairs before the shuffle.",
            caveat=f"An average is merged as a sum and a count. {_HARDWARE}",
        )
    plan, shuffle = found
    keys, user = key_names(shuffle.keys), plan.consumer(shuffle)
    evidence += f" Its rows were shuffled by {keys}"
    evidence += f" for {user.name}." if user else "."
    if not stage.median_task_records and stage.tasks_succeeded > 2:
        evidence += " Most tasks read nothing, so the key has few distinct values."
    advice, caveat, why_not = skew_remedies.remedy(context, stage, kind, plan, shuffle)
    computed = any(key.startswith(("f(", "_", WITHHELD)) for key in shuffle.keys)
    arguments = "<the key's expression>" if computed else ", ".join(map(repr, shuffle.keys))
    return Explanation(
        title=f"A few values of {keys} hold most of stage {stage.stage_id}'s data",
        evidence=f"{evidence} {why_not}".rstrip(),
        advice=advice,
        confirm=f"longpole.hot_keys(df, {arguments}) lists the heaviest keys and the share"
        " of nulls.",
        caveat=f"{caveat} {_HARDWARE}",
        operator_ids=[op.operator_id for op in (user, shuffle) if op],
        keys=[key for key in shuffle.keys if key != WITHHELD],
        tables=plan.tables(shuffle),
    )


def _by_operation(stage: Stage, below: int) -> str:
    """Without a plan, the stage's operations say whether it joins or groups."""
    if any("join" in scope.lower() or scope == "cogroup" for scope in stage.scopes):
        return (
            f"Salt the hot keys on the side that has them with a number below {below}, and repeat"
            " their rows on the other side for every salt. Never repeat a side whose unmatched"
            " rows an outer join keeps."
        )
    return (
        f"If a key's results can be merged, salt the key with a number below {below}, combine each"
        " salted key, and then merge the partial results."
    )
