"""The calls that start a recording, and the way to its run."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from longpole.capture import builder_hook, sessions
from longpole.capture.blocks import Block
from longpole.capture.options import OnFinding, Options
from longpole.capture.safety import harmless
from longpole.errors import LongpoleError
from longpole.settings import PathOrUri, checked_goal

if TYPE_CHECKING:
    from longpole.model.run import Run


def config(
    name: str | None = None,
    history: PathOrUri | None = None,
    note: str | None = None,
    goal: str | None = None,
    on_finding: OnFinding | None = None,
) -> dict[str, str]:
    """The builder line: `SparkSession.builder.config(map=longpole.config())`.

    `name` groups runs in the history, and defaults to the app name. `goal` is "time" or "cost".
    `on_finding` is called once for a running stage that shows skew, spill or repeated failure.
    """
    options = _options(name, history, note, goal, on_finding)
    with harmless("cannot hook into this PySpark. Call longpole.attach(spark) instead"):
        builder_hook.install()
    return options.for_builder()


def attach(
    spark: Any,
    name: str | None = None,
    history: PathOrUri | None = None,
    note: str | None = None,
    goal: str | None = None,
    on_finding: OnFinding | None = None,
) -> None:
    """Records a session that exists already, from now on. A second call only updates options."""
    if not any(kind.__name__ in ("SparkSession", "SparkContext") for kind in type(spark).__mro__):
        raise LongpoleError(f"attach() takes a SparkSession, not {type(spark).__name__}")
    sessions.record(spark, _options(name, history, note, goal, on_finding))


def run(name: str, note: str | None = None, goal: str | None = None, *, keep: bool = True) -> Block:
    """Records a `with` block, or each call of a decorated function, as a run of its own.

    With `keep=False` the run is not written to the history.
    """
    if not isinstance(name, str) or not name:
        raise LongpoleError('run() needs a name, as in longpole.run("load orders")')
    return Block(name, note, checked_goal(goal), keep)


def current_run(wait: bool = True) -> Run:
    """The run being recorded, or the last one. With `wait`, it has every event posted so far."""
    recording = sessions.current()
    if recording is None:
        raise LongpoleError(
            "nothing is being recorded: add .config(map=longpole.config()) to the builder, "
            "call longpole.attach(spark), or name a run or an event log"
        )
    return recording.snapshot(sync=wait)


def _options(
    name: str | None,
    history: PathOrUri | None,
    note: str | None,
    goal: str | None,
    on_finding: OnFinding | None,
) -> Options:
    if on_finding is not None and not callable(on_finding):
        raise LongpoleError("on_finding must be a function that takes a finding")
    return Options(
        name=name and str(name),
        history=os.fspath(history) if history else None,
        note=note and str(note),
        goal=checked_goal(goal),
        on_finding=on_finding,
    )
