"""Findings as cards: what it is worth, the evidence, and one next step."""

from collections.abc import Iterator, Sequence

from longpole import units
from longpole.analysis.details.lookup import RankedFinding
from longpole.analysis.diagnosis.finding import Finding, TaskSample
from longpole.analysis.headline import saved_cost, whole_ms
from longpole.analysis.report import Report, StageReport
from longpole.model.run import Run
from longpole.render import glossary
from longpole.render.blocks import (
    Block,
    Card,
    Cell,
    Charts,
    Column,
    Either,
    Heading,
    Paragraph,
    Table,
)
from longpole.render.charts.tasks import stage_charts
from longpole.render.pages.listings import executor_cell

_IN_FULL_AS_TEXT, _IN_FULL_AS_HTML = 3, 12
_MOST_LISTED = 20
_MOST_PICTURED = 3
# The causes whose evidence shows in a stage's tasks.
_SEEN_IN_TASKS = frozenset(
    ("data_skew", "work_skew", "slow_host", "too_few_tasks", "executor_wait", "failures")
)


def section(report: Report, run: Run) -> Iterator[Block]:
    if not report.findings:
        return
    yield Heading("Findings")

    def listing(in_full: int, pictured: dict[int, StageReport]) -> Iterator[Block]:
        for at, finding in enumerate(report.findings[:in_full]):
            blocks = stage_pictures(run, pictured[at]) if at in pictured else []
            yield card(at + 1, finding, report, blocks)
        yield from _rest(report, in_full)

    yield Either(
        lambda: listing(_IN_FULL_AS_HTML, pictured_stages(report)),
        list(listing(_IN_FULL_AS_TEXT, {})),
    )


def stage_pictures(run: Run, stage: StageReport) -> list[Block]:
    """A long live run lists its slowest stage even after it has let that stage go."""
    record = run.stage_by_key.get((stage.stage_id, stage.attempt))
    return [Charts(stage_charts(run, record, stage.shape))] if record else []


def pictured_stages(report: Report) -> dict[int, StageReport]:
    """By the position of the finding in whose card the stage is drawn."""
    pictured: dict[int, StageReport] = {}
    for at, finding in enumerate(report.findings[:_IN_FULL_AS_HTML]):
        if finding.cause in _SEEN_IN_TASKS and len(pictured) < _MOST_PICTURED:
            stage = _best_example(finding, report.stages)
            if stage and stage not in pictured.values():
                pictured[at] = stage
    return pictured


def _best_example(finding: Finding, stages: Sequence[StageReport]) -> StageReport | None:
    if finding.cause == "failures":
        ids = {finding.stage_id, *finding.stage_ids}
        hit = (stage for stage in stages if stage.stage_id in ids)
        return max(hit, key=lambda s: (s.tasks_failed + s.tasks_killed, s.attempt), default=None)
    attempts = (stage for stage in stages if stage.stage_id == finding.stage_id)
    return max(attempts, key=lambda stage: stage.elapsed_ms, default=None)


def _worth(finding: Finding, report: Report) -> str:
    savings = []
    if finding.recoverable_ms and (whole := whole_ms(finding, report.time_split)):
        share = units.percent(finding.recoverable_ms / whole)
        savings.append(f"{units.duration(finding.recoverable_ms)} ({share})")
    if finding.recoverable_cost or not savings:
        savings.append(saved_cost(finding, report.cost.currency))
    return " and ".join(filter(None, savings))


def cards(ranked: Sequence[RankedFinding], report: Report) -> Iterator[Block]:
    if ranked:
        yield Heading("Findings")
        yield from (card(each.rank, each.finding, report) for each in ranked[:_IN_FULL_AS_HTML])


def card(number: int, finding: Finding, report: Report, pictures: Sequence[Block] = ()) -> Card:
    facts, stages = [glossary.words(finding.cause)], len(finding.stage_ids)
    if finding.stage_id is not None:
        facts.append(f"stage {finding.stage_id}" + f" and {stages - 1:,} more" * (stages > 1))
    if finding.query_id is not None:
        facts.append(f"query {finding.query_id}")
    if finding.location:
        facts.append(glossary.place(finding.location))
    setting = (
        finding.setting if finding.setting and finding.setting.key not in finding.advice else None
    )
    fields = [
        ("Evidence", finding.evidence),
        ("Next step", finding.advice),
        ("Setting", f"{setting.key}={setting.value} (was {setting.previous})" if setting else ""),
        ("Confirm", finding.confirm),
        ("Caveat", finding.caveat),
    ]
    worth = _worth(finding, report)
    return Card(
        title=f"{number}. {glossary.brief(finding.title)}",
        worth=worth and f"Saves about {worth}",
        hint=glossary.DEFINITIONS["recoverable_ms"],
        facts=[glossary.brief(fact) for fact in facts],
        fields=[(label, glossary.brief(text, 2000)) for label, text in fields if text],
        blocks=[*pictures, *([_samples(finding.tasks)] if finding.tasks else [])],
        more=Cell(f"see all {stages:,} stages", link=f"finding-{number}") if stages > 1 else None,
    )


def _rest(report: Report, shown: int) -> Iterator[Block]:
    listed = report.findings[shown : shown + _MOST_LISTED]
    if listed:
        saves = Column("Saves about", glossary.DEFINITIONS["recoverable_ms"])
        yield Table(
            [Column("#"), Column("Smaller findings", holds="prose"), saves],
            [
                (
                    Cell(f"{number}.", link=f"finding-{number}"),
                    glossary.brief(finding.title),
                    _worth(finding, report),
                )
                for number, finding in enumerate(listed, shown + 1)
            ],
        )
        total = units.count(len(report.findings), "finding")
        yield Paragraph(f"The JSON has all {total} in full.", "muted")


def _samples(tasks: Sequence[TaskSample]) -> Table:
    """Slow tasks beside a typical one. A column that is zero throughout says nothing."""
    shown = glossary.task_measures(tasks)
    columns = [Column("Task", holds="word"), Column("Partition"), *(m[2] for m in shown)]
    rows: list[list[Cell | str]] = []
    for task in tasks:
        ending = "" if task.outcome in ("succeeded", task.role) else f"({task.outcome})"
        figures = [units.quantity(getattr(task, field), unit) for field, unit, _ in shown]
        rows.append([Cell(task.role, detail=ending), str(task.partition), *figures])
    if len({task.executor_id for task in tasks}) > 1:
        columns.append(Column("Executor", holds="name", spare=2))
        for row, task in zip(rows, tasks, strict=True):
            row.append(executor_cell(task.executor_id, task.host))
    return Table(columns, rows)
