"""The user's own line of code behind a query, a job, a stage or a stretch of driver time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from longpole.analysis.baseline import span
from longpole.analysis.memo import per_run
from longpole.model.records import Interval, Job, Location, Query, Stage
from longpole.model.run import Run

_CALL_SITE = re.compile(r"(\S+) at (.+\.(?:py|scala|java|kt|R)|<[^<>]+>):([1-9]\d{0,8})")
# Where Spark's call site lands when the caller is py4j, a thread pool or PySpark itself.
_NOT_THE_USERS = re.compile(
    r"^(?:\w*Accessor(?:Impl)?|Method|CompletableFuture|FutureTask|ThreadPoolExecutor|Thread)\.java$"
    r"|^(?:Future|\w+Exec|SQLExecution|PythonRDD|SparkHadoopWriter|DatabricksLogging)\.scala$"
    r"|^<unknown>$|[/\\]pyspark(?:\.zip)?[/\\](?:sql|ml|mllib|pandas|core|rdd\.py)|-packages[/\\]"
)


class Place(Struct, frozen=True, gc=False):
    file: str  # a path, or a notebook cell
    line: int
    function: str | None = None
    call: str | None = None  # the PySpark function that the line was in

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def place_of(sample: Location) -> Place:
    return Place(sample.file, sample.line, sample.function, sample.call)


def overlap_ms(sample: Location, interval: Interval) -> int:
    return min(sample.end_ms, interval[1]) - max(sample.start_ms, interval[0])


class _Samples:
    """Sampled stretches, filed under equal buckets of time so that a look-up reads only a few."""

    def __init__(self, samples: Sequence[Location]) -> None:
        self._samples = samples
        self._start = min((sample.start_ms for sample in samples), default=0)
        self._end = max((sample.end_ms for sample in samples), default=0)
        covered = sum(sample.end_ms - sample.start_ms for sample in samples)
        self._width = max(covered, self._end - self._start) // max(len(samples), 1) + 1
        self._filed: dict[int, list[int]] = defaultdict(list)
        for position, sample in enumerate(samples):
            for bucket in self._buckets(sample.start_ms, sample.end_ms):
                self._filed[bucket].append(position)

    def _buckets(self, start: int, end: int) -> range:
        return range(max(start, self._start) // self._width, min(end, self._end) // self._width + 1)

    def during(self, interval: Interval) -> list[Location]:
        near = {at for bucket in self._buckets(*interval) for at in self._filed.get(bucket, ())}
        found = (self._samples[at] for at in sorted(near))
        return [sample for sample in found if overlap_ms(sample, interval) > 0]


@per_run
def _samples(run: Run) -> _Samples:
    return _Samples(sorted(run.locations, key=lambda sample: sample.start_ms))


@per_run
def _call_sites(run: Run) -> dict[int, Place]:
    """By outermost query. Its description is its call site, unless the user gave another."""
    texts = [(query, query.description) for query in run.queries]
    texts += ((q, job.call_site) for job in run.jobs if (q := run.query_by_id.get(job.query_id)))
    sites: dict[int, Place] = {}
    for query, text in texts:
        if place := _call_site(text):
            sites.setdefault(run.query_by_id.get(query.root_id, query).query_id, place)
    return sites


class Locator:
    """Stack samples come first. Without one, Spark's call site is used if it is the user's."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._samples = _samples(run)

    def of_query(self, query: Query) -> Place | None:
        root = self._run.query_by_id.get(query.root_id, query)
        return self._waiting_for(root) or _call_sites(self._run).get(root.query_id)

    def of_job(self, job: Job) -> Place | None:
        query = self._run.query_by_id.get(job.query_id)
        return (self.of_query(query) if query else self._waiting_for(job)) or _call_site(
            job.call_site
        )

    def of_stage(self, stage: Stage) -> Place | None:
        """The action that ran the stage."""
        job = self._run.job_by_id.get(stage.job_id)
        return (self.of_job(job) if job else None) or _call_site(stage.name)

    def driver_during(self, interval: Interval, before: Job | None) -> list[Location]:
        """What one thread did meanwhile: the one that went on to run the job, if that is known."""
        samples = self._samples.during(interval)
        threads = {sample.thread for sample in samples}
        if len(threads) < 2:
            return samples
        caller = before and self._caller(self._run.query_by_id.get(before.query_id) or before)
        if not caller or caller.thread not in threads:
            caller = max(samples, key=lambda sample: _fit(sample, interval))
        return [sample for sample in samples if sample.thread == caller.thread]

    def _waiting_for(self, work: Job | Query) -> Place | None:
        caller = self._caller(work)
        return place_of(caller) if caller else None

    def _caller(self, work: Job | Query) -> Location | None:
        """An action blocks its thread inside PySpark for about as long as it lasts."""
        if not self._run.locations:
            return None
        start, end = interval = span(self._run, work)
        blocked = (
            sample
            for sample in self._samples.during(interval)
            if sample.call and 2 * overlap_ms(sample, interval) >= end - start
        )
        return max(blocked, key=lambda sample: _fit(sample, interval), default=None)


def _fit(sample: Location, interval: Interval) -> float:
    """1 when the two begin and end together."""
    either = max(sample.end_ms, interval[1]) - min(sample.start_ms, interval[0])
    return overlap_ms(sample, interval) / either


@lru_cache(maxsize=1024)
def _call_site(text: str | None) -> Place | None:
    site = _CALL_SITE.fullmatch(text or "")
    if not site or _NOT_THE_USERS.search(site[2]):
        return None
    return Place(site[2], int(site[3]), call=site[1])


def shortened(location: str) -> str:
    """By its file and the folder that holds it."""
    return "/".join(location.split("/")[-2:])
