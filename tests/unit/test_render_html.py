"""The HTML of every view, as markup. `integration/test_pages.py` looks at it in a browser."""

import dataclasses
import html
import re
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import longpole
from longpole.model.records import Earlier, Pause
from longpole.model.run import Run
from longpole.render import glossary
from longpole.render.blocks import Paragraph
from longpole.render.charts.canvas import ticks
from longpole.render.charts.series import Band, Series, trend
from longpole.render.charts.tasks import stage_charts
from longpole.render.charts.timeline import timeline
from longpole.render.html import fragment
from longpole.render.labels import Labels
from tests.support.pages import (
    CONTROLS,
    MARKUP,
    crowded_run,
    every_view,
    long_run,
    running_run,
    skewed_run,
    wide_run,
)
from tests.support.runs import MB, T0, RunBuilder


def elements(markup):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(markup)
    return found


def marks(chart, style):
    return ElementTree.fromstring(f"<svg>{chart.marks}</svg>").findall(f".//*[@class='{style}']")


def box(rect):
    return float(rect.get("x")), float(rect.get("width"))


def test_users_text_stays_text_and_nothing_is_fetched():
    for kind, view in every_view(MARKUP, MARKUP + CONTROLS + "\u6ce8").items():
        assert MARKUP in html.unescape(view.to_html()), kind
        for markup in (view.to_html(), view._repr_html_()):
            assert markup.isascii() and markup.replace("\n", "").isprintable(), kind
            for tag, attributes in elements(markup):
                assert tag != "iframe" and "onerror" not in attributes, kind
                assert tag not in ("script", "a") or markup.lstrip().startswith("<!DOCTYPE"), kind
                for address in filter(None, map(attributes.get, ("src", "href"))):
                    assert address.startswith(("data:", "#")), kind
                if tag == "img":
                    image = ElementTree.fromstring(unquote(attributes["src"].partition(",")[2]))
                    assert not image.findall(".//{*}img")


@pytest.mark.parametrize(
    ("text", "markup"),
    [
        (
            "`<lambda>` calls `re.match`.",
            "<code>&lt;lambda&gt;</code> calls <code>re.match</code>.",
        ),
        ("`longpole report 2026-ab` has all", "<code>longpole report 2026-ab</code> has all"),
        ("OPTIMIZE delta.`orders`, `my-table`, `a`.`b` or `a``b`", None),
    ],
)
def test_names_in_backticks_are_code_and_sql_keeps_its_quotes(text, markup):
    assert f">{markup or text}</p>" in fragment([Paragraph(text)])


def test_a_notebooks_styles_touch_nothing_but_the_report():
    (sheet,) = re.findall("<style>(.*?)</style>", longpole.report(skewed_run())._repr_html_())
    selectors = re.findall(
        r"(?:^|\})([^{}]+)\{", re.sub(r":is\([^{]*\)|@media print \{", "", sheet)
    )
    assert len(selectors) > 40
    assert all(part.strip().startswith(".lp") for rule in selectors for part in rule.split(","))


def test_the_six_numbers_have_their_definitions_on_hover():
    hints = {a.get("title") for _, a in elements(longpole.report(skewed_run()).to_html())}
    assert {glossary.DEFINITIONS[metric] for metric in glossary.SIX} <= hints


def test_the_timeline_is_to_scale_and_leaves_pauses_out():
    builder = RunBuilder(pauses=(Pause(T0 + 1000, T0 + 3_601_000),))
    builder.stage([1000] * 4)
    builder.wait(3_601_000).stage([2000] * 4)
    view = longpole.report(builder.build())
    chart = timeline(view.data, view.run, Labels(view.run))
    (first, second), (gap,) = marks(chart, "hot"), marks(chart, "gap")
    left, second_px = box(first)[0], box(gap)[0] - box(first)[0]
    assert box(second) == pytest.approx((left + 2 * second_px, 2 * second_px), abs=1.1)
    assert left + 4 * second_px == pytest.approx(chart.width, abs=5)


def test_a_stage_that_waits_for_a_slot_leaves_no_hole_in_the_critical_path():
    builder = RunBuilder()
    builder.stage([9000] * 4, at=0)
    builder.stage([1000] * 4, at=0)
    view = longpole.report(builder.build())
    assert (
        "stage 1 waited 9.0 s for a slot" in timeline(view.data, view.run, Labels(view.run)).marks
    )


