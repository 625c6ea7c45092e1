"""`plan.late_filter`: rows go through a Python function, and most are then thrown away."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import listed
from longpole.analysis.diagnosis.work_costs import reading_ms
from longpole.model.records import Operator
from longpole.plan.kinds import Kind, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.text import WITHHELD


class LateFilter(Rule):
    """Spark cannot see into such a function, so it moves no filter past one."""

    id = "late_filter"
    finds = ("plan.late_filter",)
    needs = PLANS
    explains = SIGNS

    SELECTIVE = 0.25  # the most that the filter keeps
    MOST = 0.9  # of the stage

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for plan, step in context.of_kind(Kind.PYTHON_MAP, Kind.PYTHON_GROUPS):
            stage = context.longest(step.stage_ids)
            after = next((op for op in plan.above(step) if kind_of(op) is not Kind.PROJECT), None)
            if not stage or not after or kind_of(after) is not Kind.FILTER or after.truncated:
                continue
            # Only whole groups may be left out.
            given = step.keys if kind_of(step) is Kind.PYTHON_GROUPS else step.columns
            rows, kept = Metric.ROWS.of(step), Metric.ROWS.of(after)
            if not after.columns or not set(after.columns) <= set(given) - {WITHHELD}:
                continue
            if rows and kept is not None and kept <= self.SELECTIVE * rows:
                busy_ms = unit_costs.busy_ms(stage)
                # The estimate of a read is an upper one, which can exceed the stage.
                work_ms = max(busy_ms - reading_ms(context, stage), busy_ms / 2)
                explain = partial(_explain, step, after, rows, kept)
                costs = {stage: work_ms * (1 - kept / rows)}
                yield context.less_work("plan", "late_filter", costs, explain, most=self.MOST)


def _explain(step: Operator, after: Operator, rows: int, kept: int) -> Explanation:
    columns = listed(after.columns)
    alone = "" if kind_of(step) is Kind.PYTHON_GROUPS else ", and treats each row by itself"
    return Explanation(
        title=f"A filter on {columns} comes only after a Python function",
        evidence=f"{step.name} gave {units.count(rows, 'row')}, and a filter on {columns} then kept"
        f" {units.count(kept)}. Spark cannot move a filter past such a function.",
        advice=Advice(
            "filter_first",
            f"If the function leaves {columns} unchanged{alone}, filter before it too.",
        ),
        facts={"rows": rows, "kept_rows": kept},
        confirm=f"After the change, {step.name} gives about {units.count(kept, 'row')}.",
        caveat="The saving takes every row to cost the same.",
        operators=(step.name, after.name),
        operator_ids=(step.operator_id, after.operator_id),
        keys=after.columns,
    )
