"""`io_wait`: tasks hold a slot while shuffle data is fetched or written."""

import math
from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.partitioning import fewest_tasks, origin_of, task_count
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.spark_settings import KIB, MIB, Settings
from longpole.analysis.diagnosis.wording import spread
from longpole.analysis.task_time import ran_ms
from longpole.model.records import Stage

_BYPASS = "spark.shuffle.sort.bypassMergeThreshold"
_BUFFER = "spark.shuffle.file.buffer"
_IN_FLIGHT = "spark.reducer.maxSizeInFlight"
_THROTTLES = ("spark.reducer.maxBlocksInFlightPerAddress", "spark.reducer.maxReqsInFlight")
_UNLIMITED = 2**31 - 1


class ShuffleWait(Rule):
    id = "shuffle_wait"
    finds = ("io_wait.fetch", "io_wait.shuffle_write")

    USUAL, HIGH = 0.05, 0.2  # of task time
    SMALL_BLOCK = 64 * KIB
    MOST_BUFFERED = 0.1  # of the heap, in the buffers of open shuffle files

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for stage in context.stages:
            running_ms = ran_ms(self.run, stage)
            for kind, ms, explain in (
                ("fetch", stage.fetch_wait_ms or 0, self._fetch),
                ("shuffle_write", (stage.shuffle_write_ns or 0) / 1e6, self._write),
            ):
                if ms > self.HIGH * running_ms:
                    share = min(ms / running_ms, 1)
                    costs = {stage: (share - self.USUAL) * running_ms}
                    told = partial(explain, stage, share)
                    found = context.less_work("io_wait", kind, costs, told, subject="")
                    found.warm_up_ms = min(found.estimate_ms, context.warm_up_ms(stage) / 4)
                    yield found

    def _fetch(self, stage: Stage, share: float) -> Explanation:
        tasks, percent = self.context.tasks(stage), units.percent(share)
        blocks = int(tasks["shuffle_remote_blocks"].clip(0).sum())
        block_bytes = int(tasks["shuffle_remote_bytes"].clip(0).sum()) / blocks if blocks else None
        evidence = (
            f"{spread(stage)} They waited for shuffle blocks for {percent} of their time, reading"
            f" {units.size(stage.shuffle_read_bytes)}."
        )
        if blocks:
            evidence += f" {units.count(blocks, 'block')} came over the network, of"
            evidence += f" {units.size(block_bytes)} on average."
        return Explanation(
            title=f"Stage {stage.stage_id} waits for shuffle data {percent} of the time",
            evidence=evidence,
            advice=self._fetch_advice(stage, block_bytes),
            facts={"wait_share": share, "remote_blocks": blocks, "block_bytes": block_bytes},
            confirm="See whether the waits are on one serving host, whose executor may be"
            " collecting garbage or whose disk is busy, or on all of them.",
            caveat="The saving is for waits of a usual length. Shuffling fewer columns and rows"
            " helps whatever the cause.",
        )

    def _fetch_advice(self, stage: Stage, block_bytes: float | None) -> Advice:
        """Never the shuffle service: executors cannot start where no one has installed it."""
        settings, advice = self.context.settings_of(stage), None
        for key in _THROTTLES:
            if settings.is_set(key) and (
                advice := settings.set(key, _UNLIMITED, "Spark's default")
            ):
                return advice
        if settings.size(_IN_FLIGHT, MIB) < 48 * MIB:
            advice = settings.set(_IN_FLIGHT, "48m", "Spark's default")
        elif block_bytes is not None and block_bytes < self.SMALL_BLOCK:
            # Each pair of tasks makes a block, so fewer tasks here fetch larger ones.
            count = task_count(stage)
            wanted = max(
                math.ceil(count * block_bytes / self.SMALL_BLOCK),
                fewest_tasks(self.context, stage),
            )
            advice = origin_of(self.context, stage).resize(wanted) if 2 * wanted <= count else None
        text = "Shuffle fewer columns, or move to machines with a faster network and local SSDs."
        return advice or _compression(settings) or Advice("faster_network", text)

    def _write(self, stage: Stage, share: float) -> Explanation:
        settings, percent = self.context.settings_of(stage), units.percent(share)
        operators = self.context.operators(stage)
        written = (op for op in operators if stage.stage_id in op.writer_stage_ids)
        reducers = next((op.partitions for op in written if op.partitions), 0)
        evidence = (
            f"{spread(stage)} Writing {units.size(stage.shuffle_write_bytes)} of shuffle files took"
            f" {percent} of their time."
        )
        advice, bypass = None, settings.number(_BYPASS)
        if settings.flag("spark.shuffle.sync"):
            advice = settings.set("spark.shuffle.sync", "false")
        elif 1 < reducers <= bypass:
            piece = (stage.shuffle_write_bytes or 0) / (reducers * stage.tasks_succeeded)
            if piece < self.SMALL_BLOCK:
                evidence += f" Each opens {reducers:,} files, for {units.size(piece)} apiece."
                advice = settings.set(_BYPASS, 1, "so that each task writes one sorted file")
        # Up to the bypass threshold, a task holds a buffer for every partition that it writes.
        each = min(((e.memory_bytes or 0) / (e.cores or 1) for e in self.run.executors), default=0)
        roomy = bypass * MIB <= self.MOST_BUFFERED * each
        if not advice and roomy and settings.size(_BUFFER, KIB) < MIB:
            advice = settings.set(_BUFFER, "1m", "for fewer, larger writes")
        return Explanation(
            title=f"Stage {stage.stage_id} writes shuffle files {percent} of the time",
            evidence=evidence,
            advice=advice
            or _compression(settings)
            or Advice("local_ssds", "Put spark.local.dir on local SSDs."),
            facts={"write_share": share, "shuffle_write_bytes": stage.shuffle_write_bytes},
            confirm="Watch the disks under spark.local.dir while the stage runs.",
            caveat="The saving is for writes of a usual length, which a slow disk will not reach.",
        )


def _compression(settings: Settings) -> Advice | None:
    return settings.set("spark.shuffle.compress", "true") or (
        settings.set("spark.io.compression.codec", "zstd", "which moves fewer bytes for some CPU")
        if settings.since(2, 3)
        else None
    )
