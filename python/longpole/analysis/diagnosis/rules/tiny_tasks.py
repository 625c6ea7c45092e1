"""`tiny_tasks`: starting and ending tasks costs as much as their work."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.context import even_tasks, reads_metadata
from longpole.analysis.diagnosis.partitioning import ORIGINS, SET_FOR_ALL, fewest_tasks, origin_of
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import spread, volume
from longpole.analysis.diagnosis.work_costs import worked_ms
from longpole.analysis.identity import runs_python
from longpole.model.records import Stage

# These are reasons for too few tasks only.
_NARROW = ("row_groups", "single_partition", "small_input", "unsplittable_file")


class TinyTasks(Rule):
    id = "tiny_tasks"
    finds = tuple(f"tiny_tasks.{origin}" for origin in ORIGINS if origin not in _NARROW)
    explains = ("io_wait", "gc")

    # Spark's tuning guide puts the shortest efficient task at 200 ms. A few hundred tasks must be
    # shorter still before their overhead adds up.
    TINY = ((100, 100), (1000, 200))  # at least so many tasks, with a median under so many ms
    WAVES = 10
    # What a task's run time holds even with no data: set-up, and the hand-over to a Python worker.
    SET_UP_MS, PYTHON_SET_UP_MS = 20, 200
    BYTES_PER_MS, RECORDS_PER_MS = 20_000, 500  # a slow pace, so that real work is never overhead

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for stage in context.stages:
            count, median = stage.tasks_succeeded, stage.median_task_ms or 0
            if not any(count >= least and median < limit for least, limit in self.TINY):
                continue
            slots, wanted = context.slots(stage), fewest_tasks(context, stage)
            if count < max(self.WAVES * slots, 3 * wanted) or reads_metadata(stage):
                continue
            held_ms = worked_ms(stage)
            overhead_ms = self._overhead_ms(stage, held_ms)
            origin = origin_of(context, stage)
            if 2 * overhead_ms < held_ms or not (advice := origin.resize(wanted)):
                continue
            left_ms = held_ms - overhead_ms * (1 - wanted / count)
            yield Candidate(
                "tiny_tasks",
                origin.kind,
                stage,
                even_tasks(stage, wanted, left_ms),
                context.elapsed[stage.key] - left_ms / slots,
                partial(_explain, stage, origin.why, advice, wanted, overhead_ms / held_ms),
                subject="" if origin.kind in SET_FOR_ALL else None,
            )

    def _overhead_ms(self, stage: Stage, held_ms: int) -> float:
        """Time outside the tasks' run time, and that inside it which their data cannot explain."""
        count, run_ms = stage.tasks_succeeded, min(stage.task_time_ms or 0, held_ms)
        data_ms = max(
            (stage.median_task_bytes or 0) / self.BYTES_PER_MS,
            (stage.median_task_records or 0) / self.RECORDS_PER_MS,
        )
        set_up_ms = self.PYTHON_SET_UP_MS if runs_python(stage) else self.SET_UP_MS
        # The mean takes in the pauses that such tasks cause, the cap leaves out a few real ones.
        typical_ms = min(run_ms / count, 3 * max(stage.median_task_ms or 0, 1))
        return held_ms - run_ms + count * min(max(typical_ms - data_ms, 0), set_up_ms)


def _explain(stage: Stage, why: str, advice: Advice, wanted: int, share: float) -> Explanation:
    read = volume(stage.median_task_bytes, stage.median_task_records)
    typical = "" if read == "nothing" else f" The median task read {read}."
    return Explanation(
        title=f"Stage {stage.stage_id} is split into {stage.tasks_succeeded:,} tiny tasks",
        evidence=f"{spread(stage)}{typical} About {units.percent(share)} of their slot time went"
        f" to scheduling, starting and ending them. {why}",
        advice=advice,
        facts={"tasks": stage.tasks_succeeded, "wanted_tasks": wanted, "overhead_share": share},
        confirm="With fewer tasks the stage's total slot time falls, on the same input.",
        caveat="Spark does not time the set-up inside a task, so part of this is an estimate."
        " Larger tasks need more memory, and the count should grow with the data.",
    )
