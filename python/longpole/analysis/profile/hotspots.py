"""`hotspots`: where task time went, most first."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from longpole.analysis.identity import query_signature
from longpole.analysis.memo import per_run
from longpole.analysis.profile.from_metrics import metric_parts
from longpole.analysis.profile.operators import culprit, operators_of
from longpole.analysis.profile.reading import Activity
from longpole.analysis.profile.shares import ENOUGH_SAMPLES, Slice, profiles
from longpole.analysis.timing.locations import Locator
from longpole.model.records import Operator, Stage
from longpole.model.run import Run
from longpole.model.samples import PYTHON
from longpole.plan.kinds import is_incidental

_MOST_HOTSPOTS = 20
_LEAST_SHARE = 0.01
_LEAST_SAMPLES = 5
# A share is rounded to the first of these steps that is no finer than its standard error.
_STEPS = (0.01, 0.02, 0.05, 0.1)
# Below this, a stage may have had no sample by chance, and those of its repeats stand for it.
_SURELY_SAMPLED_MS = 1000


class Hotspot(Struct, frozen=True, kw_only=True):
    stage_ids: tuple[int, ...]
    query_id: int | None
    operator: str | None
    function: str | None
    location: str | None
    task_time_ms: int
    share: float  # of the run's task time; in a stage's own list, of the stage's
    source: str  # samples or metrics
    activity: str | None = None  # "user code" when `location` is the hot line itself
    call: str | None = None  # the library call that took most of that line's time
    udf: str | None = None  # the user's function that Spark called
    operator_id: int | None = None  # in the plan of `query_id`
    samples: int | None = None
    pipeline: tuple[str, ...] = ()  # what shares this time, first to last, if no function is named


@dataclass
class Spot:
    """A hotspot as it is added up, before any rounding."""

    stage: Stage  # where it took longest
    operator: Operator | None
    operator_name: str | None
    function: str | None
    activity: Activity | None
    line: str | None = None  # the user's own, on the executor
    ms_by_stage: dict[int, float] = field(default_factory=dict)
    slices: list[Slice] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return sum(self.ms_by_stage.values())

    @property
    def samples(self) -> int:
        return sum(piece.sample.count for piece in self.slices)

    @property
    def key(self) -> Hashable:
        """An aggregate function runs in two operators, before and after its shuffle."""
        in_any_operator = self.activity is Activity.SQL_FUNCTION
        return self.line or (in_any_operator or self.operator_name, self.function)

    def mostly(self, fact: str) -> str | None:
        """The value that this field of `Reading` has for most of the time."""
        times: Counter[str | None] = Counter()
        for piece in self.slices:
            times[getattr(piece.reading, fact)] += round(piece.ms)
        return times.most_common(1)[0][0] if times else None


def hotspots(run: Run) -> tuple[Hotspot, ...]:
    listed = _listed(run, spots(run), task_time_ms(run))
    if listed or not run.samples:
        return listed
    return hotspots(dataclasses.replace(run, samples=()))  # Too few samples to name anything.


def stage_hotspots(run: Run, stage_id: int) -> tuple[Hotspot, ...]:
    """With shares of that stage's task time. They come from metrics if it has too few samples."""
    stage = _stages(run).get(stage_id)
    if stage is None:
        return ()
    profile = profiles(run).get(stage_id)
    if profile and profile.samples >= ENOUGH_SAMPLES:
        return _listed(run, sampled_spots(run, stage, profile.slices), profile.task_time_ms)
    return _listed(run, _metric_spots(run, stage), stage.task_time_ms or 0)


@per_run
def task_time_ms(run: Run) -> float:
    """With the sampled time of tasks that Spark has not counted yet."""
    sampled = profiles(run)
    counted = sum(s.task_time_ms or 0 for s in run.stages if s.stage_id not in sampled)
    return counted + sum(profile.task_time_ms for profile in sampled.values())


@per_run
def spots(run: Run) -> list[Spot]:
    """One line of the user's is one spot. Anything else is one for all repeats of its query."""
    sampled, merged = profiles(run), dict[Hashable, Spot]()
    signatures: dict[int | None, int] = {}
    for stage in _stages(run).values():
        profile = sampled.get(stage.stage_id)
        long = (stage.duration_ms or 0) >= _SURELY_SAMPLED_MS
        if profile and (profile.samples >= _LEAST_SAMPLES or not long):
            found = sampled_spots(run, stage, profile.slices)
        elif long or not sampled:
            found = _metric_spots(run, stage)
        else:
            continue
        query = run.query_by_id.get(stage.query_id)
        if query and query.query_id not in signatures:
            signatures[query.query_id] = hash(query_signature(query))
        work = signatures.get(stage.query_id, stage.name)
        for spot in found:
            key = spot.line or (work, spot.key, bool(spot.slices))
            if (known := merged.setdefault(key, spot)) is not spot:
                _add(known, spot)
    return sorted(merged.values(), key=lambda spot: -spot.ms)


