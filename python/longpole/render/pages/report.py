"""The report: a verdict, the six numbers, where the time went, the findings, then the detail."""

from collections.abc import Iterator, Sequence

from longpole import units
from longpole.analysis.regression.verdicts import Reading
from longpole.analysis.report import Report
from longpole.analysis.timing.driver_gaps import LABELS
from longpole.analysis.timing.timeline import Part
from longpole.model.records import Job, Query
from longpole.model.run import Run
from longpole.render import glossary
from longpole.render.blocks import (
    Block,
    Bullets,
    Cell,
    Charts,
    Column,
    Either,
    Heading,
    Notice,
    Page,
    Paragraph,
    Table,
    Title,
    Verdict,
)
from longpole.render.charts.timeline import timeline
from longpole.render.labels import Labels
from longpole.render.pages import detail, findings, hotspots, scaling, streams, tables
from longpole.render.pages.explorer import explorer
from longpole.render.pages.listings import Listings

SILENT_MS = 120_000  # a running application writes more often than this, even when idle
_GAP_SHARE = 0.05  # of the wall clock, from which a single gap is worth naming
_MOST_GAPS = 3
_PART_SHARE = 0.01  # below which parts are lumped together


def report_page(report: Report, run: Run, silent_ms: int | None = None) -> Page:
    """`silent_ms` is how long ago the run was last heard from, and 0 for the one being recorded."""
    page: list[Block] = list(_opening(report, run, silent_ms))
    page += hotspots.still_running(report.running_tasks)
    if report.empty:
        return [*page, Verdict(report.headline)]
    listings = Listings(run)
    standing = report.standing
    page += [
        Verdict(glossary.brief(report.headline, 700)),
        glossary.six_numbers(report.baseline, _readings(report)),
        Paragraph(_footnote(report), "muted", glossary.PARALLELISM.hint),
        *_time(report, run, listings.labels),
        *findings.section(report, run),
        *hotspots.section(report.hotspots, run),
        *streams.section(report, run),
        *tables.section(report),
        *detail.section(report, run, listings),
        *_cost(report),
        *_unchecked(report),
    ]
    if standing:
        page += [Heading("Against its history"), Paragraph(glossary.sentence(standing.line))]
    return [*page, explorer(report, run, listings)]


def _opening(report: Report, run: Run, silent_ms: int | None) -> Iterator[Block]:
    unended = run.info.end_ms is None and not run.info.problems
    going = unended and silent_ms is not None and silent_ms < SILENT_MS
    facts = [f"run {report.run_id}", units.moment(report.start_ms)]
    if report.spark_version:
        facts.append(f"Spark {glossary.brief(report.spark_version, 40)}")
    if report.goal:
        facts.append(f"goal: {report.goal}")
    facts += ["so far"] * going + ["failed"] * report.failed
    yield Title(glossary.brief(report.name), facts, glossary.brief(report.note, 400))
    if going and silent_ms:
        heard = f"it has not ended, and was last heard from {units.duration(silent_ms)} ago"
        yield Notice("So far", f"The run is incomplete: {heard}.")
    yield from notices(run, () if going else report.incomplete_reasons)


def incomplete(incomplete_reasons: Sequence[str]) -> Iterator[Notice]:
    if incomplete_reasons:
        reasons = [glossary.sentence(glossary.brief(r, 400)) for r in incomplete_reasons[:5]]
        if more := incomplete_reasons[5:]:
            reasons.append(f"The JSON has {units.count(len(more), 'more reason')}.")
        yield Notice("Incomplete", " ".join(reasons))


def notices(run: Run, incomplete_reasons: Sequence[str]) -> Iterator[Notice]:
    yield from incomplete(incomplete_reasons)
    if run.earlier:
        yield Notice(
            "Newest jobs only",
            f"The six numbers cover the whole run, and the rest leaves out its first"
            f" {units.count(run.earlier.jobs, 'job')}. For all: longpole report {run.run_id}",
        )
    yield from _failure(run)


_ENDINGS = {
    "exception": "was ended by an exception",
    "signal": "was ended by a signal",
    "death": "died in the middle of a job",
}


