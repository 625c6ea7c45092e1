"""A list of runs with their trends, and the jobs that are most worth fixing."""

from collections.abc import Iterator, Sequence

from longpole import units
from longpole.analysis.regression.verdicts import History, ListedRun, Top, Trend
from longpole.clock import DAY_MS
from longpole.render import glossary
from longpole.render.blocks import (
    Block,
    Bullets,
    Cell,
    Charts,
    Column,
    Either,
    Notice,
    Page,
    Paragraph,
    Table,
    Title,
    Tone,
    Verdict,
)
from longpole.render.charts.canvas import FULL
from longpole.render.charts.series import Band, Series, trend

_MOST_NOTES = 12
_MOST_REGRESSIONS = 5


def history_page(history: History, most_rows: int) -> Page:
    runs = history.runs
    title = f"History of {glossary.brief(history.name)}" if history.name else "History"
    if not runs:
        return [Title(title), *left_out(history.problems), Paragraph("There are no runs yet.")]
    period = dict.fromkeys(units.moment(run.start_ms) for run in (runs[0], runs[-1]))
    page: list[Block] = [Title(title, [units.count(len(runs), "run"), " to ".join(period)])]
    page += [*left_out(history.problems), *_regressions(runs, named=history.name is None)]
    if shifts := dict.fromkeys(t.shift.text for t in history.trends if t.shift):
        page.append(Bullets([glossary.sentence(text) for text in shifts]))
    latest = runs[-most_rows:]
    noted = _noted(runs, since=0 if history.name else len(runs) - len(latest))
    if history.trends and len(runs) > 1:
        page.append(Either(lambda: _trends(history, noted), list(_band(history.trends[0]))))
    if noted:
        columns = [Column("#"), Column("From run", holds="word"), Column("Note", holds="prose")]
        notes = [
            (str(n), runs[at].run_id, glossary.brief(runs[at].note, 400)) for at, n in noted.items()
        ]
        page.append(Table(columns, notes))
    page.append(_run_table(latest, named=history.name is None))
    remarks = []
    if any(run.pinned for run in latest):
        remarks.append("* is pinned as the baseline.")
    if not all(run.complete for run in latest):
        remarks.append("! is incomplete or still running.")
    if len(runs) > most_rows:
        remarks.append(f"These are the last {most_rows} runs; --limit shows more.")
    if remarks:
        page.append(Paragraph(" ".join(remarks), "muted"))
    return page


def _noted(runs: Sequence[ListedRun], since: int) -> dict[int, int]:
    """Each note's number, by the position of the first of the runs that repeat it."""
    fresh, latest = [], dict[str, str | None]()
    for at, run in enumerate(runs[since:], since):
        if run.note and run.note != latest.get(run.name):
            fresh.append(at)
        latest[run.name] = run.note
    return {at: number for number, at in enumerate(fresh[-_MOST_NOTES:], 1)}


def _band(figure: Trend) -> Iterator[Block]:
    if band := glossary.band(figure):
        usual = units.quantity(figure.baseline, figure.unit)
        yield Paragraph(
            f"{glossary.label(figure)}: the baseline is {usual}; noise explains {band}."
        )


def _trends(history: History, noted: dict[int, int]) -> Iterator[Block]:
    over_days = history.runs[-1].start_ms - history.runs[0].start_ms > DAY_MS

    def name_of(at: int) -> str:
        day, _, time = units.moment(history.runs[at].start_ms).partition(" ")
        return day if over_days else time

    first, *others = (
        Series(
            glossary.label(t),
            t.metric,
            t.unit,
            t.values,
            name_of,
            Band(t.baseline, t.low, t.high),
            noted,
            run_of=lambda at: history.runs[at].run_id,
        )
        for t in history.trends
    )
    caption = "Each point is a complete run."
    if first.band.high is not None:
        caption += (
            " The dashed line is the baseline, and the band is what noise explains:"
            " diamonds are outside it."
        )
    caption += " Numbers mark the notes below." * bool(noted)
    yield Charts([trend(first._replace(caption=caption), FULL)])
    yield Charts([trend(series) for series in others if any(series.values)])


