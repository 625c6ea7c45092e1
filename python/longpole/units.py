"""Figures as people read them: about three digits and a unit, in ASCII. Unknown is "n/a"."""

import math
import time
from collections.abc import Callable

UNKNOWN = "n/a"


def _three_digits(value: float) -> str:
    magnitude = abs(value)
    return f"{value:,.{0 if magnitude >= 99.95 else 1 if magnitude >= 9.995 else 2}f}"


def duration(ms: float | None) -> str:
    """840 ms, 4.2 s, 3 min 05 s, 2 h 14 min."""
    if ms is None:
        return UNKNOWN
    if ms < 0:
        return "-" + duration(-ms)
    if ms < 999.5:
        return f"{ms:.0f} ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f} s"
    seconds = round(ms / 1000)
    if seconds < 3600:
        return f"{seconds // 60} min {seconds % 60:02d} s"
    minutes = round(ms / 60_000)
    if minutes < 6000:
        return f"{minutes // 60} h {minutes % 60:02d} min"
    return f"{ms / 3_600_000:,.0f} h"


def size(byte_count: float | None) -> str:
    """Binary units, as in Spark's UI: 512 B, 1.50 KiB, 256 MiB."""
    if byte_count is None:
        return UNKNOWN
    if abs(byte_count) < 1023.5:
        return f"{byte_count:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB"):
        byte_count /= 1024
        if abs(byte_count) < 1023.5:
            return f"{_three_digits(byte_count)} {unit}"
    return f"{_three_digits(byte_count / 1024)} PiB"


def count(number: float | None, noun: str = "", plural: str = "") -> str:
    """12,345 in full, then 1.23M and 4.56bn. With a noun: "1 task", "3 tasks"."""
    if number is None:
        return UNKNOWN
    figure = f"{number:,.0f}"
    for scale, suffix in ((1e6, "M"), (1e9, "bn"), (1e12, "tn")):
        if abs(number) >= scale * (1 if suffix == "M" else 0.9995):
            figure = _three_digits(number / scale) + suffix
    if not noun:
        return figure
    return f"{figure} {noun if figure == '1' else plural or noun + 's'}"


def percent(share: float | None) -> str:
    """A share of one. Only nothing is 0%, and only everything is 100%."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:,.0%}"


def change(share: float | None) -> str:
    """A relative difference, with its sign: +12%, -3.4%."""
    if share is None:
        return UNKNOWN
    if abs(share) < 0.0005:
        return "0%"
    return f"{share:+.1%}" if abs(share) < 0.0995 else f"{share:+,.0%}"


def ratio(times: float | None) -> str:
    """How many times as much: 1.4x, 38x."""
    return UNKNOWN if times is None else f"{number(times)}x"


def number(value: float | None) -> str:
    """A figure that need not be whole, such as a parallelism: 1.9, 4, 38."""
    if value is None:
        return UNKNOWN
    if 0 < value < 0.05:
        return "<0.1"
    return f"{value:,.0f}" if abs(value) >= 9.95 else f"{value:.1f}".removesuffix(".0")


def money(amount: float | None) -> str:
    """In the currency of the user's prices, so without a symbol: 0.0042, 3.50, 1,250."""
    if amount is None:
        return UNKNOWN
    magnitude = abs(amount)
    if 0 < magnitude < 0.1:
        return f"{amount:.{1 - math.floor(math.log10(magnitude))}f}"
    return f"{amount:,.{0 if magnitude >= 1000 else 2}f}"


def printable(text: str) -> str:
    """Users' text on one line, with controls spelt out so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the rest as it is."""
    return text[:1].upper() + text[1:]


def hours(amount: float | None) -> str:
    """Of cores, GiB or executors, which the label beside it names."""
    return money(amount) if amount is None or abs(amount) < 1 else _three_digits(amount)


def quantity(value: float | None, unit: str) -> str:
    """`unit` is "ms", "bytes", "count", "ratio", "hours" or "money"."""
    return _BY_UNIT[unit](value)


def moment(epoch_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(epoch_ms // 1000))


_BY_UNIT: dict[str, Callable[[float | None], str]] = {
    "ms": duration,
    "bytes": size,
    "count": count,
    "ratio": number,
    "hours": hours,
    "money": money,
}
