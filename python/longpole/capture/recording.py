"""One application, or one Connect session, being recorded.

A single thread talks to the listener and owns the state. Everyone else asks it for a snapshot,
so an interrupt or a signal in the user's thread can leave nothing half done.
"""

import dataclasses
import math
import os
import platform
import queue
import threading
import time
from concurrent import futures
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from longpole.capture import provenance, retention
from longpole.capture.feed import Feed
from longpole.capture.history_folder import history_folder
from longpole.capture.journal import Journal
from longpole.capture.links import Link
from longpole.capture.options import Options
from longpole.capture.outcome import Outcome
from longpole.capture.pauses import Pauses
from longpole.capture.profiler import Profiler
from longpole.capture.safety import THREAD_PREFIX, harmless
from longpole.capture.sampler import Sampler
from longpole.capture.saver import Saver
from longpole.capture.watcher import Watcher
from longpole.clock import now_ms
from longpole.errors import LongpoleError
from longpole.ingest.journals import Told
from longpole.model.endings import with_ending
from longpole.model.records import Earlier
from longpole.model.run import Run, new_run_id
from longpole.redaction.redactor import Redactor
from longpole.settings import GOALS

_LOOK_SECONDS = 1.0
_SAVE_SECONDS = 3.0
_RARER_WITH_A_JOURNAL = 5  # Readers take what is newer from the journal.
_GREETING_SECONDS = 1.0
_TASKS_TO_SAVE_EARLY = 200_000  # so that little is left for the exit
_SNAPSHOT_SECONDS = 60.0
_FINISH_SECONDS = 8.0
_OUTAGE_WAIT_SECONDS = 1.0
_UNSAVED_SECONDS = 60.0


class Part(Protocol):
    """A `run()` block that is open."""

    keep: bool

    def told(self) -> Told: ...
    def part_of(self, run: Run) -> Run: ...


class _Request(NamedTuple):
    answer: "futures.Future[Run]"
    sync: bool = True
    last: bool = False
    ended_by: str | None = None
    closing: Part | None = None


class _Crowded(NamedTuple):
    """A picture with too many jobs, on its way to the history."""

    run: Run
    offer: int
    since: float


