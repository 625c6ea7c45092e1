"""Puts a wrapper in the place of one of PySpark's functions."""

import functools
from collections.abc import Callable
from typing import Any


def wrap_once(owner: Any, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> None:
    original = getattr(owner, name)
    if not hasattr(original, "longpole"):
        wrapper = functools.wraps(original)(wrap(original))
        vars(wrapper)["longpole"] = True
        setattr(owner, name, wrapper)
