"""From samples, or else from metrics, to hotspots."""

import dataclasses

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import longpole
from longpole.analysis.findings import diagnose
from longpole.analysis.profile.flame import folded_stacks
from longpole.analysis.profile.hotspots import hotspots, stage_hotspots
from longpole.analysis.profile.jvm_stacks import read_jvm
from longpole.analysis.profile.python_stacks import read_python
from longpole.analysis.profile.reading import Activity
from longpole.analysis.profile.shares import activity_shares, python_cpu_ms
from longpole.analysis.profile.stragglers import running_tasks, straggler_sentence
from longpole.cli.profile import profile_command
from longpole.errors import LongpoleError
from longpole.events.samples import Samples, SamplesEvent
from longpole.model.samples import PythonUse
from longpole.store.catalog import Catalog
from tests.support.findings import covers, warm
from tests.support.samples import (
    GENERATED,
    LINE,
    PYTHON_WAIT,
    REGEX,
    SQL,
    WORKER,
    busy_run,
    chain,
    seen,
)

SORTER = "org.apache.spark.util.collection.unsafe.sort.UnsafeExternalSorter"
SOCKET = "sun.nio.ch.NioSocketImpl.read;sun.nio.ch.SocketDispatcher.read0"
SHUFFLE = "org.apache.spark.shuffle.sort.SortShuffleWriter.write"
PARQUET = f"{SQL}.execution.datasources.parquet.VectorizedColumnReader.readBatch"


def rows(count):
    return {"metrics": {"number of output rows": count}}


def fused(*functions):
    """A filter, a projection and an aggregate, compiled into one method."""
    return chain(
        ("WholeStageCodegen", {"codegen_id": 1, "metrics": {"duration": 40_000}}),
        ("HashAggregate", {"codegen_id": 1, "metrics": {"time in aggregation build": 39_900}}),
        ("Project", {"codegen_id": 1, "functions": functions}),
        ("Filter", {"codegen_id": 1, "functions": ("isnotnull",), **rows(10**6)}),
        ("Range", {"codegen_id": 1, **rows(10**6)}),
    )


@pytest.mark.parametrize(
    ("frames", "activity", "function"),
    [
        (PARQUET, Activity.DECODING, "reading files"),
        (f"{PARQUET};org.xerial.snappy.Snappy.uncompress", Activity.COMPRESSION, "compression"),
        (
            f"{PARQUET};org.apache.hadoop.fs.s3a.S3AInputStream.read;{SOCKET}",
            Activity.STORAGE_WAIT,
            "waiting on storage",
        ),
        (
            f"{SORTER}.spill;{SORTER[:-14]}SorterSpillWriter.write;net.jpountz.lz4.LZ4.compress",
            Activity.SPILLING,
            "spilling",
        ),
        (f"{SORTER}.spill;org.apache.spark.util.collection.TimSort.sort", Activity.SORTING, "sort"),
        (
            f"{SHUFFLE};java.io.ObjectOutputStream.writeObject",
            Activity.SERIALIZING,
            "Java serialization",
        ),
        (f"{SQL}.execution.joins.UnsafeHashedRelation.get", Activity.HASHING, "hash join"),
        (
            f"{SQL}.execution.datasources.jdbc.JDBCRDD.compute;org.pg.Q.run (Q.java:1);{SOCKET}",
            Activity.DATABASE_WAIT,
            "waiting on jdbc",
        ),
        (
            "com.acme.Geo.call (Geo.java:7);com.acme.Grid.find (G.java:9);org.geo.L.x (L.java:1)",
            Activity.USER_CODE,
            "com.acme.Grid.find",
        ),
        ("com.acme.Geo.call (Geo.java:7);blocked", Activity.LOCK_WAIT, "com.acme.Geo.call"),
        (
            "java.lang.ClassLoader.loadClass;java.util.zip.Inflater.inflate",
            Activity.WARM_UP,
            "warm-up",
        ),
    ],
)
def test_the_innermost_purpose_of_a_jvm_stack_counts(frames, activity, function):
    assert read_jvm(f"{GENERATED};{frames}")[:2] == (activity, function)


