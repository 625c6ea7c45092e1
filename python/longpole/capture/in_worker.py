"""Samples one Python worker's task. This runs on executors, where Longpole is not installed.

It travels with each function, and may import only PySpark and the standard library. It reads
names and line numbers from code objects, and never a value.
"""

from __future__ import annotations

import _thread
import contextlib
import dis
import functools
import itertools
import json
import operator
import os
import random
import signal
import socket
import sys
import time
from types import CodeType, FunctionType
from typing import Any

Place = tuple[int, int]  # a code object's id, and an offset in it
Codes = dict[int, tuple[CodeType, str]]  # by id, each with its module's name
Address = tuple[str, int, bytes]

_FASTEST, _SLOWEST = 0.05, 1.0
_FULLY_SAMPLED_PARTITIONS = 50  # later ones are sampled less, so a wide stage sends little more
_SAMPLES_FOR_A_TASK = 200
_YOUNG_MS = 250
_POST_SECONDS, _POST_ENDED_SECONDS, _PATIENCE_SECONDS = 3.0, 0.1, 1.0
_MOST_FRAMES, _MOST_LIBRARY_FRAMES, _MOST_STACKS = 200, 4, 200
_MOST_REPORT_BYTES = 256 << 10  # that the driver's inbox takes
# A thread's stack and arena take up to 72 MiB of addresses, which count against this limit.
_LEAST_MEMORY_LIMIT_MB = 4096
_SLOW_SWITCH, _QUICK_SWITCH = 0.005, 0.00002
_CPU_BUDGET, _MOST_CREDIT, _MOST_DEBT = 0.005, 0.03, 0.1  # a share of a core, and seconds
_THINNING_PER_SECOND, _WAKES_FOR_A_SAMPLE = 100, 30
_STARVED_SECONDS, _GIVE_WAY_SECONDS = 3.0, 0.25
_CORES = os.cpu_count() or 1
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
# PySpark calls these itself. Any other installed package that it calls is the user's job.
_DATA_LIBRARIES = ("pandas", "numpy", "pyarrow", "pytz", "dateutil", "tzdata", "six", "google")
_CALLERS = ("pyspark.util", "pyspark.worker")
_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_BORROW")

_chance = random.Random()  # Drawing from the shared one would change a seeded function's results.
_wake = _thread.allocate_lock()
_started_in = 0
_task: _Task | None = None
_ended: list[dict[str, Any]] = []
_ended_posted_at = 0.0


class _Task:
    """To PySpark it is an accumulator, whose value is read when the task has succeeded."""

    def __init__(self, current: Any, inbox: Address | None, by_accumulator: bool) -> None:
        self.current, self.inbox, self.by_accumulator = current, inbox, by_accumulator
        self.context = context = current()
        self.stage_id, self.task_id = context.stageId(), context.taskAttemptId()
        self.thinning = max(context.partitionId() / _FULLY_SAMPLED_PARTITIONS, 1)
        self.thread = _thread.get_ident()
        self.began, self.cpu_began = time.monotonic(), time.process_time()
        self.transformations: dict[tuple[str, int], str] = {}
        self.seen: dict[tuple[tuple[Place, ...], int], tuple[int, float, float]] = {}
        self.post_every = _POST_SECONDS * min(self.thinning, 10)
        self.post_at = self.began + self.post_every
        self.codes: Codes = {}
        self.rounds = 0
        self.reported = _thread.allocate_lock()  # taken by whichever thread ends it

    @property
    def running(self) -> bool:
        return not self.reported.locked() and self.current() is self.context

    def interval(self) -> float:
        by_age = (time.monotonic() - self.began) / _SAMPLES_FOR_A_TASK
        return max(_FASTEST * self.thinning, by_age)

    def add(self, frames: list[tuple[CodeType, int, dict[str, Any]]], seconds: float) -> None:
        places: list[Place] = []
        for code, offset, names in frames:
            if code is not _give_way.__code__:
                if id(code) not in self.codes:
                    self.codes[id(code)] = (code, str(names.get("__name__")))
                places.append((id(code), offset))
        now = time.monotonic()
        ages = int((now - self.began) * 1000) // _YOUNG_MS
        key = (tuple(places), ages and _YOUNG_MS << ages.bit_length() - 1)
        count, total, _ = self.seen.get(key, (0, 0.0, now))
        self.seen[key] = (count + 1, total + seconds, now)

    def samples(self) -> list[dict[str, Any]]:
        """As rows of the samples table, with `seen_ms` counted back from now."""
        rows: dict[tuple[str, int], dict[str, Any]] = {}
        now = time.monotonic()
        for (places, age_ms), (count, seconds, at) in self.seen.copy().items():
            stack = _fold(places, self.codes, self.transformations)
            row = rows.setdefault(
                (stack, age_ms),
                {"stage_id": self.stage_id, "runtime": "python", "stack": stack, "age_ms": age_ms}
                | {"count": 0, "time_ms": 0, "seen_ms": -(1 << 40), "task_id": self.task_id},
            )
            row["count"] += count
            row["time_ms"] += round(seconds * 1000)
            row["seen_ms"] = max(row["seen_ms"], round((at - now) * 1000))
        return sorted(rows.values(), key=lambda row: -row["time_ms"])[:_MOST_STACKS]

    def end(self) -> tuple[int, int, list[dict[str, Any]]]:
        return self.stage_id, round((time.process_time() - self.cpu_began) * 1000), self.samples()

    @property
    def _value(self) -> tuple[int, int, str] | None:
        try:
            self.reported.acquire(blocking=False)
            stage_id, cpu_ms, samples = self.end()
            return stage_id, cpu_ms, json.dumps({"samples": samples}) if samples else ""
        except Exception:
            return None


