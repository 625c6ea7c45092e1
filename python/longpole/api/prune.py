"""`prune`: old task rows out of the history."""

from __future__ import annotations

from msgspec import Struct

from longpole.api.catalog import open_catalog
from longpole.clock import SURELY_DEAD_MS, Age, moment_ago, now_ms
from longpole.settings import PathOrUri


class Pruned(Struct, frozen=True):
    run_ids: tuple[str, ...]
    freed_bytes: int


def prune(
    older_than: Age,
    name: str | None = None,
    *,
    dry_run: bool = False,
    history: PathOrUri | None = None,
) -> Pruned:
    """Deletes the task rows of runs that ended before a date, or more than, say, "30 days" ago.

    The rest stays, and pinned runs keep their tasks.
    """
    limit_ms, catalog = moment_ago(older_than, deleting=True), open_catalog(history)
    rows, pinned = catalog.rows(name), set(catalog.pins().values())
    if name is not None and not rows:
        raise catalog.missing(name)
    # A run with no end may be an idle notebook, whose driver still counts on its files.
    unended_ms = min(limit_ms, now_ms() - SURELY_DEAD_MS)
    old = [
        row.run_id
        for row in rows
        if row.observed_ms < (unended_ms if row.end_ms is None else limit_ms)
        and row.run_id not in pinned
    ]
    files = catalog.files("tasks", old)
    holding = {file.removeprefix("tasks/").partition(".")[0] for file in files}
    ids = tuple(run_id for run_id in old if run_id in holding)
    if not dry_run:
        catalog.drop_tasks(ids)
    return Pruned(ids, sum(files.values()))