def test_rows_that_a_generator_pulls_are_not_its_own_time():
    pulling = f"{LINE};pyspark.serializers.FramedSerializer._read_with_length"
    assert read_python(pulling).activity is Activity.JVM_WAIT
    unpickling = f"{pulling};pyspark.serializers.CloudPickleSerializer.loads"
    assert read_python(unpickling).activity is Activity.HANDOVER
    assert read_python(f"{LINE};pyspark.sql.types.Row.__new__").location == "/jobs/clean.py:42"


def test_a_library_is_put_to_the_function_and_operator_that_the_plan_names():
    run = busy_run(seen(REGEX, 300), seen(GENERATED, 100), plan=fused("upper", "regexp_extract"))
    top, rest = stage_hotspots(run, 1)
    assert (top.operator, top.function, top.share) == ("Project", "regexp_extract", 0.75)
    assert (top.task_time_ms, top.source, top.query_id) == (30_000, "samples", 0)
    assert (rest.operator, rest.function) == ("WholeStageCodegen", None)


def test_two_functions_that_no_frame_tells_apart_are_both_named():
    plan = fused("rlike", "regexp_extract")
    assert hotspots(busy_run(seen(REGEX, 400), plan=plan))[0].function == "rlike, regexp_extract"
    named = REGEX.replace(";java", f";{SQL}.catalyst.expressions.RegExpExtractBase.extract;java", 1)
    assert hotspots(busy_run(seen(named, 400), plan=plan))[0].function == "regexp_extract"


def test_python_takes_the_place_of_the_wait_for_it():
    run = busy_run(seen(PYTHON_WAIT, 300), seen(GENERATED, 100), seen(LINE, 280))
    assert dict(activity_shares(run, 1)) == pytest.approx(
        {Activity.USER_CODE: 0.7, Activity.OPERATORS: 0.25, Activity.PYTHON_WAIT: 0.05}
    )
    # Both were busy at once for 10 s, and share the 40 s that the tasks took.
    run = busy_run(seen(PYTHON_WAIT, 300), seen(GENERATED, 100), seen(LINE, 400))
    assert activity_shares(run, 1)[Activity.USER_CODE] == pytest.approx(0.8)


@given(
    st.lists(
        st.tuples(st.sampled_from([REGEX, PYTHON_WAIT, LINE, WORKER]), st.integers(20, 900)),
        min_size=1,
    )
)
def test_a_stage_is_never_given_more_time_than_it_took(draws):
    run = busy_run(*(seen(stack, count) for stack, count in draws))
    assert sum(folded_stacks(run).values()) <= 40_000 + len(draws)


@pytest.mark.parametrize(("samples", "share"), [(30, 0.4), (300, 0.35), (30_000, 0.37)])
def test_a_share_is_no_finer_than_its_samples(samples, share):
    hot = round(samples * 0.367)
    run = busy_run(seen(REGEX, hot), seen(GENERATED, samples - hot), plan=fused("rlike"))
    assert stage_hotspots(run, 1)[1].share == share


def test_without_samples_the_aggregates_clock_does_not_get_the_pipelines_time():
    (top,) = stage_hotspots(busy_run(plan=fused("upper", "regexp_extract")), 1)
    assert (top.operator, top.function, top.source) == ("Project", "regexp_extract", "metrics")
    (top,) = stage_hotspots(busy_run(plan=fused("upper")), 1)
    assert (top.operator, top.function, top.task_time_ms) == ("WholeStageCodegen", None, 40_000)


def test_without_samples_what_spark_times_alone_is_apart():
    run = busy_run(fetch_wait_ms=2500)
    assert [(spot.function, spot.task_time_ms) for spot in stage_hotspots(run, 1)] == [
        ("normalise", 30_000),
        ("waiting on shuffle", 10_000),
    ]
    assert any("hot_code" in item.causes for item in diagnose(run).unchecked)


