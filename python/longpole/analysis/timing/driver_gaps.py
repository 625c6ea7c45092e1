"""The time in which no stage ran, split by what the evidence says the driver was doing."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import Struct

from longpole.analysis.baseline import span, stages_by
from longpole.analysis.intervals import intersect, subtract, union
from longpole.analysis.memo import per_run
from longpole.analysis.timing.locations import Locator, Place, overlap_ms, place_of
from longpole.analysis.timing.slots import application_span, wall_clock_time
from longpole.analysis.timing.stage_graph import stage_graph
from longpole.analysis.timing.waits import slots_held, unrecorded, without_executors
from longpole.model.records import Interval, Job, Location, Query, Stage
from longpole.model.run import Run
from longpole.plan.kinds import Kind, kind_of
from longpole.plan.metrics import Metric

LABELS = {
    "executor_wait": "waiting for executors",
    "slots_held": "waiting for another job's slots",
    "scheduling": "scheduling",
    "planning": "planning",
    "file_listing": "listing files",
    "broadcast": "building broadcasts",
    "commit": "committing output",
    "collect": "collecting results",
    "command": "commands without tasks",
    "user_code": "your own code",
    "between_actions": "driver, between actions",
    "before_jobs": "driver, before the first job",
    "after_jobs": "driver, after the last job",
    "start_up": "Spark starting and stopping",
    "longpole": "calls to Longpole",
    "unrecorded": "not recorded: events were lost",
}
UNSEEN = ("between_actions", "before_jobs", "after_jobs")  # no sample says what the driver did

_SHELLS = (
    "Spark shell",
    "PySparkShell",
    "pyspark-shell",
    "Databricks Shell",
    "Thrift JDBC/ODBC Server",
    "Spark Connect server",
    "Zeppelin",
)
_LONGEST_START_UP_MS = 60_000  # executors that come later than this were not waited for
_READERS = frozenset(("load", "parquet", "orc", "csv", "json", "text", "xml"))
_COLLECTORS = frozenset(
    ("collect", "toPandas", "toArrow", "toLocalIterator", "take", "head", "tail", "collectAsMap")
)
# These calls spend their time converting the user's data, not planning. The last is a loop over
# toLocalIterator().
_CONVERTERS = frozenset(("createDataFrame", "parallelize", "__iter__"))
# Lines that take less than this are not told apart from their neighbours.
_OWN_GAP_MS = 500
# How far off a sampled moment may be.
_SAMPLING_ERROR_MS = 60

Work = TypeVar("Work", Job, Query)
Pieces = Iterator[tuple[int, int, str]]


class Gap(Struct, frozen=True, gc=False):
    start_ms: int
    end_ms: int
    kind: str  # a key of LABELS
    query_id: int | None = None  # that it is part of
    job_id: int | None = None  # that it is part of, or else the next to start
    place: Place | None = None

    @property
    def ms(self) -> int:
        return self.end_ms - self.start_ms


@per_run
def driver_gaps(run: Run) -> list[Gap]:
    """In order of time. With the time in which stages ran, they cover the wall clock exactly."""
    epoch = stage_graph(run).epoch
    running = union(zip(epoch.launched.tolist(), epoch.ended.tolist(), strict=True))
    unstaffed = without_executors(run, running)
    idle = subtract(wall_clock_time(run), subtract(running, unstaffed))
    reader = _GapReader(run)
    reader.gaps += (Gap(*hole, "unrecorded") for hole in _split_off(idle, unrecorded(run)))
    waits = {"executor_wait": unstaffed, "slots_held": slots_held(run, unstaffed)}
    gaps = []
    for start, end, job in _divided(run, idle, run.jobs):
        if job is None:
            gaps.append((start, end))
        else:
            reader.within_job(start, end, job, waits)
    for start, end, query in _divided(run, gaps, run.queries):
        if query is None:
            reader.between_actions(start, end)
        else:
            reader.within_query(start, end, query)
    return sorted(reader.gaps, key=lambda gap: gap.start_ms)


@per_run
def outer_gaps(run: Run) -> list[Gap]:
    """The driver's time before the first job and after the last, which the wall clock leaves out.

    A block's wall clock has it all. A shell's log cannot tell it from the user thinking.
    """
    info, counted = run.info, wall_clock_time(run)
    if not counted or info.parent_run_id is not None or (in_shell(run) and not run.locations):
        return []
    (start, end), first, last = application_span(run), counted[0][0], counted[-1][1]
    pauses = union((pause.start_ms, pause.end_ms) for pause in info.pauses)
    reader = _GapReader(run)
    # A recording that began late has missed jobs, and those were not the driver's time.
    if not run.earlier and not (run.jobs and run.jobs[0].job_id) and start < first:
        arrivals = (e.added_ms for e in run.executors if e.added_ms and e.added_ms <= first)
        begun = min((at.start_ms for at in run.locations), default=None) or max(
            arrivals, default=first
        )
        started = max(start, min(begun, first, start + _LONGEST_START_UP_MS))
        reader.gaps.append(Gap(start, started, "start_up"))
        for low, high in subtract(union([(started, first)]), pauses):
            reader.between_actions(low, high, "before_jobs")
    # A stream is waited for, and events that were lost may have been jobs.
    if not info.lost_events and not any(job.stream_id for job in run.jobs):
        for low, high in subtract(union([(last, end)]), pauses):
            reader.between_actions(low, high, "after_jobs")
    return [gap for gap in reader.gaps if gap.ms > 0]


def in_shell(run: Run) -> bool:
    """Whether a person may have been typing between the actions."""
    named = run.info.app_name in _SHELLS or run.setting("spark.repl.class.outputDir") is not None
    return named and run.info.parent_run_id is None


def is_thinking(run: Run, gap: Gap) -> bool:
    return gap.kind in UNSEEN and in_shell(run)


def _split_off(intervals: list[Interval], part: Sequence[Interval]) -> list[Interval]:
    """Takes what `part` covers out of `intervals`, and returns it."""
    if not part:
        return []
    taken = intersect(intervals, part)
    intervals[:] = subtract(intervals, part)
    return taken


def _divided(
    run: Run, intervals: Sequence[Interval], work: Sequence[Work]
) -> Iterator[tuple[int, int, Work | None]]:
    """The intervals, cut where the work that covers them changes. The latest to start wins."""
    spans = [span(run, item) for item in work]
    waiting = sorted(((start, end, at) for at, (start, end) in enumerate(spans)), reverse=True)
    begun: list[tuple[int, int, int]] = []
    for start, end in intervals:
        while start < end:
            while waiting and waiting[-1][0] <= start:
                begun.append(waiting.pop())
            while begun and begun[-1][1] <= start:
                begun.pop()
            stop = min(end, waiting[-1][0] if waiting else end, begun[-1][1] if begun else end)
            yield start, stop, work[begun[-1][2]] if begun else None
            start = stop


class _Neighbours(NamedTuple):
    """The queries that end as a gap starts, and start as it ends."""

    before: Query | None
    after: Query | None


def _writes(query: Query) -> bool:
    return any(kind_of(operator) is Kind.WRITE for operator in query.operators[:3])


def _may_write(query: Query) -> bool:
    return not query.operators or _writes(query)


class _Evidence:
    """What a query's driver-side metrics have yet to account for, and when its jobs ran."""

    def __init__(
        self, query: Query, jobs: Sequence[Job], stages: Sequence[Stage], place: Place | None
    ) -> None:
        self.place = place
        self._first_job_ms = min((job.start_ms for job in jobs), default=None)
        self._last_job_ms = max((job.start_ms for job in jobs), default=None)
        # Only a stage that sends its rows to the driver can be followed by a broadcast.
        self._results_ms = sorted(
            stage.completed_ms
            for stage in stages
            if stage.completed_ms and not stage.shuffle_write_bytes
        )
        self._ending = "collect" if query.end_ms is not None and not query.error else None
        if "broadcast" in (query.error or ""):
            self._ending = "broadcast"
        self._listing_ms = self._broadcast_ms = 0
        for operator in query.operators:
            self._listing_ms += Metric.LISTING_MS.of(operator) or 0
            if kind_of(operator) is Kind.BROADCAST:
                self._broadcast_ms += Metric.BUILD_MS.of(operator) or 0
                self._broadcast_ms += Metric.BROADCAST_MS.of(operator) or 0
        if _writes(query):
            self._ending = "commit"

    def explain(self, start: int, end: int) -> Pieces:
        """Metrics give lengths, not moments, so each is placed in the first gap where it fits."""
        if self._ending and self._last_job_ms is not None and start >= self._last_job_ms:
            yield start, end, self._ending
            return
        if self._broadcast_ms and (done := bisect_right(self._results_ms, start)):
            built_by = min(self._results_ms[done - 1] + self._broadcast_ms, end)
            if start < built_by:
                self._broadcast_ms -= built_by - start
                yield start, built_by, "broadcast"
                start = built_by
        listed = min(self._listing_ms, end - start)
        self._listing_ms -= listed
        jobless = self._first_job_ms is None and self._ending
        yield start, end - listed, "command" if jobless else "planning"
        yield end - listed, end, "file_listing"