def test_time_against_input_tells_skew_from_a_slow_host():
    def slow_task_x(read):
        builder = RunBuilder(executors=2)
        builder.stage([9000] + [1000] * 15, input_bytes=[read * MB] + [MB] * 15)
        run = builder.build()
        _, chart = stage_charts(run, run.stages[0], "long_tail")
        assert "on executor 0 (host0)" in chart.marks
        typical = min(map(int, re.findall(r"M(\d+)", marks(chart, "dots")[0].get("d"))))
        return float(marks(chart, "hot")[0].get("d")[1:].split()[0]) - typical

    assert slow_task_x(read=9) > 300
    assert abs(slow_task_x(read=1)) <= 1


def test_a_straggler_is_drawn_before_it_ends():
    assert "unfinished after 1 min 00 s" in longpole.report(running_run()).to_html()


def test_a_huge_stage_keeps_its_one_slow_task():
    markup = longpole.report(wide_run(200_000))._repr_html_()
    assert len(markup) < 150_000
    assert markup.count("<title>Partition 100000: 10 min 00 s") == 2


def test_2000_stages_keep_their_one_slow_stage():
    markup = longpole.report(long_run(2000))._repr_html_()
    assert len(markup) < 400_000
    assert "<title>Stage 1000, succeeded: 10 min 00 s" in markup


def test_a_run_that_fills_every_table_and_chart_stays_under_a_megabyte():
    markup = longpole.report(crowded_run())._repr_html_()
    assert 300_000 < len(markup) < 1_000_000


def test_a_trend_of_many_runs_keeps_its_spike_and_its_dip():
    values = [100.0] * 10_000
    values[1234], values[7777], values[5] = 900.0, 5.0, None
    chart = trend(Series("Wall clock", "wall_clock_ms", "ms", values, str, Band(100, 90, 110)))
    assert len(chart.marks) < 10_000
    assert sorted(mark[0].text.split(",")[0] for mark in marks(chart, "hot")) == [
        "1234: 900 ms",
        "7777: 5 ms",
    ]


@given(st.floats(1e-6, 1e15), st.sampled_from(["ms", "bytes", "count", "money"]))
def test_an_axis_has_a_few_distinct_ticks_within_its_range(high, unit):
    values, labels = zip(*ticks(high, unit, 5), strict=True)
    assert values[0] == 0 and values[-1] <= high * 1.000001
    assert len(set(labels)) == len(labels) <= 6


def odd_runs():
    run = skewed_run()
    earlier = Earlier(until_ms=T0, jobs=9, wall_clock_ms=10**6, totals=run.stages[0], slowest=None)
    instant, lost = RunBuilder(), RunBuilder()
    instant.stage([0, 0, 0])
    lost.stage([100] * 4, reason="ExecutorLostFailure", stage={"status": "failed"})
    return {
        "empty": RunBuilder().build(),
        "instant": instant.build(),
        "all tasks lost": lost.build(),
        "running": running_run(),
        "pruned": Run(run.info, run.jobs, run.stages, run.queries, run.executors),
        "newest jobs only": dataclasses.replace(run, earlier=earlier),
        "no executors": Run(run.info, run.jobs, run.stages, tasks=run.tasks),
        "no stages": Run(replace(run.info, end_ms=None), run.jobs, queries=run.queries),
    }


@pytest.mark.parametrize("kind", odd_runs())
def test_odd_runs_draw_no_impossible_figure(kind):
    view = longpole.report(odd_runs()[kind])
    for output in (view.to_html(), str(view)):
        assert view.run_id in output
        assert not re.search(r'\b(nan|inf|None)\b|(width|height)="-', output)


def test_a_long_live_run_lists_a_slowest_stage_that_it_has_let_go():
    run = skewed_run()
    gone = replace(run.stages[0], stage_id=99, first_launch_ms=T0 - 10**6, duration_ms=10**6)
    earlier = Earlier(until_ms=T0, jobs=9, wall_clock_ms=10**6, totals=gone, slowest=gone)
    view = longpole.report(dataclasses.replace(run, earlier=earlier))
    for markup in (view.to_html(), view._repr_html_()):
        assert "16 min 40 s" in markup and "<title>Stage 99" not in markup
