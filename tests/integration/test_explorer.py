"""A report's page, by clicking."""

import dataclasses
import re
import subprocess
from contextlib import contextmanager
from itertools import pairwise

import pytest
from msgspec.structs import replace

import longpole
from longpole.model.samples import Sample
from longpole.render import packs
from tests.support.browser import chromium, go, layout_faults, need_modules, offline_page
from tests.support.needs import need_program, need_shared_logs
from tests.support.pages import CONTROLS, MARKUP, fill_history, long_run, planned_run, skewed_run
from tests.support.runs import T0


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def expect():
    need_modules("playwright")
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def opened(view, address="", **options):
        view.to_html(tmp_path / "page.html")
        with offline_page(browser, width=1300, **options) as page:
            page.goto((tmp_path / "page.html").as_uri() + address)
            yield page

    return opened


def shown(page, selector=""):
    return page.locator(f".lp-shown {selector}")


def test_mentions_lead_to_sheets_and_the_back_button_leads_back(opened, expect):
    with opened(longpole.report(skewed_run())) as page:
        mention = page.locator("#overview .lp-card a[href='#stage-1']").last
        mention.click()
        expect(page.locator("#stage-1")).to_contain_text("The 10 slowest of 16 tasks")
        expect(page.locator("#overview")).to_be_hidden()
        assert page.title().startswith("Stage 1:") and page.evaluate("scrollY") == 0

        shown(page, "a").filter(has_text="SortMergeJoin").first.click()
        expect(page.locator("#query-0-operator-0.lp-pointed")).to_be_in_viewport()
        shown(page, "svg a[href='#finding-1']").click()
        expect(page.locator("#finding-1")).to_contain_text("Next step")
        shown(page, "a[href='#executor-0']").first.click()
        expect(page.locator("#executor-0")).to_contain_text("host0")

        for _ in range(4):
            page.go_back()
        expect(mention).to_be_in_viewport()
        assert page.evaluate("scrollY") > 0


def test_tables_search_and_sort_all_their_rows(opened, expect):
    view = longpole.report(long_run(150))
    with opened(view, "#stages") as page:
        firsts = shown(page, "td:first-child")
        expect(firsts).to_have_count(100)
        expect(firsts.first).to_have_text("75")
        shown(page, "th button").filter(has_text="Max").click()
        shown(page, "th button").filter(has_text="Max").click()
        quickest = min(view.stages, key=lambda stage: stage.max_task_ms)
        expect(firsts.first).to_have_text(str(quickest.stage_id))
        shown(page, "button").filter(has_text="Show more").click()
        expect(firsts).to_have_count(150)

        shown(page, "input").fill("14")
        expect(firsts.first).to_have_text("14")
        shown(page, "input").fill("STEP 149")
        expect(firsts).to_have_text(["149"])
        shown(page, "td a").first.click()
        expect(page.locator("#stage-149")).to_be_visible()
        page.go_back()
        expect(firsts).to_have_text(["149"])


def test_the_timeline_zooms_to_single_stages(opened, expect):
    with opened(longpole.report(long_run(700))) as page:
        chart = page.locator(".lp-roomy").first
        bar = chart.locator("a[href='#stage-1'] rect:not(.queued):visible")
        assert bar.count() == 0 or bar.bounding_box()["width"] < 5
        box = chart.locator("> svg").bounding_box()
        page.mouse.move(box["x"] + 100, box["y"] + 10)
        page.mouse.down()
        page.mouse.move(box["x"] + 125, box["y"] + 10, steps=3)
        page.mouse.up()
        expect(chart.locator("text:visible", has_text="0:10")).to_have_count(1)
        width = bar.bounding_box()["width"]
        assert width > 50 and page.url.endswith(".html")
        chart.get_by_title("Zoom out").click()
        expect(chart.locator("text:visible", has_text="0:30")).to_have_count(1)
        assert bar.bounding_box()["width"] == pytest.approx(width / 2.5, abs=2)
        bar.click()
        expect(page.locator("#stage-1")).to_be_visible()


def test_a_stages_flame_graph_zooms_to_a_frame_that_is_clicked(opened, expect):
    stacks = {"main (job.py:1);parse (job.py:5)": 950, "main (job.py:1);rare (job.py:9);re.sub": 50}
    samples = [
        Sample(stage_id=1, runtime="python", stack=stack, count=count, time_ms=20 * count)
        for stack, count in stacks.items()
    ]
    run = dataclasses.replace(skewed_run(), samples=samples)
    with opened(longpole.report(run), "#stage-1") as page:
        graph = shown(page, ".lp-roomy")
        frame = graph.locator("rect:visible", has_text="rare (job.py:9)")
        narrow = frame.bounding_box()["width"]
        expect(graph.locator("text:visible", has_text="parse")).to_have_count(1)
        frame.click()
        expect(graph.locator("text:visible", has_text="rare (job.py:9)")).to_have_count(1)
        assert frame.bounding_box()["width"] > 15 * narrow
        graph.get_by_text("Reset").click()
        expect(graph.locator("text:visible", has_text="parse")).to_have_count(1)


