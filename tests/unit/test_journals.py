"""What readers make of a journal, beside whatever the driver's Python has stored."""

import json
import time
from dataclasses import replace as replace_run

import pytest
from msgspec import to_builtins
from msgspec.structs import replace

import longpole
from longpole.cli import watch
from longpole.ingest import journals, outbox
from longpole.model.records import Location
from longpole.model.samples import Sample
from longpole.store.catalog import Catalog
from tests.support.logs import application, write

PYTHON = {"name": "mine", "python_version": "3.12.0"}
OPENING, JOB = 4, 10  # events


def events_until(seconds_ago, jobs=3):
    """An application that has not ended, whose last job began a second before then."""
    start_ms = int((time.time() - seconds_ago) * 1000) - 1000 * (jobs + 1)
    return application(jobs=jobs, start_ms=start_ms)[:-1]


def journal(folder, events, driver=PYTHON, exit=None, parts=1):
    start = events[2]
    now = max(e.get("Completion Time", start["Timestamp"]) for e in events) + 700
    ending = [{"Event": "SparkListenerApplicationEnd", "Timestamp": now}] * bool(exit)
    status = {"Event": "LongpoleStatus", "More": False, "Timestamp": now, "Lost Events": 0}
    last = {"Event": "LongpoleJournal", "Timestamp": now, "Exit": exit, "App ID": start["App ID"]}
    last |= {"App Start": start["Timestamp"], "Driver": driver and json.dumps(driver)}
    pieces = [[item] for item in events[: parts - 1]] + [
        [*events[parts - 1 :], *ending, status, last]
    ]
    first = folder / "journals" / f"{start['App ID']}.longpole"
    for number, piece in enumerate(pieces):
        write(first.with_name(f"{first.name}.{number}") if number else first, piece)
    return first


def saved_by_python(tmp_path, events, samples=(), **facts):
    run = longpole.load(write(tmp_path / "log", events))
    info = replace(run.info, **{"source": "live", "problems": ()} | PYTHON | facts)
    place = Location(start_ms=info.start_ms, end_ms=info.observed_ms, thread=0, file="a", line=1)
    Catalog().save(replace_run(run, info=info, locations=[place], samples=samples))


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*")}


def test_while_python_may_still_write_readers_see_the_journal_and_write_nothing(
    tmp_path, history_dir
):
    events = events_until(20)
    saved_by_python(tmp_path, events[: OPENING + JOB])
    journal(history_dir, events, parts=12)
    before = files_in(history_dir)
    run = longpole.load("mine")
    assert (len(run.jobs), len(run.locations), run.complete) == (3, 1, False)
    assert [listed.baseline.task_time_ms for listed in longpole.history()] == [1800]
    assert files_in(history_dir) == before


def test_a_long_silent_journal_is_stored_and_may_still_go_on(tmp_path, history_dir):
    events = events_until(3600)
    saved_by_python(tmp_path, events[: OPENING + JOB])
    journal(history_dir, events[:-JOB])
    (listed,) = longpole.history()
    assert len(Catalog().load(listed.run_id).jobs) == 2
    journal(history_dir, events, exit="signal")
    assert len(longpole.load("mine").jobs) == 3
    assert not list(history_dir.glob("journals/*"))


@pytest.mark.parametrize(
    ("exit", "cut", "complete", "failed"),
    [
        ("signal", 0, True, True),
        ("signal", 3, False, True),
        ("death", 0, False, False),
        ("death", 3, False, True),
        ("stop", 0, True, False),
    ],
)
def test_how_the_jvm_exited_decides_the_status(history_dir, exit, cut, complete, failed):
    events = events_until(1)
    journal(history_dir, events[: len(events) - cut], exit=exit)
    longpole.history()
    (row,) = Catalog().rows()
    assert (row.name, row.complete, row.failed) == ("mine", complete, failed)


