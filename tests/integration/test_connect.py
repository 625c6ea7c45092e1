"""Recording over Spark Connect."""

import json
import os
import subprocess
import sys

import pytest

import longpole
from tests.support import secret_job
from tests.support.connect import Server
from tests.support.needs import ROOT, need
from tests.support.shell import longpole_json, run_script, script_file
from tests.support.spark import (
    eventually,
    get_json,
    sparks_stages,
    stored_text,
)

pytestmark = pytest.mark.spark

# CI names a Python that has pyspark-client, and no JVM side at all.
THIN_PYTHON = os.environ.get("LONGPOLE_TEST_THIN_CLIENT")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    secrets = secret_job.SETTINGS | {"spark.internal.app_state": "LEAK40plain"}
    started = Server(tmp_path_factory.mktemp("connect"), *map("=".join, secrets.items()))
    yield started
    started.stop()


@pytest.mark.parametrize("thin", [False, True], ids=["full", "pyspark-client"])
def test_two_clients_each_get_their_own_jobs_exactly(server, tmp_path, thin):
    need(THIN_PYTHON or not thin, "LONGPOLE_TEST_THIN_CLIENT, a Python with pyspark-client")
    known = set(sparks_stages(server.api))
    queries = len(get_json(f"{server.api}/sql?length=1000"))
    first = """
        spark = builder.config(map=longpole.config(name="first")).getOrCreate()
        print("ready", flush=True)
        input()
        with longpole.run("block") as block:
            spark.range(0, 1000, 1, 3).selectExpr("id % 7 as k").groupBy("k").count().collect()
        assert len(block.report().to_dict()["stages"]) == 2
        spark.range(0, 10, 1, 2).collect()
        assert len(longpole.report().to_dict()["stages"]) == 3
        input()
        spark.stop()
    """
    second = """
        spark = builder.getOrCreate()
        longpole.attach(spark, name="second")
        spark.range(0, 10, 1, 5).collect()
    """
    command = [
        THIN_PYTHON if thin else sys.executable,
        script_file(tmp_path, server.client(first), "first.py"),
    ]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as one:
        assert one.stdout.readline() == "ready\n"
        print(file=one.stdin, flush=True)
        run_script(tmp_path, server.client(second))
        one.communicate("\n", timeout=120)
    assert one.returncode == 0

    reports = {name: longpole_json("report", name) for name in ("first", "second", "block")}
    counts = {n: [s["tasks_succeeded"] for s in r["stages"]] for n, r in reports.items()}
    assert counts == {"first": [3, 1, 2], "second": [5], "block": [3, 1]}
    assert all(report["complete"] for report in reports.values())
    theirs = {key: s for key, s in sparks_stages(server.api).items() if key not in known}
    ours = {
        (s["stage_id"], s["attempt"]): s for n in ("first", "second") for s in reports[n]["stages"]
    }
    assert {key: {name: ours[key][name] for name in theirs[key]} for key in ours} == theirs
    assert [len(reports[name]["queries"]) for name in ("first", "second")] == [2, 1]
    assert len(get_json(f"{server.api}/sql?length=1000")) == queries + 3
    assert server.listeners() == 0


def test_no_secret_leaves_the_server(server, tmp_path, history_dir):
    script = f"""
        sys.path.append({str(ROOT)!r})
        from longpole.capture.links import ConnectLink
        from tests.support import secret_job
        received, request = [], ConnectLink.request
        ConnectLink.request = lambda *args: received.append(request(*args)) or received[-1]
        spark = builder.config(map=longpole.config(name="careless")).getOrCreate()
        secret_job.run(spark, {str(tmp_path)!r})
        spark.stop()
        open("received", "w").write("".join(received))
    """
    run_script(tmp_path, server.client(script))
    text = (tmp_path / "received").read_text() + stored_text(history_dir)
    secret_job.assert_nothing_leaked_and_structure_kept(longpole.load("careless"), text)


def test_a_client_that_vanishes_leaves_no_listener(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LONGPOLE_CONNECT_LEASE_SECONDS", "3")
    script = """
        spark = builder.config(map=longpole.config()).getOrCreate()
        longpole.report()
        os._exit(0)
    """
    run_script(tmp_path, server.client(script))
    assert server.listeners() == 1
    eventually(lambda: server.listeners() == 0, 15)


def test_a_client_that_slept_is_recorded_and_sampled_again(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LONGPOLE_CONNECT_LEASE_SECONDS", "3")
    script = """
        import subprocess
        spark = builder.config(map=longpole.config(name="slept")).getOrCreate()
        longpole.report()
        subprocess.run(f"kill -STOP {os.getpid()}; sleep 5; kill -CONT {os.getpid()}", shell=True)
        longpole.report()
        spark.range(0, 2, 1, 2).selectExpr("reflect('java.lang.Thread', 'sleep', 1500L)").collect()
        spark.stop()
    """
    run_script(tmp_path, server.client(script))
    run = longpole.load("slept")
    assert "The server dropped the listener for a while." in run.info.problems
    assert run.stages[-1].stage_id in {sample.stage_id for sample in run.samples}


def test_where_the_jar_is_refused_the_job_goes_on_with_one_message(server, tmp_path):
    # A proxy that allows no artifacts, as managed platforms have.
    script = f"""
        import concurrent.futures, grpc
        upstream = grpc.insecure_channel("127.0.0.1:{server.port}")
        class Proxy(grpc.GenericRpcHandler):
            def service(self, call):
                def forward(requests, context):
                    if call.method.endswith("AddArtifacts"):
                        context.abort(grpc.StatusCode.PERMISSION_DENIED, "no jars here")
                    yield from upstream.stream_stream(call.method)(requests)
                return grpc.stream_stream_rpc_method_handler(forward)
        proxy = grpc.server(concurrent.futures.ThreadPoolExecutor(4), [Proxy()])
        port = proxy.add_insecure_port("127.0.0.1:0")
        proxy.start()
        builder = SparkSession.builder.remote(f"sc://127.0.0.1:{{port}}")
        spark = builder.config(map=longpole.config()).getOrCreate()
        longpole.attach(spark)
        with longpole.run("block"):
            print(json.dumps(spark.range(5).count()))
        spark.stop()
    """
    done = run_script(tmp_path, server.client(script))
    assert json.loads(done.stdout) == 5
    (message,) = [line for line in done.stderr.splitlines() if "Longpole" in line]
    assert "event log" in message
