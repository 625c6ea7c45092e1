"""Jobs, stages, gaps and slots along the wall clock."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from longpole import units
from longpole.analysis.baseline import span
from longpole.analysis.report import JobReport, Report, StageReport
from longpole.analysis.timing.driver_gaps import LABELS, driver_gaps
from longpole.analysis.timing.slots import SlotUsage, on_wall_clock, slot_usage
from longpole.model.records import Interval
from longpole.model.run import Run
from longpole.render import glossary
from longpole.render.blocks import Bar, Chart, Zoom
from longpole.render.charts.canvas import (
    FULL,
    PHONE,
    Canvas,
    Scale,
    fitting,
    ink_on,
    shortened,
    step_path,
    ticks,
)
from longpole.render.labels import Labels

_LEFT = 112
_ROW, _THIN_ROW, _SPACE = 20, 8, 9
_MOST_ROWS = 8
_SLOTS_HEIGHT = 64
_ZOOMED_BUCKETS = 8000
_UNSEEN_OVERLAP_MS = 50  # too little to need a row of its own
# In a lane. To keep to them, ever wider neighbours are drawn as one.
_MOST_BARS, _MOST_ZOOMED_BARS = 300, 20_000


class _Described(NamedTuple):
    labels: Sequence[str]  # longest first
    hint: str
    link: str = ""


class _Lane(NamedTuple):
    title: str
    hint: str
    noun: str
    style: str
    spans: Sequence[Interval]
    describe: Callable[[int], _Described]
    statuses: Sequence[JobReport | StageReport] = ()


def timeline(report: Report, run: Run, labels: Labels, width: int = FULL) -> Chart:
    canvas, whole_ms = Canvas(width), int(on_wall_clock(run, np.inf))
    x = Scale(0, whole_ms, _LEFT, width - 4)
    lanes, y = [], 2
    for lane in _lanes(report, run, labels):
        if lane.spans:
            rows = _rows(lane, run, whole_ms)
            height = _ROW if len(rows) <= 3 else _THIN_ROW
            canvas.text(0, y + len(rows) * height / 2 - 1, lane.title, hint=lane.hint)
            lanes.append(_Placed(lane, rows, y, height))
            y += len(rows) * height + _SPACE
    top, bottom = y + 6, y + 6 + _SLOTS_HEIGHT
    usage = slot_usage(run, buckets=(width - _LEFT) // 2)
    most = max((report.time_split.slots or 0, *usage.available, *usage.busy))
    slots = Scale(0, most, bottom, top)
    queued = [bar for at in lanes if at.lane.style == "hot" for bar in _queued(report, run, at.y)]

    def zoom() -> Zoom:
        bars = [
            _bar(at, row, each)
            for at in lanes
            for row, each in _spans(_thinned(at.rows, whole_ms, _MOST_ZOOMED_BARS))
        ]
        paths = _slot_paths(slot_usage(run, _ZOOMED_BUCKETS), Scale(0, 1, 0, 1), slots)
        return Zoom(whole_ms, [*queued, *bars], paths, bottom)

    with canvas.zoomable(x, zoom):
        canvas.x_axis(x, ticks(x.high, "ms", width // 88), 0, bottom)
        for bar in queued:
            if x(bar.end) - x(bar.start) >= 8:
                _draw(canvas, x, bar, (bar.label, "queued"))
        for at in lanes:
            for row, each in _spans(_thinned(at.rows, whole_ms, _MOST_BARS)):
                _draw(canvas, x, _bar(at, row, each), _describe(at.lane, each).labels)
        for style, data in _slot_paths(usage, x, slots):
            canvas.path(data, style)
    if slots.high:
        _slots_key(canvas, slots)
    paused = " Time between cells or micro-batches is left out." * bool(
        run.info.pauses or run.batches
    )
    chart = canvas.chart(bottom + 22, "Timeline", "Hover over a bar for its figures." + paused)
    return replace(chart, narrow=lambda: timeline(report, run, labels, PHONE))


def _lanes(report: Report, run: Run, labels: Labels) -> list[_Lane]:
    critical = set(report.time_split.critical_path.stages)
    on_path = [s for s in report.stages if (s.stage_id, s.attempt) in critical]
    others = run.stage_by_key.keys() - critical
    off_path = [s for s in report.stages if (s.stage_id, s.attempt) in others]
    gaps = driver_gaps(run)

    def job(at: int) -> _Described:
        job = report.jobs[at]
        name, about = f"job {job.job_id}", glossary.brief(labels.job(run.jobs[at]), 80)
        took = units.duration(job.baseline.wall_clock_ms)
        hint = f"Job {job.job_id}, {job.status}: {took}. {about}"
        return _Described(
            (f"{name}: {about}", name) if about else (name,), hint, f"job-{job.job_id}"
        )

    def gap(at: int) -> _Described:
        label, took = LABELS[gaps[at].kind], units.duration(gaps[at].ms)
        place = f" at {glossary.place(str(gaps[at].place))}" if gaps[at].place else ""
        return _Described((f"{label}, {took}", label, took), f"{took}: {label}{place}")

    def stages(title: str, hint: str, style: str, chosen: Sequence[StageReport]) -> _Lane:
        spans = [(s.start_ms or 0, (s.start_ms or 0) + s.elapsed_ms) for s in chosen]
        return _Lane(title, hint, "stage", style, spans, lambda at: _stage(chosen[at]), chosen)

    chain = "The chain of stages, each waiting for the one before, that ended last."
    idle = "Time in which no stage ran, by what the driver was doing."
    return [
        _Lane(
            "Jobs",
            "Spark's jobs.",
            "job",
            "job",
            [span(run, j) for j in run.jobs],
            job,
            report.jobs,
        ),
        stages("Critical path", chain, "hot", on_path),
        stages("Other stages", "Stages off the critical path.", "bar", off_path),
        _Lane("No stage running", idle, "gap", "gap", [(g.start_ms, g.end_ms) for g in gaps], gap),
    ]


def _stage(stage: StageReport) -> _Described:
    name = f"stage {glossary.stage_number(stage.stage_id, stage.attempt)}"
    took = units.duration(stage.elapsed_ms)
    hint = f"{name.capitalize()}, {stage.status}: {took}, {units.count(stage.num_tasks, 'task')}"
    return _Described((f"{name}, {took}", name), hint, f"stage-{stage.stage_id}")


class _Span(NamedTuple):
    """On the wall clock. It is one of a lane's spans, or several neighbours drawn as one."""

    start: int
    end: int
    first: int  # its position in the lane's spans
    ms: int
    failed: int
    merged: int = 1

    def joined(self, other: "_Span") -> "_Span":
        ms, failed = self.ms + other.ms, self.failed + other.failed
        end = max(self.end, other.end)
        return _Span(self.start, end, self.first, ms, failed, self.merged + other.merged)


