"""Paths and URIs, as users and Hadoop write them."""

import pickle
import shutil
import stat
from pathlib import Path

import pytest
from pyarrow import fs

import longpole
from longpole.filesystems import driver_jvm, hadoop_client
from longpole.filesystems.locations import local_path, open_location, shown
from longpole.store.folder import Folder
from tests.support.histories import store
from tests.support.jvm import compiled_classes
from tests.support.shell import run_script


@pytest.fixture
def no_hadoop(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hadoop_client, "_program", lambda *_: None)
    monkeypatch.setattr(driver_jvm, "_latest", None)  # an earlier test's driver


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("dbfs:/x", "needs Java"),
        ("hdfs:/x", "needs Java"),
        ("s3:/x", "names no bucket"),
        (Path("gs://bucket/x"), "drops a slash"),
    ],
)
def test_one_slash_never_makes_a_folder_here(no_hadoop, tmp_path, location, cause):
    for call in (lambda: store({}, history=location), lambda: longpole.load(location)):
        with pytest.raises(longpole.LongpoleError, match=cause):
            call()
    assert not list(tmp_path.iterdir())


def test_a_password_after_one_slash_is_not_shown():
    assert shown("s3:/key:hunter2@bucket/x") == "s3:/bucket/x"


def test_a_port_and_an_at_sign_make_no_password():
    location = "hdfs://node:8020/user/jane@corp.example/history"
    assert shown(location) == Folder(location).hadoop_uri == location
    assert shown("s3://key:8020/hunter2@bucket/x") == "s3://bucket/x"


@pytest.mark.parametrize("uri", ["file:/a%20b", "file:///a%20b", "file://localhost/a b"])
def test_a_file_uri_is_decoded(uri):
    assert local_path(uri) == "/a b"


def test_a_percent_sign_that_is_in_the_name_stays(tmp_path):
    (folder := tmp_path / "a%20b").mkdir()
    assert local_path(f"file:{folder}") == local_path(str(folder)) == str(folder)


def test_a_hadoop_file_system_can_be_sent_to_an_executor():
    filesystem, path = open_location("hdfs://node:8020/a%20b/")
    assert pickle.loads(pickle.dumps(filesystem)).uri(path) == "hdfs://node:8020/a b"


def test_a_failed_write_leaves_no_file_on_hdfs(tmp_path, monkeypatch):
    site, runs = tmp_path / "conf", tmp_path / "remote" / "runs"
    site.mkdir()
    runs.mkdir(parents=True)
    for file in Path(compiled_classes()).glob("TinyQuota*"):
        shutil.copy(file, site)
    setting = "<name>fs.hdfs.impl</name><value>TinyQuota</value>"
    (site / "core-site.xml").write_text(
        f"<configuration><property>{setting}</property></configuration>"
    )
    monkeypatch.setenv("HADOOP_CONF_DIR", str(site))
    monkeypatch.setattr(driver_jvm, "_latest", None)
    monkeypatch.setattr(hadoop_client, "_clients", {})
    folder = Folder(f"hdfs:{runs.parent}")
    folder.write("runs/a", b"fits")
    with pytest.raises(OSError, match="over the quota"):
        folder.write("runs/a", b"does not fit")
    assert {file.name: file.read_bytes() for file in runs.iterdir()} == {"a": b"fits"}


def test_a_failed_write_leaves_no_file_where_arrow_renames(tmp_path):
    folder = Folder("abfs://container/history")
    folder._opened = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "history"
    (tmp_path / "history" / "runs" / "taken").mkdir(parents=True)
    folder.write("runs/free", b"row")
    with pytest.raises(OSError):
        folder.write("runs/taken", b"row")
    assert {file.name for file in tmp_path.glob("history/runs/*")} == {"free", "taken"}


def test_a_remote_history_can_be_read_while_python_exits(tmp_path):
    script = """
        import atexit
        from longpole.store.folder import Folder
        atexit.register(lambda: print(Folder("s3://bucket/x").for_each(abs, [-1, -2])))
    """
    assert run_script(tmp_path, script).stdout == "[1, 2]\n"


def test_a_history_that_is_open_to_all_takes_everyones_runs_and_shows_nobody_elses(history_dir):
    history_dir.mkdir()
    history_dir.chmod(0o777)
    store({})
    modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in history_dir.rglob("*")}
    assert modes == {(True, 0o1777), (False, 0o600)}
