"""Asking the history: `history`, `check`, `compare`, `top`, and where a run stands."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from longpole.analysis.across_runs.differences import differences
from longpole.analysis.across_runs.judgement import judge
from longpole.analysis.across_runs.listing import listed, trends
from longpole.analysis.across_runs.peers import Peers, comparable, peers_of, settled, started_before
from longpole.analysis.across_runs.shifts import shifts
from longpole.analysis.across_runs.verdicts import Check, Difference, History, Standing
from longpole.analysis.summary import RunSummary, fingerprinted, summarize
from longpole.budgets import Limit, hold_to, parse_budgets
from longpole.errors import LongpoleError
from longpole.filesystems import is_local, local_path
from longpole.model.run import Run
from longpole.periods import moment_ago
from longpole.settings import PathOrUri, checked_goal, history_location

if TYPE_CHECKING:
    from longpole.analysis.across_runs.comparison import Side
    from longpole.loading import Source
    from longpole.store.catalog import Catalog
    from longpole.store.format import RunRow
    from longpole.views import CheckView, ComparisonView, HistoryView, TopView

_STANDING_SECONDS = 3


def history(
    name: str | None = None, *, limit: int | None = None, history: PathOrUri | None = None
) -> HistoryView:
    """One row for each run, oldest first: all of them, or the latest `limit`."""
    from longpole.views import HistoryView

    catalog = open_catalog(history)
    rows = catalog.rows(name)
    shown = rows[-_positive("limit", limit) :] if limit is not None else rows
    pinned = set(catalog.pins().values())
    return HistoryView(
        History(
            name=name,
            runs=tuple(listed(row, pinned) for row in shown),
            trends=trends(rows, shown) if name else (),
            problems=catalog.problems,
        ),
        limit,
    )


def check(
    name: str,
    *,
    max: Mapping[str, Limit] | Sequence[str] = (),
    baseline: str | None = None,
    history: PathOrUri | None = None,
) -> CheckView:
    """Judges the latest run of a name, or the run with that id, against the runs before it.

    `max` holds budgets, as in `{"wall_clock": "30m", "shuffle_write": "+10%"}`. `baseline` is one
    run to judge against, in place of the pinned run or the earlier ones.
    """
    from longpole.views import CheckView

    budgets = parse_budgets(max)
    catalog = open_catalog(history)
    rows = catalog.rows()
    run = catalog.named(name, rows)
    peers = baseline_for(run, rows, catalog, baseline)
    changes = _changes(run, peers, catalog)
    found = judge(run, peers, changes)
    held = tuple(hold_to(budget, run, peers.baseline) for budget in budgets)
    so_far = [row for row in comparable(run, rows) if row.start_ms <= run.start_ms]
    return CheckView(
        Check(
            **asdict(found),
            name=run.name,
            run_id=run.run_id,
            passed=found.verdict != "regressed" and all(b.status != "broken" for b in held),
            budgets=held,
            shifts=shifts(so_far),
            changes=changes,
            problems=catalog.problems,
        )
    )


def compare(
    before: Source = None,
    after: Source = None,
    *,
    goal: str | None = None,
    history: PathOrUri | None = None,
    **prices: float | str | None,
) -> ComparisonView:
    """Two runs side by side. Given one run or name, it and the run before; by default, the latest.

    Each is a run, its id or name, or an event log. The prices are as for `whatif`.
    """
    from longpole.analysis.across_runs.comparison import compare_runs
    from longpole.views import ComparisonView

    catalog = open_catalog(history)
    rows = catalog.rows()
    if after is None:
        before, after = None, before
    if after is None and not rows:
        raise LongpoleError(f"there are no runs in {catalog.shown}")
    new = _side(rows[-1].run_id if after is None else after, catalog, rows, prices)
    name, run_id = new[1].name, new[1].run_id
    if before is None or before == after == name:
        earlier = [row for row in rows if started_before(row, new[1])]
        if not earlier:
            raise LongpoleError(f"nothing to compare with: {run_id} is the first run of {name!r}")
        before = earlier[-1].run_id
    old = _side(before, catalog, rows, prices)
    others = comparable(old[1], rows)
    recent = settled([row for row in others if row.start_ms <= old[1].start_ms])
    return ComparisonView(compare_runs(old, new, recent, checked_goal(goal)))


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
    from longpole.analysis.across_runs.ranking import rank
    from longpole.views import TopView

    if by not in ("time", "cost"):
        raise LongpoleError(f"jobs are ranked by 'time' or 'cost', not {by!r}")
    catalog = open_catalog(history)
    start_ms = 0 if since is None else moment_ago(since)
    ranked = rank([row for row in catalog.rows() if row.observed_ms >= start_ms], by)
    jobs = ranked.jobs if limit is None else ranked.jobs[: _positive("limit", limit)]
    return TopView(replace(ranked, jobs=jobs, problems=catalog.problems), limit)


def standing(run: Run, history: PathOrUri | None = None) -> Standing | None:
    """None for a log of a job that the history has never seen. It neither raises nor hangs."""
    location = history_location(history)
    if is_local(location) and not os.path.exists(local_path(location)):
        return _standing(run, None)
    answers: list[Standing | None] = []

    def ask() -> None:
        try:
            answers.append(_standing(run, open_catalog(location)))
        except Exception as error:  # The rest of a report is worth having without this line.
            answers.append(_unjudged(str(error)))

    asking = threading.Thread(target=ask, name="longpole-standing", daemon=True)
    asking.start()
    asking.join(_STANDING_SECONDS)
    return answers[0] if answers else _unjudged("the history did not answer in time")


def open_catalog(location: PathOrUri | None) -> Catalog:
    # Imported late: a report on a log, with no history, has no use for Arrow.
    from longpole.store.catalog import Catalog

    return Catalog(location)


def baseline_for(
    run: RunSummary, rows: Sequence[RunRow], catalog: Catalog, chosen: str | None = None
) -> Peers:
    pin_id = chosen or catalog.pins().get(run.name)
    if pin_id is None:
        return peers_of(run, rows)
    if chosen is None and all(row.run_id != pin_id for row in rows):
        raise LongpoleError(
            f"the baseline pinned for {run.name!r}, run {pin_id}, cannot be read: pin another"
        )
    return peers_of(run, rows, catalog.named(pin_id, rows))


def _standing(run: Run, catalog: Catalog | None) -> Standing | None:
    rows = catalog.rows(run.name) if catalog else []
    if not rows and run.info.source != "live":
        return None
    summary = summarize(run, diagnose=False)
    peers = baseline_for(summary, rows, catalog) if catalog else Peers((), ())
    if catalog is None or not peers.enough:
        return judge(summary, peers)
    # A stored run has its prices, and what its tasks told before they were pruned.
    stored = catalog.row(run.run_id) if run.complete else None
    summary = stored if stored and stored.plan_digest else fingerprinted(summary, run)
    at_rest = all(job.end_ms is not None for job in run.jobs)
    return judge(summary, peers, _changes(summary, peers, catalog), so_far=at_rest)


def _unjudged(reason: str) -> Standing:
    line = f"Not judged against earlier runs: {reason}."
    return Standing(
        verdict="inconclusive",
        cause="no_history",
        line=line,
        reasons=(line,),
        baseline_run_ids=(),
        pinned=False,
        readings=(),
    )


def _changes(run: RunSummary, peers: Peers, catalog: Catalog) -> tuple[Difference, ...]:
    typical = peers.typical
    whole = catalog.row(typical.run_id) if typical else None
    return differences(whole, run) if whole else ()


def _side(
    source: Source,
    catalog: Catalog,
    rows: Sequence[RunRow],
    prices: Mapping[str, float | str | None],
) -> Side:
    """A stored run's row says all that its tasks would, so they are left unread."""
    from longpole.analysis.cost import run_cost
    from longpole.loading import load
    from longpole.prices import prices_for

    is_name = isinstance(source, str) and is_local(source) and not os.path.isfile(source)
    if is_name and (run_id := catalog.find(str(source), rows)):
        run = catalog.load(run_id, with_tasks=False)
        row: RunSummary = replace(catalog.named(run_id), note=run.info.note)
        if row.cost is None or any(price is not None for price in prices.values()):
            cost = run_cost(run, prices_for(run, **prices))
            row = replace(row, cost=cost.money, currency=cost.currency)
        return run, row
    run = load(source, history=catalog.folder.location)
    return run, summarize(run, prices=prices_for(run, **prices))


def _positive(name: str, number: int) -> int:
    if not isinstance(number, int) or number < 1:
        raise LongpoleError(f"{name} must be a whole number above zero, not {number!r}")
    return number
