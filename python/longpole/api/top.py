"""`top`: the jobs that are most worth fixing."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec.structs import replace

from longpole.api.arguments import positive
from longpole.api.catalog import open_catalog
from longpole.api.standing import Judge
from longpole.clock import moment_ago
from longpole.errors import LongpoleError
from longpole.settings import GOALS, PathOrUri

if TYPE_CHECKING:
    from longpole.render.views import TopView


def top(
    *,
    by: str = "time",
    since: str | timedelta | None = None,
    limit: int | None = None,
    history: PathOrUri | None = None,
) -> TopView:
    """Ranks all jobs by the time or the cost that their best fix would recover over their runs.

    `since` is a period such as "30d".
    """
    from longpole.analysis.regression.ranking import rank
    from longpole.render.views import TopView

    if by not in GOALS:
        raise LongpoleError(f"jobs are ranked by 'time' or 'cost', not {by!r}")
    catalog = open_catalog(history)
    start_ms = 0 if since is None else moment_ago(since)
    rows = catalog.rows()
    in_period = [row for row in rows if row.observed_ms >= start_ms]
    ranked = rank(in_period, by, Judge(catalog, rows).briefly)
    jobs = ranked.jobs if limit is None else ranked.jobs[: positive("limit", limit)]
    return TopView(replace(ranked, jobs=jobs, problems=catalog.problems), limit)
