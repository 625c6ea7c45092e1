"""Notebooks in a real kernel, and in JupyterLab in a real browser."""

import json
import re
import subprocess
import sys
import textwrap
import time

import pytest

from tests.support.browser import (
    brightness,
    chromium,
    jupyterlab,
    lab_command,
    layout_faults,
    need_modules,
    offline_page,
)
from tests.support.needs import ROOT
from tests.support.pages import MARKUP
from tests.support.spark import SESSION

pytestmark = pytest.mark.spark

TUTORIAL = ROOT / "examples" / "tutorial.ipynb"
WAIT_MS = 90_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_modules("nbclient", "nbconvert", "ipykernel")
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
def tutorial(folder):
    """As run by someone else, so JupyterLab will not trust it."""
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(TUTORIAL, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    with pytest.MonkeyPatch.context() as environment:
        environment.delenv("JAVA_TOOL_OPTIONS")  # Its jobs are long enough to gain by compiling.
        NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    nbformat.write(notebook, folder / "tutorial.ipynb")
    return notebook


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def url_of(folder):
    with jupyterlab(folder) as url_of:
        yield url_of


def output_of(notebook, source):
    (cell,) = (c for c in notebook.cells if c.cell_type == "code" and source in c.source)
    (data,) = (output.data for output in cell.outputs if "data" in output)
    return data


def shown_by(notebook, source):
    return " ".join(output_of(notebook, source)["text/plain"].split())


def test_the_tutorial_finds_the_skew_and_shows_that_it_is_gone(tutorial):
    slow = shown_by(tutorial, "longpole.report(slow)")
    assert "data skew" in slow and "customer_id" in slow and "long tail" in slow
    fixed = shown_by(tutorial, "%%longpole")
    assert fixed.startswith("sign-receipts") and "data skew" not in fixed
    assert re.search(r"Finding Worth gone ", shown_by(tutorial, "longpole.compare"))
    live = shown_by(tutorial, "longpole.live")
    assert live.startswith("tutorial idle") and "WARNING: A few values of customer_id" in live
    history = shown_by(tutorial, "longpole.history")
    assert "2 runs" in history and "as first written" in history


def test_the_report_survives_nbconvert(tutorial, folder, browser):
    command = [sys.executable, "-m", "nbconvert", "--to", "html", "--theme", "dark"]
    # Its own template would fetch these two.
    command += ["--HTMLExporter.mathjax_url=", "--HTMLExporter.require_js_url="]
    subprocess.run([*command, "tutorial.ipynb"], cwd=folder, check=True, capture_output=True)
    with offline_page(browser, width=1100, java_script_enabled=False) as page:
        page.goto((folder / "tutorial.html").as_uri())
        report = page.locator(".lp", has_text="Where the wall clock went").first
        assert report.locator("svg:visible").count() >= 5
        assert report.locator("img:visible").count() == 0
        assert brightness(report.locator(".lp-verdict")) > 200
        assert layout_faults(report) == []


def test_an_untrusted_notebook_keeps_its_figures_and_pictures(tutorial, browser, url_of):
    with offline_page(browser, width=1100, height=12_000, page_is_ours=False) as page:
        page.goto(url_of("tutorial.ipynb"))
        output = page.locator(".jp-RenderedHTML", has_text="Where the wall clock went").first
        output.wait_for(timeout=WAIT_MS)
        assert output.locator("style, svg").count() == 0  # the sanitizer did run
        # A cell that is run again is trusted, and its styles reach this output too.
        styles = re.search("<style>(.*?)</style>", output_of(tutorial, "report(slow)")["text/html"])
        page.add_style_tag(content=styles[1])
        text = output.inner_text()
        assert "Wall clock" in text and "data skew" in text
        assert "Critical path" not in text and "{" not in text  # no debris of the SVG or CSS
        images = output.locator("img:visible")
        assert images.count() >= 5
        for image in images.all():
            assert image.evaluate("image => image.decode().then(() => image.height)") > 100


CELLS = (
    "import longpole\nlongpole.live()",
    f"""
    import os, time
    from pyspark.sql import SparkSession
    markup = {MARKUP!r}
    builder = SparkSession.builder.master("local[2]").appName(markup)
    spark = builder.config(map=longpole.config(note=markup, history="history")).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    spark.sparkContext.setJobDescription(markup)
    gate = os.path.abspath("gate")

    def hold_the_first(part):
        while part == 0 and not os.path.exists(gate):
            time.sleep(0.1)

    spark.sparkContext.parallelize(range(12), 12).foreach(hold_the_first)
    """,
    "%%longpole\ntotal = spark.sparkContext.parallelize(range(5), 3).sum()\ntotal * 100",
    "longpole.report()",
    """
    with longpole.run(markup + "!", note=markup):
        spark.range(9).count()
    longpole.history(markup + "!")
    """,
    "%%longpole\nspark.range(9).count()\nraise KeyError(total)",
    "print('not reached')",
)


def test_the_live_view_the_magic_and_the_report_in_jupyterlab(folder, browser, url_of):
    import nbformat
    from playwright.sync_api import expect

    cells = [nbformat.v4.new_code_cell(textwrap.dedent(source).strip()) for source in CELLS]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "live.ipynb")
    expect.set_options(timeout=WAIT_MS)
    with offline_page(
        browser, width=1100, height=9000, page_is_ours=False, color_scheme="dark"
    ) as page:
        page.goto(url_of("live.ipynb"))
        cell = page.locator(".jp-Notebook:visible .jp-CodeCell").nth
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'",
            timeout=WAIT_MS,
        )
        lab_command(page, "notebook:run-all-cells")

        # The job cannot end before the gate opens, so all of this is seen in mid-job.
        live = cell(0).locator(".lp")
        expect(live).to_contain_text("11/12")
        expect(live).to_contain_text("0 of 1 job done")
        expect(live).to_contain_text("Warning")
        with subprocess.Popen(
            [sys.executable, "-m", "longpole", "watch", MARKUP, "--history", folder / "history"],
            stdout=subprocess.PIPE,
            text=True,
        ) as watch:
            try:
                assert any("11/12" in line for line in watch.stdout)
            finally:
                watch.terminate()
        (folder / "gate").touch()
        expect(live).to_contain_text("12/12")

        expect(cell(5).locator(".jp-OutputArea")).to_contain_text("KeyError: 10")
        expect(cell(5).locator(".jp-OutputArea")).to_contain_text("----> 3 raise KeyError")
        expect(cell(5).locator(".lp")).to_contain_text("This cell")
        expect(cell(6).locator(".jp-OutputArea-child")).to_have_count(0)
        expect(cell(2).locator(".jp-OutputArea-output").first).to_have_text("1000")
        expect(cell(2).locator(".lp")).to_contain_text("The one job")
        expect(cell(0).locator(".jp-OutputArea-child")).to_have_count(1)

        report, history = cell(3).locator(".lp"), cell(4).locator(".lp")
        for view, times in ((live, 2), (report, 3), (history, 2)):
            # A description loses its literals before it is stored, but keeps its tags.
            assert MARKUP in view.text_content()
            assert view.text_content().count("</svg><img src=") >= times
        assert page.evaluate("window.injected") is None
        assert page.locator(".lp :is(script, mjx-container, img:visible)").count() == 0
        assert layout_faults(report) == []

        # JupyterLab's theme decides, though the system's is dark.
        verdict = report.locator(".lp-verdict")
        assert brightness(verdict) < 60
        lab_command(page, "apputils:change-theme", theme="JupyterLab Dark")
        expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        assert brightness(verdict) > 200


