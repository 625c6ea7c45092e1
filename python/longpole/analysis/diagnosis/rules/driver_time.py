"""`driver_gap`: no task is running, because the driver is busy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import needs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.context import worthwhile_ms
from longpole.analysis.diagnosis.driver_advice import ADVICE, ARROW, ROUTINE_MS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.spark_settings import MIB, Settings
from longpole.analysis.identity import stage_signature
from longpole.analysis.simulation.replay import Change
from longpole.analysis.timing.driver_gaps import LABELS, UNSEEN, Gap, is_thinking, outer_gaps
from longpole.analysis.timing.slots import wall_clock_time
from longpole.model.records import Interval, Job, Stage
from longpole.plan.kinds import writes_through_hive
from longpole.plan.metrics import Metric

Groups = dict[tuple[str, str], list[Gap]]


class DriverTime(Rule):
    id = "driver_time"
    finds = tuple(f"driver_gap.{kind}" for kind in ADVICE)
    needs = (needs.unattended_driver, needs.every_event)
    explains = ("sizing.too_many_executors",)

    # The first action of its kind costs the driver more than the rest, a JVM's first query most.
    NEW_ACTION_MS, FIRST_QUERY_MS = 1_000, 4_000
    # Outside the wall clock: for imports, for an unwatched exit, and for first calls to a cold JVM.
    SET_UP_MS, EXIT_MS, COLD_JVM_MS = 1_000, 3_000, 15_000
    LARGE_RESULT_BYTES = 4 * MIB
    COLLECT_BYTE_MS = 1e-3  # a slow pace at which compressed results become Python objects

    def find(self) -> Iterator[Candidate]:
        for (kind, where), gaps in self._grouped(self.context.gaps).items():
            yield Candidate(
                "driver_gap",
                kind,
                None,
                Change(cut=[(gap.start_ms, gap.end_ms) for gap in gaps]),
                sum(gap.ms for gap in gaps),
                partial(self._explain, kind, gaps),
                warm_up_ms=0 if kind == "user_code" else self._unavoidable_ms(gaps),
                subject=where,
            )
        outer = [
            g for g in outer_gaps(self.run) if g.kind in ADVICE and not is_thinking(self.run, g)
        ]
        least_ms = worthwhile_ms(self.context.replay.recorded_ms + sum(gap.ms for gap in outer))
        for (kind, where), gaps in self._grouped(outer).items():
            total_ms = sum(gap.ms for gap in gaps)
            if total_ms - self._usual_outside_ms(kind, gaps) >= least_ms:
                yield Candidate(
                    "driver_gap",
                    kind,
                    None,
                    Change(),
                    0,
                    partial(self._explain, kind, gaps),
                    subject=f"{where} outside",
                    outside_ms=total_ms,
                )

    def _usual_outside_ms(self, kind: str, gaps: Sequence[Gap]) -> int:
        first_ms = wall_clock_time(self.run)[0][0]
        in_spark = (gap for gap in gaps if not gap.place or gap.place.call)
        cold_ms = sum(gap.ms for gap in in_spark if gap.end_ms <= first_ms)
        usual_ms = self.EXIT_MS if kind in UNSEEN else self.SET_UP_MS
        return max(usual_ms, min(cold_ms, self.COLD_JVM_MS))

    def _grouped(self, gaps: Sequence[Gap]) -> Groups:
        groups: Groups = defaultdict(list)
        for gap in gaps:
            if gap.ms > ROUTINE_MS and gap.kind in ADVICE:
                own = gap.place if gap.kind == "user_code" else None
                where = f"{own.file} {own.function}" if own else ""
                groups["collect" if self._follows_collect(gap) else gap.kind, where].append(gap)
        return groups

    def _last_stage(self, job: Job | None) -> Stage | None:
        return self.run.stage_by_key.get((max(job.stage_ids, default=-1), 0)) if job else None

    def _result_bytes(self, gap: Gap) -> int:
        """What the job before the gap returned to the driver."""
        jobs = self.run.jobs
        last = jobs[-1] if jobs else None
        stage = self._last_stage(
            last if gap.job_id is None else self.run.job_by_id.get(gap.job_id - 1)
        )
        return (stage.result_bytes or 0) if stage else 0

    def _follows_collect(self, gap: Gap) -> bool:
        """An event log shows only that a large result came back just before."""
        size = self._result_bytes(gap) if gap.kind in UNSEEN else 0
        return size >= self.LARGE_RESULT_BYTES and size * self.COLLECT_BYTE_MS >= gap.ms

    def _first_query_wait(self) -> Interval:
        """From the job before a JVM's first query to that query's first job. Ids count per JVM."""
        run = self.run
        first = next((job for job in run.jobs if job.query_id is not None), None)
        if not first or not run.queries or run.queries[0].query_id:
            return (0, 0)
        before = run.job_by_id.get(first.job_id - 1)
        return (before.start_ms if before else 0, first.start_ms)

    def _unavoidable_ms(self, gaps: Sequence[Gap]) -> float:
        cold_from, cold_until = self._first_query_wait()
        total, seen = 0, set()
        for gap in gaps:
            stage = self._last_stage(self.run.job_by_id.get(gap.job_id))
            action = stage_signature(stage) if stage else ()
            usual_ms = ROUTINE_MS if action in seen else self.NEW_ACTION_MS
            cold = cold_from <= gap.start_ms < cold_until
            total += min(gap.ms, self.FIRST_QUERY_MS if cold else usual_ms)
            seen.add(action)
        return total

    def _explain(self, kind: str, gaps: Sequence[Gap]) -> Explanation:
        longest, total_ms = max(gaps, key=lambda gap: gap.ms), sum(gap.ms for gap in gaps)
        query, total = self.run.query_by_id.get(longest.query_id), units.duration(total_ms)
        evidence = f"No task ran for {total}, "
        if len(gaps) > 1:
            evidence += f"in {len(gaps):,} gaps. The longest, of {units.duration(longest.ms)}, was "
        evidence += f"{_when(longest)}."
        advice, confirm, caveat = ADVICE[kind]
        result_bytes = self._result_bytes(longest) if kind == "collect" else 0
        if result_bytes:
            evidence += f" Tasks had just returned {units.size(result_bytes)} to the driver."
        if kind == "collect" and longest.place and longest.place.call == "toPandas":
            advice = self._arrow() or advice
        if kind == "planning" and query:
            evidence += f" Its plan has {units.count(len(query.operators), 'operator')}."
        for write in query.operators if kind == "commit" and query else ():
            if (files := Metric.FILES_WRITTEN.of(write)) is not None:
                size = units.size(Metric.BYTES_WRITTEN.of(write))
                evidence += f" It had written {units.count(files, 'file')}, {size}."
                if writes_through_hive(write):
                    evidence += " Hive's writer moves them once more, whatever the committer."
        if slots := self.context.replay.slots:
            evidence += f" Up to {units.count(slots, 'slot')} stood idle."
        doing = LABELS[kind].removeprefix("driver, ") if kind in UNSEEN else f"on {LABELS[kind]}"
        return Explanation(
            title=f"The driver spent {total} {doing}",
            evidence=evidence,
            advice=advice,
            facts={
                "idle_ms": total_ms,
                "gaps": len(gaps),
                "longest_ms": longest.ms,
                "result_bytes": result_bytes or None,
            },
            confirm=confirm,
            caveat=f"{caveat} More executors cannot shorten it.",
            query_id=longest.query_id,
            location=str(longest.place) if longest.place else None,
        )

    def _arrow(self) -> Advice | None:
        """It is on by default from Spark 4.2."""
        queries = self.run.queries
        settings = Settings(self.run, queries[-1].query_id if queries else None)
        if not settings.since(3) or (settings.since(4, 2) and not settings.is_set(ARROW)):
            return None
        why = "so that toPandas() takes whole columns, not a row at a time"
        return settings.set(ARROW, "true", why, was="false")


def _when(gap: Gap) -> str:
    if gap.query_id is not None:
        when = f"in query {gap.query_id}"
    elif gap.job_id is None:
        when = "after the last job"
    else:
        when = f"{'for' if gap.kind == 'scheduling' else 'before'} job {gap.job_id}"
    return f"{when}, at {gap.place}" if gap.place else when