def _failure(run: Run) -> Iterator[Notice]:
    """A program can outlive a failed job, and can fail without one."""
    jobs = [job for job in run.jobs if job.status == "failed"]
    said = []
    if run.info.ended_by:
        said.append(f"The program {_ENDINGS[run.info.ended_by]}.")
    if jobs:
        said.append(f"{len(jobs):,} of {units.count(len(run.jobs), 'job')} failed.")
    work: list[Job | Query] = [*jobs, *(query for query in run.queries if query.error)]
    if last := max(work, key=lambda each: each.end_ms or 0, default=None):
        which = f"job {last.job_id}" if isinstance(last, Job) else f"query {last.query_id}"
        if last.error:
            said.append(f"The last error, in {which}: {glossary.brief(last.error, 240)}")
    if run.failed:
        yield Notice("Failed", " ".join(said) or "Its last action ended in an error.")
    elif jobs:
        yield Notice("Failed jobs", " ".join(said))


def _readings(report: Report) -> Sequence[Reading]:
    """An earlier run or two are no baseline to show changes against."""
    standing = report.standing
    return standing.readings if standing and standing.cause != "too_little_history" else ()


def _footnote(report: Report) -> str:
    notes = []
    if slowest := report.slowest_stage:
        number = glossary.stage_number(slowest.stage_id, slowest.attempt)
        notes.append(f"Max and median task are those of stage {number}, the slowest.")
    if report.effective_parallelism is not None and report.time_split.slots:
        used, slots = units.number(report.effective_parallelism), report.time_split.slots
        notes.append(f"Effective parallelism was {used}, on {units.count(slots, 'slot')}.")
    readings = _readings(report)[:6]
    if report.standing and any(reading.baseline is not None for reading in readings):
        runs = units.count(len(report.standing.baseline_run_ids), "earlier run")
        baseline = "the pinned run" if report.standing.pinned else runs
        starred = any(reading.status in ("higher", "lower") for reading in readings)
        notes.append(f"Changes are against {baseline}{'; * is beyond noise' * starred}.")
    return " ".join(notes)


def _time(report: Report, run: Run, labels: Labels) -> Iterator[Block]:
    split = report.time_split
    if not split.wall_clock_ms:
        return
    yield Heading("Where the wall clock went")
    yield Paragraph(split.summary)
    hint = "The parts add up to the wall clock. Stages that overlap are counted once."
    columns = [
        Column("Part", holds="word"),
        Column("Time", hint),
        Column("Share", hint),
        Column("", holds="bar"),
    ]
    small = [part for part in split.parts[1:] if part.ms < _PART_SHARE * split.wall_clock_ms]
    parts, rows = list(split.parts), []
    if len(small) > 1:
        parts = [part for part in parts if part not in small]
        parts.append(Part("other", "other gaps", sum(part.ms for part in small)))
    for part in parts:
        share = part.ms / split.wall_clock_ms
        bar = Cell(share=share, tone="plain" if part.kind == "stages" else "muted")
        rows.append((part.label, units.duration(part.ms), units.percent(share), bar))
    yield Table(columns, rows, headed=False)
    outer = [gap for gap in split.outer_gaps if gap.kind not in ("start_up", "longpole")]
    gaps = [
        f"{units.duration(gap.ms)}, {LABELS[gap.kind]}"
        + " (outside the wall clock)" * (gap in outer)
        + (f", at {glossary.place(str(gap.place))}" if gap.place else "")
        for gap in sorted([*split.gaps, *outer], key=lambda gap: -gap.ms)[:_MOST_GAPS]
        if gap.ms >= _GAP_SHARE * split.wall_clock_ms
    ]
    if gaps:
        yield Paragraph(f"Longest gap{'s' * (len(gaps) > 1)}: {'; '.join(gaps)}.", "muted")
    yield Either(lambda: [Charts([timeline(report, run, labels)])])


def _cost(report: Report) -> Iterator[Block]:
    cost = report.cost
    if report.scaling is None:
        return
    yield Heading("Time and cost against cluster size")
    spent = ""
    if cost.core_hours:
        spent = f"It was allocated {units.hours(cost.core_hours)} core-hours"
        if cost.money is not None:
            spent += f", costing {glossary.price(cost.money, cost.currency)},"
        if cost.used_core_hours is not None:
            spent += (
                f" and used {units.percent(min(cost.used_core_hours / cost.core_hours, 1))} of them"
            )
        spent = spent.removesuffix(",") + ". "
    yield Paragraph(spent + report.scaling.why)
    yield from scaling.section(report.scaling, cost.currency)


def _unchecked(report: Report) -> Iterator[Block]:
    if report.unchecked:
        yield Heading("Not checked")
        yield Bullets(
            [
                f"{item.reason} ({', '.join(map(glossary.words, item.causes))})"
                for item in report.unchecked
            ],
            "muted",
        )
