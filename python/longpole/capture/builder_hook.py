"""Arranges that a session built with Longpole's settings gets recorded."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from longpole.capture import block_context, sessions
from longpole.capture.options import ENABLED, Options
from longpole.capture.patching import wrap_once
from longpole.capture.safety import THREAD_PREFIX, harmless
from longpole.settings import PREFIX

_CONNECT_SETTINGS = ("spark.remote", "spark.api.mode")
_CONNECT_VARIABLES = ("SPARK_REMOTE", "SPARK_API_MODE", "SPARK_CONNECT_MODE_ENABLED")


def install() -> None:
    from pyspark.sql import SparkSession

    connect = sys.modules.get("pyspark.sql.connect.session")
    for session in (SparkSession, *([connect.SparkSession] if connect else [])):
        for name in ("getOrCreate", "create"):
            if hasattr(session.Builder, name):
                wrap_once(session.Builder, name, _recording)


def _recording(build: Callable[..., Any]) -> Callable[..., Any]:
    def build_and_record(builder: Any, *args: Any, **kwargs: Any) -> Any:
        config = dict(getattr(builder, "_options", {}))
        if str(config.get(ENABLED)).lower() != "true" and not block_context.open_blocks():
            return build(builder, *args, **kwargs)
        launches = _launches_jvm(config)
        with _preloading(launches):
            session = build(builder, *args, **kwargs)
        sessions.record(session, Options.from_builder(config))
        if launches:
            with harmless("could not keep its settings from a later session"):
                _clear_properties(session, config)
        return session

    return build_and_record


def _launches_jvm(config: Mapping[str, Any]) -> bool:
    context = getattr(sys.modules["pyspark"], "SparkContext", None)
    connects = any(key in config for key in _CONNECT_SETTINGS) or any(
        variable in os.environ for variable in _CONNECT_VARIABLES
    )
    return context is not None and context._gateway is None and not connects


@contextmanager
def _preloading(wanted: bool) -> Iterator[None]:
    """While PySpark waits for its JVM to start, Longpole's imports cost the job nothing."""

    def preload() -> None:
        with harmless("could not import its libraries"):
            sessions.preload()

    thread = threading.Thread(target=preload, name=f"{THREAD_PREFIX}imports", daemon=True)
    if wanted:
        thread.start()
    try:
        yield
    finally:
        if wanted:
            thread.join()


def _clear_properties(session: Any, config: Mapping[str, Any]) -> None:
    """A JVM keeps its first builder's settings as properties, and gives them to every context."""
    for key in config:
        if key.startswith(PREFIX):
            session._jvm.System.clearProperty(key)
