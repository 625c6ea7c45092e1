"""Which sessions this process is recording."""

from __future__ import annotations

import os
import sys
import threading
from importlib import import_module
from typing import TYPE_CHECKING, Any

from longpole.capture import block_context, exit_hooks
from longpole.capture.links import ConnectLink, Link, Py4jLink, UnsupportedSpark
from longpole.capture.options import Options, switched_off
from longpole.capture.safety import harmless, warn_once
from longpole.errors import LongpoleError
from longpole.filesystems.driver_jvm import active_context, is_connect

if TYPE_CHECKING:
    from longpole.capture.recording import Recording
    from longpole.model.run import Run

_MARK = "_longpole_recording"
_REFUSED = (
    "cannot load its listener here, and the job goes on unrecorded. "
    "`longpole report LOG` gives the same report from this application's event log"
)

_lock = threading.RLock()
_recordings: list[Recording] = []
_inherited: list[Recording] = []


def _after_fork() -> None:
    """A child has its parent's recordings, but none of their threads."""
    global _lock
    _lock = threading.RLock()
    _inherited.extend(_recordings)
    _recordings.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def preload() -> None:
    """Imports all that the background threads use. An import there could race with the user's."""
    import_module("pyarrow.compute")
    import_module("numpy.ma")
    for module in ("capture.recording", "analysis.findings"):
        import_module(f"longpole.{module}")


def record(spark: Any, options: Options) -> Recording | None:
    """Starts recording a session or a context, unless that has been done. Never raises."""
    if switched_off():
        return None
    owner = None
    with _lock, harmless(_REFUSED):
        owner = _owner(spark)
        if _MARK not in vars(owner):
            vars(owner)[_MARK] = None
            try:
                vars(owner)[_MARK] = _start(owner, options)
            except UnsupportedSpark as refusal:
                warn_once(str(refusal))
    recording = _recording_of(owner)
    if recording:
        if options.history not in (None, recording.options.history):
            warn_once("keeps this run in the history that it began in")
        recording.options = options._replace(history=None).over(recording.options)
        with harmless("could not start a run() block"):
            for block in block_context.open_blocks():
                block.join(recording)
    return recording


def _owner(spark: Any) -> Any:
    """A Connect session is recorded by itself, and a classic one with its whole context."""
    return spark if is_connect(spark) else getattr(spark, "sparkContext", spark)


def _recording_of(owner: Any) -> Recording | None:
    recording: Recording | None = None if owner is None else vars(owner).get(_MARK)
    return None if recording and is_inherited(recording) else recording


def is_inherited(recording: Recording) -> bool:
    return recording in _inherited


def _start(owner: Any, options: Options) -> Recording:
    preload()
    from longpole.capture.recording import Recording

    link: Link = ConnectLink(owner) if is_connect(owner) else Py4jLink(owner)
    recording = Recording(link, options.resolved(link.settings()))
    link.call_on_stop(lambda: recording.finish(recording.outcome.at_stop()))
    # A finished run is kept only while it is the latest, or is still being written.
    _recordings[:] = [r for r in _recordings if not (r.finished and r.saver.idle)] + [recording]
    exit_hooks.install(_recordings)
    return recording


def _active_session() -> Any:
    """This thread's Connect session, or else the one SparkContext."""
    if connect := sys.modules.get("pyspark.sql.connect.session"):
        session = connect.SparkSession.getActiveSession() or connect.SparkSession._default_session
        if session is not None:
            return session
    return active_context()


def record_active() -> Recording | None:
    session = _active_session()
    if session is None:
        return None
    return _recording_of(session) or record(session, Options())


def current() -> Recording | None:
    """The active session's recording, or else the latest."""
    return _recording_of(_active_session()) or (_recordings[-1] if _recordings else None)


def current_run(wait: bool = True) -> Run:
    """The run being recorded, or the last one. With `wait`, it has every event posted so far."""
    recording = current()
    if recording is None:
        raise LongpoleError(
            "nothing is being recorded: add .config(map=longpole.config()) to the builder, "
            "call longpole.attach(spark), or name a run or an event log"
        )
    return recording.snapshot(sync=wait)
