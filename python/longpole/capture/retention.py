"""Keeps a long-lived application's memory flat: old jobs stay in the history, and here as sums."""

from collections.abc import Iterable

from msgspec.structs import replace

from longpole.analysis.earlier import fold
from longpole.events.app_state import AppState
from longpole.model.records import Earlier
from longpole.model.run import Run

MOST_JOBS = 6000
KEPT_JOBS = 4000
# Jobs that the history has not taken yet are held longer, though not for ever.
MOST_UNSAVED_JOBS = 30_000


def is_over(app_state: AppState, limit: int) -> bool:
    return max(len(app_state.scheduling.jobs), len(app_state.queries.records)) > limit


def let_go(app_state: AppState, run: Run, blocks: Iterable[Run]) -> Earlier:
    """Removes all but the newest work of `run` from the state, and gives what is kept of it."""
    until_ms = max(
        work[-KEPT_JOBS].start_ms for work in (run.jobs, run.queries) if len(work) > KEPT_JOBS
    )
    job_ids = {job.job_id for job in run.jobs if job.end_ms and job.end_ms <= until_ms}
    app_state.forget(job_ids, until_ms)
    older = (block for block in blocks if block.info.start_ms <= until_ms)
    of_blocks = {block.run_id: fold(block, job_ids, until_ms) for block in older}
    return replace(fold(run, job_ids, until_ms), blocks=of_blocks)
