"""The commands, as a shell and a pull request see them."""

import json

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import longpole
from longpole.analysis.summary import TRIAL
from longpole.cli import longpole as cli
from tests.support import shell
from tests.support.histories import store, usual


def run(*arguments, status=0):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def as_json(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status))


def test_history_lists_runs_oldest_first():
    assert as_json("history") == []
    ids = store({}, {"name": "other", "end_ms": None}, {"slow": 2})
    listed = as_json("history")
    assert [(r["run_id"], r["name"], r["complete"]) for r in listed] == [
        (ids[0], "job", True),
        (ids[1], "other", False),
        (ids[2], "job", True),
    ]
    assert [r["baseline"]["wall_clock_ms"] for r in as_json("history", "job")] == [16_000, 32_000]
    assert as_json("history", "--limit", "1") == listed[-1:]
    assert ids[2] in run("history", "job")

    view = longpole.history()
    assert (len(view), [r.run_id for r in view], view.to_dict()) == (3, ids, listed)
    assert view.to_pandas()["wall_clock_ms"].tolist() == [16_000, 16_000, 32_000]
    assert longpole.history("none").to_arrow().schema == view.to_arrow().schema


def test_a_limit_shows_more_runs_than_the_usual_fifty():
    ids = store(*[{}] * 52)
    assert [run_id in run("history") for run_id in ids[1:3]] == [False, True]
    assert [run_id in run("history", "--limit", "51") for run_id in ids[:2]] == [False, True]


def test_a_names_history_has_trends_with_their_noise():
    ids = store(*usual(4), {"end_ms": None}, {"shuffle": 2}, {"shuffle": 2})
    wall_clock, _, shuffle, *_ = longpole.history("job").trends
    assert wall_clock.values == (16_000, 17_600, 15_200, 16_800, None, 16_000, 16_000)
    assert wall_clock.low < 15_200 < 17_600 < wall_clock.high < 24_000
    assert shuffle.shift.run_id == ids[5]


def test_check_exits_with_1_on_a_regression_or_a_broken_budget():
    store(*usual(4))
    assert as_json("check", "job")["verdict"] == "unchanged"
    assert "over the budget" in run("check", "job", "--max", "wall_clock=10s", status=1)
    store({"reshuffle": True})
    assert as_json("check", "job", status=1)["verdict"] == "regressed"
    assert as_json("compare", "job")["after"]["baseline"]["wall_clock_ms"] == 24_000


def test_every_command_gives_one_verdict_by_one_band():
    store(*usual(5), {"work": 1.5}, {"work": 2})
    check, history = longpole.check("job"), longpole.history("job")
    assert [row.verdict for row in history] == [None] * 3 + ["unchanged"] * 2 + ["regressed"] * 2
    assert history[-1].verdict_line == longpole.report("job").standing.line == check.line
    assert check.line in " ".join(run("history").split())
    wall_clock, trend = check.readings[0], history.trends[0]
    assert (trend.baseline, trend.low, trend.high) == (
        16_800 + 400,
        wall_clock.low,
        wall_clock.high,
    )
    pair = longpole.compare("job~3", "job")
    against = longpole.check("job", baseline="job~3")
    assert (pair.verdict, pair.readings) == (against.verdict, against.readings)
    (job,) = longpole.top().jobs
    assert (job.regressed, job.finding.cause, job.runs_affected) == (True, "regression", 2)
    assert job.total_recoverable_ms == (24_000 - 16_800) + (32_000 - 17_200)


def test_trials_are_kept_and_stay_out_of_every_verdict():
    ids = store(*usual(4))
    store(*[{"shuffle": 3, "hot": 9, "config": {TRIAL: "0123456789ab-1"}}] * 6)
    assert [row["trial"] for row in as_json("history")] == [False] * 4 + [True] * 6
    assert as_json("check", "job")["run_id"] == as_json("compare")["after"]["run_id"] == ids[-1]
    assert as_json("top")["jobs"] == []
    assert longpole.pin("job") == longpole.pin("job", remove=True) == ids[-1]
    store({"shuffle": 3})
    assert as_json("check", "job", status=1)["baseline_run_ids"] == ids
    assert longpole.check("job", baseline="job~1").baseline_run_ids == (ids[-1],)


@pytest.mark.parametrize("earlier", [0, 4])
@pytest.mark.parametrize("ending", [{"ended_by": "exception"}, {"end_ms": None}])
def test_a_run_that_did_not_reach_its_end_does_not_pass(earlier, ending):
    store(*usual(earlier), {"work": 0.3} | ending)
    assert "passed" not in run("check", "job", status=1)
    check = as_json("check", "job", "--max", "wall_clock=1h", status=1)
    assert (check["passed"], check["failed"]) == (False, "ended_by" in ending)
    assert (check["verdict"], check["budgets"][0]["status"]) == ("inconclusive", "unchecked")


def test_a_failed_run_is_marked_wherever_it_is_listed():
    *_, crashed = store(*usual(3), {"work": 0.3, "hot": 9, "ended_by": "exception"})
    assert [row["failed"] for row in as_json("history")] == [False, False, False, True]
    assert [crashed in line for line in run("history").splitlines() if "failed" in line] == [True]
    assert as_json("top")["jobs"][0]["failed"]
    assert "failed" in run("top")
    assert "job failed" in run("check", "job", "--markdown", status=1)
    for form in ((), ("--markdown",)):
        compared = run("compare", *form)
        assert "(failed)" in compared
        assert "faster" not in compared
    store({})
    assert crashed not in as_json("check", "job")["baseline_run_ids"]


@pytest.mark.parametrize("arguments", [("check", "typo"), ("prune", "--older-than", "30")])
def test_bad_use_is_one_line_and_status_2(arguments):
    done = shell.longpole(*arguments, "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert repr(arguments[-1]) in done.stderr


def test_keeping():
    first, second, third = store({}, {"hot": 9}, {"hot": 9})
    assert run("pin", first) == f"Pinned run {first}.\n"
    run("note", "job~1", "hot key")
    assert [r["note"] for r in as_json("history")] == [None, "hot key", None]
    assert run("prune", "--older-than", "30d", "--dry-run").startswith("Would delete the task rows")
    assert as_json("prune", "--older-than", "30d")["run_ids"] == [second, third]
    (job,) = as_json("top")["jobs"]
    assert (job["finding"]["cause"], job["runs"]) == ("data_skew", 3)
    assert as_json("top", "--since", "1d")["jobs"] == []
    assert as_json("delete", "job") == {"run_ids": [third]}


@pytest.mark.parametrize("command", ["check", "compare"])
def test_users_text_stays_text_in_markdown(command):
    text = "a|b <img src=x> [c](http://d) *e* _f_ `g` ~~h~~ &amp; @team\n# i"
    store(*usual(3), name=text)
    store({"reshuffle": True, "config": {"spark.a": text}}, name=text)
    markdown = run(command, text, "--markdown", status=int(command == "check"))
    parser = MarkdownIt
    blocks = parser("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} <= {"text", "strong_open", "strong_close"}
    shown = [token.content.replace("\u200b", "") for token in inline]
    assert f"Longpole: {' '.join(text.split())} regressed" == shown[0]
    assert " ".join(text.split()) in shown
    assert "@team" not in markdown
    assert "| shuffle written | " in markdown
