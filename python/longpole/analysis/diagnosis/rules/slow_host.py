"""`slow_host`: one executor or machine is slow on different partitions, at equal work."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from longpole import units
from longpole.analysis.diagnosis import needs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.stragglers import SlowExecutors, Stragglers
from longpole.analysis.diagnosis.uneven_stages import outrun, uneven_stages
from longpole.analysis.diagnosis.wording import listed, samples, spread
from longpole.analysis.simulation.replay import Change


class SlowHost(Rule):
    id = "slow_host"
    finds = ("slow_host.executor",)
    needs = (needs.task_detail,)
    explains = ("too_few_tasks", "gc", "io_wait", "caching.recomputed", "sizing.too_many_executors")

    NOTABLE_GC = 0.25  # of the slow tasks' time

    def find(self) -> Iterator[Candidate]:
        context = self.context
        uneven = context.shared(uneven_stages)
        for reading, slow in uneven.slow_hosts:
            stage, excess_ms = reading.stage, (reading.ms - slow.usual_ms).clip(0) * slow.own
            most_ms = excess_ms.max() + excess_ms.sum() / context.slots(stage)
            yield Candidate(
                "slow_host",
                "executor",
                stage,
                Change(retimed={stage.key: reading.without(excess_ms)}),
                min(most_ms, context.elapsed[stage.key]),
                partial(self._explain, reading, slow),
                warm_up_ms=context.warm_up_ms(stage) / 2,
                subject="",
                stands_for=uneven.stands_for[stage],
            )

    def _explain(self, reading: Stragglers, slow: SlowExecutors) -> Explanation:
        (own, usual_ms), texts = slow, reading.tasks.texts
        executors = sorted(str(texts[code]) for code in set(reading.executors[own].tolist()))
        hosts = sorted(str(texts[code]) for code in set(reading.column("host")[own].tolist()))
        noun = "executors" if executors[1:] else "executor"
        who = f"{noun} {listed(executors)} on {listed(hosts)}"
        own_ms, count = float(np.median(reading.ms[own])), int(own.sum())
        evidence = (
            f"{spread(reading.stage)} On {who}, {units.count(count, 'task')} took about"
            f" {units.duration(own_ms)} each, against {units.duration(usual_ms)} elsewhere, and"
            " read and wrote no more than the others."
        )
        if outrun(reading, slow):
            evidence += " A speculative twin of the slowest was fast, so its data is not the cause."
        gc_ms = int(reading.column("gc_ms")[own].clip(0).sum())
        gc_share = min(gc_ms / max(int(reading.ms[own].sum()), 1), 1)
        if gc_share > self.NOTABLE_GC:
            evidence += f" Garbage collection was {units.percent(gc_share)} of their time."
        advice = f"Replace {who}."
        if not self.context.settings.flag("spark.speculation"):
            advice += (
                " Until then, spark.speculation=true (now false) runs slow tasks again elsewhere,"
                " if they are safe to repeat."
            )
        return Explanation(
            title=f"Tasks took {units.ratio(own_ms / max(usual_ms, 1))} as long on {who}",
            evidence=evidence,
            advice=Advice("replace_host", advice),
            facts={"tasks": count, "task_ms": own_ms, "usual_ms": usual_ms, "gc_share": gc_share},
            confirm="Run it again: the slowness stays with the machine, not with these partitions."
            " Look at its CPU steal, disks and neighbours.",
            caveat="A recurring host may only be recurring data: locality sends the same partitions"
            " to the same place. The saving is for an executor as fast as the others.",
            tasks=samples(reading.tasks, reading.side_by_side(own)),
        )
