import time


def now_ms() -> int:
    """Milliseconds since the epoch, as Spark gives its times."""
    return time.time_ns() // 1_000_000