class _Effort:
    """Keeps the sampler's own CPU time within a budget.

    It asks for the interpreter after Python's switch interval. At the usual 5 ms, a sample would
    land on the next read or write, so that is made short. But the sampler then wakes that often
    until a long call returns, so long calls lengthen it again. Over budget, it samples less.
    """

    def __init__(self) -> None:
        self._ours: float | None = _SLOW_SWITCH
        self.thinning, self._late = 1.0, 0.0
        self._spare_cpu, self._used = _MOST_CREDIT, (time.thread_time(), time.monotonic())
        self._set(_QUICK_SWITCH)

    def after_round(self, late: float) -> None:
        (cpu, at), self._used = self._used, (time.thread_time(), time.monotonic())
        self._spare_cpu += _CPU_BUDGET * (self._used[1] - at) - (self._used[0] - cpu)
        self._spare_cpu = min(max(self._spare_cpu, -_MOST_DEBT), _MOST_CREDIT)
        self._late += (late - self._late) / 10
        self.thinning = 1 + max(-self._spare_cpu, 0) * _THINNING_PER_SECOND
        if _thread._count() > 1:
            self.stop()
        self._set(min(max(self._late / _WAKES_FOR_A_SAMPLE, _QUICK_SWITCH), _SLOW_SWITCH))

    def stop(self) -> None:
        """For good, once the user's code has threads or processes, which it would slow."""
        self._set(_SLOW_SWITCH)
        self._ours = None

    def _set(self, seconds: float) -> None:
        untouched = self._ours and abs(sys.getswitchinterval() - self._ours) < 2e-6
        self._ours = seconds if untouched else None
        if untouched:
            sys.setswitchinterval(seconds)


def begin(accumulator_id: int | None, inbox: Address | None, transformations: Any) -> None:
    """Called as each of a task's functions is unpickled."""
    global _task, _started_in
    from pyspark import TaskContext, accumulators

    context = TaskContext.get()
    if context is None:
        return
    if _task is None or _task.context is not context or _task.reported.locked():
        _close(_task)
        _task = _Task(TaskContext.get, inbox, accumulator_id is not None)
        if accumulator_id is not None:
            accumulators._accumulatorRegistry[accumulator_id] = _task  # type: ignore[assignment]
        limit_mb = int(os.environ.get("PYSPARK_EXECUTOR_MEMORY_MB", "-1"))
        if _started_in != os.getpid() and not 0 < limit_mb < _LEAST_MEMORY_LIMIT_MB:
            _started_in = os.getpid()
            with contextlib.suppress(AttributeError, ValueError):  # Windows, or another thread.
                if signal.getsignal(signal.SIGVTALRM) is signal.SIG_DFL:
                    signal.signal(signal.SIGVTALRM, _give_way)
                    signal.siginterrupt(signal.SIGVTALRM, False)
            starting = _thread.allocate_lock()
            starting.acquire()
            _thread.start_new_thread(_watch, (starting,))
            starting.acquire(timeout=_FASTEST)  # The task's first call may keep the interpreter.
        if _wake.locked():
            _wake.release()
    _task.transformations.update(transformations)


def _close(task: _Task | None) -> None:
    """Spark Connect has no accumulators, so there a task's last report goes to the inbox too."""
    if task and not task.by_accumulator and task.reported.acquire(blocking=False):
        stage_id, cpu_ms, samples = task.end()
        use = {"stage_id": stage_id, "tasks": 1, "cpu_ms": cpu_ms}
        if len(_ended) < _MOST_STACKS:
            _ended.append({"samples": samples, "use": [use]})


