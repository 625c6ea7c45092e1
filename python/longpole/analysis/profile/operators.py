"""Names the operator and the SQL function behind a stack, from the plan of its stage."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from longpole.analysis.identity import plans
from longpole.analysis.profile.jvm_frames import PYTHON_KINDS, READING, SHUFFLE_WRITE, WRITING
from longpole.analysis.profile.reading import Activity, Reading
from longpole.model.records import Operator, Stage
from longpole.model.run import Run
from longpole.plan.kinds import Kind, kind_of

_SHORTEST_PREFIX = 5
_MOST_NAMED = 3
# Of the costly functions whose class is named unlike them.
_CLASS_NAMES = {
    "jsontostructs": "fromjson",
    "csvtostructs": "fromcsv",
    "xmltostructs": "fromxml",
    "structstojsonevaluator": "tojson",
}


class Culprit(NamedTuple):
    operator: Operator | None
    function: str | None
    activity: Activity


def operators_of(run: Run, stage: Stage) -> list[Operator]:
    """Parents first. A stage that has not completed has updated no metric, so it goes by name."""
    plan = plans(run).get(stage.query_id)
    if plan is None:
        return []
    if ran := plan.in_stage(stage.stage_id):
        return ran
    operators = plan.query.operators
    return [op for op in operators if not plan.stage_ids(op) or op.name in stage.scopes]


def culprit(
    reading: Reading, in_python: bool, stage: Stage, operators: Sequence[Operator]
) -> Culprit:
    compiled = [op for op in operators if op.codegen_id == reading.codegen_id]
    near = compiled if compiled and reading.codegen_id is not None else operators
    if names := _functions(reading, near) or _functions(reading, operators):
        callers = (op for op in (*near, *operators) if names[0] in _called(op))
        return Culprit(next(callers), ", ".join(names[:_MOST_NAMED]), Activity.SQL_FUNCTION)
    kinds = PYTHON_KINDS if in_python else reading.kinds
    operator = None
    if reading.entry:
        fitting = [op for op in near if op.udfs and (not in_python or kind_of(op) in kinds)]
        by_name = (op for op in fitting if reading.entry.rpartition(".")[2] in op.udfs)
        operator = next(by_name, None) or next(iter(fitting), None)
    if operator is None and reading.function == SHUFFLE_WRITE.function:
        operator = next((op for op in operators if stage.stage_id in op.writer_stage_ids), None)
    if operator is None:
        readers = [op for op in near if stage.stage_id not in op.writer_stage_ids]
        operator = _first_of(kinds, [*readers, *operators])
    if operator is None and reading.codegen_id is not None:
        operator = _first_of((Kind.CODEGEN,), near)
    # Spark prints some functions as the call that implements them, so the plan may not name it.
    function = _named(reading, reading.suspects) or reading.function
    if operator and operator.format and function in (READING.function, WRITING.function):
        function = f"{operator.format} {reading.activity.value}"
    return Culprit(operator, function, reading.activity)


def _first_of(kinds: Iterable[Kind], operators: Sequence[Operator]) -> Operator | None:
    return next((op for kind in kinds for op in operators if kind_of(op) is kind), None)


def _called(operator: Operator) -> tuple[str, ...]:
    return operator.functions + (operator.traits if kind_of(operator) is Kind.AGGREGATE else ())


def _functions(reading: Reading, operators: Sequence[Operator]) -> list[str]:
    """The one that the innermost frame names, or else all that could have called this library."""
    if not (reading.clues or reading.suspects):
        return []
    called = dict.fromkeys(name for operator in operators for name in _called(operator))
    named = _named(reading, called)
    return [named] if named else [name for name in called if name in reading.suspects]


def _named(reading: Reading, functions: Iterable[str]) -> str | None:
    plain = {name.replace("_", ""): name for name in sorted(functions, key=len, reverse=True)}
    for part in reversed(reading.clues):
        clue = _CLASS_NAMES.get(part, part)
        for key, name in plain.items():
            if clue == key or (len(key) >= _SHORTEST_PREFIX and clue.startswith(key)):
                return name
    return None