_Rows = Sequence[Sequence[_Span]]


class _Placed(NamedTuple):
    lane: _Lane
    rows: _Rows
    y: int
    pitch: int


def _rows(lane: _Lane, run: Run, whole_ms: int) -> _Rows:
    """Overlapping spans go in rows of their own, and the last row takes all that are left."""
    times = on_wall_clock(run, np.array(lane.spans))
    failed = {at for at, item in enumerate(lane.statuses) if item.status == "failed"}
    unseen_ms = min(whole_ms / 1500, _UNSEEN_OVERLAP_MS)
    rows: list[list[_Span]] = []
    listed = times.tolist()
    for at in np.argsort(times[:, 0], kind="stable").tolist():
        start, end = listed[at]
        each = _Span(start, end, at, end - start, at in failed)
        row = next((row for row in rows if row[-1].end <= start + unseen_ms), None)
        if row:
            row.append(each)
        elif len(rows) < _MOST_ROWS:
            rows.append([each])
        else:
            rows[-1][-1] = rows[-1][-1].joined(each)
    return rows


def _thinned(rows: _Rows, whole_ms: int, most: int) -> _Rows:
    within_ms = whole_ms / most or 1
    while sum(map(len, rows)) > most:
        rows = [_merged(row, within_ms) for row in rows]
        within_ms *= 2
    return rows


