"""`driver_gap`: quick commands that run no task follow each other, and add up."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import needs
from longpole.analysis.diagnosis.candidate import Candidate, Explanation
from longpole.analysis.diagnosis.driver_advice import ADVICE, ROUTINE_MS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.simulation.replay import Change
from longpole.analysis.timing.driver_gaps import UNSEEN, Gap

# A statement is parsed and analysed before its query starts.
_PREPARING = ("planning", *UNSEEN)
# One statement can do the work of many of these.
_MERGEABLE = re.compile(r"(?:Add|Drop)(?:Partition|Column)|Set(?:Table)?Properties|^AlterTable$")


class CommandLoop(Rule):
    id = "command_loop"
    finds = ("driver_gap.many_commands",)
    needs = (needs.every_event,)
    explains = ("sizing.too_many_executors",)

    LEAST_COMMANDS = 30  # with no job between them

    def find(self) -> Iterator[Candidate]:
        if len(self.run.queries) < self.LEAST_COMMANDS:
            return
        for gaps in self.context.gaps_before_job.values():
            quick = [gap for gap in gaps if gap.ms <= ROUTINE_MS]
            commands = self._most_repeated(quick)
            if len(commands) < self.LEAST_COMMANDS:
                continue
            span = range(commands[0].end_ms, commands[-1].start_ms)
            between = [gap for gap in quick if gap.kind in _PREPARING and gap.start_ms in span]
            repeats = sorted((gap.start_ms, gap.end_ms) for gap in (*commands[1:], *between))
            total_ms = sum(end - start for start, end in repeats)
            yield Candidate(
                "driver_gap",
                "many_commands",
                None,
                Change(cut=repeats),
                total_ms,
                partial(self._explain, commands, total_ms),
                subject=self._name(commands[0]),
            )

    def _name(self, gap: Gap) -> str:
        query = self.run.query_by_id.get(gap.query_id)
        return query.operators[0].name.removeprefix("Execute ") if query and query.operators else ""

    def _most_repeated(self, gaps: Sequence[Gap]) -> list[Gap]:
        named = [(self._name(gap), gap) for gap in gaps if gap.kind == "command"]
        counts = Counter(name for name, _ in named if _MERGEABLE.search(name))
        most = max(counts, key=counts.__getitem__, default=None)
        return [gap for name, gap in named if name == most]

    def _explain(self, commands: Sequence[Gap], total_ms: int) -> Explanation:
        advice, confirm, caveat = ADVICE["command"]
        first = commands[0]
        return Explanation(
            title=f"A loop runs {units.count(len(commands))} commands",
            evidence=f"{self._name(first)} ran {units.count(len(commands), 'time')} with no job in"
            f" between. The repeats took {units.duration(total_ms)}, in which no task ran.",
            advice=advice,
            facts={"commands": len(commands), "idle_ms": total_ms},
            confirm=confirm,
            caveat=f"{caveat} What it does for each partition stays, so this is the most to gain.",
            query_id=first.query_id,
            location=str(first.place) if first.place else None,
        )
