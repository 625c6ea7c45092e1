"""Divides a stage's task time without samples, as for an event log.

Spark's clock for an aggregate or a generated pipeline also runs while the operators below it work,
so only clocks that time one thing are used. The rest belongs to the stage's pipeline as a whole,
and is put to one operator only where the plan and the row counts single that one out.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from longpole.analysis.identity import plans
from longpole.analysis.profile.jvm_frames import PYTHON_KINDS
from longpole.analysis.profile.reading import Activity
from longpole.model.records import Operator, Stage
from longpole.model.run import Run
from longpole.plan.kinds import JOINS, SOURCES, Kind, is_incidental, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.tree import QueryPlan

# Functions that take microseconds for a row, where an operator takes tens of nanoseconds.
_COSTLY = re.compile(
    r"regexp\w*|rlike|split|str_to_map|\w*json\w*|xpath\w*|(?:from|to)_(?:xml|csv|avro|protobuf)"
    r"|sha\d?|md5|aes_\w+|levenshtein|parse_url|date_format|gettimestamp|(?:to_)?unix_timestamp"
    r"|from_unixtime|format_\w+|\w*percentile\w*|median|transform\w*|aggregate|zip_with|array_sort"
)
_MANY_ROWS = 0.1  # of the most that any operator of the stage handles
_MULTIPLIES = 2
_MOST_NAMED = 3


class Part(NamedTuple):
    operator: Operator | None
    function: str | None
    activity: Activity | None
    ms: float


def metric_parts(run: Run, stage: Stage) -> list[Part]:
    total_ms = stage.task_time_ms or 0
    plan = plans(run).get(stage.query_id)
    operators = plan.in_stage(stage.stage_id) if plan and total_ms else []
    parts = [part for part in _timed(stage, operators) if part.ms > 0]
    rest_ms = total_ms - sum(part.ms for part in parts)
    if rest_ms < 0:
        return [part._replace(ms=part.ms * total_ms / (total_ms - rest_ms)) for part in parts]
    operator, function = _suspect(plan, operators) if plan and operators else (None, None)
    return [*parts, Part(operator, function, None, rest_ms)] if rest_ms else parts


def _timed(stage: Stage, operators: Sequence[Operator]) -> Iterator[Part]:
    shuffles = [op for op in operators if kind_of(op) is Kind.SHUFFLE]
    written = next((op for op in shuffles if stage.stage_id in op.writer_stage_ids), None)
    read = next((op for op in shuffles if op is not written), None)
    yield Part(written, "shuffle write", Activity.SHUFFLING, (stage.shuffle_write_ns or 0) / 1e6)
    yield Part(read, Activity.FETCH_WAIT.value, Activity.FETCH_WAIT, stage.fetch_wait_ms or 0)
    for operator in operators:
        if operator.stage_ids != (stage.stage_id,):
            continue
        if own_ms := Metric.OWN_MS.of(operator):
            yield Part(operator, None, Activity.OPERATORS, own_ms)
        elif sort_ms := Metric.SORT_MS.of(operator):
            yield Part(operator, "sort", Activity.SORTING, sort_ms)
        elif scan_ms := Metric.SCAN_MS.of(operator):
            yield Part(
                operator, f"reading {operator.format or 'files'}", Activity.DECODING, scan_ms
            )


def _suspect(plan: QueryPlan, operators: Sequence[Operator]) -> tuple[Operator | None, str | None]:
    def rows_in(operator: Operator) -> int:
        return sum(plan.rows(source) or 0 for source in plan.inputs(operator))

    working = [op for op in operators if not is_incidental(op) and kind_of(op) is not Kind.SHUFFLE]
    handled = {op.operator_id: max(rows_in(op), plan.rows(op) or 0) for op in working}
    most = max(handled.values(), default=0)
    busy = [op for op in working if handled[op.operator_id] >= _MANY_ROWS * most]
    busy.sort(key=lambda op: (kind_of(op) not in PYTHON_KINDS, -handled[op.operator_id]))
    named = [(op, (*op.udfs, *filter(_COSTLY.fullmatch, op.functions))) for op in busy]
    if callers := [(op, names) for op, names in named if names or kind_of(op) in PYTHON_KINDS]:
        names = list(dict.fromkeys(name for _, names in callers for name in names))
        return callers[0][0], ", ".join(names[:_MOST_NAMED]) or None
    for operator in busy:
        grows = (plan.rows(operator) or 0) >= _MULTIPLIES * max(rows_in(operator), 1)
        if grows and kind_of(operator) in (*JOINS, Kind.GENERATE, Kind.EXPAND):
            return operator, None
    for operator in busy:
        if kind_of(operator) in SOURCES and operator.format in ("csv", "json", "xml", "jdbc"):
            return operator, f"reading {operator.format}"
    if len(working) == 1:
        return working[0], None
    pipelines = [op for op in operators if kind_of(op) is Kind.CODEGEN]
    return max(pipelines, key=lambda op: Metric.PIPELINE_MS.of(op) or 0, default=None), None
