"""Pulls the listener's batches into a ledger."""

import itertools

from longpole.capture.links import Link, ListenerGone
from longpole.capture.safety import warn_once
from longpole.clock import now_ms
from longpole.events.ledger import Ledger

_FAILURES_TO_GIVE_UP = 5
_BATCHES_AT_ONCE = 12
_BATCHES_TO_SYNC = 64  # more than the listener can hold


class Feed:
    """For one thread only. What goes wrong ends up in `problems`."""

    def __init__(self, link: Link) -> None:
        self.ledger = Ledger("live")
        self.problems: dict[str, None] = {}
        self.changed = False
        self.rest_seconds = link.pull_seconds  # before the next pull
        self.clock_offset_ms = 0
        self._link = link
        self._numbers = itertools.count()
        self._unanswered: str | None = None
        self._failures = 0

    @property
    def dead(self) -> bool:
        return self._failures >= _FAILURES_TO_GIVE_UP

    @property
    def behind(self) -> bool:
        return self._unanswered is not None

    def pull(self, sync: bool = False) -> None:
        """With `sync`, takes in every event that Spark has posted by now."""
        if self.behind and not self._exchange("pull"):
            return
        verbs = ["sync"] + ["pull"] * _BATCHES_TO_SYNC if sync else ["pull"] * _BATCHES_AT_ONCE
        self.rest_seconds = self._link.pull_seconds
        for verb in verbs:
            if not (self._exchange(verb) and self.ledger.status.more):
                break
            self.rest_seconds = self._link.pull_seconds / 10
        else:
            self.rest_seconds = 0
        if self.ledger.status.failure or self.ledger.status.lost_events:
            failure = self.ledger.status.failure
            warn_once(
                f"lost some of Spark's events{f' to {failure}' * bool(failure)}. The job goes on"
            )

    def note(self, problem: str, error: BaseException | None = None) -> None:
        self.problems[problem] = None
        warn_once(f"marks this run incomplete. {problem}", error)

    def _exchange(self, verb: str) -> bool:
        # The listener answers a repeated request with the same batch.
        self._unanswered = self._unanswered or f"{verb} {next(self._numbers)}"
        try:
            batch = self._link.request(self._unanswered)
        except ListenerGone:
            self._unanswered = None
            self.note("The server dropped the listener for a while.")
            return False
        except Exception:
            self._failures += 1
            return False
        received_ms = now_ms()
        self._unanswered, self._failures = None, 0
        lines = batch.encode(errors="replace").split(b"\n")[:-1]
        self.changed |= len(lines) > 1
        for line in lines:
            try:
                self.ledger.add_event(line)
            except Exception as error:
                self.note("An event could not be read.", error)
        if not self._link.shares_clock and len(lines) == 1:
            self.clock_offset_ms = self.ledger.status.timestamp - received_ms
        return True
