"""Steps of plans that give the same rows, though their columns were pruned differently."""

from collections import defaultdict
from typing import NamedTuple

from longpole.analysis.diagnosis.candidate import Advice
from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.diagnosis.work_costs import ROW_FORMATS, calls_costly_function
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import INCIDENTAL, JOINS, Kind, is_python, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.tree import QueryPlan, writers

# These pass every row on, and Spark adds or drops them with the columns and the choice of join.
_PASSING = (
    *INCIDENTAL,
    *(Kind.PROJECT, Kind.SORT, Kind.SHUFFLE, Kind.BROADCAST, Kind.REUSED, Kind.COALESCE),
    *(Kind.ROW_UDF, Kind.ARROW_UDF, Kind.WINDOW),
)
_CALLING = (Kind.PROJECT, Kind.FILTER, Kind.GENERATE)
ONE_PASS = Advice(
    "one_pass",
    "Compute all the results in one agg(), each with its own condition inside its aggregate, as in"
    " count(when(condition, 1)).",
)


class Step(NamedTuple):
    plan: QueryPlan
    operator: Operator
    stage: Stage  # in which it gives out its rows, or else the longest before that


def repeated_steps(context: RuleContext) -> list[list[Step]]:
    """Each list has the runs of one step that is dear to repeat. A columnar scan is not."""
    found: dict[object, dict[Stage, Step]] = defaultdict(dict)
    for query_id, stages in context.stages_of_query.items():
        plan = context.plan(query_id)
        if not plan or not any(map(context.operators, stages)):
            continue
        identities = _identities(context, plan)
        for operator in plan.query.operators:
            identity = identities[operator.operator_id]
            if identity is None or not is_dear(operator):
                continue
            shuffle = kind_of(operator) is Kind.SHUFFLE
            stage = context.longest(writers(operator) if shuffle else plan.stage_ids(operator))
            if not stage and kind_of(operator) is Kind.AGGREGATE:
                # The best step to cache has few rows, so its own stage may be too short to count.
                stage = context.longest(tuple(plan.stages_behind(operator)))
            if stage and stage.query_id == query_id:
                own = (kind_of(operator) not in JOINS and kind_of(operator), operator.udfs)
                exact = operator.work_id if shuffle else 0
                key = (identity, own, exact, operator.keys, _costly_calls(operator))
                found[key].setdefault(stage, Step(plan, operator, stage))
    return [list(steps.values()) for steps in found.values() if len(steps) > 1]


def _costly_calls(operator: Operator) -> tuple[str, ...]:
    return operator.functions if kind_of(operator) in _CALLING else ()


def is_dear(operator: Operator) -> bool:
    kind = kind_of(operator)
    if kind is Kind.AGGREGATE:
        return bool(operator.keys) and "partial" not in operator.traits
    if kind is Kind.SCAN:
        return operator.format in (*ROW_FORMATS, "jdbc")
    if kind in _CALLING:
        return calls_costly_function(operator)
    return kind in (*JOINS, Kind.WINDOW, Kind.SHUFFLE) or is_python(operator.name)


def _identities(context: RuleContext, plan: QueryPlan) -> list[int | None]:
    """Equal where the same steps gave as many rows from the same data. None if nothing says."""
    operators = plan.query.operators
    identities: list[int | None] = [None] * len(operators)
    for operator in reversed(operators):
        kind, rows = kind_of(operator), Metric.ROWS.of(operator)
        sides = plan.children(operator)[:1] if kind in INCIDENTAL else plan.inputs(operator)
        below = [identities[side.operator_id] for side in sides]
        identity: int | None
        if not sides or kind is Kind.CACHE_SCAN:
            identity = _source(context, operator)
        elif None in below:
            identity = None
        elif (
            kind in _PASSING
            or "partial" in operator.traits
            or _feeds_its_twin(plan, operator)
            or (kind is Kind.FILTER and rows == plan.rows(sides[0]))
        ):
            identity = below[0]
        else:
            what = operator.join_type if kind in JOINS else kind
            # A generator lists its own input first, and then columns that may be pruned.
            on = operator.columns[:1] if kind is Kind.GENERATE else operator.keys
            identity = hash((what, on, operator.udfs, rows, *below))
        identities[operator.operator_id] = identity
    return identities


def _feeds_its_twin(plan: QueryPlan, operator: Operator) -> bool:
    """An aggregation with no functions does not say that it is the partial one."""
    if kind_of(operator) is not Kind.AGGREGATE:
        return False
    above = next((op for op in plan.above(operator) if kind_of(op) is not Kind.SHUFFLE), None)
    return above is not None and kind_of(above) is Kind.AGGREGATE and above.keys == operator.keys


def _source(context: RuleContext, source: Operator) -> int | None:
    kind, rows, size = kind_of(source), Metric.ROWS.of(source), Metric.BYTES_READ.of(source)
    if kind is Kind.TABLE_LOG:
        return None  # The user's code has no way to cache it.
    if kind is Kind.RDD_SCAN:
        # Its text is the same for every RDD with these columns.
        stage = context.longest(source.stage_ids)
        return hash((stage.rdd_ids[:1], rows)) if stage else None
    if kind is Kind.SCAN and source.table and size:
        # Text is filtered as it is parsed.
        parsed = source.pushed_columns and (source.pushed_columns, rows)
        return hash((source.table, size, parsed if source.format in ROW_FORMATS else rows))
    return hash((source.work_id, rows)) if source.work_id else None
