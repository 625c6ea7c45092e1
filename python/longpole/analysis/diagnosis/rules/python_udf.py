"""`plan.python_udf` and `plan.rdd_detour`: rows are handed to Python one at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import listed, unique
from longpole.analysis.profile.reading import Activity
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import UDFS, Kind, kind_of
from longpole.plan.metrics import Metric

_THERE_AND_BACK = {"SQLExecutionRDD", "PythonRDD"}
_ONLY_THE_CALLS = (
    "Only the calls are priced here, not the function's own work. Check that nulls come out the"
    " same."
)


class PythonUdf(Rule):
    """Only the calls are priced. A UDF whose time is in its body gains nothing from batching."""

    id = "python_udf"
    finds = ("plan.python_udf", "plan.rdd_detour")
    needs = PLANS
    explains = SIGNS

    CALLING = 0.9  # the most of a stage that calling Python can be

    def find(self) -> Iterator[Candidate]:
        context = self.context
        by_stage: dict[Stage, list[Operator]] = defaultdict(list)
        for _, udf in context.of_kind(*UDFS):
            by_row = kind_of(udf) is Kind.ROW_UDF or "arrow_batched" in udf.traits
            if by_row and (stage := context.longest(udf.stage_ids)):
                by_stage[stage].append(udf)
        for stage, udfs in by_stage.items():
            rows = sum(Metric.ROWS.of(udf) or 0 for udf in udfs)
            yield self._calls("python_udf", stage, rows, partial(_explain, stage, udfs, rows))
        for _, scan in context.of_kind(Kind.RDD_SCAN):
            stage, rows = context.longest(scan.stage_ids), Metric.ROWS.of(scan) or 0
            if stage and rows and _THERE_AND_BACK.issubset(stage.rdd_kinds):
                yield self._calls("rdd_detour", stage, rows, partial(_explain_detour, stage, scan))

    def _calls(
        self, kind: str, stage: Stage, rows: int, explain: Callable[[], Explanation]
    ) -> Candidate:
        cost_ms = unit_costs.task_time_ms(stage, rows * unit_costs.PYTHON_ROW_MS, self.CALLING)
        cost_ms = unit_costs.measured_ms(self.run, stage, Activity.HANDOVER) or cost_ms
        return self.context.less_work("plan", kind, {stage: cost_ms}, explain, most=self.CALLING)


def _explain_detour(stage: Stage, scan: Operator) -> Explanation:
    rows = Metric.ROWS.of(scan)
    return Explanation(
        title=f"{units.count(rows, 'row')} go through a Python RDD and back",
        evidence=f"Stage {stage.stage_id} turns a DataFrame into Python objects, a row at a time,"
        f" and those into a DataFrame again. It took {units.duration(stage.task_time_ms)} of task"
        " time.",
        advice=Advice(
            "stay_in_dataframes",
            "Leave out .rdd: write that step with built-in functions, or failing that with"
            " mapInPandas().",
        ),
        facts={"rows": rows},
        confirm="Put an identity function in its place: what remains is the detour's own time.",
        caveat=_ONLY_THE_CALLS,
        operator_ids=(scan.operator_id,),
    )


def _explain(stage: Stage, udfs: list[Operator], rows: int) -> Explanation:
    columns = unique(column for udf in udfs for column in udf.columns)
    names = listed(unique(name for udf in udfs for name in udf.udfs))
    on = f" on {listed(columns)}" if columns else ""
    return Explanation(
        title=f"A Python UDF is called {units.count(rows)} times, a row at a time",
        evidence=f"{udfs[0].name}{on} handed {units.count(rows, 'row')} to {names or 'Python'} one"
        f" by one, in stage {stage.stage_id}, which took {units.duration(stage.task_time_ms)} of"
        " task time.",
        advice=Advice(
            "built_in_functions",
            "Write it with built-in functions, or failing that as a pandas_udf.",
        ),
        facts={"rows": rows},
        confirm="Put an identity UDF in its place: the time that remains is the cost of calling.",
        caveat=_ONLY_THE_CALLS,
        operators=(udfs[0].name,),
        operator_ids=[udf.operator_id for udf in udfs],
        keys=columns,
    )
