"""Where a run stands among the earlier runs of its name."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from longpole.analysis.regression.differences import differences
from longpole.analysis.regression.judgement import judge
from longpole.analysis.regression.peers import Peers, peers_of, without_trials
from longpole.analysis.regression.settings import RUNS_TO_SPOT_A_COUNTER
from longpole.analysis.regression.verdicts import Difference, Standing
from longpole.analysis.summary import RunSummary, fingerprinted, summarize
from longpole.api.catalog import open_catalog
from longpole.errors import LongpoleError
from longpole.filesystems.locations import is_local, local_path
from longpole.model.run import Run
from longpole.settings import PathOrUri, history_location

if TYPE_CHECKING:
    from longpole.store.catalog import Catalog
    from longpole.store.format import RunRow

_STANDING_SECONDS = 3


class Judge:
    """Gives the one verdict that `check`, `history`, `top` and `report` all show."""

    def __init__(self, catalog: Catalog, rows: Sequence[RunRow]) -> None:
        self._catalog = catalog
        self._rows = rows
        self._whole_row = cache(catalog.row)
        self._by_name: dict[str, list[RunRow]] = defaultdict(list)
        for row in rows:
            self._by_name[row.name].append(row)

    @cached_property
    def pins(self) -> dict[str, str]:
        return self._catalog.pins()

    def peers(self, run: RunSummary, chosen: str | None = None) -> Peers:
        """`chosen` names one run to be the baseline, in place of the pinned one."""
        rows, pin_id = self._by_name[run.name], self.pins.get(run.name)
        if chosen:
            baseline = self._catalog.named(chosen, without_trials(self._rows))
            return peers_of(run, self._rows, baseline)
        pin = next((row for row in rows if row.run_id == pin_id), None)
        if pin_id and pin is None:
            raise LongpoleError(
                f"the baseline pinned for {run.name!r}, run {pin_id}, cannot be read: pin another"
            )
        return peers_of(run, rows, pin)

    def last_few(self, peers: Peers) -> list[RunRow]:
        """With their settings, which a listing leaves out."""
        recent = peers.recent[-RUNS_TO_SPOT_A_COUNTER:]
        return [row for peer in recent if (row := self._whole_row(peer.run_id))]

    def changes(
        self, row: RunSummary, peers: Peers, runs: tuple[Run, Run] | None = None
    ) -> tuple[Difference, ...]:
        """Since a typical run of the baseline."""
        usual = self._whole_row(peers.typical.run_id) if peers.typical else None
        return differences(usual, row, self.last_few(peers), runs) if usual else ()

    def both_runs(
        self, row: RunSummary, peers: Peers, run: Run | None = None
    ) -> tuple[Run, Run] | None:
        """That typical run and this one. A verdict stands without them, if a table is damaged."""
        with suppress(LongpoleError):
            if peers.typical:
                load = partial(self._catalog.load, with_tasks=False)
                return load(peers.typical.run_id), run or load(row.run_id)
        return None

    def briefly(self, row: RunSummary) -> Standing | None:
        """The verdict for a row of a listing, which is read in full only if it must be."""
        with suppress(LongpoleError):  # `check` says what is wrong with the pin or the run.
            peers = self.peers(row)
            if row.trial or not peers.enough or _not_after_pin(row, peers):
                return None
            found = judge(row, peers)
            calm = all(reading.status in ("usual", "unknown") for reading in found.readings)
            if calm and found.verdict == "unchanged" and not peers.pinned:
                return found  # No change of settings could alter that.
            return judge(row, peers, self.changes(self._whole_row(row.run_id) or row, peers))
        return None


def located(found: Standing, runs: tuple[Run, Run] | None) -> Standing:
    from longpole.analysis.regression.culprit import where_it_grew

    return replace(found, where=where_it_grew(found, *runs)) if runs else found


def _not_after_pin(row: RunSummary, peers: Peers) -> bool:
    return peers.pinned and row.start_ms <= peers.baseline[0].start_ms


def standing(run: Run, history: PathOrUri | None = None) -> Standing | None:
    """None for a log of a job that the history has never seen. It neither raises nor hangs."""
    location = history_location(history)
    if is_local(location) and not os.path.exists(local_path(location)):
        return next(_standings(run, None))
    answers: list[Standing | None] = []

    def ask() -> None:
        try:
            for answer in _standings(run, open_catalog(location)):
                answers.append(answer)
        except Exception as error:  # The rest of a report is worth having without this line.
            answers.append(_unjudged(str(error)))

    asking = threading.Thread(target=ask, name="longpole-standing", daemon=True)
    asking.start()
    asking.join(_STANDING_SECONDS)
    return answers[-1] if answers else _unjudged("the history did not answer in time")


def _standings(run: Run, catalog: Catalog | None) -> Iterator[Standing | None]:
    """The verdict, and then the same with where a regression is, which may come too late."""
    rows = catalog.rows(run.name) if catalog else []
    if not rows and run.info.source != "live":
        yield None
        return
    summary = summarize(run, diagnose=False)
    history = Judge(catalog, rows) if catalog else None
    peers = history.peers(summary) if history else Peers((), ())
    if not (catalog and history and peers.enough):
        yield judge(summary, peers, so_far=True)
        return
    # A stored run has its prices, and what its tasks told before they were pruned.
    stored = catalog.row(run.run_id) if run.complete else None
    summary = stored if stored and stored.plan_digest else fingerprinted(summary, run)
    at_rest = all(job.end_ms is not None for job in run.jobs)
    yield (found := judge(summary, peers, history.changes(summary, peers), so_far=at_rest))
    if found.verdict == "regressed":
        yield located(found, history.both_runs(summary, peers, run))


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