class _GapReader:
    def __init__(self, run: Run) -> None:
        self.gaps: list[Gap] = []
        self._run = run
        self._locator = Locator(run)
        self._jobs = sorted(run.jobs, key=lambda job: job.start_ms)
        self._job_starts = [job.start_ms for job in self._jobs]
        self._query_starts = {query.start_ms: query for query in run.queries}
        self._query_ends = {query.end_ms: query for query in run.queries}
        self._evidence: dict[int, _Evidence] = {}
        self._jobs_of: dict[int | None, list[Job]] = defaultdict(list)
        self._stages_of = stages_by(run, "query_id")
        for job in run.jobs:
            if query := run.query_by_id.get(job.query_id):
                for owner in {query.query_id, query.root_id}:
                    self._jobs_of[owner].append(job)

    def within_job(self, start: int, end: int, job: Job, waits: dict[str, list[Interval]]) -> None:
        place = self._locator.of_job(job) if end - start >= _OWN_GAP_MS else None
        left, gap = (
            [(start, end)],
            partial(Gap, query_id=job.query_id, job_id=job.job_id, place=place),
        )
        for kind, spans in waits.items():
            near = spans[max(bisect_right(spans, (start,)) - 1, 0) : bisect_left(spans, (end,))]
            self.gaps += (gap(*piece, kind) for piece in _split_off(left, near))
        self.gaps += (gap(*piece, "scheduling") for piece in left)

    def within_query(self, start: int, end: int, query: Query) -> None:
        evidence = self._evidence.get(query.query_id)
        if evidence is None:
            jobs, stages = self._jobs_of[query.query_id], self._stages_of[query.query_id]
            evidence = _Evidence(query, jobs, stages, self._locator.of_query(query))
            self._evidence[query.query_id] = evidence
        job = self._next_job(end)
        job_id = job.job_id if job else None
        for low, high, kind in evidence.explain(start, end):
            if low < high:
                self.gaps.append(Gap(low, high, kind, query.query_id, job_id, evidence.place))

    def between_actions(self, start: int, end: int, unseen: str = "between_actions") -> None:
        """Spark says nothing of this time. Only stack samples can."""
        job = self._next_job(end)
        job_id = job.job_id if job else None
        samples = self._locator.driver_during((start, end), job) if self._run.locations else ()
        if not samples:
            self.gaps.append(Gap(start, end, unseen, None, job_id))
            return
        around = _Neighbours(self._query_ends.get(start), self._query_starts.get(end))
        for low, high, kind, place in _sampled(samples, (start, end), around):
            self.gaps.append(Gap(low, high, kind if place else unseen, None, job_id, place))

    def _next_job(self, moment: int) -> Job | None:
        at = bisect_left(self._job_starts, moment)
        return self._jobs[at] if at < len(self._jobs) else None


