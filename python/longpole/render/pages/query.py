"""One query in full, and one job."""

import heapq
from collections.abc import Iterator, Sequence

from longpole import units
from longpole.analysis.details.lookup import Details, QueryDetail
from longpole.analysis.report import JobReport, StageReport
from longpole.render import glossary, operators
from longpole.render.blocks import (
    Block,
    Charts,
    Either,
    Folded,
    Heading,
    Notice,
    Paragraph,
    Table,
    Title,
)
from longpole.render.charts import plan
from longpole.render.links import several
from longpole.render.pages import findings
from longpole.render.pages.listings import Listings

_LONG_PLAN = 12  # operators
_AT_A_GLANCE = 5


def query_page(
    query: QueryDetail, details: Details, listings: Listings, most_rows: int | None = None
) -> Iterator[Block]:
    """`most_rows` is for where tables cannot be searched, and so must be short."""
    record = details.run.query_by_id[query.query_id]
    status, label = glossary.query_status(record), listings.labels.query(record)
    yield Title(f"Query {query.query_id}: {label}", [status, units.moment(query.start_ms)])
    if query.error:
        yield Notice("Failed", glossary.brief(query.error, 1000))
    yield glossary.six_numbers(query.baseline)
    yield glossary.facts(
        ("Code", query.location),
        ("Description", glossary.call_or_words(query.description)[1]),
        ("Reads", ", ".join(query.tables_read)),
        ("Writes", ", ".join(query.tables_written)),
        ("Part of", None if query.root_id is None else f"query {query.root_id}"),
        ("Runs", several("query", query.nested_ids)),
        ("Jobs", several("job", [job.job_id for job in query.jobs])),
    )
    yield from findings.cards(query.findings, details.report)
    yield from _stages(query.stages, listings, most_rows)
    if query.operators:
        whose = f" of query {query.plan_query_id}" * (query.plan_query_id != query.query_id)
        yield Heading(f"The plan{whose}: {units.count(len(query.operators), 'operator')}")
        as_text = (
            operators.table(query.query_id, query.operators),
            Paragraph(operators.key(query.operators), "muted"),
        )
        yield Either(lambda: _plan(query, as_text), as_text)
    if query.config:
        settings = glossary.facts(*query.config.items())
        yield Either(lambda: [Folded("Settings changed at run time", [settings])])


def _plan(query: QueryDetail, as_text: Sequence[Block]) -> Iterator[Block]:
    if len(query.operators) > _LONG_PLAN and (hottest := _hottest(query)).rows:
        yield hottest
    yield Paragraph(f"{operators.key(query.operators)} {plan.KEY}", "muted")
    yield Charts([plan.plan_graph(query)])
    yield Folded("The plan as a table", as_text)


def _hottest(query: QueryDetail) -> Table:
    """A way into a long graph."""
    timed = sorted(query.operators, key=lambda operator: operator.rows or 0)
    # The operators of one pipeline share its time. The one that gave most rows stands for them.
    by_time = {ms: operator for operator in timed if (ms := operators.timing(operator)[0])}
    hottest = [by_time[ms] for ms in heapq.nlargest(_AT_A_GLANCE, by_time)]
    return operators.table(query.query_id, hottest, as_tree=False)


def job_page(
    job: JobReport, stages: Sequence[StageReport], details: Details, listings: Listings
) -> Iterator[Block]:
    record = details.run.job_by_id[job.job_id]
    facts = [job.status, *[f"query {job.query_id}"] * (job.query_id is not None)]
    yield Title(f"Job {job.job_id}: {listings.labels.job(record)}", facts)
    if record.error:
        yield Notice("Failed", glossary.brief(record.error, 1000))
    yield glossary.six_numbers(job.baseline)
    yield from _stages(stages, listings, None)
    if skipped := len(set(record.stage_ids) - {stage.stage_id for stage in stages}):
        yield Paragraph(f"Skipped, or not reached: {units.count(skipped, 'stage')}.", "muted")


def _stages(
    stages: Sequence[StageReport], listings: Listings, most_rows: int | None
) -> Iterator[Block]:
    ranked = sorted(stages, key=lambda stage: -stage.elapsed_ms)
    shown = ranked[: most_rows or _AT_A_GLANCE]
    if shown:
        yield Heading(glossary.slowest("stage", "stages", len(shown), len(ranked)))
        yield listings.stages(shown)
    if most_rows is None and len(ranked) > len(shown):
        yield Folded(f"All {len(ranked):,} stages", [listings.stages(ranked)])
