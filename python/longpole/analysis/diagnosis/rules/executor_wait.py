"""`executor_wait`: tasks were pending while executors were missing."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import allocation
from longpole.analysis.diagnosis.allocation import DYNAMIC, asked_at_start, peak_executors
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.failure_reasons import lost_executors
from longpole.analysis.diagnosis.memory_advice import overhead
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.simulation.replay import Change
from longpole.analysis.timing.slots import slot_supply, wall_clock_time
from longpole.analysis.timing.waits import none_ever_came
from longpole.model import spark_defaults as conf
from longpole.model.spark_values import heap_bytes

_BACKLOG = f"{DYNAMIC}schedulerBacklogTimeout"
_CONFIRM = "The cluster manager's log shows when each executor was asked for and granted."


class ExecutorWait(Rule):
    id = "executor_wait"
    finds = (
        "executor_wait.no_executor",
        "executor_wait.slow_start",
        "executor_wait.not_ready",
        "executor_wait.ramp_up",
        "executor_wait.released_executors",
        "executor_wait.lost_executors",
    )

    START_UP_MS = 20_000  # for executors asked for at once to appear, which no setting shortens

    def find(self) -> Iterator[Candidate]:
        run, context = self.run, self.context
        if none_ever_came(run):
            yield from self._none_came()
            return
        supply, counted = slot_supply(run), wall_clock_time(run)
        if context.local or supply.inferred or not supply.peak or not counted:
            return
        change = Change(full_cluster=True)
        saved_ms = context.replay.saved_ms(change)
        if not saved_ms:
            return
        start_ms, arrivals = counted[0][0], sorted(e.added_ms or 0 for e in supply.executors)
        most, dynamic = peak_executors(context), context.settings.flag(conf.DYNAMIC_ALLOCATION)
        filled_ms = arrivals[min(most, len(arrivals)) - 1]
        missing_ms = supply.peak * (filled_ms - start_ms) - supply.slots.area(start_ms, filled_ms)
        # Without executors of its own at the start, the run could not be spared their start-up.
        unavoidable_ms = 0.0
        if (not dynamic or asked_at_start(context) >= most) and filled_ms > start_ms:
            unavoidable_ms = max(min(filled_ms, run.info.start_ms + self.START_UP_MS) - start_ms, 0)
        ramp_ms, lost = max(float(missing_ms), 0) / supply.peak, lost_executors(run)
        if ramp_ms - unavoidable_ms >= saved_ms / 3 or not (lost or dynamic):
            kind = "ramp_up" if dynamic and asked_at_start(context) < most else "slow_start"
        else:
            kind = "lost_executors" if lost else "released_executors"
        if kind in ("slow_start", "released_executors") and 2 * self._unready_ms() > saved_ms:
            kind = "not_ready"
        if kind == "ramp_up":
            unavoidable_ms = self._first_start_up_ms(start_ms, arrivals)
        if (share := 1 - unavoidable_ms / saved_ms) > 0:
            explain = partial(self._explain, kind, most, filled_ms - start_ms)
            yield Candidate(
                "executor_wait", kind, None, change, saved_ms, explain, subject="", stands_for=share
            )

    def _waited_ms(self) -> int:
        return sum(gap.ms for gap in self.context.gaps if gap.kind == "executor_wait")

    def _unready_ms(self) -> int:
        """Waits in which there were executors, and none was about to go."""
        arrivals = (e.added_ms for e in self.run.executors if e.added_ms and not e.removed_ms)
        since_ms = min(arrivals, default=self.run.info.observed_ms)
        waits = (gap for gap in self.context.gaps if gap.kind == "executor_wait")
        return sum(max(gap.end_ms - max(gap.start_ms, since_ms), 0) for gap in waits)

    def _none_came(self) -> Iterator[Candidate]:
        info, waited_ms = self.run.info, self._waited_ms()
        if info.observed_ms - info.start_ms < self.START_UP_MS:
            return
        memory = heap_bytes(info.config, "executor") + (overhead(self.context) or 0)
        cores = self.context.settings.number("spark.executor.cores")
        request = units.size(memory) + (f" and {units.count(cores, 'core')}" if cores else "")
        told = Explanation(
            title="No executor ever came",
            evidence=f"Tasks waited for {units.duration(waited_ms)}, and none could start. Each"
            f" executor asks for {request}.",
            advice=Advice(
                "check_capacity",
                f"Check that a live node has {request} free, and that the queue or quota allows"
                " it. If so, the executors' own logs say why they could not reach the driver.",
            ),
            facts={"waited_ms": waited_ms, "executor_bytes": memory},
            confirm='The driver logs "Initial job has not accepted any resources".',
            caveat="No task ran, so nothing is known of the job's own speed.",
        )
        change, over = Change(full_cluster=True), info.end_ms is not None
        yield Candidate(
            "executor_wait", "no_executor", None, change, waited_ms, lambda: told, fatal=over
        )

    def _first_start_up_ms(self, start_ms: int, arrivals: list[int]) -> float:
        """How far into the work executors would still have come, if asked for at once."""
        asked_ms = start_ms + 1000 * self.context.settings.seconds(_BACKLOG)
        first = min(asked_at_start(self.context), len(arrivals) - 1)
        start_up_ms = min(max(arrivals[first] - asked_ms, 0), self.START_UP_MS)
        return max(self.run.info.start_ms + start_up_ms - start_ms, 0)

    def _explain(self, kind: str, most: int, filled_ms: int) -> Explanation:
        settings, executors = self.context.settings, units.count(most, "executor")
        waited_ms, asked, advice = self._waited_ms(), asked_at_start(self.context), None
        evidence = f"Tasks were pending while the run was short of its peak of {executors}."
        if kind == "not_ready":
            unready = units.duration(self._unready_ms())
            evidence = f"For {unready}, executors had registered but took no task."
            advice = Advice(
                "read_start_up_log",
                "Read in an executor's log what it did then. Before its first task, it fetches jars"
                " and archives and starts its plugins.",
            )
        elif waited_ms:
            evidence += f" For {units.duration(waited_ms)} none could take a task."
        if kind in ("ramp_up", "slow_start"):
            evidence += f" It reached that peak {units.duration(filled_ms)} into the work."
        if kind == "ramp_up":
            evidence += (
                f" Dynamic allocation began with {asked:,}, and asks after"
                f" {settings.text(_BACKLOG)} of backlog."
            )
            advice = settings.set(allocation.INITIAL, most, was=str(asked))
        elif kind == "released_executors":
            timeout = settings.text(f"{DYNAMIC}executorIdleTimeout")
            evidence += f" Dynamic allocation gave some back after {timeout} idle, and asked again."
            advice = settings.set(allocation.LEAST, most, "to keep them between stages")
        elif kind == "lost_executors":
            lost = lost_executors(self.run)
            reason = lost[0].removed_reason or "no reason"
            evidence += f" It lost {len(lost):,}, the first with: {reason}"
            text = "Find why they were lost, and keep spare capacity for their replacements."
            advice = Advice("spare_capacity", text)
        caveat = "Executors that are held early or kept idle are paid for."
        if settings.number(allocation.MOST) == most:
            caveat += f" {allocation.MOST} capped it at {most:,}."
        return Explanation(
            title="Tasks waited for executors",
            evidence=evidence,
            advice=advice
            or Advice(
                "ready_capacity",
                f"Have room for {executors} when the job starts: nodes that are already up, and"
                " that no other application holds.",
            ),
            facts={"executors": most, "at_start": asked, "without_any_ms": waited_ms},
            confirm=_CONFIRM,
            caveat=caveat,
        )
