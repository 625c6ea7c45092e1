"""One stage in full."""

from collections.abc import Iterator, Sequence

from msgspec.structs import astuple

from longpole import units
from longpole.analysis.details.attempts import TASK_MEASURES, AttemptDetail, Quantiles, TaskDetail
from longpole.analysis.details.lookup import Details, StageDetail
from longpole.render import glossary, operators
from longpole.render.blocks import (
    Block,
    Cell,
    Charts,
    Column,
    Either,
    Heading,
    Notice,
    Number,
    Numbers,
    Paragraph,
    Table,
    Title,
)
from longpole.render.charts.tasks import stage_charts
from longpole.render.glossary import DEFINITIONS, figure
from longpole.render.labels import Labels
from longpole.render.links import several
from longpole.render.pages import findings, hotspots, listings

_QUANTILE_COLUMNS = (
    Column("Per task", "Successful tasks only. What is zero throughout is left out.", "word"),
    Column("Min", spare=1),
    Column("25%", spare=4),
    Column("Median"),
    Column("75%", spare=3),
    Column("95%", spare=2),
    Column("Max"),
    Column("In all", "Over all attempts, failed and killed ones too."),
)


def stage_page(
    stage: StageDetail, details: Details, labels: Labels, most_rows: int | None = None
) -> Iterator[Block]:
    """`most_rows` is for where tables cannot be searched, and so must be short."""
    latest = stage.attempts[-1].totals
    owners = (("query", stage.query_id), ("job", stage.job_id))
    facts = [latest.status, *(f"{kind} {n}" for kind, n in owners if n is not None)]
    yield Title(f"Stage {stage.stage_id}: {labels.stage(latest)}", facts)
    running = details.report.running_tasks
    yield from hotspots.still_running(t for t in running if t.stage_id == stage.stage_id)
    if len(stage.attempts) == 1:
        yield from _summary(stage.attempts[0])
    yield _about(stage)
    yield from findings.cards(stage.findings, details.report)
    yield from hotspots.section(stage.hotspots, details.run, stage.stage_id)
    if stage.operators and stage.query_id is not None:
        yield Heading("Operators")
        yield operators.table(stage.query_id, stage.operators)
        yield Paragraph(operators.key(stage.operators), "muted")
    for attempt in stage.attempts:
        if len(stage.attempts) > 1:
            yield Heading(f"Attempt {attempt.attempt}, {attempt.totals.status}")
            yield from _summary(attempt)
        else:
            yield Heading("Tasks")
        yield from _tasks(attempt, details, most_rows)


def _about(stage: StageDetail) -> Table:
    steps = () if stage.operators else stage.attempts[0].totals.scopes
    return glossary.facts(
        ("Code", stage.location or glossary.described(stage.name)),
        ("Steps", ", ".join(steps)),
        ("Reads from", several("stage", stage.parent_ids)),
        ("Feeds", several("stage", stage.child_ids)),
    )


def _summary(attempt: AttemptDetail) -> Iterator[Block]:
    stage = attempt.totals
    if stage.error:
        yield Notice("Failed", glossary.brief(stage.error, 1000))
    done = units.count(stage.tasks_succeeded)
    if stage.tasks_succeeded < (stage.num_tasks or 0):
        done += f" of {units.count(stage.num_tasks)}"
    parallelism = units.number(attempt.effective_parallelism)
    yield Numbers(
        [
            Number("Duration", units.duration(attempt.elapsed_ms), DEFINITIONS["duration_ms"]),
            Number("Tasks", done, "Those that succeeded."),
            Number("Task time", units.duration(stage.task_time_ms), DEFINITIONS["task_time_ms"]),
            Number("Parallelism", parallelism, DEFINITIONS["effective_parallelism"]),
        ]
    )
    sizes = ("input_bytes", "shuffle_read_bytes", "shuffle_write_bytes", "output_bytes")
    yield Numbers(
        [
            Number(TASK_MEASURES[name][0], units.size(getattr(stage, name)), DEFINITIONS[name])
            for name in (*sizes, "disk_spill_bytes")
        ]
    )


