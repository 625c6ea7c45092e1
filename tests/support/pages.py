"""Runs and results that give every part of a page something to show."""

import dataclasses
from collections import Counter

import numpy as np
from msgspec.structs import replace

import longpole
from longpole.model.records import Operator
from longpole.model.streams import Batch
from longpole.model.tasks import TaskTable
from longpole.store.catalog import Catalog
from tests.support.runs import MB, T0, RunBuilder

MARKUP = '</svg><img src=x onerror="window.injected=1">$x^2$ [red]&amp;{{7*7}}'
CONTROLS = "\x1b]0;title\x07\x1b[31m\r\u202e"


def skewed_run(name="orders", text="load orders", hot_ms=20_000, start_ms=T0, **info):
    """A scan, five seconds on the driver, then a join with one hot partition."""
    builder = RunBuilder(name, executors=2, cores=4, start_ms=start_ms, **info)
    scan = builder.stage([1000] * 16, input_bytes=64 * MB, shuffle_write_bytes=8 * MB)
    builder.wait(5000)
    times = np.array([hot_ms] + [1000] * 15)
    join = builder.stage(
        times,
        job={"description": text},
        stage={"name": text, "parent_ids": (scan,)},
        shuffle_local_bytes=times * MB // 1000,
        shuffle_read_records=times * 10,
    )
    rows = {"number of output rows": 350_000}
    operators = (
        Operator(
            operator_id=0, name="SortMergeJoin", keys=(text,), stage_ids=(join,), metrics=rows
        ),
        Operator(operator_id=1, parent_id=0, name="Scan", table=text, metrics={"scan time": 7300}),
        Operator(operator_id=2, parent_id=0, name="Range"),
    )
    builder.query([scan, join], operators, description=text)
    return builder.build()


def stream_run(batches=40, name="clicks"):
    """Each micro-batch takes 50 ms longer than the one before, and they are a minute apart."""
    builder, records = RunBuilder("stream"), []
    for n in range(batches):
        start_ms = T0 + builder.now
        builder.stage(
            [1000 + 50 * n] * 4, job={"stream_id": "s", "batch_id": n}, shuffle_write_bytes=MB
        )
        times = {"start_ms": start_ms, "end_ms": T0 + builder.now}
        records.append(Batch(stream_id="s", stream_name=name, batch_id=n, input_rows=500, **times))
        builder.wait(60_000)
    return builder.build(batches=records)


class _PiecemealTable(TaskTable):
    """Capture and logs deliver a huge stage in pieces, where the builder has it all at once."""

    def append(self, columns):
        for start in range(0, columns.shape[1], 20_000):
            super().append(columns[:, start : start + 20_000])


def wide_run(tasks):
    """One stage of that many tasks on 400 slots, the middle one of which is hot."""
    random = np.random.default_rng(1)
    times = random.integers(50, 150, tasks)
    times[tasks // 2] = 600_000
    builder = RunBuilder("wide", executors=50, cores=8)
    builder.tasks = _PiecemealTable()
    builder.stage(times, input_bytes=times * 1000 + random.integers(0, 50_000, tasks))
    return builder.build()


def long_run(stages, text="step"):
    """That many jobs, begun eight at a time. The middle one is slow."""
    random = np.random.default_rng(1)
    builder = RunBuilder("long", executors=8, cores=4)
    for n in range(stages):
        if n % 8 == 0:
            begin = builder.wait(100).now
        times = random.integers(500, 3000, 4)
        times[0] = 600_000 if n == stages // 2 else times[0]
        builder.stage(times, at=begin, job={"description": f"{text} {n}"})
    return builder.build()


def fill_history(name="orders", text="load orders", runs=12):
    """Steady runs, then one with a hot key and a new setting. Returns them."""
    stored = []
    for n in range(runs):
        last = n == runs - 1
        stored.append(
            skewed_run(
                name,
                text,
                hot_ms=20_000 if last else 1000 + 40 * (n % 4),
                start_ms=T0 + n * 86_400_000,
                note=text if n in (3, runs - 1) else None,
                config={
                    "spark.sql.shuffle.partitions": "16" if last else "200",
                    "spark.x": text * last,
                },
            )
        )
        Catalog().save(stored[-1])
    return stored


def every_view(name="orders", text="load orders"):
    *_, before, after = fill_history(name, text)
    return {
        "report": longpole.report(name, core_hour=0.05, currency=text, deadline="30s"),
        "stream": longpole.report(stream_run(name=text)),
        "whatif": longpole.whatif(name, slots=3, core_hour=0.05, currency=text),
        "history": longpole.history(name),
        "all_history": longpole.history(),
        "check": longpole.check(name, max={"wall_clock": "20s", "shuffle_write": "+10%"}),
        "compare": longpole.compare(before, after),
        "top": longpole.top(),
    }


def running_run():
    """A minute in, with 15 tasks of 16 done."""
    builder = RunBuilder("orders", cores=16, end_ms=None)
    unfinished = {"status": "running", "completed_ms": None, "num_tasks": 16}
    builder.stage([1000] * 15, job={"status": "running", "end_ms": None}, stage=unfinished)
    run = builder.wait(59_000).build()
    straggling = {"tasks_running": 1, "tasks_overdue": 1, "longest_running_ms": 60_000}
    return dataclasses.replace(run, stages=[replace(run.stages[0], **straggling)])


def crowded_run():
    """As much as a report will draw: many lanes, the most task bars, long plans, long names."""
    random, text = np.random.default_rng(1), "\u6ce8" * 300
    builder = RunBuilder(text, executors=16, cores=4)
    operators = [
        Operator(
            operator_id=n,
            parent_id=n // 2 if n else None,
            name="Scan",
            table=text,
            metrics={"scan time": n},
        )
        for n in range(200)
    ]
    for n in range(6):
        times = random.integers(1000, 9000, 600)
        times[:3] = 200_000 * (n + 1)
        stage = builder.stage(
            times,
            stage={"name": f"{n}{text}"},
            input_bytes=times * MB + random.integers(0, 3000, 600) * MB,
        )
        builder.query([stage], operators, description=text)
    for n in range(2400):
        if n % 8 == 0:
            begin = builder.wait(3000).now
        stage = builder.stage([9000] * 8, at=begin, job={"description": text}, stage={"name": text})
        builder.query([stage], description=text)
    return builder.build()


def planned_run(operators):
    """One query over three stages, whose plan is a random tree of that many operators."""
    random, builder = np.random.default_rng(1), RunBuilder("planned", executors=2)
    stages = [builder.stage([1000 * (n + 1)] * 8) for n in range(3)]
    parents = [None] + [int(random.integers(max(n - 6, 0), n)) for n in range(1, operators)]
    forks = Counter(parents)
    plan = [
        Operator(
            operator_id=n,
            parent_id=parent_id,
            name=("Scan", "Filter", "SortMergeJoin", "Union")[min(forks[n], 3)],
            table=None if forks[n] else f"orders{n}",
            format=None if forks[n] else "parquet",
            join_type="Inner" if forks[n] == 2 else None,
            keys=("orders",) * (forks[n] == 2),
            metrics={"number of output rows": 7 ** (n % 14), "scan time": 40 * n},
            stage_ids=(n // 7 % 3,),
        )
        for n, parent_id in enumerate(parents)
    ]
    builder.query(stages, plan)
    return builder.build()
