"""Writes runs to the history on a thread of its own, so that a slow store holds nothing up."""

import random
import threading
from collections.abc import Callable
from typing import NamedTuple

from longpole.analysis.prices import stored_prices
from longpole.analysis.summary import RunSummary, summarize
from longpole.capture.safety import THREAD_PREFIX, harmless, warn_once
from longpole.ingest import outbox
from longpole.ingest.journals import adopt_journals
from longpole.model.run import Run
from longpole.store.catalog import Catalog
from longpole.store.folder import Folder
from longpole.store.index import update_index
from longpole.store.writer import RunWriter

_RETRY_SECONDS = 2.0
_LONGEST_RETRY_SECONDS = 30.0
# So that a history which nobody lists for months still lists quickly.
_RUNS_FOR_ONE_TO_INDEX = 20
_MOST_RUNS_TO_INDEX = 200


class _Offer(NamedTuple):
    run: Run
    final: bool
    number: int
    then: Callable[[], None] | None


class Saver:
    """Only the newest picture of each run is written, and it is tried until it arrives."""

    def __init__(self, folder: Folder, on_summary: Callable[[RunSummary], None] | None) -> None:
        self._on_summary = on_summary
        self.failing = False
        self.offered = self.written = 0  # A picture counts as written once a newer one is.
        self._folder = folder
        self._changed = threading.Condition()
        self._pending: dict[str, _Offer] = {}
        self._writers: dict[str, RunWriter] = {}
        self._closed = False
        self._fresh = self._trying = self._tidied = False
        self._thread: threading.Thread | None = None
        self._start()

    def offer(self, run: Run, final: bool, then: Callable[[], None] | None = None) -> None:
        """`then` is called once the history has this picture."""
        with self._changed:
            self.offered += 1
            self._pending[run.run_id] = _Offer(run, final, self.offered, then)
            if run.run_id not in self._writers:
                self._writers[run.run_id] = RunWriter()
            self._fresh |= final or not self.failing
            if self._thread is None:
                self._start()
            self._changed.notify_all()

    def wait(self, seconds: float) -> bool:
        """Waits for one try at all that was offered, and says whether it is written."""
        with self._changed:
            self._changed.wait_for(lambda: self.idle or not (self._fresh or self._trying), seconds)
            return self.idle

    @property
    def idle(self) -> bool:
        return not self._pending

    def close(self) -> None:
        """The thread ends when all is written. A later offer starts another."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def leave_in_outbox(self) -> None:
        """At exit, what a remote store has not taken is kept for the next run to deliver."""
        with self._changed:
            runs = [(offer.run, self._writers[run_id]) for run_id, offer in self._pending.items()]
        for run, writer in () if self._folder.is_local else runs:
            with harmless("could not keep this run on the driver's disk either"):
                writer.take(run, summarize(run, prices=stored_prices(run)))
                outbox.keep(self._folder, writer.unwritten())
                warn_once("kept this run on the driver's disk. The next run here delivers it")

    def _start(self) -> None:
        self._thread = threading.Thread(
            target=self._loop, name=f"{THREAD_PREFIX}saver", daemon=True
        )
        self._thread.start()

    def _loop(self) -> None:
        delay = _RETRY_SECONDS
        while offers := self._next(delay):
            try:
                for offer in offers:
                    self._write(offer)
                self.written = max(offer.number for offer in offers)
                self.failing, delay = False, _RETRY_SECONDS
            except Exception as error:
                with self._changed:  # To the back, so that it cannot hold other runs up for ever.
                    self._pending[offer.run.run_id] = self._pending.pop(offer.run.run_id)
                where = self._folder.shown
                warn_once(f"cannot write to {where}, and will keep trying. report() works", error)
                self.failing, delay = True, min(delay * 1.25, _LONGEST_RETRY_SECONDS)
            if not (self._tidied or self.failing):
                self._tidied = True
                self._tidy(exiting=any(offer.final for offer in offers))

    def _tidy(self, exiting: bool) -> None:
        if not self._folder.is_local:
            with harmless("could not deliver the runs that it kept during an outage"):
                outbox.deliver(self._folder)
                adopt_journals(Catalog(self._folder.location), outbox.folder(self._folder))
        # The user's own random numbers must not depend on this.
        if not exiting and random.SystemRandom().randrange(_RUNS_FOR_ONE_TO_INDEX) == 0:
            with harmless("could not update its history's index"):
                update_index(self._folder, _MOST_RUNS_TO_INDEX)

    def _next(self, retry_seconds: float) -> list[_Offer]:
        with self._changed:
            self._trying = False
            self._changed.notify_all()
            if self._pending:
                self._changed.wait_for(lambda: self._fresh, retry_seconds)
            self._changed.wait_for(lambda: self._pending or self._closed)
            self._fresh, self._trying = False, True
            if not self._pending:
                self._thread = None
            return list(self._pending.values())

    def _write(self, offer: _Offer) -> None:
        run, final, _, then = offer
        writer = self._writers[run.run_id]
        summary = summarize(run, diagnose=final, prices=stored_prices(run))
        if self._on_summary:
            self._on_summary(summary)
        # What a failed write left goes first, so that an outage piles nothing up.
        writer.write(self._folder)
        writer.take(run, summary, final)
        writer.write(self._folder)
        if then:
            then()
        with self._changed:
            if self._pending[run.run_id] is offer:
                del self._pending[run.run_id]
                # A block ends again after its session, and a new writer would lack its old jobs.
                if final and not run.earlier:
                    del self._writers[run.run_id]
            self._changed.notify_all()
