"""Live capture beside sparkMeasure in task mode, on replayed events and on many real jobs."""

import resource
import tempfile
import threading
import time
from pathlib import Path

import psutil

import longpole
from benchmarks.figures import seconds, show
from benchmarks.peers import session, spark_measure
from longpole.capture import sessions
from longpole.capture.links import Py4jLink
from longpole.capture.sessions import current_run
from longpole.settings import history_location

MB = 1 << 20
STAGE_QUANTILES = (
    "select stageId, max(executorRunTime), median(executorRunTime) from tasks group by stageId"
)


def _new_peer(spark):
    return spark._jvm.ch.cern.sparkmeasure.TaskInfoRecorderListener()


def _listener_times(spark):
    """Each listener is given a million task ends."""
    storm = spark._jvm.Storm
    for kinds, where in ((64, "in the CPU's cache"), (16_384, "cold")):
        ours, packing, theirs = [], [], []
        for _ in range(9):
            link = Py4jLink(spark.sparkContext)
            in_listener, in_pulls = storm.listenerNanos(link._recorder, kinds, 100)
            link.request("close")
            ours.append(in_listener)
            packing.append(in_pulls)
            theirs.append(storm.listenerNanos(_new_peer(spark), kinds, 100)[0])
        show(f"Listener time a task end, with events {where}", ours[2:], " ns", theirs[2:])
        show("  packing it later, on the thread that pulls", packing[2:], " ns")


def listener_on_default_heap():
    _listener_times(session(touched_heap=False))


def listener():
    spark = session()
    _listener_times(spark)
    storm = spark._jvm.Storm
    time.sleep(2)  # py4j lets go of Java objects once a second.
    before = storm.heapBytes()
    link, peer = Py4jLink(spark.sparkContext), _new_peer(spark)
    storm.toListener(link._recorder, 4, 500_000)
    ours = storm.heapBytes() - before
    storm.toListener(peer, 4, 500_000)
    theirs = storm.heapBytes() - before - ours
    show("Driver heap after 2 million tasks that nobody pulls", [ours / MB], " MB", [theirs / MB])


def _ours(jobs, tasks):
    spark = session(longpole.config())
    longpole.report()
    recording = sessions.current()
    began = time.perf_counter()
    spark._jvm.Storm.toPython(recording.link._recorder, jobs, tasks)
    recording.finish()
    storing = time.perf_counter() - began
    spark.stop()

    spark = session(longpole.config())
    spark._jvm.Storm.toPython(sessions.current().link._recorder, jobs, tasks)
    reporting = seconds(lambda: str(longpole.report()))
    spark.stop()
    run = current_run()
    assert run.complete, run.info.problems
    return storing, reporting, seconds(lambda: str(longpole.report(run.run_id)))


def _theirs(jobs, tasks):
    spark = session()
    metrics = spark_measure(spark)
    spark._jvm.Storm.toListener(metrics.taskmetrics.listenerTask(), jobs, tasks)
    with tempfile.TemporaryDirectory() as folder:
        storing = seconds(lambda: metrics.create_taskmetrics_DF().write.parquet(f"{folder}/t"))

    def quantiles():
        metrics.create_taskmetrics_DF("tasks")
        assert len(spark.sql(STAGE_QUANTILES).collect()) == jobs

    reporting = seconds(quantiles)
    spark.stop()
    return storing, reporting


def _million(jobs, rounds=3):
    pairs = [(_ours(jobs, 10**6 // jobs), _theirs(jobs, 10**6 // jobs)) for _ in range(rounds)]
    ours, theirs = (list(zip(*side, strict=True)) for side in zip(*pairs, strict=True))
    print(f"1 million tasks in {jobs:,} jobs")
    show("  from the first event to Parquet", ours[0], " s", theirs[0])
    show(
        "  report() straight after the last event; the peer's stage maxima and medians",
        ours[1],
        " s",
        theirs[1],
    )
    show("  the full report, from the history", ours[2], " s")


def huge_stages():
    _million(jobs=5)


def tiny_jobs():
    _million(jobs=20_000)


def sustained():
    spark = session(longpole.config())
    longpole.report()
    idle_mb = psutil.Process().memory_info().rss / MB
    took = seconds(lambda: spark._jvm.Storm.toQueue(spark._jsc.sc(), 10, 10**6, 105_000))
    reporting = seconds(lambda: str(longpole.report()))
    spark.stop()
    run = current_run()
    print(f"Through the bus: {len(run.tasks):,} task ends at {len(run.tasks) / took:,.0f} a second")
    show("  Python's memory before, with PySpark's own", [idle_mb], " MB")
    print(f"  events lost: {run.info.lost_events}")
    show("  report() straight after", [reporting], " s")
    show(
        "  Python's peak memory", [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024], " MB"
    )


def busy_python(tasks=2_000_000):
    """The driver's Python holds the GIL for as long as it is allowed to, while tasks pour in."""
    spark = session(longpole.config())
    longpole.report()
    arguments = (spark._jsc.sc(), 10, tasks // 10, 105_000)
    storm = threading.Thread(target=spark._jvm.Storm.toQueue, args=arguments)
    began = time.perf_counter()
    storm.start()
    while storm.is_alive():
        sum(range(1000))
    took = time.perf_counter() - began
    in_python = len(sessions.current().latest.tasks)
    stopping = seconds(spark.stop)
    run = longpole.load(current_run().run_id)
    print(f"Python CPU-bound: {len(run.tasks):,} tasks stored, at {tasks / took:,.0f} a second")
    print(f"  events lost: {run.info.lost_events}; waiting at the end: {tasks - in_python:,}")
    show("  stop()", [stopping], " s")


def idle_python(seconds_long=45):
    """Queries of a few seconds each, all of whose work is in the JVM."""
    spark = session(longpole.config())
    query = "select sum(hash(id, id * 3)) from range(0, 4e8, 1, 40) group by id % 1000"
    spark.sql(query).write.format("noop").mode("overwrite").save()
    began, all_cpu, own_cpu = time.perf_counter(), time.process_time(), time.thread_time()
    while (took := time.perf_counter() - began) < seconds_long:
        spark.sql(query).write.format("noop").mode("overwrite").save()
    ours = time.process_time() - all_cpu - (time.thread_time() - own_cpu)
    show("The driver's Python in a JVM-bound job, as a share of a core", [100 * ours / took], "%")
    spark.stop()


def long_lived():
    spark = session(
        longpole.config() | {"spark.ui.retainedJobs": 10, "spark.ui.retainedStages": 10}
    )
    for done in range(5000, 25_001, 5000):
        spark._jvm.Jobs.tiny(spark._jsc, 5000, 2)
        reporting = seconds(lambda: str(longpole.report()))
        files = sum(path.is_file() for path in Path(history_location()).rglob("*.parquet"))
        print(
            f"After {done:,} real jobs: Python {psutil.Process().memory_info().rss / MB:.0f} MB, "
            f"JVM heap {spark._jvm.Storm.heapBytes() / MB:.0f} MB, "
            f"report() {reporting:.2f} s, {files} files",
            flush=True,
        )
    show("  ending the run", [seconds(sessions.current().finish)], " s")
    assert len(longpole.load(current_run().run_id).jobs) == done
