"""Turns a stage's samples into parts of its task time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from longpole.analysis.memo import per_run
from longpole.analysis.profile.jvm_stacks import is_unpacking, read_jvm
from longpole.analysis.profile.python_stacks import read_python
from longpole.analysis.profile.reading import Activity, Reading
from longpole.model.records import Stage
from longpole.model.run import Run
from longpole.model.samples import JVM, PythonUse, Sample
from longpole.plan.kinds import is_python

# With fewer, a stage's samples are added to those of its repeats but don't describe it alone.
ENOUGH_SAMPLES = 20
_REPORTING = 0.9  # the share of a stage's tasks whose Python CPU time must be known
_BRIEF_MS = 1000


class Slice(NamedTuple):
    sample: Sample
    reading: Reading
    ms: float


class StageProfile(NamedTuple):
    task_time_ms: float  # of all its attempts, and of tasks that still run
    slices: list[Slice]

    @property
    def samples(self) -> int:
        return sum(piece.sample.count for piece in self.slices)


def read(sample: Sample) -> Reading:
    return (read_jvm if sample.runtime == JVM else read_python)(sample.stack)


@per_run
def profiles(run: Run) -> dict[int, StageProfile]:
    """By stage id, for the stages that have samples."""
    samples, attempts = defaultdict(list), defaultdict(list)
    for sample in run.samples:
        if sample.count and not is_unpacking(sample.stack):
            samples[sample.stage_id].append(sample)
    for stage in run.stages if samples else ():
        attempts[stage.stage_id].append(stage)
    return {n: _profile(attempts[n], seen) for n, seen in samples.items() if n in attempts}


def _profile(attempts: list[Stage], samples: list[Sample]) -> StageProfile:
    jvm = [sample for sample in samples if sample.runtime == JVM]
    seen_ms = _ms(jvm) or _ms(samples)
    total_ms: float = sum(stage.task_time_ms or 0 for stage in attempts)
    # Spark has no time for a task that is running, or was lost with its executor.
    if any(stage.tasks_running or stage.tasks_failed or stage.tasks_killed for stage in attempts):
        total_ms = max(total_ms, seen_ms)
    if sum(sample.count for sample in samples) < ENOUGH_SAMPLES:
        return StageProfile(total_ms, apportion(samples, None))
    return StageProfile(total_ms, apportion(samples, total_ms))


def apportion(samples: Sequence[Sample], total_ms: float | None) -> list[Slice]:
    """Divides so much task time, or else the time that the samples stand for.

    A task's thread and its Python worker run at once. Each gets the time in which it did not wait
    for the other, and where that comes to more than the task took, they are scaled down together.
    """
    slices = [Slice(sample, read(sample), sample.time_ms) for sample in samples if sample.count]
    jvm = [piece for piece in slices if piece.sample.runtime == JVM]
    python = [
        piece
        for piece in slices
        if piece.sample.runtime != JVM and piece.reading.activity is not Activity.JVM_WAIT
    ]
    total_ms = total_ms or _total(jvm) or _total(slices)
    jvm = _scaled(jvm, total_ms)
    busy = [piece for piece in jvm if piece.reading.activity is not Activity.PYTHON_WAIT] + python
    if (spare_ms := total_ms - _total(busy)) <= 0:
        return _scaled(busy, total_ms)
    waits = [piece for piece in jvm if piece.reading.activity is Activity.PYTHON_WAIT]
    return busy + _scaled(waits, spare_ms)


def _ms(samples: Iterable[Sample]) -> int:
    return sum(sample.time_ms for sample in samples)


def _total(slices: Iterable[Slice]) -> float:
    return sum(piece.ms for piece in slices)


def _scaled(slices: list[Slice], total_ms: float) -> list[Slice]:
    factor = total_ms / (_total(slices) or 1)
    return [Slice(sample, reading, ms * factor) for sample, reading, ms in slices]


def activity_shares(run: Run, stage_id: int) -> Counter[Activity] | None:
    """Shares of the stage's task time, 0 for what was not seen. None if it has too few samples.

    No stack shows a garbage collection, so its time is spread over all of these.
    """
    profile = profiles(run).get(stage_id)
    if profile is None or profile.samples < ENOUGH_SAMPLES or not profile.task_time_ms:
        return None
    shares: Counter[Activity] = Counter()
    for piece in profile.slices:
        shares[piece.reading.activity] += piece.ms / profile.task_time_ms  # type: ignore[assignment]
    return shares


def python_cpu_ms(run: Run) -> int | None:
    """The CPU time of the run's Python workers.

    It is 0 where no Python ran, and None where it ran unmeasured, as in an event log.
    """
    uses, total_ms = {use.stage_id: use for use in run.python_use}, 0
    attempts = defaultdict(list)
    for stage in run.stages:
        attempts[stage.stage_id].append(stage)
    for stage_id, (stage, *retries) in attempts.items():
        use = uses.get(stage_id) or PythonUse(stage_id=stage_id, tasks=0, cpu_ms=0)
        # A stage that reads a cache lists the Python that filled it, and may run none.
        runs_python = is_python(*stage.scopes, *stage.rdd_kinds)
        expected = runs_python and not (uses and stage.cached_rdd_ids)
        succeeded = sum(attempt.tasks_succeeded for attempt in (stage, *retries))
        if expected and use.tasks < _REPORTING * succeeded and _is_notable(run, stage):
            return None
        total_ms += use.cpu_ms
    return total_ms


def _is_notable(run: Run, stage: Stage) -> bool:
    """A task that is stopped early, as by a limit, does not report."""
    return not run.python_use or (stage.task_time_ms or 0) >= _BRIEF_MS
