"""Values as Spark's settings spell them. What cannot be read is None."""

import re

_SIZE = re.compile(r"(\d{1,18})\s*(?:([kmgtp])(?:i?b)?|(b))?", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,18}(?:\.\d*)?|\.\d+")
_COLLECTOR = re.compile(r"-XX:\+Use(\w+?)GC\b")


def parse_bytes(text: str | None, bare_unit: int = 1) -> int | None:
    """`bare_unit` is what a number without a suffix counts."""
    size = _SIZE.fullmatch((text or "").strip())
    if not size:
        return None
    if size[2]:
        return int(size[1]) << 10 * ("kmgtp".index(size[2].lower()) + 1)
    return int(size[1]) * (1 if size[3] else bare_unit)


def parse_number(text: str | None) -> float | None:
    number = _NUMBER.fullmatch((text or "").strip())
    return float(number[0]) if number else None


def is_true(text: str | None) -> bool:
    return (text or "").strip().lower() == "true"


def chosen_collector(java_options: str) -> str | None:
    chosen = _COLLECTOR.search(java_options)
    return chosen[1] if chosen else None
