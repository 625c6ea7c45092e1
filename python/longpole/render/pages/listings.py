"""Tables of stages, queries, jobs and executors. A `full` one has the columns of a wide page."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from longpole import units
from longpole.analysis.baseline import ratio
from longpole.analysis.details.executors import ExecutorDetail, ExecutorWork
from longpole.analysis.report import JobReport, QueryReport, StageReport
from longpole.analysis.timing.slots import application_span
from longpole.model.run import Run
from longpole.render import glossary
from longpole.render.blocks import Cell, Column, Table, Tone
from longpole.render.glossary import DEFINITIONS, figure
from longpole.render.labels import Labels

Row = list[Cell | str]

_SHAPE_TONES: dict[str, Tone] = {"trivial": "muted", "dense": "plain"}
_TASKS = Column("Tasks", "Attempts that succeeded, then those that failed or were killed.")
_DESCRIPTION = Column("Description", holds="label")
_STAGE_COLUMNS = (
    Column("Stage", "A second attempt of stage 3 is written 3.1.", "word"),
    Column("Duration", DEFINITIONS["duration_ms"]),
    _TASKS,
    Column("Median", "The median executor run time of its successful tasks."),
    Column("Max", "The longest executor run time of its successful tasks."),
    Column("Task time", DEFINITIONS["task_time_ms"], spare=5),
    glossary.PARALLELISM,
    Column("Input", DEFINITIONS["input_bytes"], spare=6),
    Column("Shuffle read", DEFINITIONS["shuffle_read_bytes"], spare=2),
    Column("Shuffle written", DEFINITIONS["shuffle_write_bytes"], spare=4),
    Column("Spill", DEFINITIONS["disk_spill_bytes"], spare=3),
    Column("Shape", "The outline that its tasks make against the slots.", "word"),
)
_WORK_COLUMNS = (
    _TASKS,
    Column("Task time", DEFINITIONS["task_time_ms"]),
    Column("GC", "Garbage collection, as a share of its task time.", spare=1),
    Column("Task peak", "The most execution memory that any one of its tasks used.", spare=7),
    Column("Input", DEFINITIONS["input_bytes"], spare=6),
    Column("Shuffle read", DEFINITIONS["shuffle_read_bytes"], spare=4),
    Column("Shuffle written", DEFINITIONS["shuffle_write_bytes"], spare=5),
    Column("Spill", DEFINITIONS["disk_spill_bytes"], spare=3),
)
_EXECUTOR_IN_BRIEF = ("Executor", "Host", "Lifetime", "Busy", "Peak heap", "Tasks", "GC")


class Listings:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.labels = Labels(run)

    def stages(self, stages: Iterable[StageReport], full: bool = False) -> Table:
        if not full:
            return _zeros_spare(_STAGE_COLUMNS, [_stage_row(stage) for stage in stages])
        columns = (*_STAGE_COLUMNS, Column("Part of", holds="word"), _DESCRIPTION)
        return Table(columns, [_stage_row(stage) + self._context(stage) for stage in stages])

    def _context(self, stage: StageReport) -> Row:
        record = self._run.stage_by_key.get((stage.stage_id, stage.attempt))
        owner = mention("query", stage.query_id) or mention("job", stage.job_id)
        return [owner, self.labels.stage(record) if record else glossary.described(stage.name)]

    def jobs(self, jobs: Iterable[JobReport], full: bool = False) -> Table:
        rows = [
            [
                _numbered("job", job.job_id, job.status),
                *_figures(job),
                *[mention("query", job.query_id)] * full,
                self.labels.job(self._run.job_by_id[job.job_id]),
            ]
            for job in jobs
        ]
        return _work_table("Job", rows, [Column("Part of", holds="word")] * full)

    def queries(self, queries: Iterable[QueryReport], full: bool = False) -> Table:
        rows = []
        for query in queries:
            record = self._run.query_by_id[query.query_id]
            number = _numbered("query", query.query_id, glossary.query_status(record), query.error)
            owner = [mention("query", query.root_id)] * full
            rows.append([number, *_figures(query), *owner, self.labels.query(record)])
        return _work_table("Query", rows, [Column("Part of", holds="word")] * full)

    def executors(self, executors: Sequence[ExecutorDetail], full: bool = False) -> Table:
        columns = [
            Column("Executor", holds="word"),
            Column("Host", holds="name"),
            Column("Cores"),
            Column("Lifetime", "From its arrival to its removal, or to the end of the run."),
            Column("", holds="bar"),
            Column("Busy", "The share of its cores' time in which they held a task."),
            Column("Peak heap", "Spark samples it on heartbeats, so a short run has none."),
            *_WORK_COLUMNS,
        ]
        rows = [self._executor_row(executor) for executor in executors]
        if not full:
            kept = [at for at, column in enumerate(columns) if column.label in _EXECUTOR_IN_BRIEF]
            columns, rows = [columns[at] for at in kept], [[row[at] for at in kept] for row in rows]
        if any(each.executor.removed_ms for each in executors):
            columns.append(Column("Why it left", holds="prose"))
            for row, each in zip(rows, executors, strict=True):
                left = each.executor.removed_ms and (each.executor.removed_reason or "not given")
                row.append(glossary.brief(left or "", 400 if full else 100))
        return Table(columns, rows)

    def _executor_row(self, detail: ExecutorDetail) -> Row:
        executor, (first_ms, last_ms) = detail.executor, application_span(self._run)
        life_ms, whole_ms = detail.end_ms - detail.start_ms, max(last_ms - first_ms, 1)
        since_ms, heap = detail.start_ms - first_ms, executor.peak_heap_bytes
        life = f"From {units.duration(since_ms)} to {units.duration(since_ms + life_ms)}"
        asked = f"of {units.size(executor.memory_bytes)}" if heap and executor.memory_bytes else ""
        return [
            executor_cell(executor.executor_id),
            glossary.brief(executor.host or units.UNKNOWN),
            figure(executor.cores, "count"),
            figure(life_ms, "ms"),
            Cell(share=life_ms / whole_ms, offset=since_ms / whole_ms, hint=life),
            _share(detail.busy_share),
            Cell(units.size(heap), detail=asked, value=heap),
            *(_work_cells(detail.work) if detail.work else [""] * len(_WORK_COLUMNS)),
        ]


def executor_work(executors: Iterable[ExecutorWork]) -> Table:
    columns = [Column("Executor", holds="word"), *_WORK_COLUMNS, Column("Host", holds="name")]
    rows = [
        [executor_cell(work.executor_id), *_work_cells(work), glossary.brief(work.host)]
        for work in executors
    ]
    return _zeros_spare(columns, rows)


def _zeros_spare(columns: Sequence[Column], rows: Sequence[Row]) -> Table:
    """Where text has no room for every column, those with nothing but zeros go first."""
    ranked = []
    for at, column in enumerate(columns):
        zeros = all(isinstance(cell := row[at], Cell) and cell.value == 0 for row in rows)
        ranked.append(
            replace(column, spare=column.spare + 10) if zeros and column.spare else column
        )
    return Table(ranked, rows)


def mention(kind: str, number: int | None) -> Cell | str:
    return "" if number is None else Cell(f"{kind} {number}", link=f"{kind}-{number}")


def executor_cell(executor_id: str | None, host: str | None = None) -> Cell:
    name = glossary.brief(executor_id, 40)
    return Cell(name, detail=glossary.brief(host), link=glossary.executor_address(executor_id))


def _share(share: float | None) -> Cell:
    return Cell(units.percent(share), value=share)


def _tasks(work: StageReport | ExecutorWork) -> Cell:
    count = units.count(work.tasks_succeeded)
    if lost := work.tasks_failed + work.tasks_killed:
        hint = f"{work.tasks_failed:,} failed, {work.tasks_killed:,} killed"
        return Cell(count, hint=hint, detail=f"+{lost:,} lost", value=work.tasks_succeeded + lost)
    return Cell(count, value=work.tasks_succeeded)


def _bytes_cells(work: StageReport | ExecutorWork) -> Row:
    sizes = work.input_bytes, work.shuffle_read_bytes, work.shuffle_write_bytes
    return [figure(size, "bytes") for size in (*sizes, work.disk_spill_bytes)]


def _work_cells(work: ExecutorWork) -> Row:
    gc = _share(ratio(work.gc_ms, work.task_time_ms))
    peak = figure(work.peak_execution_bytes, "bytes")
    return [_tasks(work), figure(work.task_time_ms, "ms"), gc, peak, *_bytes_cells(work)]


def _stage_row(stage: StageReport) -> Row:
    times = (stage.median_task_ms, stage.max_task_ms, stage.task_time_ms)
    shape = glossary.shape_of(stage.shape, stage.num_tasks)
    return [
        _numbered("stage", stage.stage_id, stage.status, attempt=stage.attempt),
        figure(stage.elapsed_ms, "ms"),
        _tasks(stage),
        *(figure(ms, "ms") for ms in times),
        figure(stage.effective_parallelism, "ratio"),
        *_bytes_cells(stage),
        Cell(glossary.words(shape), _SHAPE_TONES.get(shape, "accent"), glossary.SHAPES[shape]),
    ]


def _numbered(
    kind: str, number: int, status: str, error: str | None = None, attempt: int = 0
) -> Cell:
    text = glossary.stage_number(number, attempt) + f" {status}" * (status != "succeeded")
    hint = glossary.brief(error, 100) if error else ""
    return Cell(text, "bad" if status == "failed" else "plain", hint, link=f"{kind}-{number}")


def _figures(work: JobReport | QueryReport) -> Row:
    return [*glossary.six_cells(work.baseline), figure(work.effective_parallelism, "ratio")]


def _work_table(noun: str, rows: Sequence[Row], owner: Sequence[Column]) -> Table:
    columns = [Column(noun, holds="word"), *glossary.six_columns(0, 0, 1, 2, 3, 4)]
    return Table([*columns, glossary.PARALLELISM, *owner, _DESCRIPTION], rows)