def _tasks(attempt: AttemptDetail, details: Details, most_rows: int | None) -> Iterator[Block]:
    stage = attempt.totals
    if stage.tasks_running:
        oldest = units.duration(stage.longest_running_ms)
        yield Paragraph(
            f"Unfinished: {units.count(stage.tasks_running, 'task')}, for up to {oldest}."
        )
    if not attempt.executors:
        why = "Its tasks are no longer kept." if stage.tasks_ended else "No task has ended."
        if stage.max_task_ms is not None:
            median, longest = map(units.duration, (stage.median_task_ms, stage.max_task_ms))
            why += f" The median one took {median}, and the longest {longest}."
        yield Paragraph(why, "muted")
        return
    yield Either(lambda: [Charts(stage_charts(details.run, stage, attempt.shape))])
    if attempt.quantiles:
        yield _quantiles(attempt)
    if slowest := attempt.slowest_tasks:
        if len(slowest) > 1:
            yield Heading(glossary.slowest("task", "tasks", len(slowest), stage.tasks_succeeded))
        yield _task_table(slowest, attempt)
    if lost := attempt.unsuccessful_tasks[:most_rows]:
        total = sum(attempt.reasons.values())
        yield Heading(f"{units.count(total, 'attempt')} failed or killed")
        reasons = ", ".join(
            f"{n:,} {glossary.brief(why, 60)}" for why, n in attempt.reasons.items()
        )
        yield Paragraph(f"{reasons}." + f" These are {len(lost)} of them." * (total > len(lost)))
        yield _task_table(lost, attempt)
    if stage.tasks_ended > 1:
        shown, total = attempt.executors[:most_rows], len(attempt.executors)
        cut = f"The {len(shown)} busiest of " * (total > len(shown))
        yield Heading(cut + units.count(total, "executor"))
        yield listings.executor_work(shown)


def _quantiles(attempt: AttemptDetail) -> Table:
    def row(name: str, quantiles: Quantiles) -> list[Cell | str]:
        label, unit, summed = TASK_MEASURES[name]
        values = [*astuple(quantiles), *([getattr(attempt.totals, summed)] if summed else [])]
        if unit == "ns":
            values, unit = [ns / 1e6 for ns in values], "ms"
        return [label, *(units.quantity(value, unit) for value in values), *[""] * (not summed)]

    rows = [row(name, q) for name, q in attempt.quantiles.items() if q.max or name == "run_ms"]
    if attempt.totals.tasks_succeeded > 1:
        return Table(_QUANTILE_COLUMNS, rows)
    return Table((Column("Its one task", holds="word"), Column("")), [row[:2] for row in rows])


def _task_table(tasks: Sequence[TaskDetail], attempt: AttemptDetail) -> Table:
    measures = glossary.task_measures(tasks)
    columns = [
        Column("Partition", "A second attempt at partition 3 is written 3.1.", "word"),
        Column("Task", "Its id, the TID in Spark's logs.", spare=8),
        Column("Began", "After the stage's first task.", spare=9),
        *(column for _, _, column in measures),
        Column("Executor", holds="name"),
    ]
    rows: list[list[Cell | str]] = [
        [
            Cell(
                glossary.stage_number(task.partition_index, task.task_attempt),
                detail="speculative" * task.speculative,
            ),
            Cell(str(task.task_id), value=task.task_id),
            figure(task.launch_ms - (attempt.totals.first_launch_ms or task.launch_ms), "ms"),
            *(figure(getattr(task, field), unit) for field, unit, _ in measures),
            listings.executor_cell(task.executor_id, task.host),
        ]
        for task in tasks
    ]
    if tasks[0].outcome != "succeeded":
        columns.append(Column("Why", holds="prose"))
        for row, task in zip(rows, tasks, strict=True):
            row.append(glossary.brief(": ".join(filter(None, (task.reason, task.error))), 400))
    return Table(columns, rows)
