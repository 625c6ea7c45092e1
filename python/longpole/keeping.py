"""Looking after the history: pins, notes, deleting and pruning. Nothing else ever deletes."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec import Struct

from longpole.analysis.across_runs.peers import is_sound
from longpole.analysis.summary import RunSummary
from longpole.errors import LongpoleError
from longpole.events.redaction import Redactor
from longpole.judging import open_catalog
from longpole.periods import moment_ago
from longpole.settings import PathOrUri

if TYPE_CHECKING:
    from longpole.loading import Recorded
    from longpole.model.run import Run
    from longpole.store.catalog import Catalog

    Stored = str | Run | Recorded

_LONGEST_NOTE = 400
_SURELY_DEAD = timedelta(days=7)


class Pruned(Struct, frozen=True):
    run_ids: tuple[str, ...]
    freed_bytes: int


def pin(run: Stored, *, remove: bool = False, history: PathOrUri | None = None) -> str:
    """Makes a run the baseline of its name, or removes that name's pin. Returns the run's id."""
    catalog = open_catalog(history)
    if remove:
        pins = catalog.pins()
        name = run if isinstance(run, str) and run in pins else _row(run, catalog).name
        if name not in pins:
            raise LongpoleError(f"{name!r} has no pinned baseline")
        catalog.pin(name, None)
        return pins[name]
    row = _row(run, catalog)
    if not is_sound(row):
        raise LongpoleError(f"run {row.run_id} is incomplete, failed or empty: it is no baseline")
    catalog.pin(row.name, row.run_id)
    return row.run_id


def annotate(run: Stored, note: str, *, history: PathOrUri | None = None) -> str:
    """Adds a note to those that a run has. Returns the run's id."""
    if not isinstance(note, str) or not 0 < len(note.strip()) <= _LONGEST_NOTE:
        raise LongpoleError(f"a note is text of 1 to {_LONGEST_NOTE} characters")
    catalog = open_catalog(history)
    row = _row(run, catalog)
    redactor = Redactor()
    redactor.learn(row.config)
    catalog.add_note(row.run_id, redactor.text(note.strip()) or "")
    return row.run_id


def delete(*runs: Stored, all_runs: bool = False, history: PathOrUri | None = None) -> list[str]:
    """Deletes runs for good, and returns their ids. A name is its latest run, or `all_runs`."""
    catalog = open_catalog(history)
    ids = list(dict.fromkeys(id_ for run in runs for id_ in _ids(run, all_runs, catalog)))
    pinned = {run_id: name for name, run_id in catalog.pins().items() if run_id in ids}
    for run_id, name in pinned.items():
        if not all_runs:
            raise LongpoleError(f"run {run_id} is the baseline of {name!r}: remove the pin first")
    catalog.delete(ids)
    for name in pinned.values():
        catalog.pin(name, None)
    return ids


def prune(
    older_than: str | timedelta,
    name: str | None = None,
    *,
    dry_run: bool = False,
    history: PathOrUri | None = None,
) -> Pruned:
    """Deletes the task rows of runs that ended longer ago than, say, "30d". The rest stays.

    Pinned runs keep their tasks.
    """
    limit_ms, catalog = moment_ago(older_than), open_catalog(history)
    rows, pinned = catalog.rows(name), set(catalog.pins().values())
    if name is not None and not rows:
        raise catalog.missing(name)
    # A run with no end may be an idle notebook, whose driver still counts on its files.
    unended_ms = min(limit_ms, moment_ago(_SURELY_DEAD))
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


def _row(run: Stored, catalog: Catalog) -> RunSummary:
    if isinstance(run, str):
        return catalog.named(run)
    from longpole.loading import load

    return catalog.named(load(run).run_id)


def _ids(run: Stored, all_runs: bool, catalog: Catalog) -> list[str]:
    if not isinstance(run, str):
        return [_row(run, catalog).run_id]
    if all_runs and (rows := catalog.rows(run)):
        return [row.run_id for row in rows]
    # Not through its row: a damaged run can be deleted too.
    if run_id := catalog.find(run):
        return [run_id]
    raise catalog.missing(run)
