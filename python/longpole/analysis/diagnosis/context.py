"""What every rule needs to know about a run, worked out once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from longpole.analysis.baseline import elapsed_ms
from longpole.analysis.diagnosis.candidate import Candidate, Explanation
from longpole.analysis.diagnosis.spark_settings import Settings
from longpole.analysis.diagnosis.unit_costs import busy_ms
from longpole.analysis.identity import plans, runs_python, stage_operators, stage_signature
from longpole.analysis.simulation.replay import Change, EvenTasks, Replay
from longpole.analysis.timing.driver_gaps import Gap, driver_gaps, is_thinking
from longpole.analysis.timing.locations import Locator
from longpole.model.records import Operator, Stage, StageKey
from longpole.model.run import Run
from longpole.model.tasks import Tasks
from longpole.plan.kinds import Kind, kind_of
from longpole.plan.tree import QueryPlan, writers

# A finding must recover one of these: a share of the wall clock, and at least so long.
_WORTHWHILE = ((0.10, 1_500), (0.05, 30_000), (0.02, 300_000))
# No change to a stage this short shows above the cost of scheduling it.
_SHORTEST_STAGE_MS = 100
# Class loading, code generation and Python workers: for each new stage, and for a run's first.
_WARM_UP_MS, _COLD_START_MS = 1_000, 4_000
_STAGES_TO_WARM = 20  # a run() block that begins after so many finds the JVM warm
_MOST_ROWS = 1_000_000
_MOST_WORK = 0.99  # of a stage, that any fix can take away
_READERS = ("load", "parquet", "orc", "json", "csv", "text", "table", "sql")


Item = TypeVar("Item", Gap, Stage)
Result = TypeVar("Result")


def worthwhile_ms(whole_ms: float) -> float:
    return min(max(share * whole_ms, floor_ms) for share, floor_ms in _WORTHWHILE)


def reads_metadata(stage: Stage) -> bool:
    """Spark's own jobs for listing files and reading their footers."""
    own = stage.query_id is None and stage.rdd_kinds == (
        "MapPartitionsRDD",
        "ParallelCollectionRDD",
    )
    return own and (stage.name or "").partition(" at ")[0] in _READERS


def _grouped(items: Iterable[Item], field: str) -> dict[int | None, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, field)].append(item)
    return dict(groups)


