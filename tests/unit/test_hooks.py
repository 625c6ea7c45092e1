"""Longpole's wrappers around PySpark's functions."""

import sys
from types import SimpleNamespace

from longpole.capture import builder_hook, sessions, stack_plugin
from longpole.capture.options import ENABLED


def test_hooks_that_are_installed_twice_act_once(monkeypatch):
    class Builder:
        _options = {ENABLED: "true"}  # noqa: RUF012

        def getOrCreate(self):
            return "session"

    class Context:
        _gateway = _jvm = "running"

        def _initialize_context(self, conf):
            return "context"

    calls = []
    pyspark = SimpleNamespace(__version__="3.5.1", SparkContext=Context)
    sql = SimpleNamespace(SparkSession=SimpleNamespace(Builder=Builder))
    monkeypatch.setitem(sys.modules, "pyspark", pyspark)
    monkeypatch.setitem(sys.modules, "pyspark.sql", sql)
    monkeypatch.setattr(sessions, "record", lambda session, _: calls.append(session))
    monkeypatch.setattr(stack_plugin, "_add", lambda _, conf: calls.append(conf))
    for _ in range(2):
        builder_hook.install()
        stack_plugin.install()
    assert (Builder().getOrCreate(), Context()._initialize_context("conf")) == (
        "session",
        "context",
    )
    assert calls == ["session", "conf"]
