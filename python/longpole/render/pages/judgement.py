"""A run against its baseline, and two runs side by side."""

from collections.abc import Iterator, Sequence

from longpole import units
from longpole.analysis.regression.verdicts import (
    Check,
    Comparison,
    Difference,
    ListedRun,
    Part,
    Reading,
)
from longpole.render import glossary
from longpole.render.blocks import (
    Block,
    Bullets,
    Cell,
    Charts,
    Code,
    Column,
    Either,
    Folded,
    Heading,
    Page,
    Paragraph,
    Table,
    Title,
    Tone,
    Verdict,
)
from longpole.render.charts.series import before_and_after
from longpole.render.pages.history import left_out

_MOST_FINDINGS, _MOST_CHANGES = 10, 40
_TONES: dict[str, Tone] = {"improved": "good", "regressed": "bad", "kept": "good", "broken": "bad"}


def check_page(check: Check) -> Page:
    runs = units.count(len(check.baseline_run_ids), "run")
    facts = [
        f"run {check.run_id}",
        "baseline: the pinned run" if check.pinned else f"baseline: {runs}",
    ]
    page: list[Block] = [
        Title(
            f"Check of {glossary.brief(check.name)}: {'passed' if check.passed else 'FAILED'}",
            facts,
        ),
        Verdict(
            glossary.sentence(check.line),
            _TONES.get(check.verdict, "plain") if check.passed else "bad",
        ),
    ]
    page += left_out(check.problems)
    page += [Paragraph(check.where)] if check.where else []
    reasons = [*check.reasons, *(shift.text for shift in check.shifts)]
    if unsaid := [
        glossary.sentence(r)
        for r in dict.fromkeys(reasons)
        if r.rstrip(".").lower() not in check.line.lower()
    ]:
        page.append(Bullets(unsaid))
    page += _readings(check.readings, "Baseline", "This run")
    if check.budgets:
        columns = [Column("", holds="word"), Column("", holds="prose")]
        rows = [(Cell(b.status, _TONES.get(b.status, "muted")), b.text) for b in check.budgets]
        page += [Heading("Budgets"), Table(columns, rows, headed=False)]
    return [*page, *_changes(check.changes)]


def comparison_page(comparison: Comparison) -> Page:
    before, after, readings = comparison.before, comparison.after, comparison.readings
    names = " and ".join(dict.fromkeys(glossary.brief(run.name, 80) for run in (before, after)))
    figures = list(_readings(readings, "Before", "After"))

    def pictured() -> Iterator[Block]:
        yield Charts([before_and_after(reading) for reading in readings[:6]])
        yield from figures[1:]
        yield Folded("All the figures", figures[:1])

    sides = [("Before", *_named(before)), ("After", *_named(after))]
    columns = [Column("", holds="word"), Column("", holds="word"), Column("", holds="prose")]
    page: list[Block] = [
        Title(f"Before and after: {names}"),
        Table(columns, sides, headed=False),
        Verdict(
            glossary.sentence(f"{comparison.verdict}: {comparison.headline}"),
            _TONES.get(comparison.verdict, "plain"),
        ),
    ]
    if comparison.reasons:
        page.append(Bullets([glossary.sentence(reason) for reason in comparison.reasons]))
    page += [Either(pictured, figures), *_findings(comparison), *_differences(comparison)]
    page += _changes(comparison.changes)
    if comparison.revert:
        page += [Heading("To go back"), Code(comparison.revert)]
    return page


def _named(run: ListedRun) -> tuple[str, Cell]:
    remarks = (run.flaw and f"({run.flaw})", glossary.brief(run.note))
    return run.run_id, Cell(" ".join(filter(None, remarks)), "bad" if run.failed else "muted")


def _readings(readings: Sequence[Reading], before: str, after: str) -> Iterator[Block]:
    known = [r for n, r in enumerate(readings) if n < 6 or r.value or r.baseline]
    banded = any(map(glossary.band, known))
    columns = [Column("", holds="name"), Column(before), Column(after), Column("Change")]
    columns += [
        Column("Noise explains", "The range that the job's own history allows.", spare=1)
    ] * banded
    rows: list[list[Cell | str]] = [
        [
            Cell(glossary.label(reading), hint=glossary.DEFINITIONS.get(reading.metric, "")),
            units.quantity(reading.baseline, reading.unit),
            units.quantity(reading.value, reading.unit),
            glossary.change(reading),
            *[Cell(glossary.band(reading), "muted")] * banded,
        ]
        for reading in known
    ]
    if rows:
        yield Table(columns, rows)
    if any(reading.status in ("higher", "lower") for reading in known):
        yield Paragraph("* is more than noise explains.", "muted")


def _findings(comparison: Comparison) -> Iterator[Block]:
    sides = (
        (Cell("gone", "good"), comparison.findings_gone),
        (Cell("new", "bad"), comparison.findings_new),
    )
    rows = [
        (status, glossary.brief(finding.title), units.duration(finding.recoverable_ms))
        for status, findings in sides
        for finding in findings[:_MOST_FINDINGS]
    ]
    if rows:
        worth = Column("Worth", glossary.DEFINITIONS["recoverable_ms"])
        yield Heading("Findings")
        yield Table([Column("", holds="word"), Column("Finding", holds="prose"), worth], rows)


def _differences(comparison: Comparison) -> Iterator[Block]:
    rows = [_part("stage", part) for part in comparison.stages]
    if between_ms := comparison.between_stages_change_ms:
        rows.append(["gaps", "time with no stage running", "", "", _signed(between_ms)])
    rows += [_part("query", part) for part in comparison.queries]
    columns = [
        Column("", holds="word"),
        Column("", holds="prose"),
        Column("Before", "The time for which it ran."),
        Column("After", "The time for which it ran."),
        Column("Change", "Stages can overlap, so these need not add up."),
    ]
    if rows:
        yield Heading("Where the difference is")
        yield Table(columns, rows)


def _part(noun: str, part: Part) -> list[Cell | str]:
    sides = (part.before, part.after)
    times = [units.duration(s.wall_clock_ms) if s else Cell("none", "muted") for s in sides]
    before, after = (
        f"{ids[0]}{'+' * (len(ids) > 1)}" if ids else ""
        for ids in (part.before_ids, part.after_ids)
    )
    name = f"{before}, now {after}" if before and after and before != after else before or after
    return [f"{noun} {name}", glossary.described(part.label), *times, _signed(part.change_ms)]


def _signed(ms: int) -> Cell:
    return Cell("+" * (ms > 0) + units.duration(ms), "bad" if ms > 0 else "good")


def _changes(changes: Sequence[Difference]) -> Iterator[Block]:
    if not changes:
        return
    yield Heading("What changed")
    rows = [
        [
            glossary.brief(change.name),
            *(
                Cell("unset", "muted") if v is None else glossary.brief(v) or '""'
                for v in (change.before, change.after)
            ),
        ]
        for change in changes[:_MOST_CHANGES]
    ]
    yield Table([Column(label, holds="prose") for label in ("", "Before", "After")], rows)
    if rest := changes[_MOST_CHANGES:]:
        yield Paragraph(f"The JSON has {units.count(len(rest), 'more change')}.", "muted")