@pytest.mark.slow
def test_a_plan_of_500_operators_is_drawn_whole_and_at_full_size(opened):
    with opened(longpole.report(planned_run(500))) as page:
        go(page, "query-0")
        boxes = shown(page, ".node").evaluate_all("all => all.map(n => n.getBoundingClientRect())")
        assert len(boxes) == 500 and min(box["width"] for box in boxes) >= 200
        boxes.sort(key=lambda box: (box["x"], box["y"]))
        pairs = pairwise(boxes)
        assert all(b["top"] > a["bottom"] or b["left"] > a["right"] for a, b in pairs)
        assert layout_faults(page.locator("#query-0"), may_scroll=True) == []


def test_users_text_stays_text_in_every_sheet(opened):
    text = f"</script><!--{MARKUP}{CONTROLS}\ud800"
    run = skewed_run(MARKUP, text)
    gone = {"host": text, "removed_ms": T0 + 27_000, "removed_reason": text}
    run = dataclasses.replace(run, executors=[replace(each, **gone) for each in run.executors])
    with opened(longpole.report(run)) as page:
        for address in ("stages", "queries", "jobs", "executors", "stage-1", "query-0", "job-1"):
            sheet = go(page, address)
            assert "</script><!--</svg><img src=x" in sheet.text_content(), address
            assert "\u202e" not in sheet.text_content() and not sheet.query_selector("img")
        page.evaluate("location.hash = '<img/src=x/onerror=window.injected=1>'")
        page.get_by_text("This page has nothing at").wait_for()
        assert page.evaluate("window.injected") is None


def test_without_script_the_report_is_there_and_an_address_gives_one_line(opened, expect):
    with opened(longpole.report(skewed_run()), "#stage-1", java_script_enabled=False) as page:
        for text in ("Where the wall clock went", "Next step", "2 stages, slowest first"):
            expect(page.get_by_text(text).first).to_be_visible()
        assert page.locator("svg:visible").count() >= 3 and page.locator("nav").is_hidden()
        expect(page.locator(".lp-sheet:visible")).to_have_text(re.compile(r"Stage 1: .*, 20.0 s"))


@pytest.mark.slow
def test_what_is_left_out_is_said_and_keeps_its_row(opened, expect, monkeypatch):
    monkeypatch.setattr(packs, "_MOST_BYTES", 1)
    view = longpole.report(long_run(150))
    quickest = min(view.stages, key=lambda stage: stage.elapsed_ms).stage_id
    with opened(view, f"#stage-{quickest}") as page:
        expect(page.locator(f"#stage-{quickest} tbody")).to_contain_text(f"step {quickest}")
        assert re.search(r"leaves out .* \d+ stages.* --stage N", page.inner_text(".lp-left-out"))
        assert "Per task" in go(page, "stage-75").inner_text()


def test_a_point_in_the_history_says_which_run_it_is(opened, expect):
    runs = fill_history(runs=5)
    with opened(longpole.history("orders")) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        latest = page.locator(".lp-narrow :is(.point, .hot)").last
        expect(latest).to_be_in_viewport(ratio=1)
        latest.click()
        expect(page.get_by_role("status")).to_contain_text(f"Run {runs[-1].run_id}: 27.0 s")


@pytest.mark.slow
@pytest.mark.parametrize("script", [True, False])
def test_paper_has_what_is_folded_away(opened, tmp_path, script):
    to_text = need_program("pdftotext")
    with opened(longpole.report(long_run(20)), java_script_enabled=script) as page:
        assert page.locator("details[open]").count() == 0
        page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.check_output([to_text, "-layout", tmp_path / "page.pdf", "-"], text=True)
    assert all(re.search(rf"step {n}\b", text) for n in range(20))


@pytest.mark.slow
def test_every_stage_of_a_long_real_log_opens(opened):
    view = longpole.report(need_shared_logs() / "synccomputingcode-spark_log_parser/emr.zip")
    assert len(view.to_html()) < 3_000_000
    with opened(view) as page:
        ids = set(page.evaluate("[...document.querySelectorAll('.lp-sheet')].map(s => s.id)"))
        assert {f"stage-{stage.stage_id}" for stage in view.stages} <= ids
        assert page.inner_text(".lp-left-out") == ""
        for stage in view.stages[::100]:
            assert "Run time" in go(page, f"stage-{stage.stage_id}").inner_text()


@pytest.mark.slow
@pytest.mark.endurance
def test_20000_stages_stay_under_10_mb():
    html = longpole.report(long_run(20_000)).to_html()
    assert len(html) < 10_000_000 and "leaves out the detail of the shortest 18,000 stages" in html
