"""`plan.exploding_join`: keys repeat on both sides, so far more rows come out than went in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import key_names, named
from longpole.analysis.diagnosis.work_costs import EDGE_WEIGHT, rows_handled
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import JOINS, SHUFFLED_JOINS, Kind, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.text import WITHHELD
from longpole.plan.tree import QueryPlan, writers


class ExplodingJoin(Rule):
    id = "exploding_join"
    finds = ("plan.exploding_join",)
    needs = PLANS
    explains = (*SIGNS, "data_skew.input", "too_few_tasks")

    # Times its larger side. A join whose key is unique on either side stays under both together.
    EXPLODED = 2
    THROWN_AWAY = 10  # times as many as a later step keeps
    MOST = 0.95

    def find(self) -> Iterator[Candidate]:
        for plan, join in self.context.of_kind(*SHUFFLED_JOINS, Kind.BROADCAST_HASH_JOIN):
            sides, rows = [plan.rows(side) or 0 for side in plan.inputs(join)], plan.rows(join) or 0
            stage = self.context.longest(join.stage_ids)
            if kind_of(join) in SHUFFLED_JOINS:
                # A sort after it runs it twice, on shuffles that were written once.
                rows //= len(join.stage_ids) or 1
            if not stage or len(sides) != 2 or not all(sides) or rows <= self.EXPLODED * max(sides):
                continue
            if stage.attempt:
                continue  # Rows may have been counted twice.
            surplus, cutter = self._surplus(plan, join, stage, max(sides))
            costs = {
                each: unit_costs.busy_ms(each)
                * extra
                / max(rows_handled(self.context, each), extra)
                for each, extra in surplus.items()
            }
            explain = partial(_explain, plan, join, sides, rows, cutter)
            yield self.context.less_work("plan", "exploding_join", costs, explain, most=self.MOST)

    def _surplus(
        self, plan: QueryPlan, join: Operator, stage: Stage, enough: int
    ) -> tuple[Counter[Stage], Operator | None]:
        """The extra rows that each stage handled, and the step that throws most of them away."""
        exploded, surplus = plan.rows(join) or 0, Counter[Stage]()
        for operator in (join, *plan.above(join)):
            kind, rows = kind_of(operator), plan.rows(operator)
            if rows is None:
                continue
            if rows * self.THROWN_AWAY <= exploded:
                return surplus, operator
            if rows <= enough or kind is Kind.CACHE_SCAN:
                break
            if kind is Kind.SHUFFLE:
                stages = (writers(operator), plan.readers(operator))
                for stage in filter(None, map(self.context.longest, stages)):
                    surplus[stage] += EDGE_WEIGHT * (rows - enough)
            elif kind is Kind.SORT or Metric.ROWS.of(operator) is not None:
                weight = EDGE_WEIGHT if kind in (Kind.WRITE, Kind.SORT) else 1
                surplus[self.context.longest(operator.stage_ids) or stage] += weight * (
                    rows - enough
                )
        return surplus, None


def _explain(
    plan: QueryPlan, join: Operator, sides: list[int], rows: int, cutter: Operator | None
) -> Explanation:
    keys = key_names(join.keys)
    left, right = (
        f"{units.count(count, 'row')} of {named(plan.tables(side), otherwise)}"
        for side, count, otherwise in zip(
            plan.inputs(join), sides, ("one side", "the other"), strict=True
        )
    )
    evidence = (
        f"{join.name}{_on(join.keys)} took {left} and {right}, and gave {units.count(rows)}."
        " So its keys repeat on both sides."
    )
    kept = plan.rows(cutter) if cutter else None
    if cutter:
        on = _on(cutter.keys or cutter.columns)
        evidence += f" {cutter.name}{on} later cut them to {units.count(kept)}."
    growth = units.ratio(rows / max(sides))
    return Explanation(
        title=f"A join{_on(join.keys)} gives {growth} the rows that it takes",
        evidence=evidence,
        advice=_advice(plan, join, cutter),
        facts={"left_rows": sides[0], "right_rows": sides[1], "rows": rows, "kept_rows": kept},
        confirm=f"Group each side by {keys}, and count: both have keys with several rows.",
        caveat="The saving is for a join that gives no more rows than its larger side has.",
        operators=(join.name,),
        operator_ids=(join.operator_id,),
        tables=plan.tables(join),
        keys=join.keys,
    )


def _on(keys: Sequence[str]) -> str:
    return f" on {key_names(keys)}" if set(keys) - {WITHHELD} else ""


def _advice(plan: QueryPlan, join: Operator, cutter: Operator | None) -> Advice:
    keys = key_names(join.keys)
    if cutter and kind_of(cutter) in JOINS and {join.join_type, cutter.join_type} == {"Inner"}:
        return Advice(
            "reorder_joins",
            f"Do the join on {key_names(cutter.keys)} earlier, with the joins that bring its"
            f" columns. The join on {keys} can then match on those columns too.",
        )
    if cutter and kind_of(cutter) is Kind.AGGREGATE:
        return Advice(
            "aggregate_before_join",
            f"Aggregate a side by {keys} before the join, and carry a count for sums and counts to"
            " be weighed by. If that side only filters the other, use a left_semi join.",
        )
    if cutter and _ranks(plan, cutter):
        return Advice(
            "rank_before_join",
            "If the window only picks one of a side's rows for each join key, such as the newest,"
            " pick it on that side before the join, with a window partitioned by that key.",
        )
    pair = _alike_columns(plan, join)
    return Advice(
        "complete_join_key",
        "Fewer matches change the result, so first check that these are a mistake. If so, add the"
        f" missing column to the key{f', perhaps {pair}' if pair else ''}, or drop one side's"
        f" duplicates of {keys}.",
    )


def _ranks(plan: QueryPlan, cutter: Operator) -> bool:
    """Before Spark 3.5, a plain filter on a window's rank does the choosing."""
    below = plan.inputs(cutter) if kind_of(cutter) is Kind.FILTER else ()
    return kind_of(cutter) is Kind.WINDOW_LIMIT or any(kind_of(op) is Kind.WINDOW for op in below)


def _alike_columns(plan: QueryPlan, join: Operator) -> str | None:
    """Columns of both sides that are named alike, but for a table's prefix, and are no key."""
    left, right = (
        {
            column.partition("_")[2] if "_" in column[:3] else column: column
            for scan in plan.subtree(side)
            for column in scan.columns
            if kind_of(scan) is Kind.SCAN and column not in join.keys + join.right_keys
        }
        for side in plan.inputs(join)
    )
    return next((f"{left[name]} = {right[name]}" for name in left if name in right), None)