def _mark(run: ListedRun) -> Cell:
    if run.failed:
        return Cell("failed", "bad")
    if run.verdict in ("regressed", "improved"):
        tone: Tone = "bad" if run.verdict == "regressed" else "good"
        return Cell(run.verdict, tone, run.verdict_line or "")
    return Cell("trial" * run.trial, "muted")


def _regressions(runs: Sequence[ListedRun], named: bool) -> Iterator[Block]:
    """Those that still stand: of each job, its latest run."""
    latest = {run.name: run for run in runs if not run.trial}
    regressed = [run for run in latest.values() if run.verdict == "regressed"]
    for run in regressed[-_MOST_REGRESSIONS:]:
        which = f"{glossary.brief(run.name, 80)}, run" if named else "Run"
        yield Verdict(f"{which} {run.run_id}. {run.verdict_line}", "bad")


def _run_table(runs: Sequence[ListedRun], named: bool) -> Table:
    columns = [Column("Run", "Its id begins with its start, in UTC.", "word")]
    columns += [Column("Name", holds="name")] * named
    columns += [*glossary.six_columns(0, 0, 1, 3, 2, 4), glossary.PARALLELISM]
    priced = any(run.cost is not None for run in runs)
    columns += [Column("Cost", glossary.DEFINITIONS["cost"], spare=5)] * priced
    marked = any(_mark(run).text for run in runs)
    columns += [Column("Result", holds="word")] * marked
    rows: list[list[Cell | str]] = [
        [
            Cell(
                run.run_id + "*" * run.pinned + "!" * (not run.complete),
                hint=glossary.brief(run.note),
            ),
            *[glossary.brief(run.name)] * named,
            *glossary.six_cells(run.baseline),
            units.number(run.effective_parallelism),
            *[units.money(run.cost)] * priced,
            *[_mark(run)] * marked,
        ]
        for run in runs
    ]
    return Table(columns, rows)


def left_out(problems: Sequence[str]) -> Iterator[Notice]:
    if problems:
        more = f" There are {len(problems) - 1:,} more like it." * (len(problems) > 1)
        yield Notice("Left out", glossary.sentence(glossary.brief(problems[0], 400)) + more)


def top_page(top: Top, most_rows: int) -> Page:
    page: list[Block] = [Title(f"What is most worth fixing, by {top.by}"), *left_out(top.problems)]
    priced = any(job.total_recoverable_cost is not None for job in top.jobs)
    marked = any(job.failed or job.regressed for job in top.jobs)
    by_hours = top.by == "cost" and any(job.total_recoverable_cost is None for job in top.jobs)
    columns = [
        Column("Job", holds="name"),
        Column("Runs", "Those with this fault, of all in the period.", spare=2),
        Column("Takes", "The wall clock of its latest run.", spare=3),
        Column("Saves", "Wall clock that its best single fix saves in that run.", spare=1),
        Column("In all", "What the fault cost each of the period's runs, added up."),
        *[Column("Cost saved", "Over all of the period's runs, at your prices.")] * priced,
        *[Column("Core-hours", "Saved over all of the period's runs.")] * by_hours,
        *[Column("Latest", "How its latest run went.", "word")] * marked,
        Column("Largest finding", holds="prose"),
    ]
    rows: list[list[Cell | str]] = [
        [
            Cell(glossary.brief(job.name), hint=f"Latest run: {job.run_id}"),
            f"{job.runs_affected:,} of " * (job.runs_affected < job.runs) + units.count(job.runs),
            units.duration(job.wall_clock_ms),
            units.duration(job.recoverable_ms),
            units.duration(job.total_recoverable_ms),
            *[units.money(job.total_recoverable_cost)] * priced,
            *[units.hours(job.total_recoverable_core_hours)] * by_hours,
            *[Cell("failed" if job.failed else "regressed" * job.regressed, "bad")] * marked,
            glossary.brief(job.finding.title),
        ]
        for job in top.jobs[:most_rows]
    ]
    page.append(Table(columns, rows) if rows else Verdict("No job has anything worth fixing."))
    others = (
        (len(top.jobs[most_rows:]), "with less to gain"),
        (top.healthy_jobs, "with nothing to fix"),
        (top.undiagnosed_jobs, "without a finished, diagnosed run"),
    )
    if left := [f"{units.count(count, 'job')} {what}" for count, what in others if count]:
        page.append(Paragraph(f"Not listed: {'; '.join(left)}.", "muted"))
    return page
