"""Sends the workers' sampler along with each of the user's Python functions.

It goes before the pickled function, as pickle instructions that run it and leave nothing behind.
The function itself is untouched, and is called just as it would have been.
"""

import functools
import marshal
import pickle
import re
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module, resources
from types import FunctionType
from typing import Any

from longpole.capture.patching import wrap_once
from longpole.capture.safety import harmless

PREFIXER = "_longpole_prefixer"  # on a SparkContext or a Connect client that is being sampled

_UNSAMPLED = "cannot sample Python workers here, and the job goes on"
_BOOT = """try:
 import marshal, sys, zlib
 name, code, arguments = marshal.loads(data)
 if name not in sys.modules:
  module = type(sys)(name)
  exec(marshal.loads(zlib.decompress(code)), vars(module))
  sys.modules[name] = module
 sys.modules[name].begin(*arguments)
except Exception:
 pass
"""
_RDD_METHOD = re.compile(r"RDD\.([a-z]\w*)\.<locals>")
_MOST_CLOSURES = 500

Transformations = dict[tuple[str, int], str]


sessions_in_use: "weakref.WeakSet[Any]" = weakref.WeakSet()


def note_sessions_in_use() -> None:
    """A Connect server compares functions by their bytes, so those must not change midway."""
    if connect := sys.modules.get("pyspark.sql.connect.session"):
        sessions = (connect.SparkSession.getActiveSession(), connect.SparkSession._default_session)
        sessions_in_use.update(filter(None, sessions))


@functools.cache
def _sampler() -> tuple[str, bytes]:
    """Compiled here, since PySpark requires the same Python version of its workers."""
    source = resources.files("longpole.capture").joinpath("in_worker.py").read_bytes()
    code = marshal.dumps(compile(source, "<longpole>", "exec", dont_inherit=True, optimize=2))
    return f"_longpole_sampler_{zlib.crc32(source)}", zlib.compress(code, 9)


def prefix(*arguments: Any) -> bytes:
    """Calls `in_worker.begin`. It has no memo entries, which would renumber the function's own."""

    def sized(opcode: bytes, data: bytes) -> bytes:
        return opcode + len(data).to_bytes(4, "little") + data

    # Later versions mark shared objects, so equal arguments would not always give equal bytes.
    data = marshal.dumps((*_sampler(), arguments), 2)
    names = sized(pickle.BINUNICODE, b"data") + sized(pickle.BINBYTES, data) + pickle.SETITEM
    call = sized(pickle.BINUNICODE, _BOOT.encode()) + pickle.EMPTY_DICT + names + pickle.TUPLE2
    return pickle.GLOBAL + b"builtins\nexec\n" + call + pickle.REDUCE + pickle.POP


def hook_classic() -> None:
    """Every RDD function, UDF and UDTF reaches the JVM through one of these."""
    rdd = sys.modules[import_module("pyspark").RDD.__module__]
    for module in (rdd, import_module("pyspark.sql.udf"), import_module("pyspark.sql.udtf")):
        wrap_once(module, "_wrap_function", _prefixing_function)


def hook_connect() -> None:
    expressions = import_module("pyspark.sql.connect.expressions")
    wrap_once(expressions.PythonUDF, "to_plan", _prefixing_plan)
    wrap_once(import_module("pyspark.sql.connect.plan").PythonUDTF, "to_plan", _prefixing_plan)


def _prefixing_function(original: Any) -> Callable[..., Any]:
    def wrap_function(sc: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        function = original(sc, func, *args, **kwargs)
        with harmless(_UNSAMPLED):
            if prefixer := getattr(sc, PREFIXER, None):
                return prefixer(function, transformations(func))
        return function

    return wrap_function


def _prefixing_plan(original: Any) -> Callable[..., Any]:
    def to_plan(self: Any, session: Any) -> Any:
        message = original(self, session)
        with harmless(_UNSAMPLED):
            if prefixer := getattr(session, PREFIXER, None):
                message.command = prefixer() + message.command
        return message

    return to_plan


def transformations(pipeline: object) -> Transformations:
    """The RDD method that each of the user's functions was given to, by its name and first line.

    PySpark fuses them into closures, and on a worker no frame is left that would tell.
    """
    found: Transformations = {}
    pending, seen = [(pipeline, "")], set[int]()
    while pending and len(seen) < _MOST_CLOSURES:
        function, method = pending.pop()
        if not isinstance(function, FunctionType) or id(function) in seen:
            continue
        seen.add(id(function))
        if str(function.__globals__.get("__name__")).startswith("pyspark."):
            named = _RDD_METHOD.match(function.__qualname__)
            pending += ((inner, named[1] if named else method) for inner in _closure(function))
        elif method:
            key = (function.__code__.co_name, function.__code__.co_firstlineno)
            found[key] = method if found.get(key, method) == method else f"{method}/{found[key]}"
    return found


def _closure(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable is not set yet.
            continue
