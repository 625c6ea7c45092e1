"""The forms that the public logs lack, as Spark writes them and its History Server serves them."""

import shutil
import subprocess
import sys

import pytest

import longpole
from longpole import LongpoleError
from tests.support.logs import contents
from tests.support.needs import ROOT
from tests.support.spark import assert_same_stages, history_server

pytestmark = pytest.mark.spark
CODECS = ("plain", "zstd", "lz4", "snappy", "lzf")
SERVED = (*CODECS, "rolling", "retry")


def only_file(folder):
    (path,) = folder.glob("[!.]*")
    return path


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    root = tmp_path_factory.mktemp("forms")
    command = [sys.executable, ROOT / "tests" / "support" / "record_forms.py", root]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-6000:]
    return root


@pytest.fixture(scope="module")
def server(forms):
    logs = forms / "served"
    for form in SERVED:
        shutil.copytree(forms / form, logs, dirs_exist_ok=True)
    with history_server(logs, len(SERVED)) as url:
        yield url


@pytest.mark.parametrize("form", SERVED)
def test_each_form_matches_the_history_server(forms, server, form):
    run = longpole.load(forms / form)
    assert run.complete and run.name == form
    report = longpole.report(run).to_dict()
    assert_same_stages(report, f"{server}/api/v1/applications/{run.info.app_id}")


@pytest.mark.parametrize("form", ["lz4", "rolling"])
def test_an_applications_url_gives_the_same_run(forms, server, form):
    run = longpole.load(forms / form)
    assert contents(longpole.load(f"{server}/history/{run.info.app_id}/jobs/")) == contents(run)


def test_an_unknown_application_is_refused(server):
    with pytest.raises(LongpoleError, match="answers 404"):
        longpole.load(f"{server}/history/app-0")


def test_a_retried_stage_keeps_its_attempts_apart(forms):
    stages = longpole.load(forms / "retry").stages
    failed, retried = (stage for stage in stages if stage.stage_id == stages[-1].stage_id)
    assert (failed.attempt, failed.status, failed.tasks_succeeded) == (0, "failed", 0)
    assert (retried.attempt, retried.status, retried.tasks_succeeded) == (1, "succeeded", 3)


@pytest.mark.parametrize("codec", CODECS)
def test_a_log_in_progress_is_replaced_by_the_finished_one(forms, codec):
    assert only_file(forms / f"{codec}-inprogress").suffix == ".inprogress"
    (early,) = longpole.import_logs(forms / f"{codec}-inprogress")
    (late,) = longpole.import_logs(forms / codec)
    assert not early.complete and "no application end" in early.problems[-1]
    assert (late.status, late.run_id, late.complete) == ("replaced", early.run_id, True)


@pytest.mark.parametrize("codec", CODECS)
def test_a_log_cut_inside_a_block_gives_what_precedes(forms, tmp_path, codec):
    whole = only_file(forms / codec).read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-50])
    run = longpole.load(tmp_path / "cut")
    assert "stops in the middle" in run.info.problems[0]
    assert run.run_id == longpole.load(forms / codec).run_id and run.stages


def test_a_compacted_log_gives_the_jobs_that_are_left(forms):
    whole, compacted = longpole.load(forms / "rolling"), longpole.load(forms / "compact")
    assert "compacted" in compacted.info.problems[0]
    assert 0 < len(compacted.jobs) < len(whole.jobs)
    assert compacted.stages[-1] == whole.stages[-1]


def test_a_missing_rolling_part_is_named(forms, tmp_path):
    folder = shutil.copytree(only_file(forms / "rolling"), tmp_path / "copy")
    next(folder.glob("events_2_*")).unlink()
    assert longpole.load(folder).info.problems[0] == "Part 2 of the log is missing."


def test_excluded_events_are_missed(forms):
    run = longpole.load(forms / "excluded")
    if tuple(map(int, run.info.spark_version.split(".")[:2])) < (4, 1):
        pytest.skip("Spark 4.1 added spark.eventLog.excludedPatterns")
    assert "excludedPatterns" in run.info.problems[0] and run.info.lost_events == 7
