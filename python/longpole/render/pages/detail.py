"""The slowest stages, queries and jobs, and the executors."""

import heapq
from collections.abc import Iterator, Sequence
from typing import TypeVar

from longpole.analysis.details.executors import ExecutorDetail, executor_details
from longpole.analysis.details.operators import operator_details
from longpole.analysis.report import JobReport, QueryReport, Report, StageReport
from longpole.model.run import Run
from longpole.render import glossary, operators
from longpole.render.blocks import Block, Either, Folded, Heading, Paragraph, Table
from longpole.render.pages import findings
from longpole.render.pages.listings import Listings

_AT_A_GLANCE, _FOLDED = 5, 50
_MOST_PICTURED, _MOST_PLANS = 3, 3
_SLOW_SHARE = 0.1  # of the wall clock, from which a stage is worth a picture
_PLAN_SHARE = 0.01  # and from which a query is worth its operators
_NEGLIGIBLE = 0.001  # of the slowest job or query
_SHORT_PLAN = 30  # operators, up to which the first tree starts unfolded
_MOST_OPERATORS = 80

Work = TypeVar("Work", JobReport, QueryReport)


def section(report: Report, run: Run, listings: Listings) -> Iterator[Block]:
    if report.stages:
        stages = heapq.nlargest(_FOLDED, report.stages, key=lambda stage: stage.elapsed_ms)
        yield Heading(glossary.slowest("stage", "stages", _AT_A_GLANCE, len(report.stages)))
        yield listings.stages(stages[:_AT_A_GLANCE])
        first = stages[0].stage_id
        yield Paragraph(f"To see one in full: --stage {first}, or report(stage={first}).", "muted")
        yield Either(lambda: _more_on_stages(report, run, listings, stages))
    # A nested query's work is counted in its root.
    queries = [query for query in report.queries if query.root_id is None]
    in_queries_ms = sum(query.baseline.task_time_ms or 0 for query in queries)
    if queries and 2 * in_queries_ms >= (report.baseline.task_time_ms or 0):
        glance = listings.queries(_notable(queries))
        heading = glossary.slowest("query", "queries", len(glance.rows), len(queries))
    else:
        glance = listings.jobs(_notable(report.jobs))
        heading = glossary.slowest("job", "jobs", len(glance.rows), len(report.jobs))
    if glance.rows:
        yield Heading(heading)
        yield glance
    yield Either(lambda: _more_on_work(report, run, listings, queries, glance))
    yield Either(lambda: _executors(run, listings))


def _slowest(work: Sequence[Work], most: int) -> list[Work]:
    return heapq.nlargest(most, work, key=lambda item: item.baseline.wall_clock_ms or 0)


def _notable(work: Sequence[Work]) -> list[Work]:
    """Without the commands that take no time, such as making a view."""
    slowest = _slowest(work, _AT_A_GLANCE)
    times = [item.baseline.wall_clock_ms or 0 for item in slowest]
    return slowest[: sum(ms >= _NEGLIGIBLE * times[0] for ms in times)]


def _more_on_stages(
    report: Report, run: Run, listings: Listings, stages: Sequence[StageReport]
) -> Iterator[Block]:
    drawn = findings.pictured_stages(report).values()
    least = min(stages[0].elapsed_ms, _SLOW_SHARE * report.time_split.wall_clock_ms)
    for stage in stages[: _MOST_PICTURED - bool(drawn)]:
        worth_it = stage is stages[0] or stage.shape != "trivial"
        if worth_it and stage.elapsed_ms >= least and stage not in drawn:
            yield from findings.stage_pictures(run, stage)
    if len(stages) > _AT_A_GLANCE:
        yield Folded(
            glossary.slowest("stage", "stages", _FOLDED, len(report.stages)),
            [listings.stages(stages)],
        )


def _more_on_work(
    report: Report, run: Run, listings: Listings, queries: Sequence[QueryReport], glance: Table
) -> Iterator[Block]:
    blamed = [finding.query_id for finding in report.findings]
    # A command that wraps a query has next to no plan of its own.
    wrappers = {query.root_id for query in report.queries}
    slowest = _slowest([q for q in report.queries if q.query_id not in wrappers], _MOST_PLANS)
    least = _PLAN_SHARE * report.time_split.wall_clock_ms
    notable = [query.query_id for query in slowest if (query.baseline.wall_clock_ms or 0) >= least]
    chosen = dict.fromkeys(blamed + notable)
    planned = [q for n in chosen if (q := run.query_by_id.get(n)) and len(q.operators) > 1]
    for n, query in enumerate(planned[:_MOST_PLANS]):
        listed = operator_details(run, query)
        table = operators.table(query.query_id, listed, _MOST_OPERATORS)
        note = f"The plan of query {query.query_id}. {operators.key(listed)}"
        if len(listed) > len(table.rows):
            note += f" Of {len(listed):,} operators, these are the busiest and those above them."
        blocks, short = (table, Paragraph(note, "muted")), len(listed) <= _SHORT_PLAN
        yield Folded(f"Operators of query {query.query_id}", blocks, open=short and not n)
    tables = (
        ("query", "queries", len(queries), listings.queries(_slowest(queries, _FOLDED))),
        ("job", "jobs", len(report.jobs), listings.jobs(_slowest(report.jobs, _FOLDED))),
    )
    for noun, plural, total, table in tables:
        if table.rows and table != glance:
            yield Folded(glossary.slowest(noun, plural, _FOLDED, total), [table])


def _executors(run: Run, listings: Listings) -> Iterator[Block]:
    """Those that lost tasks come first, then those that did most."""
    executors = sorted(executor_details(run), key=_notability, reverse=True)
    if len(executors) > 1:
        shown = executors[:_AT_A_GLANCE]
        yield Heading(f"{len(shown)} of " * (shown != executors) + f"{len(executors):,} executors")
        yield listings.executors(shown)


def _notability(executor: ExecutorDetail) -> tuple[int, int]:
    work = executor.work
    return (work.tasks_failed, work.task_time_ms or 0) if work else (0, 0)