def _sampled(
    samples: Sequence[Location], gap: Interval, around: _Neighbours
) -> Iterator[tuple[int, int, str, Place | None]]:
    """One piece for each kind of activity or slow line, named after the line that took longest."""
    start, end = gap
    kind, reached = "", start
    spent: dict[Place, int] = {}
    for sample in samples:
        began, place, ms = max(sample.start_ms, reached), place_of(sample), overlap_ms(sample, gap)
        activity = _activity(sample, gap, around)
        unseen = began - reached >= _OWN_GAP_MS
        slow_line = ms >= _OWN_GAP_MS and place not in spent
        if spent and (unseen or slow_line or activity != kind):
            if start < reached:
                yield start, reached, kind, max(spent, key=spent.__getitem__)
            start, spent = reached, {}
        if unseen:
            yield start, began, "between_actions", None
            start = began
        kind, reached = activity, max(reached, min(sample.end_ms, end))
        spent[place] = spent.get(place, 0) + ms
    if end - reached < _OWN_GAP_MS:
        reached = end
    if start < reached:
        yield start, reached, kind, max(spent, key=spent.__getitem__)
    if reached < end:
        yield reached, end, "between_actions", None


def _activity(sample: Location, gap: Interval, around: _Neighbours) -> str:
    call = sample.call
    if call is None or call in _CONVERTERS:
        return "user_code"
    if call in ("getOrCreate", "stop"):
        return "start_up"
    if call == "longpole":
        return call
    came_from_action = sample.start_ms < gap[0] - _SAMPLING_ERROR_MS
    leads_to_action = sample.end_ms > gap[1] + _SAMPLING_ERROR_MS
    if came_from_action and not leads_to_action:
        if call in _COLLECTORS:
            return "collect"
        if call.startswith("save") or call == "insertInto":
            return "commit"
    # Writers share these names, and only a writer's call runs on into a query that writes.
    after_own_work = came_from_action and (not around.before or _may_write(around.before))
    writing = leads_to_action and around.after and _may_write(around.after)
    if call in _READERS and not after_own_work and not writing:
        return "file_listing"
    # An RDD's action has no plan: it checks its closures and finds its partitions.
    return "scheduling" if leads_to_action and not around.after and call != "rdd" else "planning"
