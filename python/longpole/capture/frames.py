"""Finds the user's own line in a Python stack."""

import os
import sys
import sysconfig
from enum import Enum, auto
from functools import lru_cache
from types import FrameType
from typing import Any, NamedTuple

_SPARK_PACKAGES = ("pyspark", "py4j")
_HARNESS_PACKAGES = ("longpole", "IPython", "ipykernel", "tornado", "traitlets", "zmq", "asyncio")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Spot(NamedTuple):
    file: str
    line: int
    function: str
    call: str | None


class _Owner(Enum):
    SPARK = auto()
    HARNESS = auto()
    LIBRARY = auto()
    USER = auto()


@lru_cache(maxsize=4096)
def _owner(file: str, module: str) -> _Owner:
    package = module.partition(".")[0]
    installed = "site-packages" in file or "dist-packages" in file
    if module == "pyspark.sql.types":
        return _Owner.HARNESS  # Reading a Row is the work of whoever reads it.
    if package in _SPARK_PACKAGES:
        return _Owner.SPARK
    if (
        package in _HARNESS_PACKAGES
        or file.startswith("<frozen")
        or (file.startswith(_STANDARD_LIBRARY) and not installed)
    ):
        return _Owner.HARNESS
    is_entry_point = os.path.basename(os.path.dirname(file)) == "bin" and not file.endswith(".py")
    return _Owner.LIBRARY if installed or is_entry_point else _Owner.USER


def user_spot(frame: FrameType | None) -> Spot | None:
    """The innermost line of the user's; failing that, of a job that is itself installed."""
    call = installed = None
    while frame is not None:
        code = frame.f_code
        owner = _owner(code.co_filename, str(frame.f_globals.get("__name__")))
        if owner is _Owner.SPARK and not code.co_name.startswith(("wrap", "deco", "_api")):
            call = code.co_name
        elif call is None and frame.f_globals.get("__package__") == "longpole.api":
            call = "longpole"  # A report is not the user's own work.
        elif owner is _Owner.USER:
            return Spot(code.co_filename, frame.f_lineno or 0, code.co_name, call)
        elif owner is _Owner.LIBRARY and (installed is None or (call and not installed.call)):
            installed = Spot(code.co_filename, frame.f_lineno or 0, code.co_name, call)
        frame = frame.f_back
    # Between cells, a kernel's own libraries are all that is on the stack.
    return installed if installed and (installed.call or not ipython_shell()) else None


@lru_cache(maxsize=4096)
def shown_file(file: str) -> str:
    shell = ipython_shell()
    label = shell.compile.format_code_name(file) if shell else None
    return " ".join(label).replace("In[", "[") if label else file


def ipython_shell() -> Any:
    ipython = sys.modules.get("IPython")
    get_shell = getattr(ipython, "get_ipython", None)  # It has none while it is being imported.
    return get_shell() if get_shell else None
