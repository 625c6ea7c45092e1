"""Events that a log must once have had, judging by those that it still has.

Spark drops events when its queue is full, and writes nothing in the log to say so.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace as replace_run
from typing import NamedTuple

from msgspec.structs import fields, replace

from longpole.model.records import Stage, StageKey
from longpole.model.run import Run
from longpole.model.spark_values import is_true
from longpole.units import count

_NEEDED_EVENTS = (
    *(
        f"SparkListener{name}"
        for name in (
            "TaskEnd",
            "StageSubmitted",
            "StageCompleted",
            "JobStart",
            "JobEnd",
            "ExecutorAdded",
            "ExecutorRemoved",
        )
    ),
    "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart",
    "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd",
)


class Gap(NamedTuple):
    problem: str
    events: int  # the least number that are missing


def find_gaps(run: Run, unended: Mapping[StageKey, int], highest_task_id: int) -> Iterator[Gap]:
    """`unended` counts, by stage, the tasks that started and did not end."""
    patterns = (run.setting("spark.eventLog.excludedPatterns") or "").replace(",", " ").split()
    if excluded := [name for name in _NEEDED_EVENTS if name in patterns]:
        yield Gap(f"spark.eventLog.excludedPatterns left {', '.join(excluded)} out of the log.", 0)
    if ends := _missing_task_ends(run, unended):
        yield Gap(f"The log lacks the end of {count(ends, 'task')} of finished stages.", ends)
    if jobs := _missing_jobs(run, highest_task_id + 1 - sum(unended.values())):
        yield Gap(f"The log lacks {count(jobs, 'job')}, going by the ids of the others.", 2 * jobs)
    elif orphans := _orphan_stages(run):
        yield Gap(f"The log lacks the submission or the job of {count(orphans, 'stage')}.", 1)
    if run.info.end_ms is not None:
        for noun, number in _unfinished(run).items():
            if number:
                yield Gap(f"The log lacks the end of {count(number, noun)}.", number)


def _missing_task_ends(run: Run, unended: Mapping[StageKey, int]) -> int:
    successes: Counter[int] = Counter()
    for stage in run.stages:
        successes[stage.stage_id] += stage.tasks_succeeded
    retried = {stage.stage_id for stage in run.stages if stage.attempt}
    speculating = is_true(run.setting("spark.speculation"))
    missing = 0
    for stage in run.stages:
        if stage.status == "succeeded":
            # Another attempt of the stage, or of a task, may have done the work first. The loser
            # can outlive the application.
            raced = speculating or stage.stage_id in retried
            never_ended = 0 if raced else unended.get(stage.key, 0)
            missing += max((stage.num_tasks or 0) - successes[stage.stage_id], never_ended, 0)
    return missing


def _missing_jobs(run: Run, expected_tasks: int) -> int:
    """Ids count up from 0. A job that Spark refuses uses one up too, but it uses no task ids."""
    if not run.jobs or len(run.tasks) >= expected_tasks:
        return 0
    return run.jobs[-1].job_id + 1 - len(run.jobs)


def _orphan_stages(run: Run) -> int:
    """To make lost shuffle files again, Spark does run stages that no job lists."""
    losses = any(stage.tasks_failed for stage in run.stages) or any(
        executor.removed_ms for executor in run.executors
    )
    listed = {stage_id for job in run.jobs for stage_id in job.stage_ids}
    return sum(s.num_tasks is None or not (losses or s.stage_id in listed) for s in run.stages)


def _unfinished(run: Run) -> dict[str, int]:
    succeeded = {job.job_id for job in run.jobs if job.status == "succeeded"}
    return {
        "job": sum(job.end_ms is None for job in run.jobs),
        "SQL execution": sum(query.end_ms is None for query in run.queries),
        # A failed job leaves stages open, and so does a retry that is overtaken.
        "stage": sum(
            stage.completed_ms is None and not stage.attempt and stage.job_id in succeeded
            for stage in run.stages
        ),
    }


def without_false_zeros(run: Run) -> Run:
    """The sums of a stage that succeeded are unknown, not zero, if none of its tasks was logged."""
    sums = {f.name: None for f in fields(Stage) if f.default == 0 and f.type == int | None}
    stages = [
        replace(stage, **sums)
        if stage.status == "succeeded" and stage.num_tasks and not stage.tasks_ended
        else stage
        for stage in run.stages
    ]
    return replace_run(run, stages=stages)
