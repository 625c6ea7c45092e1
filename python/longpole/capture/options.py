"""What the user asked of a recording."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from longpole.errors import LongpoleError
from longpole.settings import PREFIX, PathOrUri, checked_goal, setting

ENABLED = PREFIX + "enabled"
TEXT_OPTIONS = ("name", "history", "note", "goal", "commit", "otel", "profile")

_OFF = ("false", "0", "no", "off")

OnFinding = Callable[[Any], object]

# A builder's options are text, so its callback waits here.
_callbacks: dict[str, OnFinding] = {}


class Options(NamedTuple):
    name: str | None = None
    history: str | None = None
    note: str | None = None
    goal: str | None = None
    commit: str | None = None
    otel: str | None = None
    profile: str | None = None
    on_finding: OnFinding | None = None
    from_start: bool = False  # the builder asked, so the session may have run nothing yet

    @property
    def profiles(self) -> bool:
        return str(self.profile).lower() not in _OFF

    @classmethod
    def from_builder(cls, config: Mapping[str, Any]) -> "Options":
        given = {key: config.get(PREFIX + key) for key in TEXT_OPTIONS}
        on_finding = _callbacks.get(config.get(PREFIX + "on_finding", ""))
        return cls(**given, on_finding=on_finding, from_start=True)

    def for_builder(self) -> dict[str, str]:
        config = {PREFIX + key: getattr(self, key) for key in TEXT_OPTIONS if getattr(self, key)}
        if self.on_finding:
            config[PREFIX + "on_finding"] = str(id(self.on_finding))
            _callbacks[str(id(self.on_finding))] = self.on_finding
        return {ENABLED: "true"} | config

    def over(self, other: "Options") -> "Options":
        """These options, and the other's where these are silent."""
        return other._replace(**{key: value for key, value in self._asdict().items() if value})

    def resolved(self, spark_config: Mapping[str, str]) -> "Options":
        found: dict[str, Any] = {key: setting(key, spark_config) for key in TEXT_OPTIONS}
        return self.over(Options(**found))


def switched_off() -> bool:
    return os.environ.get("LONGPOLE_ENABLED", "").lower() in _OFF


def checked_options(
    name: str | None,
    history: PathOrUri | None,
    note: str | None,
    goal: str | None,
    on_finding: OnFinding | None,
    profile: bool | None,
) -> Options:
    if profile not in (None, True, False):
        raise LongpoleError(f"profile must be True or False, not {profile!r}")
    if on_finding is not None and not callable(on_finding):
        raise LongpoleError("on_finding must be a function that takes a finding")
    return Options(
        name=name and str(name),
        history=os.fspath(history) if history else None,
        note=note and str(note),
        goal=checked_goal(goal),
        profile=None if profile is None else str(bool(profile)).lower(),
        on_finding=on_finding,
    )
