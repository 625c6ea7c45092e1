"""A real S3 server, SeaweedFS, on loopback. Import the `s3` fixture into a test module."""

import atexit
import itertools
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from pyarrow import fs

from tests.support.needs import need_program
from tests.support.spark import free_ports

KEY, SECRET = "test", "test-only"  # as tests/conftest.py puts them in the environment
_SERVICES = ("master", "volume", "filer", "s3")


class S3Server:
    def __init__(self, program):
        self._program = program
        # Not pytest's own folder, whose path is too long for a Unix socket.
        self._folder = tempfile.mkdtemp(prefix="weed")
        self._store = self._gateway = None
        self._prefixes = itertools.count()
        options = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
        self._ports = dict(zip(options, free_ports(len(options)), strict=True))
        self.endpoint = f"127.0.0.1:{self._ports['s3.port']}"
        self.filesystem = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            scheme="http",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            request_timeout=5,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def new_path(self):
        """An unused `bucket/prefix`, for `filesystem` and `uri`."""
        return f"bucket/test{next(self._prefixes)}"

    def uri(self, path, credentials=""):
        options = f"scheme=http&endpoint_override={self.endpoint}&region=us-east-1"
        return f"s3://{credentials}{path}?{options}"

    def start(self):
        """Returns once it takes writes. What it held before `stop` is still there."""
        ports = [f"-{option}={port}" for option, port in self._ports.items()]
        self._store = self._store or self._weed(
            "server",
            f"-dir={self._folder}",
            "-ip=127.0.0.1",
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=64",
            "-volume.minFreeSpace=0",
            "-filer",
            f"-filer.localSocket={self._folder}/filer.sock",
            *(port for port in ports if not port.startswith("-s3.")),
        )
        self._gateway = self._weed(
            "s3",
            f"-filer=127.0.0.1:{self._ports['filer.port']}.{self._ports['filer.port.grpc']}",
            "-port.iceberg=0",
            f"-localSocket={self._folder}/s3.sock",
            *(port.replace("-s3.", "-") for port in ports if port.startswith("-s3.")),
        )
        deadline = time.monotonic() + 60
        while True:
            try:
                self.filesystem.create_dir("bucket")
                # A new master takes one write, and then none until it is 15 s old.
                for _ in range(2):
                    with self.filesystem.open_output_stream("bucket/ready") as stream:
                        stream.write(b"ready")
                return
            except OSError:
                if time.monotonic() > deadline or self._gateway.poll() is not None:
                    raise
                time.sleep(0.1)

    def stop(self):
        """An outage in which connections are refused."""
        self._gateway.kill()
        self._gateway.wait()

    @contextmanager
    def frozen(self):
        """An outage in which connections are accepted, and never answered."""
        self._gateway.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._gateway.send_signal(signal.SIGCONT)

    def close(self):
        for process in filter(None, (self._gateway, self._store)):
            process.kill()
            process.wait()
        shutil.rmtree(self._folder)
        for service in _SERVICES:
            port = self._ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def _weed(self, command, *options):
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        arguments = [self._program, "-logtostderr", command, "-ip.bind=127.0.0.1", *options]
        with open(f"{self._folder}/weed.log", "ab") as log:
            return subprocess.Popen(arguments, cwd=self._folder, env=keys, stdout=log, stderr=log)


@cache
def _shared_server():
    server = S3Server(need_program("weed"))
    atexit.register(server.close)
    server.start()
    return server


@pytest.fixture
def s3():
    """One server for the whole test run, since it is slow to start. Leave it running."""
    return _shared_server()