class RuleContext:
    def __init__(self, run: Run, quick: bool = False) -> None:
        """A `quick` one is for warnings, which cannot wait for a replay."""
        self.run, self._quick = run, quick
        self.settings = Settings(run)
        self.local = run.info.cluster_manager == "local"
        self._plans = plans(run)
        self._kinds: dict[int | None, dict[Kind, list[Operator]]] = {}
        self._signatures: dict[int, str] = {}
        self._shared: dict[object, Any] = {}

    def shared(self, analysis: Callable[["RuleContext"], Result]) -> Result:
        """What several rules need is worked out once."""
        if analysis not in self._shared:
            self._shared[analysis] = analysis(self)
        result: Result = self._shared[analysis]
        return result

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.run)

    @cached_property
    def elapsed(self) -> dict[StageKey, int]:
        """Of each stage that is long enough to matter."""
        lengths = ((stage.key, elapsed_ms(self.run, stage)) for stage in self.run.stages)
        return {key: ms for key, ms in lengths if ms >= _SHORTEST_STAGE_MS}

    @cached_property
    def stages(self) -> list[Stage]:
        """Those that are long enough to matter, and whose tasks can be judged."""
        stages = (self.run.stage_by_key[key] for key in self.elapsed)
        return [s for s in stages if s.tasks_succeeded and s.task_time_ms and s.slot_time_ms]

    @cached_property
    def thinking(self) -> list[Gap]:
        """A shell's log cannot tell the driver working from the user thinking."""
        return [gap for gap in driver_gaps(self.run) if is_thinking(self.run, gap)]

    @cached_property
    def gaps(self) -> list[Gap]:
        """Those that are known to be the application's own time."""
        recorded = (gap for gap in driver_gaps(self.run) if gap.kind != "unrecorded")
        return [gap for gap in recorded if not is_thinking(self.run, gap)]

    @cached_property
    def gaps_of_query(self) -> dict[int | None, list[Gap]]:
        return _grouped(self.gaps, "query_id")

    @cached_property
    def gaps_before_job(self) -> dict[int | None, list[Gap]]:
        """Those inside the job too."""
        return _grouped(self.gaps, "job_id")

    @cached_property
    def stages_of_query(self) -> dict[int | None, list[Stage]]:
        return _grouped(self.stages, "query_id")

    @cached_property
    def least_ms(self) -> float:
        """The smallest saving that is worth a finding."""
        unknown_ms = sum(gap.ms for gap in driver_gaps(self.run)) - sum(g.ms for g in self.gaps)
        return worthwhile_ms(self.replay.recorded_ms - unknown_ms)

    def location(self, stage: Stage) -> str | None:
        place = Locator(self.run).of_stage(stage)
        return str(place) if place else None

    def settings_of(self, stage: Stage) -> Settings:
        return Settings(self.run, stage.query_id)

    def tasks(self, stage: Stage) -> Tasks:
        """None at all if they were pruned, or are too many to hold in memory together."""
        return self.run.tasks.of_stage(stage.key) if stage.tasks_ended <= _MOST_ROWS else Tasks()

    def slots(self, stage: Stage) -> int:
        if self._quick:
            cores = sum(e.cores or 0 for e in self.run.executors if e.removed_ms is None)
            return max(int(cores / stage.task_cpus), 1)
        return self.replay.slots_during(stage.key) or 1

    def plan(self, query_id: int | None) -> QueryPlan | None:
        return self._plans.get(query_id)

    @cached_property
    def _operators(self) -> dict[int, list[Operator]]:
        return stage_operators(self.run)

    def operators(self, stage: Stage) -> list[Operator]:
        return self._operators.get(stage.stage_id, [])

    def shuffles_read(self, stage: Stage) -> list[Operator]:
        """Known from the stage's parents too, since metrics come only when it completes."""
        parents = set(stage.parent_ids)
        return [
            shuffle
            for shuffle in self._by_kind(stage.query_id).get(Kind.SHUFFLE, ())
            if stage.stage_id not in writers(shuffle)
            and (stage.stage_id in shuffle.stage_ids or not parents.isdisjoint(writers(shuffle)))
        ]

    def _by_kind(self, query_id: int | None) -> dict[Kind, list[Operator]]:
        if query_id not in self._kinds:
            found = self._kinds[query_id] = defaultdict(list)
            for operator in plan.distinct if (plan := self.plan(query_id)) else ():
                found[kind_of(operator)].append(operator)
        return self._kinds[query_id]

    def of_kind(self, *kinds: Kind) -> Iterator[tuple[QueryPlan, Operator]]:
        """In queries with a stage that matters. One that a plan lists again comes once."""
        for query_id in self.stages_of_query:
            if plan := self.plan(query_id):
                found = self._by_kind(query_id)
                yield from ((plan, operator) for kind in kinds for operator in found.get(kind, ()))

    @cached_property
    def _by_id(self) -> dict[int, Stage]:
        """Each stage's longest attempt."""
        return {s.stage_id: s for s in sorted(self.stages, key=lambda s: self.elapsed[s.key])}

    def longest(self, stage_ids: tuple[int, ...]) -> Stage | None:
        if len(stage_ids) < 2:
            return self._by_id.get(stage_ids[0]) if stage_ids else None
        stages = filter(None, map(self._by_id.get, stage_ids))
        return max(stages, key=lambda stage: self.elapsed[stage.key], default=None)

    def signature(self, stage: Stage) -> str:
        if stage.stage_id not in self._signatures:
            self._signatures[stage.stage_id] = "|".join(
                stage_signature(stage, self.operators(stage))
            )
        return self._signatures[stage.stage_id]

    @cached_property
    def _cold_stages(self) -> set[StageKey]:
        """The first stage of all, and the first to run Python, SQL or a write."""
        kinds: list[Callable[[Stage], object]] = [runs_python]
        if min((stage.stage_id for stage in self.run.stages), default=0) < _STAGES_TO_WARM:
            kinds += (
                lambda stage: True,
                lambda stage: stage.query_id is not None,
                lambda stage: stage.output_records,
            )
        firsts = (next(filter(is_kind, self.stages), None) for is_kind in kinds)
        return {stage.key for stage in firsts if stage}

    def warm_up_ms(self, stage: Stage) -> int:
        """How much longer a task may take for being the first of its kind."""
        return _COLD_START_MS if stage.key in self._cold_stages else _WARM_UP_MS

    def less_work(
        self,
        cause: str,
        kind: str,
        savings: dict[Stage, float],
        explain: Callable[[], Explanation],
        subject: str | None = None,
        most: float | None = None,
    ) -> Candidate:
        """A fault that adds so much task time to each of these stages, evenly over its tasks.

        Those of one stage add up, to at most the share `most` of its computing.
        """
        factors, floors, estimate_ms = {}, {}, 0.0
        for stage, ms in savings.items():
            held_ms = stage.slot_time_ms or 1
            largest = min(most * busy_ms(stage) / held_ms, _MOST_WORK) if most else _MOST_WORK
            share, floors[stage.key] = min(ms / held_ms, largest), 1 - largest
            factors[stage.key] = 1 - share
            estimate_ms += share * elapsed_ms(self.run, stage)
        worst, change = max(savings, key=savings.__getitem__), Change(scaled=factors)
        return Candidate(
            cause, kind, worst, change, estimate_ms, explain, subject=subject, floors=floors
        )


def even_tasks(stage: Stage, count: int, total_ms: float) -> Change:
    return Change(replaced={stage.key: EvenTasks(count, round(total_ms / count))})
