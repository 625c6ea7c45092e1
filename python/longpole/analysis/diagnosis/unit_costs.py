"""What one core takes for work that Spark does not time, in milliseconds.

These are round figures for a current server core. A rule multiplies them by counts from the run,
and never claims more than a share of the time that the stage really took.
"""

from longpole.analysis.identity import runs_python
from longpole.analysis.profile.reading import Activity
from longpole.analysis.profile.shares import activity_shares
from longpole.model.records import Stage
from longpole.model.run import Run

SHUFFLE_RECORD_MS = 100e-6  # to write one, and again to read it
SHUFFLE_BYTE_MS = 5e-6
SORT_RECORD_MS = 200e-6
ROUND_ROBIN_RECORD_MS = 500e-6  # Spark sorts whole rows first, so that a retry deals them alike
SPILL_BYTE_MS = 10e-6  # to compress, write, read back and merge a byte on disk
SPILL_MEMORY_BYTE_MS = 1e-6  # to serialize and restore a byte of what was in memory
PYTHON_ROW_MS = 1500e-6  # to hand a row to Python and take the answer back
JAVA_RECORD_MS = 800e-6  # that Java serialization adds over Kryo, on each side of a shuffle
HASH_VALUE_MS = 60e-6  # to hash one column of a row, and keep it in a table
PAIR_MS = 10e-6  # to compare two rows
CACHE_VALUE_MS = 80e-6  # to put a value into a columnar cache and take it out
OPEN_FILE_MS = 20.0
CREATE_FILE_MS = 40.0
SCAN_BYTE_MS = 20e-6

# Threads that share cores take longer than their CPU time. Beyond this factor they were waiting.
_MOST_CROWDED = 2.5


def measured_ms(run: Run, stage: Stage, *activities: Activity) -> float | None:
    """The task time that samples put to these activities. Without enough, a rule must estimate."""
    shares = activity_shares(run, stage.stage_id)
    if shares is None:
        return None
    return sum(shares[activity] for activity in activities) * (stage.task_time_ms or 0)


def busy_ms(stage: Stage) -> float:
    """The most task time that computing can account for. Spark counts no CPU for Python."""
    ran_ms = min(stage.task_time_ms or 0, stage.slot_time_ms or 0)
    if runs_python(stage) or not stage.cpu_ns:
        return ran_ms
    return min(ran_ms, _MOST_CROWDED * stage.cpu_ns / 1e6 + (stage.gc_ms or 0))


def task_time_ms(stage: Stage, cpu_ms: float, most: float) -> float:
    """So much computing at this stage's own pace, up to the share `most` of all that it did."""
    busy = busy_ms(stage)
    pace = 1 if runs_python(stage) or not stage.cpu_ns else max(busy * 1e6 / stage.cpu_ns, 1)
    return min(cpu_ms * pace, most * busy)
