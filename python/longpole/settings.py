"""Where a setting comes from: the call, then `spark.longpole.*`, then `LONGPOLE_*`."""

import os
from collections.abc import Mapping

from longpole.errors import LongpoleError

PathOrUri = str | os.PathLike[str]

PREFIX = "spark.longpole."
GOALS = ("time", "cost")

_recorded_history: str | None = None


def setting(key: str, config: Mapping[str, str] | None = None) -> str | None:
    """`price.core_hour` is `spark.longpole.price.core_hour`, or `LONGPOLE_PRICE_CORE_HOUR`."""
    variable = "LONGPOLE_" + key.upper().replace(".", "_")
    return (config or {}).get(PREFIX + key) or os.environ.get(variable) or None


def history_location(explicit: PathOrUri | None = None) -> str:
    """The history's path or URI."""
    chosen = os.fspath(explicit) if explicit else _recorded_history or setting("history")
    return chosen or os.path.join(user_data_folder(), "history")


def use_history(location: str | None) -> None:
    """A history that the session was given is also the default for `history()` and the rest."""
    global _recorded_history
    _recorded_history = location


def user_data_folder() -> str:
    import platformdirs

    return platformdirs.user_data_dir("longpole", appauthor=False)


def checked_goal(goal: str | None) -> str | None:
    if goal is not None and goal not in GOALS:
        raise LongpoleError(f"goal must be 'time' or 'cost', not {goal!r}")
    return goal
