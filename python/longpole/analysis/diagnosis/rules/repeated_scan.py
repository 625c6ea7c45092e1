"""`plan.repeated_scan`: one table is read again and again, for results that one pass could give."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import median_low
from typing import NamedTuple

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.repeats import ONE_PASS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import listed, unique
from longpole.analysis.diagnosis.work_costs import COLUMNAR, ROW_FORMATS, bytes_scanned
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import Kind, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.tree import QueryPlan

_ROW_BY_ROW = (Kind.FILTER, Kind.PROJECT, Kind.BROADCAST_HASH_JOIN)


class _Pass(NamedTuple):
    plan: QueryPlan
    scan: Operator
    stage: Stage
    end: Operator  # the aggregation or union that its rows go to


class RepeatedScan(Rule):
    id = "repeated_scan"
    finds = ("plan.repeated_scan",)
    needs = PLANS
    explains = (
        *SIGNS,
        "caching.recomputed",
        "plan.row_format",
        "plan.unpushed_filter",
        "serialization.closure",
    )

    TIMES = 3  # twice is a self-join, or a total and its parts
    READING = 0.75  # of such a branch; one pass must still test every branch's condition

    def find(self) -> Iterator[Candidate]:
        for passes in self._repeats():
            stages = [each.stage for each in passes]
            # A union reads them all in one stage, and some stages may have waited for their data.
            each_ms = median_low(
                unit_costs.busy_ms(stage) / stages.count(stage) for stage in set(stages)
            )
            costs: dict[Stage, float] = defaultdict(float)
            for stage in stages[1:]:
                costs[stage] += self.READING * each_ms
            explain = partial(_explain, passes)
            yield self.context.less_work(
                "plan", "repeated_scan", costs, explain, passes[0].scan.table
            )

    def _repeats(self) -> Iterator[list[_Pass]]:
        """Within one query; or across actions, if they differ only in their conditions."""
        within: dict[object, list[_Pass]] = defaultdict(list)
        across: dict[object, dict[int, _Pass]] = defaultdict(dict)
        for plan, scan in self.context.of_kind(Kind.SCAN):
            stage = self.context.longest(plan.stage_ids(scan))
            if not stage or not scan.table or scan.table.endswith("..."):
                continue
            path = _path(plan, scan)
            if not path or not (
                size := bytes_scanned(self.context, stage, scan) or Metric.ROWS.of(scan)
            ):
                continue
            # Columnar scans that skip different row groups are not repeats.
            rows = Metric.ROWS.of(scan) if scan.format in COLUMNAR else None
            same = (scan.table, size, rows, path[-1].keys, kind_of(path[-1]))
            found = _Pass(plan, scan, stage, path[-1])
            within[plan.query.query_id, same].append(found)
            joined = any(kind_of(step) is Kind.BROADCAST_HASH_JOIN for step in path)
            if not joined and kind_of(found.end) is Kind.AGGREGATE and not found.end.keys:
                # A row format is read whole, whichever columns are wanted.
                columns = scan.columns if scan.format not in ROW_FORMATS else ()
                across[same, columns].setdefault(found.end.work_id, found)
        inside = [passes for passes in within.values() if len(passes) >= self.TIMES]
        yield from inside
        told = {each.plan for passes in inside for each in passes}
        for actions in across.values():
            if (
                len(passes := [each for each in actions.values() if each.plan not in told])
                >= self.TIMES
            ):
                yield passes


def _path(plan: QueryPlan, scan: Operator) -> list[Operator]:
    """The steps up to an aggregation or a union, if each takes a row at a time."""
    path = []
    for step in plan.above(scan):
        path.append(step)
        if kind_of(step) not in _ROW_BY_ROW:
            return path if kind_of(step) in (Kind.AGGREGATE, Kind.UNION) else []
    return []


def _explain(passes: list[_Pass]) -> Explanation:
    plan, scan, _, end = passes[-1]
    query_ids = sorted({each.plan.query.query_id for each in passes})
    where = f"Queries {listed(query_ids)} scan" if query_ids[1:] else f"Query {query_ids[0]} scans"
    if kind_of(end) is Kind.UNION:
        advice = Advice(
            "one_pass_union",
            "Read it once. Build an array with a when() for each branch of the union, explode() it,"
            " and drop the nulls. If every row takes exactly one branch, when().otherwise() in a"
            " withColumn() is enough.",
        )
    else:
        advice = ONE_PASS
    return Explanation(
        title=f"{scan.table} is read {len(passes):,} times",
        evidence=f"{where} the same data {len(passes):,} times, in stages"
        f" {listed(sorted({each.stage.stage_id for each in passes}))}. Each scan gives about"
        f" {units.count(Metric.ROWS.of(scan), 'row')} to its own branch, which ends in {end.name}.",
        advice=advice,
        facts={"scans": len(passes), "rows": Metric.ROWS.of(scan)},
        confirm="After the change, explain() shows one scan of it.",
        caveat="The one pass must read every column that any branch uses. With grouping keys, a"
        " branch then has rows for groups that it had none for.",
        operators=unique((scan.name, end.name)),
        operator_ids=[each.scan.operator_id for each in passes if each.plan is plan],
        tables=(str(scan.table),),
        query_id=plan.query.query_id,
    )
