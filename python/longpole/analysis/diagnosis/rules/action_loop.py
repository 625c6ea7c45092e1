"""`driver_gap`: no one gap is long, but the routine cost of an action is paid over and over."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from longpole import units
from longpole.analysis.diagnosis.actions import Action, loops
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.context import reads_metadata
from longpole.analysis.diagnosis.driver_advice import ROUTINE_MS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.simulation.replay import Change

_ONE_ACTION = Advice(
    "one_action",
    "Do the loop's work in one action: group by the loop's variable, or union the parts.",
)
_ONE_READ = Advice(
    "one_read",
    "Each read looks for its own schema. If the files share one, pass all the paths to one read,"
    " with the basePath option to keep the columns that the folders name.",
)


class ActionLoop(Rule):
    id = "action_loop"
    finds = ("driver_gap.many_actions",)
    explains = ("caching.recomputed", "tiny_tasks", "sizing.too_many_executors")

    LEAST_ACTIONS = 30  # in all, and
    LEAST_TURNS = 10  # from each line that counts as part of a loop
    SHORT_JOB_MS = 1_000

    def find(self) -> Iterator[Candidate]:
        if len(self.run.jobs) < self.LEAST_ACTIONS:
            return
        tiny = (self._tiny(actions) for actions in self.context.shared(loops).values())
        lines = [actions for actions in tiny if len(actions) >= self.LEAST_TURNS]
        if sum(map(len, lines)) < self.LEAST_ACTIONS:
            return
        actions = [action for line in sorted(lines, key=len, reverse=True) for action in line]
        stages = [stage for action in actions for stage in action.stages]
        gaps = [gap for action in actions for gap in action.gaps if gap.ms <= ROUTINE_MS]
        idle_ms, running_ms = sum(gap.ms for gap in gaps), sum(a.running_ms for a in actions)
        if stages:
            kept = min(self._work_ms(actions) / running_ms, 1)
            cut = [(gap.start_ms, gap.end_ms) for gap in gaps]
            yield Candidate(
                "driver_gap",
                "many_actions",
                None,
                Change(cut=cut, scaled={stage.key: kept or 0.01 for stage in stages}),
                idle_ms + running_ms * (1 - kept),
                partial(self._explain, actions, len(lines), idle_ms),
                subject="",
            )

    def _tiny(self, actions: Sequence[Action]) -> list[Action]:
        """The short ones, if less than half of their time was work."""
        short = [
            action
            for action in actions
            if all((job.end_ms or 0) - job.start_ms < self.SHORT_JOB_MS for job in action.jobs)
        ]
        idle_ms = sum(g.ms for action in short for g in action.gaps if g.ms <= ROUTINE_MS)
        spent_ms = idle_ms + sum(action.running_ms for action in short)
        return short if spent_ms >= 2 * self._work_ms(short) else []

    def _work_ms(self, actions: Sequence[Action]) -> float:
        task_time_ms = sum(stage.task_time_ms or 0 for action in actions for stage in action.stages)
        return task_time_ms / (self.context.replay.slots or 1)

    def _explain(self, actions: Sequence[Action], lines: int, idle_ms: int) -> Explanation:
        stages = [stage for action in actions for stage in action.stages]
        typical = Counter(stage.tasks_succeeded for stage in stages).most_common(1)[0][0]
        return Explanation(
            title=f"A loop runs {units.count(len(actions))} tiny actions",
            evidence=f"{units.count(len(actions), 'action')} from {units.count(lines, 'place')}"
            f" had jobs of under {units.duration(self.SHORT_JOB_MS)}, most in stages of"
            f" {units.count(typical, 'task')}. Between their stages no task ran for"
            f" {units.duration(idle_ms)} in all.",
            advice=_ONE_READ if 2 * sum(map(reads_metadata, stages)) > len(stages) else _ONE_ACTION,
            facts={"actions": len(actions), "idle_ms": idle_ms},
            confirm="The time grows with the number of turns of the loop, not with the data.",
            caveat="If each turn needs the last one's result, they cannot be merged. Independent"
            " ones can also be submitted from several threads.",
            query_id=stages[0].query_id,
            location=self.context.location(stages[0]),
        )