def _merged(row: Sequence[_Span], within_ms: float) -> list[_Span]:
    spans = [row[0]]
    for each in row[1:]:
        if each.end - spans[-1].start < within_ms:
            spans[-1] = spans[-1].joined(each)
        else:
            spans.append(each)
    return spans


def _spans(rows: _Rows) -> Iterator[tuple[int, _Span]]:
    return ((number, each) for number, row in enumerate(rows) for each in row)


def _describe(lane: _Lane, each: _Span) -> _Described:
    if each.merged > 1:
        several = units.count(each.merged, lane.noun)
        failures = f", {each.failed:,} failed" * bool(each.failed)
        return _Described((several,), f"{several}, {units.duration(each.ms)} in all{failures}")
    about = lane.describe(each.first)
    if each.failed:
        return about._replace(labels=[*(f"failed {label}" for label in about.labels), "failed"])
    return about


def _bar(at: _Placed, row: int, each: _Span) -> Bar:
    labels, hint, link = _describe(at.lane, each)
    # Many short gaps close together must not look like one long one.
    end = min(each.end, each.start + each.ms)
    style = "failed" if each.failed else at.lane.style
    return Bar(each.start, end, at.y + row * at.pitch, at.pitch - 2, style, labels[0], hint, link)


def _draw(canvas: Canvas, x: Scale, bar: Bar, labels: Sequence[str]) -> None:
    left, right = x([bar.start, bar.end]).tolist()
    width = right - left
    with canvas.link(bar.link):
        canvas.rect(left, bar.y, width - (width > 4), bar.height, bar.style, bar.hint)
    if bar.height > _THIN_ROW:
        label = shortened(labels[0], width - 10) if bar.style == "job" and width > 120 else ""
        label = label or fitting(width - 8, *labels)
        canvas.text(left + 5, bar.y + bar.height / 2, label, ink_on(bar.style))


def _queued(report: Report, run: Run, y: float) -> Iterator[Bar]:
    """Without these, a stage that waited its turn would leave a hole in the critical path."""
    stages = [run.stage_by_key[key] for key in report.time_split.critical_path.stages]
    spans = [(s.submitted_ms or s.first_launch_ms, s.first_launch_ms) for s in stages]
    for stage, (start, end) in zip(
        stages, on_wall_clock(run, np.array(spans)).tolist(), strict=True
    ):
        if end - start > _UNSEEN_OVERLAP_MS:
            number, waited = glossary.stage_number(*stage.key), units.duration(end - start)
            label = f"stage {number} waited {waited} for a slot"
            link = f"stage-{stage.stage_id}"
            yield Bar(start, end, y, _ROW - 2, "queued", label, label.capitalize(), link)


def _slot_paths(usage: SlotUsage, x: Scale, y: Scale) -> list[tuple[str, str]]:
    if not y.high:
        return []
    edges = x(usage.edges_ms)
    return [
        ("area", step_path(edges, y(usage.busy), floor=y.start)),
        ("limit", step_path(edges, y(usage.available))),
    ]


def _slots_key(canvas: Canvas, y: Scale) -> None:
    top = y.end
    canvas.text(_LEFT - 6, top, units.number(y.high), "end muted")
    canvas.text(_LEFT - 6, y.start - 2, "0", "end muted")
    canvas.text(0, top + 12, "Slots", hint=glossary.DEFINITIONS["slots"])
    canvas.line(0, top + 30, 14, top + 30, "limit")
    canvas.text(19, top + 30, "available", "muted")
    canvas.rect(0, top + 42, 14, 9, "area")
    canvas.text(19, top + 46, "busy", "muted")