def test_pythons_cpu_time_is_unknown_unless_it_was_measured():
    builder = warm()
    builder.stage([1000] * 4, stage={"rdd_kinds": ("PythonRDD",)})
    assert python_cpu_ms(builder.build()) is None
    assert python_cpu_ms(warm().build()) == 0
    assert python_cpu_ms(builder.build(python_use=[PythonUse(stage_id=1, tasks=4, cpu_ms=9)])) == 9
    assert (
        python_cpu_ms(builder.build(python_use=[PythonUse(stage_id=1, tasks=2, cpu_ms=5)])) is None
    )


def test_slow_tasks_are_told_apart_from_typical_ones():
    typical = f"{WORKER};normalise (/jobs/clean.py:40)"
    samples = (seen(typical, 40, age_ms=500), seen(f"{LINE};re.match", 190, age_ms=8000))
    run = busy_run(*samples, tasks=(1000, 1000, 1000, 20_000))
    assert straggler_sentence(run, run.stages[1]) == (
        "Past the median's length, the slow tasks spent nearly all of their time in line 42 of"
        " clean.py, in the UDF `normalise`, calling `re.match`; until then, tasks spent nearly all"
        " in line 40 of clean.py, in the UDF `normalise`."
    )


def test_a_task_that_still_runs_shows_where_it_was_last_seen():
    run = busy_run()
    now = run.info.observed_ms
    stage = replace(run.stages[1], tasks_running=1, longest_running_ms=70_000)
    samples = [
        seen(f"{WORKER};earlier (a.py:1)", 300, age_ms=32_000, seen_ms=now - 9000, task_id=7),
        seen(LINE, 1, age_ms=64_000, seen_ms=now - 2000, task_id=7),
        seen(PYTHON_WAIT, 60, age_ms=64_000, seen_ms=now, task_id=7),
        seen(f"{WORKER};young (a.py:2)", 1, age_ms=250, seen_ms=now, task_id=9),
    ]
    run = dataclasses.replace(run, stages=[run.stages[0], stage], samples=samples)
    (task,) = running_tasks(run)
    assert (task.task_id, task.location) == (7, "/jobs/clean.py:42")
    assert "Task 7 was last seen in line 42" in " ".join(str(longpole.report(run)).split())


@covers("hot_code.other")
def test_the_headline_is_the_hot_line():
    run = busy_run(seen(LINE, 2900, ms=10), seen(WORKER + ";pyspark.worker.x", 1100, ms=10))
    finding = diagnose(run).findings[0]
    assert finding.title == "71% of task time is line 42 of clean.py, in the UDF `normalise`"
    assert finding.location == "/jobs/clean.py:42"
    assert finding.recoverable_ms == pytest.approx(29_000 / 4 / 2, rel=0.01)


@covers(
    "hot_code.row_by_row",
    "hot_code.set_up",
    "hot_code.regex",
    "hot_code.remote_call",
    "hot_code.lock",
)
def test_known_calls_get_their_remedies():
    kinds = {
        "pandas.core.frame.DataFrame.iterrows": "row_by_row",
        "pandas.core.series.Series.map": "row_by_row",
        "json.loads;json.decoder.JSONDecoder.decode": "set_up",
        "re.compile": "set_up",
        "PATTERN.match": "regex",
        "requests.api.get": "remote_call",
        "lock.acquire": "lock",
    }
    for call, kind in kinds.items():
        findings = diagnose(busy_run(seen(f"{LINE};{call}", 400))).findings
        assert [f.kind for f in findings if f.cause == "hot_code"] == [kind]


def test_only_a_pattern_that_is_searched_for_is_told_to_lose_its_wildcards():
    steps = {"rlike": "drop_outer_wildcards", "regexp_extract": "narrow_the_pattern"}
    for function, advice in steps.items():
        run = busy_run(seen(REGEX, 400), plan=fused(function))
        assert [finding.advice_id for finding in diagnose(run).findings] == [advice]


