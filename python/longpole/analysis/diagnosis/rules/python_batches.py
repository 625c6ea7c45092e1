"""`plan`: handing batches to Python takes long, because they are tiny or have every column."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import key_names, listed
from longpole.analysis.profile.reading import Activity
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import Kind, kind_of
from longpole.plan.metrics import Metric


class PythonBatches(Rule):
    id = "python_batches"
    finds = ("plan.tiny_groups", "plan.wide_batches")
    needs = PLANS
    explains = SIGNS

    # Converting large batches takes far less than this for each byte, and for each row.
    SLOW_BYTE_MS, SLOW_ROW_MS = 200e-6, 5e-3
    MANY_COLUMNS = 8
    MOSTLY = 0.5  # of the stage's task time
    MOST = 0.9

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for plan, step in context.of_kind(Kind.PYTHON_GROUPS, Kind.PYTHON_MAP):
            rows = sum(plan.rows(side) or 0 for side in plan.inputs(step))
            if not (stage := context.longest(step.stage_ids)) or not rows:
                continue
            size = Metric.PYTHON_BYTES_SENT.of(step) or 0
            handing_ms = unit_costs.measured_ms(self.run, stage, Activity.HANDOVER) or 0
            # Samples do not tell handing rows over from taking them back.
            returned = Metric.ROWS.of(step) or 0
            slow = handing_ms > max(size * self.SLOW_BYTE_MS, (rows + returned) * self.SLOW_ROW_MS)
            mostly = handing_ms >= self.MOSTLY * (stage.task_time_ms or 0)
            if slow and step.keys and kind_of(step) is Kind.PYTHON_GROUPS:
                kind, saved_ms, explain = "tiny_groups", handing_ms, _explain_groups
            elif mostly and returned <= rows and len(step.columns) >= self.MANY_COLUMNS:
                kind, saved_ms, explain = "wide_batches", handing_ms / 2, _explain_columns
            else:
                continue
            told = partial(explain, stage, step, rows, handing_ms)
            yield context.less_work("plan", kind, {stage: saved_ms}, told, most=self.MOST)


def _handing(stage: Stage, step: Operator, rows: int, handing_ms: float) -> str:
    return (
        f"{step.name} took {units.duration(handing_ms)} of stage {stage.stage_id}'s"
        f" {units.duration(stage.task_time_ms)} of task time to hand over"
        f" {units.count(rows, 'row')}."
    )


def _explain_groups(stage: Stage, step: Operator, rows: int, handing_ms: float) -> Explanation:
    keys = key_names(step.keys)
    return Explanation(
        title=f"Python is called for each small group of {keys}",
        evidence=f"{_handing(stage, step, rows, handing_ms)} It makes a batch for every group.",
        advice=Advice(
            "larger_groups",
            "Write it with built-in aggregates or windows. Failing that, group by a hash of"
            f" {keys} modulo a few hundred, and split each such group by {keys} in Python,"
            " with dropna=False to keep null keys.",
        ),
        facts={"rows": rows, "handover_ms": round(handing_ms)},
        confirm=f"Count the distinct values of {keys}: each costs about a millisecond.",
        caveat="Each larger group must fit in Python's memory.",
        operators=(step.name,),
        operator_ids=(step.operator_id,),
        keys=step.keys,
    )


def _explain_columns(stage: Stage, step: Operator, rows: int, handing_ms: float) -> Explanation:
    return Explanation(
        title=f"Stage {stage.stage_id} mostly hands {len(step.columns):,} columns to Python",
        evidence=f"{_handing(stage, step, rows, handing_ms)} Spark cannot see which of"
        f" {listed(step.columns)} the function uses, so it sends them all.",
        advice=Advice(
            "fewer_columns",
            "If the function neither reads nor returns some of them, drop those before it.",
        ),
        facts={"rows": rows, "columns": len(step.columns), "handover_ms": round(handing_ms)},
        confirm='"data sent to Python workers" falls, in the SQL tab of Spark\'s UI.',
        caveat="The saving is that of sending half as much. Text and decimals cost the most.",
        operators=(step.name,),
        operator_ids=(step.operator_id,),
        keys=step.columns,
    )
