"""What makes a stage or a query "the same one", within a run and across runs: its plan."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from longpole.analysis.memo import per_run
from longpole.model.records import Operator, Query, Stage
from longpole.model.run import Run
from longpole.plan.kinds import is_incidental, is_python
from longpole.plan.tree import QueryPlan

_VARYING = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d+")

Signature = tuple[str, ...]


def runs_python(stage: Stage) -> bool:
    return is_python(*stage.scopes, *stage.rdd_kinds)


@lru_cache(maxsize=1024)
def _steady(text: str | None) -> str:
    return _VARYING.sub("#", text or "")


def _describe(operators: Iterable[Operator]) -> Signature:
    return tuple(
        f"{op.name} {_steady(op.table)} {','.join(op.keys + op.right_keys)}"
        for op in operators
        if not is_incidental(op)
    )


@per_run
def plans(run: Run) -> dict[int | None, QueryPlan]:
    return {query.query_id: QueryPlan(query) for query in run.queries}


def query_signature(query: Query) -> Signature:
    return _describe(query.operators)


@per_run
def stage_operators(run: Run) -> dict[int, list[Operator]]:
    """By stage id, the operators whose metrics the stage updated, parents first."""
    found: dict[int, list[Operator]] = defaultdict(list)
    for query in run.queries:
        for operator in query.operators:
            for stage_id in operator.stage_ids:
                found[stage_id].append(operator)
    return dict(found)


def stage_signature(stage: Stage, operators: Iterable[Operator] = ()) -> Signature:
    """Line numbers are left out, so an edit elsewhere in the file does not rename a stage."""
    return _describe(operators) or (_steady(stage.name), *stage.scopes, *stage.rdd_kinds)
