"""The time now, and times as users give them: 90s, 1h30m, 30 days, a `timedelta` or a date."""

import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone

from longpole.errors import LongpoleError

Age = str | timedelta | date

DAY_MS = 86_400_000
SURELY_DEAD_MS = 7 * DAY_MS  # a driver that has been silent for so long
_UNIT_MS = {
    name: ms
    for names, ms in {
        "ms millisecond milliseconds": 1,
        "s sec secs second seconds": 1000,
        "m min mins minute minutes": 60_000,
        "h hr hrs hour hours": 3_600_000,
        "d day days": DAY_MS,
        "w wk wks week weeks": 7 * DAY_MS,
        "mo month months": 365.25 / 12 * DAY_MS,
        "y yr yrs year years": 365.25 * DAY_MS,
    }.items()
    for name in names.split()
}
_TERM = re.compile(r"(\d{1,12}(?:\.\d+)?) *([a-z]+)(?:,? +|$|(?=\d))")
_CAPITAL_M = re.compile(r"\d *M(?![a-zA-Z])")
_M_WITH_NO_HOURS = re.compile(r"^[^hH]*\d *m(?![a-zA-Z]|\d+s)")


def now_ms() -> int:
    """Milliseconds since the epoch, as Spark gives its times."""
    return time.time_ns() // 1_000_000


def period_ms(period: str | timedelta) -> int | None:
    """None unless it is a millisecond or more."""
    if isinstance(period, timedelta):
        ms = period / timedelta(milliseconds=1)
    else:
        text = str(period).strip().lower()
        terms = _TERM.findall(text)
        if _TERM.sub("", text) or any(unit not in _UNIT_MS for _, unit in terms):
            return None
        ms = sum(float(amount) * _UNIT_MS[unit] for amount, unit in terms)
    return round(ms) if ms >= 1 else None


def deadline_ms(deadline: str | timedelta | None) -> int | None:
    if deadline is None:
        return None
    if (ms := period_ms(deadline)) is None:
        raise LongpoleError(f"a deadline is a time such as 90s, 30m or 1h30m, not {deadline!r}")
    return ms


def moment_ago(age: Age, deleting: bool = False) -> int:
    """That long ago, or that date. Where data is at stake, `6m` is as unclear as `6M`."""
    if isinstance(age, timedelta):
        ms = period_ms(age)
    else:
        text = str(age).strip().removesuffix(" ago")
        if (moment_ms := _date_ms(text)) is not None:
            return moment_ms
        ms = period_ms(text)
        if ms and (_CAPITAL_M.search(text) or (deleting and _M_WITH_NO_HOURS.search(text))):
            raise LongpoleError(f"{age!r} could mean minutes or months: write the unit in full")
    if ms is None:
        raise LongpoleError(
            f"a period is a time such as 12h or 30 days, or a date such as 2026-01-31, not {age!r}"
        )
    return now_ms() - ms


def _date_ms(text: str) -> int | None:
    """In UTC unless it says otherwise, as listings show their times."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(re.sub(r"(Z| UTC)$", "+00:00", text))
            return round(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() * 1000)
    return None