def _watch(starting: Any) -> None:
    # Linux would add 50 µs to each of this thread's waits, and so to the quick switch.
    slack = f"/proc/{_thread.get_native_id()}/timerslack_ns"
    with contextlib.suppress(OSError), open(slack, "w") as setting:
        setting.write("1000")
    effort = _Effort()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=effort.stop)
    starting.release()
    try:
        while True:
            task = _task
            if task and task.running:
                try:
                    _follow(task, effort)
                finally:
                    _wake_if_starved(0)
            _close(task)
            if _ended and task and task.inbox:
                _post_ended(task.inbox)
            if task is _task:
                _wake.acquire()
    except BaseException:
        pass  # The task goes on unsampled. Python would print this to the executor's log.


def _wake_if_starved(cpu_seconds: float) -> None:
    """Each round puts this off, so a signal comes only while one call keeps the interpreter."""
    if hasattr(signal, "setitimer") and signal.getsignal(signal.SIGVTALRM) is _give_way:
        signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds, cpu_seconds)


def _give_way(*_: object) -> None:
    """A runaway regular expression runs signal handlers, and so can let one sample be taken."""
    if task := _task:
        rounds, until = task.rounds, time.monotonic() + _GIVE_WAY_SECONDS
        while task.rounds == rounds and time.monotonic() < until:
            time.sleep(0.002)


def _wait_and_look(seconds: float, thread: int) -> list[Any]:
    """Whether it was woken early, and then that thread's frames, innermost first.

    It is all built-ins, so that no bytecode runs between waking and looking. There the task could
    take the interpreter back, and move on to another line.
    """
    woken = map(_wake.acquire, [True], [seconds])
    threads = itertools.islice(iter(sys._current_frames, None), 1)
    innermost: Any = map(operator.methodcaller("get", thread), threads)
    steps = itertools.chain(innermost, itertools.repeat("f_back", _MOST_FRAMES))
    frames, again = itertools.tee(itertools.takewhile(bool, itertools.accumulate(steps, getattr)))
    read = operator.attrgetter("f_code", "f_lasti", "f_globals")
    seen: list[Any] = list(itertools.chain(woken, map(read, frames)))
    if seen[1:]:
        seen[1:1] = _just_returned(next(again), *seen[1])
    return seen


def _just_returned(frame: Any, code: CodeType, offset: int, names: dict[str, Any]) -> list[Any]:
    """The user's function, at its last line, if PySpark's frame has only just called it.

    Python lets a sample be taken only at a call or a loop's end. So the time of a closing
    `return key in long_list` is seen in the caller.
    """
    step = dis.opname[code.co_code[offset]]
    if names.get("__name__") not in _CALLERS or step not in ("CALL_FUNCTION_EX", "JUMP_BACKWARD"):
        return []
    functions = (each for each in list(frame.f_locals.values()) if type(each) is FunctionType)
    users = {f for f in functions if not str(f.__globals__.get("__name__")).startswith("pyspark")}
    if len(users) != 1:
        return []
    function = users.pop()
    start, _, _ = max(function.__code__.co_lines(), key=lambda span: (span[2] or 0, span[0]))
    return [(function.__code__, start, function.__globals__)]


def _follow(task: _Task, effort: _Effort) -> None:
    """A sample stands for its interval, and for however long a call then kept the interpreter."""
    wait, woke = _chance.random(), task.began
    while True:
        interval = min(task.interval() * effort.thinning, _SLOWEST)
        _wake_if_starved(_STARVED_SECONDS + 2 * interval * _CORES)
        due = woke + wait * interval
        woken = True
        while woken:
            woken, *frames = _wait_and_look(max(due - time.monotonic(), 0), task.thread)
            if not task.running or not frames:
                return
        woke = time.monotonic()
        late = max(woke - due, 0)
        task.add(frames, interval + late)
        effort.after_round(late)
        if task.inbox and time.monotonic() >= task.post_at:
            if _post(task.inbox, {"samples": task.samples()}):
                task.seen = {}
            else:
                task.post_every *= 2
            woke = time.monotonic()
            task.post_at = woke + task.post_every
        wait = _chance.uniform(0.5, 1.5)
        task.rounds += 1