@covers("hot_code.json_fields")
def test_json_parsed_for_each_field():
    parsing = seen(f"{GENERATED};com.fasterxml.jackson.core.JsonParser.nextToken", 400)
    (finding,) = diagnose(busy_run(parsing, plan=fused(*["get_json_object"] * 8))).findings
    assert finding.advice.startswith("Each of the 8 `get_json_object` calls")


def test_a_function_is_one_finding_in_all_queries_and_under_its_own_name():
    expressions = f"{SQL}.catalyst.expressions"
    stack = (
        f"{GENERATED};{expressions}.Inline.eval;{expressions}.JsonToStructs.nullSafeEval"
        ";com.fasterxml.jackson.core.JsonParser.nextToken"
    )
    builder, samples = warm(), []
    for step in ("Filter", "Sort"):
        stage = builder.stage([10_000] * 4)
        steps = chain((step, {}), ("Generate", {"functions": ("inline", "from_json")}))
        builder.query([stage], [replace(operator, stage_ids=(stage,)) for operator in steps])
        samples.append(seen(stack, 400, stage))
    (finding,) = diagnose(builder.build(samples=samples)).findings
    assert finding.title == "99% of task time is `from_json`, in Generate"


@covers("plan.tiny_groups", "plan.wide_batches")
def test_a_slow_hand_over_is_put_to_tiny_groups_or_to_many_columns():
    def kinds(count, columns="kv", returned=1):
        step = (
            "FlatMapGroupsInPandas",
            {"keys": ("k",), "columns": tuple(columns), **rows(returned)},
        )
        steps = chain(step, ("Range", rows(count)))
        handing = seen("pyspark.worker.main;pyarrow.pandas_compat.table_to_dataframe", 400)
        run = busy_run(seen(PYTHON_WAIT, 400), handing, plan=steps)
        return [finding.kind for finding in diagnose(run).findings]

    assert (kinds(10**6), kinds(10**8)) == (["tiny_groups"], [])
    assert kinds(10**8, "abcdefgk") == ["wide_batches"]
    assert kinds(10**6, "abcdefgk", returned=10**8) == []


def test_time_that_is_spread_out_is_no_finding():
    lines = [seen(f"{WORKER};normalise (clean.py:{n})", 80) for n in range(5)]
    assert "hot_code" not in [finding.cause for finding in diagnose(busy_run(*lines)).findings]


def test_the_page_draws_the_users_names_as_text(tmp_path):
    run = busy_run(seen(f"{WORKER};<script>x (/a/<b>.py:1)", 400))
    longpole.report(run).to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Flame graph" in page and "&lt;script&gt;x" in page and "<script>x" not in page


def test_profile_prints_folded_stacks_from_the_history():
    Catalog().save(busy_run(seen(REGEX, 300), seen(GENERATED, 100)))
    printed = CliRunner().invoke(profile_command, ["job"]).output
    assert printed == f"stage 1;jvm;{REGEX} 30000\nstage 1;jvm;{GENERATED} 10000\n"
    for stage, why in (("0", "stage 0 has no samples"), ("7", "has no stage 7")):
        error = CliRunner().invoke(profile_command, ["job", "--stage", stage]).exception
        assert isinstance(error, LongpoleError) and why in str(error)


def test_a_stage_of_endless_variety_keeps_few_rows_and_all_its_time():
    samples = Samples()
    stacks = (f"{REGEX};java.util.regex.Inner{n}.match" for n in range(5000))
    samples.add_event(SamplesEvent([seen(stack, 1) for stack in stacks]))
    assert len(samples.rows()) == 501
    assert sum(row.time_ms for row in samples.rows()) == 500_000
    assert {read_jvm(row.stack).function for row in samples.rows()} == {"regular expression"}


def test_with_too_few_samples_to_name_anything_the_metrics_speak():
    run = busy_run(seen(LINE, 3), seen(REGEX, 3))
    top = hotspots(run)[0]
    assert (top.source, top.operator) == ("metrics", "BatchEvalPython")
