"""What each figure means, and the columns and numbers that pages share."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from longpole import units
from longpole.analysis.baseline import Baseline
from longpole.analysis.regression import measures
from longpole.analysis.regression.verdicts import Reading, Trend
from longpole.analysis.timing.locations import shortened
from longpole.model.records import Query
from longpole.render.blocks import Cell, Column, Number, Numbers, Table, Tone
from longpole.render.text import cut

DEFINITIONS = {
    "wall_clock_ms": "From the first job or SQL execution starting to the last one ending; for a"
    " run() block, the block. Time between notebook cells is not counted.",
    "task_time_ms": "Executor run time, summed over all task attempts, failed and killed ones too.",
    "shuffle_write_bytes": "Shuffle bytes written, summed over all task attempts.",
    "disk_spill_bytes": "Bytes spilled to disk, summed over all task attempts.",
    "max_task_ms": "The longest executor run time among the slowest stage's successful tasks.",
    "median_task_ms": "The median executor run time of the slowest stage's successful tasks.",
    "effective_parallelism": "Effective parallelism is task time divided by duration.",
    "core_hours": "Cores allocated, used or not, times the hours for which they were held.",
    "cost": "What was allocated, at your prices.",
    "cpu_ms": "CPU time of the executors' task threads. Python workers' is not in it.",
    "input_bytes": "Bytes read from storage, summed over all task attempts.",
    "output_bytes": "Bytes written to storage, summed over all task attempts.",
    "shuffle_read_bytes": "Shuffle bytes read, local and remote, summed over all task attempts.",
    "duration_ms": "From the first task's launch to the stage's completion.",
    "recoverable_ms": "Wall clock saved when the run is replayed without the fault.",
    "slots": "Tasks that can run at one time: executor cores over the cores that a task takes.",
}

SHAPES = {
    "dense": "The slots were kept busy to the end.",
    "long_tail": "A block, then a few tasks running on: skew or a straggler.",
    "staircase": "Too few tasks for the slots, or a part-filled last wave.",
    "one_task": "All of its work was done in one slot.",
    "sparse": "Tasks scattered with gaps: executors ramping up, or dying.",
    "trivial": "Too short for its shape to matter.",
}

_IN_A_TABLE = ("Wall clock", "Task time", "Shuffle", "Spill", "Max task", "Median")
# Field of `Baseline`: its label, its label in a table, and its unit.
SIX = {
    measure.metric: (units.capitalized(measure.label), short, measure.unit)
    for measure, short in zip(measures.SIX, _IN_A_TABLE, strict=True)
}

PARALLELISM = Column("Parallelism", DEFINITIONS["effective_parallelism"], spare=9)

# A task's field, its unit and its column.
_TASK_COLUMNS = (
    ("run_ms", "ms", Column("Time", "Executor run time.")),
    ("read_bytes", "bytes", Column("Read", "Bytes read, from storage and shuffle.")),
    ("read_records", "count", Column("Rows in", "Records read.", spare=1)),
    ("written_bytes", "bytes", Column("Written", "Bytes of output and shuffle.", spare=7)),
    ("written_records", "count", Column("Rows out", "Records written.", spare=3)),
    ("gc_ms", "ms", Column("GC", "The whole JVM's, while the task ran.", spare=5)),
    ("disk_spill_bytes", "bytes", Column("Spill", "Bytes spilled to disk.", spare=4)),
    ("fetch_wait_ms", "ms", Column("Fetch wait", "Blocked on shuffle blocks.", spare=6)),
)

_CALL_SITE = re.compile(r"(\S+) at (\S+:\d+)")
_TONES: dict[str, Tone] = {"higher": "bad", "lower": "good"}


def six_numbers(baseline: Baseline, readings: Sequence[Reading] = ()) -> Numbers:
    by_metric = {reading.metric: reading for reading in readings}
    numbers = []
    for metric, (label, _, unit) in SIX.items():
        value, hint = units.quantity(getattr(baseline, metric), unit), DEFINITIONS[metric]
        reading = by_metric.get(metric)
        if reading is None or reading.baseline is None:
            numbers.append(Number(label, value, hint))
        else:
            moved = change(reading)
            numbers.append(Number(label, value, f"{hint} {moved.hint}", moved.text, moved.tone))
    return Numbers(numbers)


def change(reading: Reading) -> Cell:
    """A change that noise does not explain is starred, so that it shows without colour."""
    if reading.value is None or reading.baseline is None:
        return Cell(units.UNKNOWN, "muted")
    if reading.ratio is None:
        text = "new" if reading.value else "0%"
    else:
        text = units.ratio(reading.ratio) if reading.ratio >= 2 else units.change(reading.ratio - 1)
    hint = f"The baseline is {units.quantity(reading.baseline, reading.unit)}"
    hint += f", and noise explains {band(reading)}." if band(reading) else "."
    if reading.status not in _TONES:
        return Cell(text, "muted", hint)
    less_is_better = reading.metric in SIX or reading.unit in ("ms", "hours", "money")
    return Cell(f"{text} *", _TONES[reading.status] if less_is_better else "plain", hint)


def band(reading: Reading | Trend) -> str:
    if reading.low is None or reading.high is None:
        return ""
    return " to ".join(units.quantity(edge, reading.unit) for edge in (reading.low, reading.high))


def six_columns(*spare: int) -> list[Column]:
    """`spare` is given for each of the six; see `Column`."""
    return [
        Column(short, DEFINITIONS[metric], spare=rank)
        for (metric, (_, short, _)), rank in zip(SIX.items(), spare or [0] * 6, strict=True)
    ]


def six_cells(baseline: Baseline) -> list[Cell]:
    return [figure(getattr(baseline, metric), SIX[metric][2]) for metric in SIX]


def figure(value: float | None, unit: str) -> Cell:
    # A ratio's sixteen digits would not compress.
    return Cell(units.quantity(value, unit), value=value and round(value, 3))


def facts(*pairs: tuple[str, str | None]) -> Table:
    """Labels and their texts, less those with nothing to say."""
    rows = [(Cell(brief(label), "muted"), brief(text, 1000)) for label, text in pairs if text]
    return Table((Column("", holds="word"), Column("", holds="prose")), rows, headed=False)


def task_measures(tasks: Sequence[object]) -> list[tuple[str, str, Column]]:
    """A column that is zero throughout says nothing."""
    time, *others = _TASK_COLUMNS
    return [time, *(each for each in others if any(getattr(task, each[0]) for task in tasks))]


def slowest(noun: str, plural: str, shown: int, total: int) -> str:
    """The heading of a table."""
    if total > shown:
        return f"The {f'{shown:,} ' * (shown > 1)}slowest of {total:,} {plural}"
    return f"{total:,} {plural}, slowest first" if total > 1 else f"The one {noun}"


def shape_of(shape: str, tasks: int | None) -> str:
    """A key of `SHAPES`."""
    return "one_task" if shape == "staircase" and tasks == 1 else shape


def query_status(query: Query) -> str:
    return "failed" if query.error else "succeeded" if query.end_ms else "running"


def executor_address(executor_id: str | None) -> str:
    return f"executor-{quote(brief(executor_id, 40), safe='')}"


def price(amount: float | None, currency: str | None) -> str:
    return (
        f"{units.money(amount)} {currency}"
        if currency and amount is not None
        else units.money(amount)
    )


def stage_number(stage_id: int, attempt: int) -> str:
    """A retried stage is written 3.1."""
    return f"{stage_id}.{attempt}" if attempt else str(stage_id)


def sentence(text: str) -> str:
    return units.capitalized(text) + ("" if text.endswith((".", "?", "!")) else ".")


def brief(text: str | None, most: int = 200) -> str:
    """Descriptions can hold whole SQL statements."""
    return cut(" ".join((text or "")[: 4 * most].split()), most)


def label(figure: Reading | Trend) -> str:
    return units.capitalized(figure.label)


def words(identifier: str) -> str:
    return identifier.replace("_", " ")


def cost_label(currency: str | None) -> str:
    return f"Cost ({brief(currency, 12)})" if currency else "Cost"


def place(location: str) -> str:
    """A line of code. The JSON has the whole path."""
    return brief(shortened(location), 100)


def call_or_words(description: str | None) -> tuple[str, str]:
    """The action, if it is a call site, as Spark's default is; or else the user's own words."""
    text = brief(description)
    if site := _CALL_SITE.fullmatch(text):
        return "" if site[1].startswith("$") else site[1], ""  # "$" is one of Spark's own threads
    return "", text


def described(description: str | None) -> str:
    """With a call site cut down to its file, or to its action where it has no line."""
    call, words = call_or_words(description)
    site = brief(description).rpartition(" ")[2].rpartition("/")[2]
    return f"{call} at {site}" if call and not site.endswith(":0") else call or words