def _post_ended(inbox: Address) -> None:
    """Short tasks share a report. An inbox that does not answer is left alone for a minute."""
    global _ended_posted_at
    soon = time.monotonic() < _ended_posted_at + _POST_ENDED_SECONDS
    if soon and _wake.acquire(timeout=_POST_ENDED_SECONDS):
        return
    reports = _ended[:]
    report = {key: [row for each in reports for row in each[key]] for key in ("samples", "use")}
    report["samples"] = report["samples"][:_MOST_STACKS]
    if time.monotonic() >= _ended_posted_at:
        _ended_posted_at = time.monotonic() + (0 if _post(inbox, report) else 60)
    del _ended[: len(reports)]


def _post(inbox: Address, report: dict[str, Any]) -> bool:
    host, port, token = inbox
    while len(data := json.dumps(report).encode()) > _MOST_REPORT_BYTES and report["samples"]:
        report["samples"] = report["samples"][: len(report["samples"]) // 2]  # the heaviest stacks
    try:
        with socket.create_connection((host, port), _PATIENCE_SECONDS) as connection:
            connection.sendall(token + len(data).to_bytes(4, "big") + data)
            if connection.recv(1) != b"\1":
                return False
            connection.sendall(b"\1")
            return True
    except OSError:
        return False


def _fold(
    places: tuple[Place, ...], codes: Codes, transformations: dict[tuple[str, int], str]
) -> str:
    """Outermost first. A library shows only its first few frames, and an import only its name."""
    frames: list[str] = []
    job_package, in_library, in_users = None, 0, False
    for code_id, offset in reversed(places):
        code, module = codes[code_id]
        file, package = code.co_filename, module.partition(".")[0]
        installed = "site-packages" in file or "dist-packages" in file
        standard = file.startswith(("<frozen", _STANDARD_LIBRARY)) and not installed
        if package == "pyspark" or (package == "__main__" and f"{os.sep}pyspark{os.sep}" in file):
            in_library, in_users = 0, False
            if package == "pyspark" and module != "pyspark.util":
                frames.append(f"{module}.{_qualified(code)}")
            continue
        if file == "<longpole>":
            return "import longpole"
        if file.startswith("<frozen importlib") or package == "runpy":
            continue
        if code.co_name == "<module>" and file != "<string>":
            return ";".join([*frames, f"import {module}"])
        if job_package is None and not standard and package not in _DATA_LIBRARIES:
            job_package = package
        generated = file == "<string>" and in_users  # a dataclass's methods, or an eval()
        if (package == job_package if installed else not standard) and not generated:
            if mark := transformations.get((code.co_name, code.co_firstlineno)):
                frames.append(f"pyspark.RDD.{mark}")
            lines = (line for start, end, line in code.co_lines() if start <= offset < end)
            line = next(lines, None) or code.co_firstlineno
            frame = f"{code.co_name} ({file}:{line})".replace(";", ",")
            # Recursion shows once.
            frames[frames.index(frame) if frame in frames else len(frames) :] = [frame]
            in_library, in_users = 0, True
            if (code_id, offset) == places[0] and (callee := _callee(code, offset)):
                frames.append(callee)
        elif (in_library := in_library + 1) <= _MOST_LIBRARY_FRAMES:
            frames.append(f"{module}.{_qualified(code)}")
    return ";".join(frames) or "pyspark.worker"


def _qualified(code: CodeType) -> str:
    return str(getattr(code, "co_qualname", code.co_name)).replace(".<locals>", "")


@functools.lru_cache(maxsize=1024)
def _callee(code: CodeType, offset: int) -> str | None:
    """What is being called here, since a built-in has no frame: the name before its arguments."""
    steps = list(itertools.takewhile(lambda s: s.offset <= offset, dis.get_instructions(code)))
    call = steps.pop() if steps else None
    if call is None or "CALL" not in call.opname or call.opname.endswith(("_EX", "_1", "_2")):
        return None
    if call.opname == "CALL" and steps and steps[-1].opname == "PRECALL":
        steps.pop()
    wanted = (call.arg or 0) + call.opname.endswith("_KW")
    while steps and (wanted > 0 or steps[-1].opname in ("PUSH_NULL", "KW_NAMES", "EXTENDED_ARG")):
        step = steps.pop()
        if step.opcode in dis.hasjrel or step.opcode in dis.hasjabs:
            return None
        wanted -= dis.stack_effect(step.opcode, step.arg) if wanted > 0 else 0
    names: list[str] = []
    # Only these instructions carry a name. A constant's would carry a value.
    while steps and steps[-1].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        names.insert(0, steps.pop().argval)
    if steps and steps[-1].opname in _VARIABLES:
        names.insert(0, steps[-1].argval)
    return ".".join(names[-2:]) if wanted == 0 and names else None