def test_time_between_cells_is_not_counted_and_a_gap_names_its_cell(folder):
    import nbformat
    from nbclient import NotebookClient

    start = SESSION + "spark = builder.config(map=longpole.config()).getOrCreate()\n"
    job = "spark.sparkContext.parallelize(range(2), 2).count()"
    cells = [
        start + job,
        f"pass\ntime.sleep(1)\n{job}",
        "print(json.dumps(longpole.report().to_dict()))",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, timeout=300, on_cell_executed=lambda **_: time.sleep(2)).execute()
    report = json.loads("".join(output.text for output in notebook.cells[-1].outputs))
    in_jobs = sum(job["baseline"]["wall_clock_ms"] for job in report["jobs"])
    assert 1000 <= report["baseline"]["wall_clock_ms"] - in_jobs < 2500
    gap = max(report["time_split"]["gaps"], key=lambda gap: gap["end_ms"] - gap["start_ms"])
    assert (gap["place"]["file"], gap["place"]["line"]) == ("Cell [2]", 2)


@pytest.mark.slow
def test_the_magic_awaits_takes_a_comment_and_names_the_cell(folder):
    import nbformat
    from nbclient import NotebookClient

    job = "spark.sparkContext.parallelize(range(2), 2).map(lambda n: time.sleep(0.3)).count()"
    cells = [
        SESSION + "spark = builder.config(map=longpole.config()).getOrCreate()\nimport asyncio",
        # Only the kernel's own loop can finish this future.
        "ready = asyncio.get_running_loop().create_future()",
        "%%longpole load#2  # the nightly one\n"
        "ready.get_loop().call_later(0.1, ready.set_result, 40)\n"
        f"forty = await ready\n{job}\nawait asyncio.sleep(0, forty + 2)",
        f"%%longpole # no name\nawait asyncio.to_thread(lambda: {job})\nraise KeyError(forty)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, timeout=300, allow_errors=True).execute()
    named, failed = (
        [o for o in c.outputs if o.output_type != "stream"] for c in notebook.cells[2:]
    )
    value, report = (output.data["text/plain"] for output in named)
    assert value == "42" and report.startswith("load#2\n")
    assert "count at Cell [3]:4" in " ".join(report.split())
    assert failed[0].data["text/plain"].startswith("This cell\n")
    assert "The one job" in failed[0].data["text/plain"]
    assert (failed[1].ename, failed[1].evalue) == ("KeyError", "40")
