"""`plan.idle_distinct`: all rows are shuffled to remove duplicates, and none is found."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import key_names
from longpole.analysis.diagnosis.work_costs import SHUFFLING, shuffle_costs
from longpole.model.records import Operator
from longpole.plan.kinds import REQUIRED, Kind, kind_of
from longpole.plan.tree import QueryPlan


class IdleDistinct(Rule):
    id = "idle_distinct"
    finds = ("plan.idle_distinct",)
    needs = PLANS
    explains = SIGNS

    def find(self) -> Iterator[Candidate]:
        for plan, shuffle in self.context.of_kind(Kind.SHUFFLE):
            inputs = plan.inputs(shuffle) if shuffle.origin in (REQUIRED, None) else ()
            if not inputs or not _deduplicates(inputs[0]):
                continue
            if not (final := plan.consumer(shuffle)) or not _deduplicates(final):
                continue
            source, rows = next(iter(plan.inputs(inputs[0])), None), plan.rows(final)
            if not source or not rows:
                continue
            if rows != plan.rows(source) or _is_needed(plan, final, source):
                continue
            hashing_ms = rows * len(final.keys) * unit_costs.HASH_VALUE_MS
            costs = {
                stage: ms + unit_costs.task_time_ms(stage, hashing_ms, SHUFFLING)
                for stage, ms in shuffle_costs(self.context, plan, shuffle).items()
            }
            if costs:
                explain = partial(_explain, plan, final, source, rows)
                yield self.context.less_work("plan", self.id, costs, explain, most=SHUFFLING)


def _deduplicates(operator: Operator) -> bool:
    """dropDuplicates() takes the first value of each column that is no key."""
    plain = {*operator.traits} <= {"partial", "first"} and {*operator.functions} <= {"first"}
    return kind_of(operator) is Kind.AGGREGATE and bool(operator.keys) and plain


def _is_needed(plan: QueryPlan, final: Operator, source: Operator) -> bool:
    """As for INTERSECT or count(DISTINCT). A count of the distinct rows is the same question."""
    user = next(plan.above(final), None)
    counts = user and (
        "distinct" in user.traits or (user.functions == ("count",) and not user.keys)
    )
    below = (source, *plan.inputs(source)) if kind_of(source) is Kind.PROJECT else (source,)
    return bool(counts) or any(
        kind_of(step) is Kind.EXPAND or step.join_type in ("LeftSemi", "LeftAnti") for step in below
    )


def _explain(plan: QueryPlan, final: Operator, source: Operator, rows: int) -> Explanation:
    step = "remove the distinct() or dropDuplicates()"
    if kind_of(source) is Kind.UNION:
        step = f"write UNION ALL for UNION, or {step} after union()"
    return Explanation(
        title=f"{units.count(rows, 'row')} are searched for duplicates, and have none",
        evidence=f"{final.name} compared them on {key_names(final.keys)}, which takes a shuffle of"
        " them all, and gave out every row that it took.",
        advice=Advice(
            "keep_all_rows",
            "On data that has duplicates, this changes the result. If these rows can never repeat,"
            f" {step}.",
        ),
        facts={"rows": rows},
        confirm="Count the rows before and after that step, on other days' data too.",
        caveat="One run without duplicates does not prove that the next has none.",
        operators=(final.name,),
        operator_ids=(final.operator_id,),
        tables=plan.tables(final),
        keys=final.keys,
    )