def test_a_run_that_python_finished_stays_and_its_journal_goes(tmp_path, history_dir):
    events = events_until(1)
    saved_by_python(tmp_path, events, end_ms=events[-1]["Completion Time"])
    journal(history_dir, events)
    assert longpole.load("mine").info.source == "live"
    assert not list(history_dir.glob("journals/*"))


def test_samples_come_from_both_the_journal_and_python(tmp_path, history_dir):
    def sample(runtime, count):
        return Sample(stage_id=0, runtime=runtime, stack="f", count=count, time_ms=9, seen_ms=1)

    events = events_until(1)
    saved_by_python(tmp_path, events[:-JOB], [sample("jvm", 2), sample("python", 3)])
    later = {"Event": "LongpoleSamples", "Samples": [to_builtins(sample("jvm", 5))]}
    journal(history_dir, [*events, later], exit="signal")
    assert {s.runtime: s.count for s in longpole.load("mine").samples} == {"jvm": 5, "python": 3}


def test_watch_follows_a_journal_to_its_end(history_dir, monkeypatch):
    monkeypatch.setattr(watch, "_POLL_SECONDS", 0)
    events = events_until(1)
    journal(history_dir, events[:-JOB])
    pictures = watch._pictures(None, longpole.load("mine").run_id)
    assert len(next(pictures).jobs) == 2
    journal(history_dir, events, exit="signal")
    assert [(len(run.jobs), run.complete) for run in pictures] == [(3, True)]


def test_scrubbing_passes_over_a_run_that_is_only_in_a_journal(history_dir):
    journal(history_dir, events_until(1))
    longpole.scrub()
    assert len(longpole.load("mine").jobs) == 3


def test_a_deleted_run_does_not_come_back(history_dir):
    journal(history_dir, events_until(20), parts=3)
    assert len(longpole.delete("mine")) == 1
    assert len(longpole.history()) == 0


def test_a_lost_part_is_said_and_a_path_reads_all_the_parts(history_dir):
    first = journal(history_dir, events_until(1), exit="stop", parts=12)
    run = longpole.load(first)
    assert (len(run.tasks), run.complete) == (9, True)
    first.with_name(f"{first.name}.7").unlink()
    assert longpole.load(first).info.problems == ("The journal lacks a part.",)


def test_a_listing_reads_only_so_much_of_running_applications(tmp_path, history_dir, monkeypatch):
    monkeypatch.setattr(journals, "_MOST_RUNNING_BYTES", 0)
    for seconds_ago, jobs in ((0, 1), (20, 9)):
        events = events_until(seconds_ago, jobs=9)
        saved_by_python(tmp_path, events[: OPENING + JOB], name=f"{jobs}")
        journal(history_dir, events, PYTHON | {"name": f"{jobs}"})
        assert len(longpole.load(f"{jobs}").jobs) == jobs


def test_an_older_releases_journal_and_its_marks(history_dir):
    status = {"Event": "LongpoleStatus", "More": False, "Timestamp": 1, "Lost Events": 0}
    write(history_dir / "journals" / "app-1-5.longpole", [*application(), status])
    write(history_dir / "journals" / "app-1-5.longpole.80.read", b"")
    assert [(run.name, run.complete) for run in longpole.history()] == [("etl", True)]
    assert not list(history_dir.glob("journals/*"))


def test_a_damaged_journal_hides_no_run(history_dir):
    journal(history_dir, events_until(1), exit="stop")
    write(history_dir / "journals" / "bad.longpole", b'{"Event":"LongpoleJournal","Time')
    listing = longpole.history()
    assert len(listing) == 1
    assert ["bad.longpole" in problem for problem in listing.problems] == [True]


def test_a_journal_in_the_outbox_reaches_its_history(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "user_data_folder", lambda: str(tmp_path / "data"))
    catalog = Catalog()
    waiting = outbox.folder(catalog.folder)
    first = journal(tmp_path / waiting.root, events_until(1), exit="signal")
    assert journals.adopt_journals(catalog, waiting) == []
    assert [row.name for row in Catalog().rows()] == ["mine"] and not first.exists()
