import dataclasses
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import astuple, replace

import longpole
from longpole.analysis import findings
from longpole.analysis.summary import summarize
from longpole.filesystems.locations import shown
from longpole.model.run import RECORD_TABLES
from longpole.model.tasks import Tasks
from longpole.store import format as stored
from longpole.store import index
from longpole.store.catalog import Catalog
from longpole.store.folder import Folder
from longpole.store.writer import RunWriter
from tests.support.histories import job_run, store, usual
from tests.support.runs import MB


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read."""
    names, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, name: names.append(name) or read(self, name))
    return names


@pytest.fixture
def indexed(monkeypatch, history_dir):
    """Six runs, in a history that counts as large enough for an index."""
    monkeypatch.setattr(index, "_WORTH_INDEXING", 3)
    ids = store(*usual(6))
    for file in history_dir.glob("runs/*"):
        os.utime(file, (1e9, 1e9))
    return ids


def write_row(catalog, row):
    catalog.folder.write(stored.run_file(row.run_id), stored.encode_row(row))


def rewrite(path, **columns):
    table = pq.read_table(path)
    for name, value in columns.items():
        table = table.drop_columns([name] if name in table.column_names else [])
        table = table if value is None else table.append_column(name, pa.array([value]))
    pq.write_table(table, path)


def test_a_summary_has_the_numbers_beyond_the_six():
    row = summarize(job_run(reshuffle=True, spill_mb=8, executors=2))
    assert (row.cpu_ms, row.cpu_share, row.p95_stage_ms) == (86_400, 0.9, 4000)
    assert (row.source_rows, row.source_bytes) == (1_000_000, 400 * MB)
    assert (row.shuffle_read_bytes, row.shuffle_partitions) == (160 * MB, 8)
    assert (row.executors, row.slots, row.executor_memory_bytes) == (2, 8, 4096 * MB)
    assert row.core_hours == pytest.approx(8 * 12 / 3600)
    assert row.operators == {"Exchange": 2, "HashAggregate": 1, "Scan": 1}


def test_the_summary_of_a_running_job_reads_no_tasks(monkeypatch):
    run = job_run()
    monkeypatch.delattr(Tasks, "__getitem__")
    assert summarize(run, diagnose=False).slots == 4


def test_a_failed_diagnosis_does_not_lose_the_run(monkeypatch):
    monkeypatch.setattr(findings, "diagnose", lambda *_: 1 / 0)
    store({})
    (row,) = Catalog().rows()
    assert (row.wall_clock_ms, row.diagnosed, row.recoverable_ms) == (16_000, False, None)


def test_cost_is_kept_at_the_prices_of_the_day_and_a_bad_price_loses_nothing(monkeypatch):
    store({"config": {"spark.longpole.price.core_hour": "900"}})
    monkeypatch.setenv("LONGPOLE_PRICE_CORE_HOUR", "cheap")
    store({})
    assert [row.cost for row in Catalog().rows()] == [pytest.approx(16), None]


def test_a_run_comes_back_as_it_was_saved():
    run, catalog = job_run(), Catalog()
    row = catalog.save(run)
    loaded = catalog.load(run.run_id)
    assert (catalog.row(run.run_id), loaded.info) == (row, run.info)
    assert all(list(getattr(loaded, t)) == list(getattr(run, t)) for t in RECORD_TABLES)
    assert loaded.to_arrow().equals(run.to_arrow())


def test_a_replaced_copy_leaves_no_files_behind(history_dir):
    run, catalog = job_run(), Catalog()
    catalog.save(run)
    shutil.copy(*history_dir.glob("tasks/*"), history_dir / f"tasks/{run.run_id}.1.parquet")
    catalog.save(dataclasses.replace(run, queries=[]))
    assert [len([*history_dir.glob(f"{table}/*")]) for table in ("tasks", "queries")] == [1, 0]


def test_the_index_spares_reading_unchanged_runs(indexed, reads):
    catalog = Catalog()
    assert [row.run_id for row in catalog.rows()] == indexed
    write_row(catalog, replace(catalog.row(indexed[0]), name="renamed"))
    catalog.folder.delete(stored.run_file(indexed[1]))
    reads.clear()
    assert [row.name for row in catalog.rows()] == ["renamed"] + ["job"] * 4
    assert [name for name in reads if name.startswith("runs/")] == [stored.run_file(indexed[0])]


def test_the_index_is_disposable(indexed, history_dir):
    def listing():
        return [astuple(row) for row in Catalog().rows()]

    rows = listing()
    (file,) = history_dir.glob("_index/*")
    whole = file.read_bytes()
    for damaged in (b"", whole[:100], whole.replace(b"job", b"jab")):
        file.write_bytes(damaged)
        assert listing() == rows
    shutil.rmtree(file.parent)
    file.parent.write_text("nothing can be written under this")
    assert listing() == rows


def test_deleting_a_run_leaves_the_others_in_the_index(indexed, history_dir, reads):
    Catalog().rows()
    longpole.delete(indexed[0])
    assert not any(indexed[0].encode() in file.read_bytes() for file in history_dir.glob("*/*"))
    reads.clear()
    assert [row.run_id for row in Catalog().rows()] == indexed[1:]
    assert not [name for name in reads if name.startswith("runs/")]


def test_judging_needs_no_tasks(reads):
    store(*usual(5))
    reads.clear()
    assert longpole.check("job").verdict == longpole.compare("job").verdict == "unchanged"
    assert not [name for name in reads if name.startswith("tasks/")]


def test_a_row_is_plain_parquet_with_nothing_hidden_in_it(history_dir):
    (run_id,) = store({})
    data = (history_dir / stored.run_file(run_id)).read_bytes()
    assert data.count(run_id.encode()) == 1


def test_writers_index_a_few_runs_at_a_time(indexed, reads):
    folder = Catalog().folder
    index.update_index(folder, most=4)
    reads.clear()
    assert len(Catalog().rows()) == 6
    assert sum(name.startswith("runs/") for name in reads) == 2


def test_a_column_of_the_wrong_type_costs_one_run(history_dir):
    bad, *good = store(*usual(3))
    file = history_dir / stored.run_file(bad)
    table = pq.read_table(file)
    pq.write_table(
        table.set_column(table.column_names.index("start_ms"), "start_ms", [["x"]]), file
    )
    listing = longpole.history()
    assert [run.run_id for run in listing] == good
    assert [bad in problem for problem in listing.problems] == [True]


def test_writers_and_readers_at_once(monkeypatch):
    monkeypatch.setattr(index, "_WORTH_INDEXING", 1)

    def drive(number):
        catalog = Catalog()
        for _ in range(2):
            saved = catalog.save(job_run(number))
            assert saved.run_id in [row.run_id for row in catalog.rows()]
        return catalog.problems

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(drive, range(6))) == {()}
    assert len(Catalog().rows()) == 6


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[:4] + bytes(2000) + data[2004:],
        lambda data: data[:-2008] + bytes(2000) + data[-8:],
    ],
    ids=["empty", "cut", "in its data", "in its footer"],
)
def test_one_damaged_run_hides_no_other(history_dir, damage):
    bad, *good = store(*usual(5))
    file = history_dir / stored.run_file(bad)
    file.write_bytes(damage(file.read_bytes()))
    listing = longpole.history()
    assert [run.run_id for run in listing] == good
    assert [bad in problem for problem in listing.problems] == [True]
    assert longpole.check("job").verdict == "unchanged"
    with pytest.raises(longpole.LongpoleError, match=f"cannot read runs/{bad}"):
        longpole.load(bad)
    store_again = Catalog().save(job_run(0))
    assert longpole.load(store_again.run_id).run_id == bad


def test_a_newer_format_gets_a_clear_message_and_is_not_overwritten(history_dir):
    by_tool, by_release, readable = store({"name": "a"}, {"name": "b"}, {})
    catalog = Catalog()
    write_row(catalog, replace(catalog.row(by_release), format_version=2))
    rewrite(history_dir / stored.run_file(by_tool), format_version=2, wall_clock_ms="changed")
    assert [row.run_id for row in catalog.rows()] == [readable]
    assert len(catalog.problems) == 2
    for call in (lambda: longpole.check("a"), lambda: catalog.load(by_release)):
        with pytest.raises(longpole.LongpoleError, match=r"format 2.*upgrade Longpole"):
            call()
    with pytest.raises(longpole.LongpoleError, match="upgrade"):
        catalog.save(job_run(0, name="a"))


def test_columns_may_be_missing_or_unknown_and_pruning_keeps_them(history_dir):
    (run_id,) = store({})
    file = history_dir / stored.run_file(run_id)
    rewrite(file, cpu_ms=None, skews=None, from_the_future=7)
    longpole.prune("1d")
    (row,) = Catalog().rows()
    assert (row.cpu_ms, row.skews, row.parts["tasks"]) == (None, (), 0)
    assert pq.read_table(file)["from_the_future"].to_pylist() == [7]


def test_notes_and_pins_outlive_rewrites_and_keep_no_secret(history_dir):
    run, catalog = job_run(note="first"), Catalog()
    catalog.save(run)
    longpole.pin("job")
    longpole.annotate("job", "used password=hunter2hunter2")
    writer = RunWriter()
    writer.take(run, summarize(run))
    writer.write(catalog.folder)
    catalog.save(run)
    (listed,) = longpole.history()
    assert listed.pinned
    assert listed.note.startswith("first; used password=")
    assert listed.note == longpole.load("job").info.note
    assert not any(b"hunter2" in file.read_bytes() for file in history_dir.glob("*/*"))


def test_names_are_never_paths(history_dir):
    name = "../../x/..\\y\0"
    store({"name": name})
    longpole.pin(name)
    assert Catalog().row("../runs/x") is Catalog().find("../../etc/passwd") is None
    assert {file.parent.parent for file in history_dir.parent.rglob("*.parquet")} == {history_dir}
    with pytest.raises(longpole.LongpoleError, match="not a run id"):
        Catalog().save(job_run(run_id="../x"))


def test_deleting_takes_all_of_a_run_and_nothing_else(history_dir):
    first, second, other = store({}, {}, {"name": "other"})
    longpole.annotate(second, "bad day")
    longpole.pin(first)
    with pytest.raises(longpole.LongpoleError, match="no run named 'typo'"):
        longpole.delete(second, "typo")
    with pytest.raises(longpole.LongpoleError, match="remove the pin first"):
        longpole.delete(first)
    assert longpole.delete("job") == [second]
    assert longpole.delete("job", all_runs=True) == [first]
    assert {file.name.partition(".")[0] for file in history_dir.glob("*/*")} == {other}


def test_pruning_keeps_all_but_old_tasks():
    pinned, *old = store(*usual(3), {"hot": 9})
    (recent,) = store({"name": "recent", "observed_ms": 2**42})
    longpole.pin(pinned)
    before = [longpole.check("job").to_dict(), longpole.compare("job").to_dict()]
    before += longpole.top().to_dict(), longpole.history().to_dict()
    assert longpole.prune("30d", dry_run=True) == longpole.prune("30d") != longpole.prune("30d")
    assert [len(longpole.load(run_id).tasks) for run_id in (pinned, *old, recent)] == [
        16,
        0,
        0,
        0,
        16,
    ]
    after = [longpole.check("job"), longpole.compare("job"), longpole.top(), longpole.history()]
    assert [view.to_dict() for view in after] == before


def test_files_are_private_unless_the_history_is_shared(history_dir, monkeypatch):
    def modes(root):
        return {stat.S_IMODE(path.stat().st_mode) for path in (root, *root.rglob("*"))}

    store({})
    assert modes(history_dir) == {0o700, 0o600}
    monkeypatch.setenv("LONGPOLE_SHARED", "true")
    previous = os.umask(0o007)
    try:
        store({}, history=history_dir / "team")
    finally:
        os.umask(previous)
    assert modes(history_dir / "team") == {0o770, 0o660}


@pytest.mark.parametrize(
    "uri",
    [
        "unknown://key:hunter2@bucket/a",
        "unknown://key:hun/ter2@bucket/a",
        "unknown://bucket/a?sig=ter2",
    ],
)
def test_credentials_in_a_uri_are_never_shown(uri):
    assert shown(uri) == "unknown://bucket/a"
    with pytest.raises(longpole.LongpoleError, match="unknown://bucket/a") as raised:
        Catalog(uri).rows()
    assert "ter2" not in str(raised.value)
