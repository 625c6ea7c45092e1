"""The sampler that runs in Python workers, driven as a worker drives it."""

import json
import pickle
import socket
import subprocess
import sys

import pytest

from longpole.capture.python_functions import prefix
from tests.support.shell import script_file

SAME = ["same", ["same"]]  # The second is a reference to the first.
# From Python 3.14, no sample can be taken straight after a call with keywords.
LAST = "pos=0" if sys.version_info < (3, 14) else "0"
JOB = f"""import re, time
def descend(depth):
    if depth:
        descend(depth - 1)
    else:
        time.sleep(0.3)
def udf(secret="LEAK"):
    pattern = descend(30) or re.compile("(a+)+$")
    pattern.match("a" * 22 + secret.upper(), {LAST})
    time.sleep(0.1)
"""
# PySpark's part: a task's context, unpickling its command, and reading the accumulators.
WORKER = """
import json, pickle, sys, types, job
context = types.SimpleNamespace(stageId=lambda: 3, partitionId=lambda: 0, taskAttemptId=lambda: 7)
context.get = lambda: context
accumulators = types.SimpleNamespace(_accumulatorRegistry={})
sys.modules["pyspark"] = types.SimpleNamespace(TaskContext=context, accumulators=accumulators)
__name__ = "pyspark.worker"
assert pickle.loads(sys.stdin.buffer.read()) == ["same", ["same"]]
assert "longpole" not in sys.modules
job.udf()
print(json.dumps(accumulators._accumulatorRegistry[-5]._value))
"""


def test_it_names_lines_and_built_in_calls_and_never_a_value(tmp_path):
    job = script_file(tmp_path, JOB)
    command = prefix(-5, None, {}) + pickle.dumps(SAME, pickle.HIGHEST_PROTOCOL)
    printed = subprocess.check_output([sys.executable, "-c", WORKER], input=command, cwd=tmp_path)
    stage_id, cpu_ms, report = json.loads(printed)
    stacks = {sample["stack"].partition(";")[2] for sample in json.loads(report)["samples"]}
    assert stage_id == 3 and cpu_ms > 0
    assert f"udf ({job}:9);pattern.match" in stacks
    assert f"udf ({job}:8);descend ({job}:4);descend ({job}:6);time.sleep" in stacks
    assert b"LEAK" not in printed


def test_a_last_line_that_calls_nothing_keeps_its_time(tmp_path):
    job = """
        def blocked(user, users=[0] * 100_000):
            return user in users
        pyspark = {"__name__": "pyspark.worker", "f": blocked}
        exec("def udf(f=f):\\n for row in [(1,)] * 400: f(*row)", pyspark)
        udf = pyspark["udf"]
    """
    script, command = script_file(tmp_path, job), prefix(-5, None, {}) + pickle.dumps(SAME)
    printed = subprocess.check_output([sys.executable, "-c", WORKER], input=command, cwd=tmp_path)
    assert json.loads(json.loads(printed)[2])["samples"][0]["stack"].endswith(f"({script}:3)")


@pytest.mark.slow
def test_a_runaway_pattern_is_reported_while_it_keeps_the_interpreter(tmp_path):
    job = script_file(tmp_path, JOB.replace("22", "99"))
    with socket.create_server(("127.0.0.1", 0)) as inbox:
        inbox.settimeout(60)
        command = prefix(-5, (*inbox.getsockname(), b"token"), {})
        with subprocess.Popen(
            [sys.executable, "-c", WORKER], stdin=subprocess.PIPE, cwd=tmp_path
        ) as worker:
            try:
                worker.stdin.write(command + pickle.dumps(SAME))
                worker.stdin.close()
                with inbox.accept()[0] as connection, connection.makefile("rb") as sent:
                    assert sent.read(5) == b"token"
                    report = json.loads(sent.read(int.from_bytes(sent.read(4), "big")))
            finally:
                worker.kill()
    longest = report["samples"][0]
    assert longest["stack"].endswith(f"udf ({job}:9);pattern.match") and longest["time_ms"] > 2000


def test_a_worker_that_cannot_be_sampled_still_gets_its_function():
    script = "import pickle, sys\nsys.modules['pyspark'] = None\n"
    script += "print(pickle.loads(sys.stdin.buffer.read()))"
    command = prefix(-5, None, {}) + pickle.dumps("function")
    assert subprocess.check_output([sys.executable, "-c", script], input=command) == b"function\n"
