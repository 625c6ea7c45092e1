"""Jobs, their stages and their tasks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import msgspec
import numpy as np
from msgspec.structs import replace

from longpole.events import schema
from longpole.events.queries import blocks_in
from longpole.model.records import Job, Stage, StageKey
from longpole.model.stage_summary import summarized, with_running
from longpole.model.task_columns import (
    FACT_COLUMNS,
    POSITION,
    RESUBMITTED,
    START_COLUMNS,
    UNKNOWN,
    Ints,
)
from longpole.model.tasks import Tasks, TaskTable, packed_keys, run_starts, unpacked_keys
from longpole.plan.text import node_name
from longpole.redaction.redactor import Redactor

_RDD_KIND = re.compile(r"[A-Z]\w*RDD\d?")
_TASK_ID, _STAGE_ID, _ATTEMPT, _LAUNCH = range(4)


@lru_cache(maxsize=1024)
def _scope_name(scope: str) -> str:
    return node_name(msgspec.json.decode(scope, type=schema.Scope).name)


def _optional_int(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 19 else None


def _union_partitions(rdds: list[schema.Rdd]) -> tuple[int, ...]:
    """Of the last union, which any others are inside."""
    union = max((rdd for rdd in rdds if rdd.name == "UnionRDD"), key=lambda rdd: rdd.rdd_id)
    partitions = {rdd.rdd_id: rdd.number_of_partitions or 0 for rdd in rdds}
    return tuple(partitions.get(parent, 0) for parent in union.parent_ids)


def _first_launches(rows: Ints) -> Iterator[tuple[StageKey, int]]:
    """Of each stage that these tasks belong to."""
    keys = packed_keys(rows[_STAGE_ID], rows[_ATTEMPT])
    order = keys.argsort(kind="stable")
    starts = run_starts(keys[order])
    launches = np.minimum.reduceat(rows[_LAUNCH][order], starts).tolist()
    return zip(unpacked_keys(keys[order[starts]]), launches, strict=True)


class Scheduling:
    def __init__(self, redactor: Redactor) -> None:
        self.jobs: dict[int, Job] = {}
        self.stages: dict[StageKey, Stage] = {}
        self.tasks = TaskTable()
        self._redactor = redactor
        self._active_jobs: dict[int | None, Job] = {}
        # Each job lists its parents under new stage ids. What they share with the stage that
        # really ran is their last RDD.
        self._listed_rdd: dict[int, dict[int, int]] = {}
        self._stage_of_rdd: dict[int, int] = {}
        self._running: Ints = np.empty((len(START_COLUMNS), 0), np.int64)
        self._has_forgotten = False
        self._undated: set[int] = set()
        self._retrying_job: int | None = None
        self._stale: set[StageKey] = set()

    @property
    def busy(self) -> bool:
        return bool(self._active_jobs)

    def start_job(self, event: schema.JobStart, now_ms: int) -> None:
        properties = event.properties or schema.JobProperties()
        final = max(event.stage_infos, key=lambda stage: stage.stage_id, default=None)
        self.jobs[event.job_id] = self._active_jobs[event.job_id] = Job(
            job_id=event.job_id,
            start_ms=event.submission_time or now_ms,
            query_id=_optional_int(properties.query_id),
            stage_ids=tuple(sorted(event.stage_ids)),
            description=self._redactor.description(properties.description),
            group=self._redactor.name(properties.group),
            call_site=self._redactor.description(final.stage_name) if final else None,
            blocks=blocks_in((properties.tags or "").split(",")),
            stream_id=properties.stream_id,
            batch_id=_optional_int(properties.batch_id),
        )
        if event.submission_time is None:
            self._undated.add(event.job_id)
        self._listed_rdd[event.job_id] = {
            stage.stage_id: stage.rdd_info[0].rdd_id if stage.rdd_info else -1
            for stage in event.stage_infos
        }

    def end_job(self, event: schema.JobEnd, now_ms: int) -> None:
        if job := self._active_jobs.pop(event.job_id, None):
            del self._listed_rdd[event.job_id]
            self._undated.discard(event.job_id)
            result = event.job_result
            self.jobs[event.job_id] = replace(
                job,
                end_ms=event.completion_time or now_ms,
                status="succeeded" if result.result == "JobSucceeded" else "failed",
                error=self._redactor.error((result.exception and result.exception.message) or None),
            )

    def submit_stage(self, info: schema.StageInfo, task_cpus: float) -> Stage:
        owners = (j for j, listed in self._listed_rdd.items() if info.stage_id in listed)
        # After a fetch failure Spark may run an ancestor again that no job lists.
        job = self._active_jobs.get(next(owners, self._retrying_job))
        listed = self._listed_rdd[job.job_id] if job else {}
        parents = {
            parent
            if (parent, 0) in self.stages
            else self._stage_of_rdd.get(listed.get(parent, -1), parent)
            for parent in info.parent_ids
        }
        rdds = info.rdd_info
        if rdds:
            self._stage_of_rdd[rdds[0].rdd_id] = info.stage_id
        kinds = {rdd.name for rdd in rdds if rdd.name and _RDD_KIND.fullmatch(rdd.name)}
        stage = replace(
            self._stage((info.stage_id, info.stage_attempt_id)),
            job_id=job.job_id if job else None,
            query_id=job.query_id if job else None,
            name=self._redactor.description(info.stage_name),
            num_tasks=info.number_of_tasks,
            task_cpus=task_cpus,
            parent_ids=tuple(sorted(parents)),
            rdd_ids=tuple(sorted(rdd.rdd_id for rdd in rdds)),
            cached_rdd_ids=tuple(sorted(rdd.rdd_id for rdd in rdds if is_cached(rdd))),
            rdd_kinds=tuple(sorted(kinds)),
            scopes=tuple(sorted({_scope_name(rdd.scope) for rdd in rdds if rdd.scope})),
            union_partitions=_union_partitions(rdds) if "UnionRDD" in kinds else (),
            submitted_ms=info.submission_time,
        )
        self.stages[stage.key] = stage
        return stage

    def complete_stage(self, info: schema.StageInfo, now_ms: int) -> Stage:
        stage = self._stage((info.stage_id, info.stage_attempt_id))
        if info.failure_reason is not None:
            self._retrying_job = stage.job_id
        self.stages[stage.key] = replace(
            stage,
            status="succeeded" if info.failure_reason is None else "failed",
            error=self._redactor.error(info.failure_reason),
            submitted_ms=info.submission_time or stage.submitted_ms,
            completed_ms=info.completion_time or now_ms,
        )
        self._date_undated_job(self.stages[stage.key])
        return stage

    def _date_undated_job(self, stage: Stage) -> None:
        """Spark 1.2 gives no time for a job's start, so its first stage's must do."""
        if stage.job_id is not None and stage.job_id in self._undated and stage.submitted_ms:
            self._undated.remove(stage.job_id)
            job = replace(self.jobs[stage.job_id], start_ms=stage.submitted_ms)
            self.jobs[job.job_id] = self._active_jobs[job.job_id] = job

    def add_tasks(self, starts: Ints, ends: Ints) -> None:
        """Both have a row for each column. A start must come no later than its end."""
        if starts.size:
            for key, launch in _first_launches(starts):
                stage = self._stage(key)
                if stage.first_launch_ms is None or launch < stage.first_launch_ms:
                    self.stages[key] = replace(stage, first_launch_ms=launch)
            self._running = np.concatenate([self._running, starts], axis=1)
        if ends.size:
            ends[len(FACT_COLUMNS) :, ends[POSITION["reason"]] == RESUBMITTED] = UNKNOWN
            for key, _ in _first_launches(ends):
                self._stage(key)
            self._running = self._running[:, ~np.isin(self._running[_TASK_ID], ends[_TASK_ID])]
            self.tasks.append(ends)

    def forget(self, job_ids: set[int]) -> None:
        self.jobs = {job_id: job for job_id, job in self.jobs.items() if job_id not in job_ids}
        self.stages = {key: s for key, s in self.stages.items() if s.job_id not in job_ids}
        kept = {stage_id for stage_id, _ in self.stages}
        self._stage_of_rdd = {rdd: s for rdd, s in self._stage_of_rdd.items() if s in kept}
        self._stale &= self.stages.keys()
        self.tasks.keep_only(self.stages)
        self._has_forgotten = True

    def snapshot(self, now_ms: int) -> tuple[list[Job], list[Stage], Tasks]:
        tasks = self.tasks.snapshot()
        if self._has_forgotten:
            tasks = tasks.of_stages(self.stages)
        if self._stale:
            stale = [self.stages[key] for key in self._stale]
            self.stages.update((stage.key, stage) for stage in summarized(stale, tasks))
            self._stale.clear()
        stages = self.stages | self._running_stages(now_ms)
        jobs = [self.jobs[job_id] for job_id in sorted(self.jobs)]
        return jobs, [stages[key] for key in sorted(stages)], tasks

    def _running_stages(self, now_ms: int) -> dict[StageKey, Stage]:
        ages: dict[StageKey, list[int]] = defaultdict(list)
        kept = []
        for at, (stage_id, attempt, launch) in enumerate(self._running[1:4].T.tolist()):
            stage = self.stages.get((stage_id, attempt))
            if stage and stage.status != "succeeded":
                ages[stage.key].append(max((stage.completed_ms or now_ms) - launch, 0))
                kept.append(at)
        self._running = self._running[:, kept]
        return {key: with_running(self.stages[key], ages[key]) for key in ages}

    def _stage(self, key: StageKey) -> Stage:
        """The stage, about to change. Its submission may be lost, or before the recording."""
        self._stale.add(key)
        if key not in self.stages:
            self.stages[key] = Stage(stage_id=key[0], attempt=key[1])
        return self.stages[key]


def is_cached(rdd: schema.Rdd) -> bool:
    return rdd.storage_level.use_memory or rdd.storage_level.use_disk
