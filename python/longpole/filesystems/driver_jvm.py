"""Longpole's classes in the JVM of a PySpark driver."""

import os
import sys
from functools import cached_property
from typing import Any

from longpole.filesystems.jar import jar_path

_MARK = "_longpole_jvm"

_latest: "DriverJvm | None" = None
_inherited: Any = None


class DriverJvm:
    """It outlives the context's `stop()`, as the JVM does."""

    def __init__(self, context: Any) -> None:
        self.spark = context._jsc.sc()
        self.gateway = context._gateway
        self._loader = self._class_loader()

    def _class_loader(self) -> Any:
        """A loader of our own leaves the application's jars and class path as they are."""
        gateway = self.gateway
        if "_longpole_loader" not in vars(gateway):
            from py4j.java_gateway import JavaClass

            # Naming a class in full spares py4j a look-up for each part of its package.
            url = JavaClass("java.net.URL", gateway._gateway_client)
            loader = JavaClass("java.net.URLClassLoader", gateway._gateway_client)
            urls = gateway.new_array(url, 1)
            urls[0] = url(jar_path().as_uri())
            gateway._longpole_loader = loader(urls, self.spark.getClass().getClassLoader())
        return gateway._longpole_loader

    def call(self, owner: str, method: str) -> Any:
        """Calls a static method with the context. py4j itself looks only on the class path."""
        types, arguments = self._signature
        found = self._loader.loadClass(f"longpole.{owner}").getMethod(method, types)
        return found.invoke(None, arguments)

    @cached_property
    def _signature(self) -> tuple[Any, Any]:
        types = self.gateway.new_array(self.gateway.jvm.Class, 1)
        types[0] = self._loader.loadClass("org.apache.spark.SparkContext")
        arguments = self.gateway.new_array(self.gateway.jvm.Object, 1)
        arguments[0] = self.spark
        return types, arguments

    @cached_property
    def _files(self) -> Any:
        return self.call("HistoryPlace", "files")

    def ask_hadoop(self, request: str) -> str:
        from py4j.protocol import Py4JError

        try:
            return str(self._files.apply(request))
        except Py4JError as error:
            raise OSError("the driver's JVM has gone") from error


def jvm_of(context: Any) -> DriverJvm:
    global _latest
    if _MARK not in vars(context):
        vars(context)[_MARK] = DriverJvm(context)
    _latest = jvm = vars(context)[_MARK]
    return jvm  # type: ignore[no-any-return]


def current_jvm() -> DriverJvm | None:
    """That of the running context, or else of the last. None outside a driver."""
    context = active_context()
    if context is None or context is _inherited or context._jsc is None:
        return _latest
    return jvm_of(context)


def is_connect(spark: Any) -> bool:
    """Such a session has no JVM of its own."""
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


def active_context() -> Any:
    kind = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    return kind._active_spark_context if kind else None


def _after_fork() -> None:
    """A child that spoke on its parent's connections would garble them."""
    global _latest, _inherited
    _latest, _inherited = None, active_context()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
