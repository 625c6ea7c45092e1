"""Every speed benchmark, each in a process and a history of its own.

python -m benchmarks [NAME...]
"""

import os
import subprocess
import sys
import tempfile

from tests.support.needs import ROOT


def call(module, function):
    return ["-c", f"from benchmarks.{module} import {function}; {function}()"]


def script(module, *arguments):
    return ["-m", f"benchmarks.{module}", *arguments]


BENCHMARKS = {
    "listener": call("capture_speed", "listener"),
    "default-heap": call("capture_speed", "listener_on_default_heap"),
    "huge-stages": call("capture_speed", "huge_stages"),
    "tiny-jobs": call("capture_speed", "tiny_jobs"),
    "sustained": call("capture_speed", "sustained"),
    "busy-python": call("capture_speed", "busy_python"),
    "idle-python": call("capture_speed", "idle_python"),
    "long-lived": call("capture_speed", "long_lived"),
    "tpch": script("overhead", "tpch"),
    "tiny-tasks": script("overhead", "tiny_tasks"),
    "python-udf": script("overhead", "python_udf"),
    "start": call("overhead", "start_and_stop"),
    "udf-profiler": call("overhead", "udf_profiler"),
    "connect": call("connect_speed", "connect"),
    "logs": script("eventlog_speed"),
    "large-plans": script("large_plans"),
    "history-server": script("history_server_speed"),
    "analysis": script("analysis_speed"),
    "wide-cluster": script("wide_cluster"),
    "history": script("history_speed", "{scratch}"),
    "html": script("html_speed"),
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark named {min(unknown)}; there are {', '.join(BENCHMARKS)}")
    failed = []
    for name in names or BENCHMARKS:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            environment = os.environ | {
                "LONGPOLE_HISTORY": f"{scratch}/history",
                "SPARK_LOCAL_IP": "127.0.0.1",
            }
            arguments = (argument.replace("{scratch}", scratch) for argument in BENCHMARKS[name])
            if subprocess.call([sys.executable, *arguments], cwd=ROOT, env=environment):
                failed.append(name)
    return f"\nmissed a target, or failed: {', '.join(failed)}" if failed else 0


sys.exit(main(sys.argv[1:]))
