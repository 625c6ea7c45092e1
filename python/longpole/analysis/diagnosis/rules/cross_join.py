"""`plan.cross_join`: a join with no equality compares every row with every other."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import listed
from longpole.analysis.diagnosis.work_costs import calls_costly_function, rows_handled
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import KEYLESS_JOINS, Kind, kind_of
from longpole.plan.tree import QueryPlan


class CrossJoin(Rule):
    id = "cross_join"
    finds = ("plan.cross_join",)
    needs = PLANS
    explains = SIGNS

    FEW_ROWS = 10  # a side as small as this is a list of constants
    COMPARING = 0.95  # the most of a stage's computing
    PAIRS_FOR_A_ROW = 20  # cost as much as a row through any other operator
    # As long as to compare two numbers: for texts and decimals, and for a costly function.
    SLOW_TIMES, COSTLY_TIMES = 20, 1_000

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for plan, join in context.of_kind(*KEYLESS_JOINS):
            stage = context.longest(join.stage_ids)
            sides = [plan.rows(side) or 0 for side in plan.inputs(join)]
            if not stage or len(sides) != 2 or min(sides) <= self.FEW_ROWS:
                continue
            pairs = sides[0] * sides[1]
            if kind_of(join) is Kind.CARTESIAN_JOIN:
                # Each task reads a partition of both sides, so their rows are counted many times.
                pairs //= stage.tasks_succeeded
            costs = {stage: self._comparing_ms(stage, join, pairs)}
            explain = partial(_explain, plan, join, pairs)
            yield context.less_work("plan", "cross_join", costs, explain, most=self.COMPARING)

    def _comparing_ms(self, stage: Stage, join: Operator, pairs: int) -> float:
        """The pairs' share of all that the stage did, within what a condition can cost."""
        costly = calls_costly_function(join)
        others = rows_handled(self.context, stage) * (1 if costly else self.PAIRS_FOR_A_ROW)
        least, most = (
            unit_costs.task_time_ms(stage, pairs * unit_costs.PAIR_MS * times, self.COMPARING)
            for times in (1, self.COSTLY_TIMES if costly else self.SLOW_TIMES)
        )
        return min(max(unit_costs.busy_ms(stage) * pairs / (pairs + others), least), most)


def _explain(plan: QueryPlan, join: Operator, pairs: int) -> Explanation:
    kept = plan.rows(join)
    if join.join_type == "LeftAnti":
        advice = Advice(
            "not_exists",
            "If this is a NOT IN, first check that its columns hold no null on either side:"
            " otherwise the result changes. Then write it as NOT EXISTS, with an equality for each"
            " column. For another condition, add an equality that it implies, such as on a"
            " bucket of a range.",
        )
    elif join.columns or (kept is not None and 2 * kept < pairs):
        on = f" on {listed(join.columns)}" if join.columns else ""
        advice = Advice(
            "bucket_join",
            f"Keep the condition{on}, and add an equality that it implies. For a range or a"
            " distance, join on a bucket too, and repeat a row for each bucket that it reaches."
            " For an inner join on `a OR b`, union a join on `a` with a join on `b` where `a` is"
            " not true.",
        )
    else:
        advice = Advice(
            "add_join_condition",
            "A condition changes the result: add one only if it was forgotten. Otherwise filter or"
            " aggregate both sides before the join.",
        )
    return Explanation(
        title="A join compares every row with every other",
        evidence=f"{join.name} has no equality to join on. It went through about"
        f" {units.count(pairs, 'pair')} of rows and kept {units.count(kept)}.",
        advice=advice,
        facts={"pairs": pairs, "rows": kept},
        confirm=f"explain() shows {join.name}, where an equality gives a hash or sort-merge join.",
        caveat="If every pair is really needed, only smaller inputs help.",
        operators=(join.name,),
        operator_ids=(join.operator_id,),
        tables=plan.tables(join),
        keys=join.columns,
    )