def combined(alike: Sequence[Spot]) -> Spot:
    """As the first of them, with the time of all."""
    times: Counter[int] = Counter()
    for spot in alike:
        times.update(spot.ms_by_stage)
    slices = [piece for spot in alike for piece in spot.slices]
    return dataclasses.replace(alike[0], ms_by_stage=dict(times), slices=slices)


def _add(known: Spot, spot: Spot) -> None:
    stage_id = spot.stage.stage_id
    known.ms_by_stage[stage_id] = known.ms_by_stage.get(stage_id, 0) + spot.ms
    known.slices += spot.slices
    if spot.ms > known.ms_by_stage[known.stage.stage_id]:
        known.stage, known.operator = spot.stage, spot.operator
        known.operator_name = spot.operator_name


@per_run
def _stages(run: Run) -> dict[int, Stage]:
    """Each stage's longest attempt."""
    by_time = sorted(run.stages, key=lambda stage: (stage.stage_id, stage.task_time_ms or 0))
    return {stage.stage_id: stage for stage in by_time}


def sampled_spots(run: Run, stage: Stage, slices: Iterable[Slice]) -> list[Spot]:
    operators = operators_of(run, stage)
    by_reading = defaultdict(list)
    for piece in slices:
        by_reading[piece.reading, piece.sample.runtime == PYTHON].append(piece)
    found: dict[Hashable, Spot] = {}
    for (reading, in_python), pieces in by_reading.items():
        operator, function, activity = culprit(reading, in_python, stage, operators)
        name = operator.name if operator else reading.transformation or _transformation(stage)
        spot = Spot(stage, operator, name, function, activity, reading.location)
        found.setdefault(spot.key, spot).slices += pieces
    for spot in found.values():
        spot.ms_by_stage[stage.stage_id] = sum(piece.ms for piece in spot.slices)
    return sorted(found.values(), key=lambda spot: -spot.ms)


def _metric_spots(run: Run, stage: Stage) -> list[Spot]:
    found = [
        Spot(
            stage,
            op,
            op.name if op else _transformation(stage),
            function,
            activity,
            None,
            {stage.stage_id: ms},
        )
        for op, function, activity, ms in metric_parts(run, stage)
    ]
    return sorted(found, key=lambda spot: -spot.ms)


def _transformation(stage: Stage) -> str | None:
    """An RDD stage is named after the call that ended it."""
    return (stage.name or "").partition(" at ")[0] or None if stage.query_id is None else None


def _listed(run: Run, found: list[Spot], total_ms: float) -> tuple[Hotspot, ...]:
    listed: list[Hotspot] = []
    for hotspot in filter(None, (hotspot_of(run, s, total_ms) for s in found[:_MOST_HOTSPOTS])):
        # Each is rounded to a step of its own, which must not put it above a larger one.
        listed.append(replace(hotspot, share=min(each.share for each in (hotspot, *listed[-1:]))))
    return tuple(listed)


def hotspot_of(run: Run, spot: Spot, total_ms: float) -> Hotspot | None:
    """None if it is too small, or rests on too few samples, to be told from nothing."""
    share, samples = min(spot.ms / total_ms, 1) if total_ms else 0, spot.samples
    if share < _LEAST_SHARE or (spot.slices and samples < _LEAST_SAMPLES):
        return None
    step = 0.001
    if spot.slices:
        error = share * math.sqrt((1 - share) / samples + 1 / samples**2)
        step = next((step for step in _STEPS if step >= error), _STEPS[-1])
    if not (share := round(round(share / step) * step, 3)):
        return None
    place = None if spot.line else Locator(run).of_stage(spot.stage)
    return Hotspot(
        stage_ids=tuple(sorted(spot.ms_by_stage)),
        query_id=spot.stage.query_id,
        operator=spot.operator_name,
        function=spot.function,
        location=spot.line or (str(place) if place else None),
        task_time_ms=round(spot.ms),
        share=share,
        source="samples" if spot.slices else "metrics",
        activity=spot.activity.value if spot.activity else None,
        call=spot.mostly("call"),
        udf=spot.mostly("entry"),
        operator_id=spot.operator.operator_id if spot.operator else None,
        samples=samples if spot.slices else None,
        pipeline=() if spot.function else _pipeline(run, spot),
    )


def _pipeline(run: Run, spot: Spot) -> tuple[str, ...]:
    operators, own = operators_of(run, spot.stage), spot.operator
    if spot.slices and own:
        operators = [op for op in operators if own.codegen_id in (None, op.codegen_id)]
    names = [
        f"{op.name} ({', '.join(list(dict.fromkeys(op.functions))[:3])})".removesuffix(" ()")
        for op in reversed(operators)
        if not is_incidental(op)
    ]
    return tuple(dict.fromkeys(names or spot.stage.scopes))
