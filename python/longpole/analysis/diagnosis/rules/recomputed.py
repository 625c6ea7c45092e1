"""`caching.recomputed`: the same rows are worked out again, in one action or in several."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS
from longpole.analysis.diagnosis.repeats import ONE_PASS, Step, is_dear, repeated_steps
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import key_names, listed, named
from longpole.analysis.diagnosis.work_costs import CACHED_COLUMNS, parsing_ms
from longpole.model.records import Stage
from longpole.plan.kinds import JOINS, Kind, kind_of
from longpole.plan.tree import writers

_GATHERING = (*JOINS, Kind.AGGREGATE, Kind.WINDOW, Kind.SHUFFLE)
_PAYS = "Cache only where computing again costs more than storing."


class _Repeat(NamedTuple):
    first: Stage
    savings: dict[Stage, float]  # in the later stages
    explain: Callable[[], Explanation]


class Recomputed(Rule):
    id = "recomputed"
    finds = ("caching.recomputed",)
    needs = PLANS
    explains = ("gc", "spill", "io_wait")

    # Running the very same action again is usually meant, as in a poll or a benchmark.
    SAME_ACTION_MS = 300_000
    ROUNDS = 4  # after the first
    ALIKE = 1.25  # stages whose task times are within this factor did the same work
    WORTH_STORING = 3  # times what storing the rows would cost
    SHARED = 0.95  # of the quickest repeat, at most
    # Of the stage in which a join, an aggregation or a shuffle gives out its rows.
    UP_TO_THE_STEP = 0.6
    OBJECT_BYTES = 3  # in memory, for each byte read

    def find(self) -> Iterator[Candidate]:
        repeats = filter(
            None, (*map(self._of_plans, repeated_steps(self.context)), *self._of_rdds())
        )
        taken: set[Stage] = set()
        # A step that repeats has steps below it that do too. The one that saves most is told.
        for first, savings, explain in sorted(
            repeats, key=lambda each: -sum(each.savings.values())
        ):
            if taken.isdisjoint(savings) and first not in taken:
                taken.update(savings)
                yield self.context.less_work("caching", "recomputed", savings, explain)

    def _counts(self, stage: Stage) -> bool:
        job = self.run.job_by_id.get(stage.job_id)
        again = stage.attempt or stage.status != "succeeded"
        return not (again or stage.cached_rdd_ids or (job and job.stream_id))

    def _is_meant(self, stages: Sequence[Stage]) -> bool:
        actions, purposes = set(), set()
        for stage in stages:
            query = self.run.query_by_id.get(stage.query_id)
            job = self.run.job_by_id.get(stage.job_id)
            actions.add(query.query_id if query else -1 - (stage.job_id or 0))
            purposes.add(
                query.operators[0].work_id if query and query.operators else job and job.call_site
            )
        repeats_ms = sum(self.context.elapsed[stage.key] for stage in stages[1:])
        return (
            len(purposes) == 1 and len(actions) == len(stages) and repeats_ms < self.SAME_ACTION_MS
        )

    def _of_plans(self, steps: list[Step]) -> _Repeat | None:
        steps = sorted((s for s in steps if self._counts(s.stage)), key=lambda s: s.stage.stage_id)
        if len(steps) < 2 or self._is_meant([step.stage for step in steps]):
            return None
        first, *later = costs = [self._cost(step) for step in steps]
        each_ms = min(sum(cost.values()) for cost in costs)
        plan, operator, stage = steps[0]
        rows = plan.rows(operator) or stage.input_records or 0
        storing_ms = rows * CACHED_COLUMNS * unit_costs.CACHE_VALUE_MS
        cached = each_ms > self.WORTH_STORING * storing_ms
        if not cached:
            if not all(map(_is_only_totalled, steps)):
                return None
            storing_ms = (self.SHARED - self.UP_TO_THE_STEP) * each_ms  # The totals' own work.
        savings: dict[Stage, float] = {}
        for cost in later:
            share = (self.SHARED * each_ms - storing_ms) / sum(cost.values())
            # A shuffle or a broadcast that Spark reused ran only once.
            savings |= {each: share * ms for each, ms in cost.items() if each not in first}
        explain = partial(self._explain_plans, steps, each_ms, rows, cached)
        return _Repeat(stage, savings, explain) if savings else None

    def _cost(self, step: Step) -> dict[Stage, float]:
        """The task time that went into the step's rows, by stage."""
        plan, operator, stage = step
        stages = filter(None, (self.context.longest((n,)) for n in plan.stages_behind(operator)))
        costs: dict[Stage, float] = {s: s.task_time_ms or 0 for s in stages if not s.cached_rdd_ids}
        own_ms: float = stage.task_time_ms or 0
        if kind_of(operator) is Kind.SCAN and operator.format != "jdbc":
            own_ms = parsing_ms(self.context, stage, operator)
        elif kind_of(operator) in _GATHERING and stage.stage_id in plan.stage_ids(operator):
            own_ms *= self.UP_TO_THE_STEP
        return costs | {stage: own_ms}

    def _explain_plans(
        self, steps: list[Step], each_ms: float, rows: int, cached: bool
    ) -> Explanation:
        plan, operator, stage = steps[-1]
        columns = operator.keys or operator.columns
        what = f"the same {operator.name}" + (f" on {key_names(columns)}" if columns else "")
        query_ids = sorted({step.plan.query.query_id for step in steps})
        where = f"queries {listed(query_ids)}" if query_ids[1:] else f"query {query_ids[0]}"
        # A cached plan keeps all its shuffle partitions, where AQE had merged them.
        own = plan.stage_ids(operator)
        merged = any("coalesced" in op.traits for n in own for op in plan.in_stage(n))
        tasks = (
            self.run.stage_by_key[n, 0].tasks_succeeded
            for n in own
            if (n, 0) in self.run.stage_by_key
        )
        count = max([*tasks, 2 * self.context.slots(stage)])
        call = f"coalesce({count}).cache()" if merged else "cache()"
        text = f"After that step, select the columns that its users need and call {call}."
        if kind_of(operator) is Kind.AGGREGATE and len({s.operator.work_id for s in steps}) > 1:
            text += " If they ask it for different aggregates, put them all in one agg()."
        advice = Advice("cache", f"{text} Call unpersist() after the last use.")
        return Explanation(
            title=_title(len(steps)),
            evidence=f"Stages {listed([step.stage.stage_id for step in steps])}, in {where}, each"
            f" compute {what} from {named(plan.tables(operator), 'the same input')}. That gives"
            f" {units.count(rows, 'row')} for at least {units.duration(each_ms)} of task time, and"
            " nothing caches it.",
            advice=advice if cached else ONE_PASS,
            facts={"times": len(steps), "each_task_ms": each_ms, "rows": rows},
            confirm="After the change, only the first of them stays slow.",
            caveat=f"Steps are matched by their keys, functions and row counts. {_PAYS}",
            operators=(operator.name,),
            operator_ids=(operator.operator_id,),
            tables=plan.tables(operator),
            query_id=plan.query.query_id,
        )

    def _of_rdds(self) -> Iterator[_Repeat]:
        """Stages that have an RDD in common each compute it, whatever their action is."""
        sharing: dict[tuple[int, int | None], list[Stage]] = defaultdict(list)
        for stage in self.context.stages:
            if stage.rdd_ids and self._counts(stage):
                sharing[stage.rdd_ids[0], stage.num_tasks].append(stage)
        for first, *others in sharing.values():
            # An RDD's functions are not in the log, so only like times show like work.
            each_ms = min(stage.task_time_ms or 0 for stage in (first, *others))
            later = [s for s in others if (s.task_time_ms or 0) <= self.ALIKE * each_ms]
            if not later or (self._is_meant([first, *later]) and not self._iterates(first, later)):
                continue
            # PySpark fuses its steps into a new RDD for each action.
            shared = set(first.rdd_ids).intersection(*(stage.rdd_ids for stage in later))
            level, storing_ms = self._storing(first)
            if len(shared) < 2 and "PythonRDD" not in first.rdd_kinds:
                continue
            advice = self._rdd_advice([first, *later], level)
            if advice and each_ms > self.WORTH_STORING * storing_ms:
                explain = partial(_explain_rdds, [first, *later], max(shared), each_ms, advice)
                savings = dict.fromkeys(later, self.SHARED * each_ms - storing_ms)
                yield _Repeat(first, savings, explain)

    def _iterates(self, first: Stage, later: list[Stage]) -> bool:
        """As an algorithm does that puts each round's own function on the same input."""
        ends = {max(stage.rdd_ids) for stage in later}
        return len(ends) >= self.ROUNDS and bool(first.input_bytes or first.shuffle_read_bytes)

    def _rdd_advice(self, stages: list[Stage], level: str) -> Advice | None:
        """None if the time may have gone to their plans' own steps, and not to the RDD."""
        operators = [
            operator
            for stage in stages
            if (plan := self.context.plan(stage.query_id))
            for operator in plan.in_stage(stage.stage_id)
        ]
        dear = {kind_of(op) for op in operators if is_dear(op)} - {Kind.SHUFFLE}
        if any(
            op.partitioning == "range" and stages[-1].stage_id in writers(op) for op in operators
        ):
            text = "Call cache() before orderBy(), which runs its input once more to sample it."
            return Advice("cache_before_sort", text) if dear - {*_GATHERING} else None
        text = (
            f"Call persist(StorageLevel.{level}) on the last RDD that they share, and unpersist()"
        )
        return None if dear else Advice("persist_rdd", f"{text} it after the last use.")

    def _storing(self, stage: Stage) -> tuple[str, float]:
        """Where, and at what cost. Objects that crowd the heap are better off on disk."""
        records = (stage.input_records or 0) + (stage.shuffle_read_records or 0)
        size = (stage.input_bytes or 0) + (stage.shuffle_read_bytes or 0)
        at = stage.completed_ms or 0
        present = (e for e in self.run.executors if (e.added_ms or 0) <= at <= (e.removed_ms or at))
        room = sum(e.storage_bytes or (e.memory_bytes or 0) / 2 for e in present)
        if size * self.OBJECT_BYTES <= room:
            return "MEMORY_AND_DISK", records * CACHED_COLUMNS * unit_costs.CACHE_VALUE_MS
        ms = 2 * records * unit_costs.JAVA_RECORD_MS + size * unit_costs.SPILL_BYTE_MS
        return "DISK_ONLY", ms


def _is_only_totalled(step: Step) -> bool:
    """Whether a join's rows go straight into totals, which need no cache to be taken together."""
    above = step.plan.above(step.operator)
    end = next((op for op in above if kind_of(op) not in (Kind.FILTER, Kind.PROJECT)), None)
    totalled = end is not None and kind_of(end) is Kind.AGGREGATE and not end.keys
    return totalled and kind_of(step.operator) in JOINS


def _title(times: int) -> str:
    return f"The same work is done {f'{times:,} times' if times > 2 else 'twice'}"


def _explain_rdds(
    stages: Sequence[Stage], rdd_id: int, each_ms: float, advice: Advice
) -> Explanation:
    return Explanation(
        title=_title(len(stages)),
        evidence=f"Stages {listed([stage.stage_id for stage in stages])} each compute RDD {rdd_id}"
        f" from the same input, for at least {units.duration(each_ms)} of task time, and nothing"
        " caches it.",
        advice=advice,
        facts={"times": len(stages), "each_task_ms": each_ms, "rdd_id": rdd_id},
        confirm="With a cache, only the first of them stays slow.",
        caveat=f"Spark does not show how much of their time comes after that RDD. {_PAYS}",
    )