class Recording:
    def __init__(self, link: Link, options: Options) -> None:
        self.link = link
        self.options = options
        self.parts: set[Part] = set()
        self.latest: Run | None = None
        self.finished = False
        self.outcome = Outcome()
        self.folder = history_folder(link, options.history)
        self._telemetry = None
        if options.otel:
            with harmless("cannot send metrics. Is longpole[otel] installed?"):
                from longpole.capture.telemetry import Telemetry

                self._telemetry = Telemetry(options.otel)
        self.saver = Saver(self.folder, self._telemetry.offer if self._telemetry else None)
        self._feed = Feed(link)
        self.profiler = Profiler(link, self._feed.app_state.samples)
        self.profiler.follow(options)
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._pauses = Pauses(self.now_ms)
        self._sampler = Sampler(self.now_ms, self._pauses)
        self._watcher = Watcher()
        self._token = os.urandom(8).hex()
        self._commit: str | None = None
        self._late_start_ms: int | None = None
        self._earlier: Earlier | None = None
        self._crowded: _Crowded | None = None
        self._journal = Journal(link, self.folder)
        self._telling = threading.Lock()
        self._left_to_journal = False
        self._saved_tasks = 0
        self._looked_at = self._saved_at = -math.inf
        self._look_took = 1.0
        self._final: futures.Future[Run] = futures.Future()
        self._knows_secrets = threading.Event()
        threading.Thread(target=self._serve, name=f"{THREAD_PREFIX}pull", daemon=True).start()
        self._knows_secrets.wait(_GREETING_SECONDS)  # before any job can quote one

    def now_ms(self) -> int:
        """On the JVM's clock."""
        return now_ms() + self._feed.clock_offset_ms

    @property
    def redactor(self) -> Redactor:
        return self._feed.app_state.redactor

    def snapshot(self, sync: bool = True, seconds: float = _SNAPSHOT_SECONDS) -> Run:
        return self._ask(_Request(futures.Future(), sync), seconds)

    def open_part(self, part: Part) -> None:
        """The journal hears of it now: this may be the last turn that Python gets."""
        self.parts.add(part)
        self._tell()

    def close_part(self, part: Part, seconds: float) -> Run:
        """A snapshot, after which nothing older is saved for that block."""
        try:
            return self._ask(_Request(futures.Future(), closing=part), seconds)
        finally:
            self.parts.discard(part)

    def finish(self, ended_by: str | None = None) -> None:
        """Ends the run, and gives the history a bounded time to take it."""
        with harmless("could not finish its run"):
            request = _Request(futures.Future(), last=True, ended_by=ended_by)
            run = self._ask(request, _FINISH_SECONDS)
            # The program may fail after its session's end.
            if ended_by and not run.info.ended_by and not self._left_to_journal:
                self.latest = dataclasses.replace(run, info=replace(run.info, ended_by=ended_by))
                self.saver.offer(self.latest, final=True, then=self._journal.drop)
            self.saver.wait(_OUTAGE_WAIT_SECONDS if self.saver.failing else _FINISH_SECONDS)
            if self._telemetry:
                self._telemetry.close()

    def _ask(self, request: _Request, seconds: float) -> Run:
        if not self.finished:
            self._requests.put(request)
        done, _ = futures.wait([request.answer, self._final], seconds, futures.FIRST_COMPLETED)
        if not done:
            raise LongpoleError(f"Spark's driver did not answer within {seconds:.0f} s")
        return done.pop().result()

    def _serve(self) -> None:
        ended_by = None
        try:
            secrets = provenance.secret_variables()
            # Batches come without the secrets among the settings, which a note might quote.
            self.redactor.learn(self.link.all_settings() | secrets)
            self._journal.hide(secrets)
            self._knows_secrets.set()
            self._feed.pull()
            self._tell()
            self._journal.open(self._picture().run_id)
            self._commit = provenance.git_commit()
            ended_by = self._pump()
        except Exception as error:
            self._feed.note("Recording failed.", error)
        try:
            self.latest = self._end(ended_by)
        except Exception as error:
            self._final.set_exception(LongpoleError(f"recording failed: {type(error).__name__}"))
        else:
            self._final.set_result(self.latest)
        self.finished = True
        self.saver.close()

    def _pump(self) -> str | None:
        feed = self._feed
        while not (feed.dead or feed.app_state.status.exit):
            ended = feed.app_state.end_ms is not None
            try:
                request = self._requests.get(timeout=feed.rest_seconds)
            except queue.Empty:
                # Nobody here stopped it: the JVM did.
                if ended:
                    return None
                feed.pull()
            else:
                if request.last:
                    return request.ended_by
                feed.pull(request.sync)
                self.parts.discard(request.closing)
                self._tell()
                request.answer.set_result(self._picture())
            self._keep_up()
        return None

    def _keep_up(self) -> None:
        self._tell()
        self._shed()
        status, scheduling = self._feed.app_state.status, self._feed.app_state.scheduling
        if status.journaled and (status.exit or self._feed.behind):
            return  # Someone may be storing the journal's copy by now.
        began, working = time.monotonic(), self._feed.changed or scheduling.busy
        # Old jobs leave memory only once they are saved, so their save cannot wait.
        crowded = not self._crowded and retention.is_over(self._feed.app_state, retention.MOST_JOBS)
        can_wait = status.journaled and not (self._telemetry or crowded)
        save = began >= self._saved_at + _SAVE_SECONDS * (_RARER_WITH_A_JOURNAL if can_wait else 1)
        # A huge stage takes a while to sum up, so it is looked at less often.
        looks_ago = (began - self._looked_at) / self._look_took
        save |= looks_ago >= 3 and len(scheduling.tasks) - self._saved_tasks >= _TASKS_TO_SAVE_EARLY
        look = working and looks_ago >= 20 and began >= self._looked_at + _LOOK_SECONDS
        if not (save or look):
            return
        run = self._picture()
        with harmless("could not watch the running stages"):
            self._watcher.look(run, self.options.on_finding)
        self._looked_at, self._look_took = began, max(time.monotonic() - began, 1e-3)
        if save:
            self._feed.changed, self._saved_tasks = False, len(scheduling.tasks)
            self._saved_at = began
            self._save(run, final=False)
            if crowded:
                self._crowded = _Crowded(run, self.saver.offered, began)

    def _shed(self) -> None:
        """Lets go of the old jobs in a crowded picture, once the history has taken it."""
        if self._crowded is None:
            return
        run, offer, since = self._crowded
        if self.saver.written < offer:
            run = self.latest or run
            patient = time.monotonic() < since + _UNSAVED_SECONDS
            if patient or not retention.is_over(self._feed.app_state, retention.MOST_UNSAVED_JOBS):
                return
            self._feed.note("The history was down for so long that it lacks some old jobs.")
        blocks = [part.part_of(run) for part in list(self.parts)]
        self._crowded, self._earlier = None, retention.let_go(self._feed.app_state, run, blocks)
        self._sampler.forget_before(self._earlier.until_ms)

    def _save(self, run: Run, final: bool) -> None:
        if self._feed.app_state.application is None:
            return
        for part in list(self.parts):
            if part.keep:
                self.saver.offer(part.part_of(run), final)
        self.saver.offer(run, final, self._journal.drop if final else None)

    def _tell(self, ended_by: str | None = None) -> None:
        with self._telling:  # An older word must not follow a newer one.
            blocks = tuple(part.told() for part in list(self.parts) if part.keep)
            self._journal.tell(replace(self._told(), blocks=blocks, ended_by=ended_by))

    def _end(self, ended_by: str | None) -> Run:
        feed = self._feed
        self._sampler.stop()
        feed.pull(sync=True)
        if feed.app_state.scheduling.busy and not feed.behind:
            time.sleep(0.1)  # A failed job's end is posted just after its caller hears of it.
            feed.pull(sync=True)
        status = feed.app_state.status
        if (feed.app_state.end_ms is None and feed.behind) or status.exit == "death":
            feed.note("The connection to Spark was lost.")
        run = self._picture()
        ended_by = "signal" if status.exit == "signal" else ended_by or run.info.ended_by
        run = with_ending(run, end_ms=run.info.end_ms or run.info.observed_ms, ended_by=ended_by)
        # A JVM that exits ends its journal, which then has more than this picture.
        self._left_to_journal = status.journaled and bool(
            status.exit or (feed.behind and not self._journal.was_cut_off())
        )
        if not (feed.behind or status.exit):
            self._tell(ended_by)
            with harmless("could not remove its listener"):
                self.link.request("close")
        if self._left_to_journal:
            self._journal.leave()
        else:
            self._save(run, final=True)
        with harmless("could not remove its notebook hooks"):
            self._pauses.stop()
        return run

    def _told(self) -> Told:
        options = self.options
        # Others may record other parts of this application, so this part gets an id of its own.
        self._late_start_ms = start_ms = (
            self._late_start_ms or self._feed.app_state.status.late_start
        )
        return Told(
            run_id=new_run_id(start_ms, self._token) if start_ms else None,
            start_ms=start_ms,
            name=self.redactor.name(options.name or self.link.app_name),
            note=self.redactor.text(options.note),
            goal=options.goal if options.goal in GOALS else None,
            git_commit=options.commit or self._commit,
            python_version=platform.python_version(),
            pauses=self._pauses.so_far(),
        )

    def _picture(self) -> Run:
        self.profiler.collect(self.now_ms())
        run = self._feed.app_state.snapshot(**self._told().fields())
        problems = [*run.info.problems, *self._feed.problems]
        if not problems and any(stage.job_id is None for stage in run.stages):
            problems.append("A job was already running when the recording began.")
        info = replace(run.info, problems=tuple(problems))
        locations = self._sampler.locations()
        self.latest = dataclasses.replace(
            run, info=info, locations=locations, earlier=self._earlier
        )
        return self.latest
