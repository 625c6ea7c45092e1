"""Gives a Spark 3 cluster's executors the plugin that Spark 4's have no need of.

Spark sends it to them from the driver, as it does any jar of the application.
"""

from collections.abc import Callable
from typing import Any

from longpole.capture.options import ENABLED, Options, switched_off
from longpole.capture.patching import wrap_once
from longpole.capture.safety import harmless
from longpole.filesystems.jar import jar_path
from longpole.settings import PREFIX

_PLUGIN = "longpole.StackPlugin"
_CLUSTERS = ("yarn", "spark://", "k8s://", "local-cluster")


def install() -> None:
    import pyspark

    if pyspark.__version__.startswith("3.5"):
        wrap_once(pyspark.SparkContext, "_initialize_context", _adding_plugin)


def _adding_plugin(initialize: Callable[..., Any]) -> Callable[..., Any]:
    def add_and_initialize(context: Any, conf: Any) -> Any:
        with harmless("cannot sample this cluster's executors, and the job goes on"):
            _add(context._jvm, conf)
        return initialize(context, conf)

    return add_and_initialize


def _add(jvm: Any, conf: Any) -> None:
    profile = {PREFIX + "profile": conf.get(PREFIX + "profile", "")}
    wanted = conf.get(ENABLED, "") == "true" and Options().resolved(profile).profiles
    if not wanted or switched_off() or not conf.get("spark.master", "").startswith(_CLUSTERS):
        return
    if "longpole." in conf.get("spark.plugins", ""):
        return
    # The driver loads every plugin too. If it cannot, the settings stay as they were.
    loader = jvm.Thread.currentThread().getContextClassLoader()
    loader.addURL(jvm.java.net.URL(jar_path().as_uri()))
    loader.loadClass(_PLUGIN)
    for key, value in (("spark.jars", jar_path().as_uri()), ("spark.plugins", _PLUGIN)):
        conf.set(key, ",".join(filter(None, (conf.get(key, ""), value))))
