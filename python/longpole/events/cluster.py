"""Executors as they come and go, what was asked for each, and what they cache."""

import re
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from longpole.events import schema
from longpole.model.records import Cache, Executor
from longpole.model.spark_values import (
    heap_bytes,
    is_true,
    overhead_bytes,
    parse_bytes,
    parse_number,
)
from longpole.redaction.redactor import Redactor

_MIB = 1 << 20
_RDD_BLOCK = re.compile(r"rdd_(\d+)_(\d+)")
_MANAGERS = {
    "local-cluster": "local-cluster",
    "local": "local",
    "spark:": "standalone",
    "yarn": "yarn",
    "k8s": "kubernetes",
    "mesos": "mesos",
}


def cluster_manager(config: Mapping[str, str]) -> str | None:
    master = config.get("spark.master", "")
    return next((name for start, name in _MANAGERS.items() if master.startswith(start)), None)


class Executors:
    def __init__(self, redactor: Redactor) -> None:
        self.records: dict[str, Executor] = {}
        self._redactor = redactor
        self._profiles: dict[int, schema.ResourceProfileAdded] = {}
        self._profile_ids: dict[str, int] = {}
        self._storage_bytes: dict[str, int | None] = {}
        self._peak_heap_bytes: dict[str | None, int] = {}
        self._gc_ms: dict[str, tuple[int, int]] = {}

    def add_profile(self, event: schema.ResourceProfileAdded) -> None:
        self._profiles[event.profile_id] = event

    def add(self, event: schema.ExecutorAdded) -> None:
        info = event.executor_info
        self._profile_ids[event.executor_id] = info.profile_id
        self.records[event.executor_id] = Executor(
            executor_id=event.executor_id,
            host=info.host,
            cores=info.total_cores,
            added_ms=event.timestamp,
        )

    def remove(self, event: schema.ExecutorRemoved) -> None:
        executor = self.records.get(event.executor_id)
        if executor and executor.removed_ms is None:
            reason = self._redactor.error(event.removed_reason)
            self.records[event.executor_id] = replace(
                executor, removed_ms=event.timestamp, removed_reason=reason
            )

    def add_block_manager(self, event: schema.BlockManagerAdded) -> None:
        self._storage_bytes[event.block_manager_id.executor_id] = event.maximum_memory

    def saw_heap(self, executor_id: str | None, heap_bytes: int) -> None:
        peak = self._peak_heap_bytes.get(executor_id, 0)
        self._peak_heap_bytes[executor_id] = max(peak, heap_bytes)

    def saw_collections(self, executor_id: str, young_ms: int, full_ms: int) -> None:
        young_before, full_before = self._gc_ms.get(executor_id, (0, 0))
        self._gc_ms[executor_id] = max(young_before, young_ms), max(full_before, full_ms)

    def task_cpus(self, profile_id: int, config: Mapping[str, str]) -> float:
        profile = self._profiles.get(profile_id)
        request = profile.task_resource_requests.get("cpus") if profile else None
        return (request.amount if request else parse_number(config.get("spark.task.cpus"))) or 1.0

    def snapshot(self, config: Mapping[str, str]) -> list[Executor]:
        requests = {i: self._request(i, config) for i in set(self._profile_ids.values())}
        return [
            replace(
                executor,
                memory_bytes=requests[self._profile_ids[executor_id]][0],
                overhead_bytes=requests[self._profile_ids[executor_id]][1],
                storage_bytes=self._storage_bytes.get(executor_id),
                peak_heap_bytes=self._peak_heap_bytes.get(executor_id),
                young_gc_ms=self._gc_ms.get(executor_id, (None, None))[0],
                full_gc_ms=self._gc_ms.get(executor_id, (None, None))[1],
            )
            for executor_id, executor in self.records.items()
        ]

    def _request(self, profile_id: int, config: Mapping[str, str]) -> tuple[int, int]:
        """Heap, and all other memory, by Spark's rules for one executor."""
        manager = cluster_manager(config)
        if manager == "local":
            return heap_bytes(config, "driver"), 0
        profile = self._profiles.get(profile_id) if profile_id else None
        asked = profile.executor_resource_requests if profile else {}

        sizes = {resource: int(request.amount) * _MIB for resource, request in asked.items()}
        heap = sizes.get("memory") or heap_bytes(config, "executor")
        overhead = 0
        if manager in ("yarn", "kubernetes"):
            overhead = sizes.get("memoryOverhead") or overhead_bytes(config, heap)
        if is_true(config.get("spark.memory.offHeap.enabled")):
            overhead += parse_bytes(config.get("spark.memory.offHeap.size")) or 0
        python = parse_bytes(config.get("spark.executor.pyspark.memory"), _MIB)
        return heap, overhead + (sizes.get("pyspark.memory") or python or 0)


class _Blocks:
    """The blocks of one cached RDD."""

    def __init__(self) -> None:
        self.sizes: dict[tuple[int, str], tuple[int, int]] = {}
        self.stored: set[int] = set()
        self.evicted: set[int] = set()
        self.memory = self.disk = self.peak_memory = self.peak_disk = 0

    def update(self, partition: int, executor_id: str, memory: int, disk: int) -> None:
        old_memory, old_disk = self.sizes.get((partition, executor_id), (0, 0))
        self.sizes[partition, executor_id] = (memory, disk)
        self.memory += memory - old_memory
        self.disk += disk - old_disk
        self.peak_memory = max(self.peak_memory, self.memory)
        self.peak_disk = max(self.peak_disk, self.disk)
        if memory or disk:
            self.stored.add(partition)
        if old_memory and not memory:
            self.evicted.add(partition)

    def described(self, cache: Cache) -> Cache:
        return replace(
            cache,
            cached_partitions=len(self.stored),
            memory_bytes=self.peak_memory,
            disk_bytes=self.peak_disk,
            evicted_partitions=len(self.evicted),
        )


class Caches:
    def __init__(self) -> None:
        self.records: dict[int, Cache] = {}
        self._blocks: dict[int, _Blocks] = defaultdict(_Blocks)

    def add(self, rdd: schema.Rdd) -> None:
        level = rdd.storage_level
        if level.use_off_heap:
            name = "OFF_HEAP"
        elif level.use_memory:
            name = "MEMORY_AND_DISK" if level.use_disk else "MEMORY_ONLY"
            name += "" if level.deserialized else "_SER"
        else:
            name = "DISK_ONLY"
        cache = Cache(rdd_id=rdd.rdd_id, level=name, partitions=rdd.number_of_partitions)
        self.records.setdefault(rdd.rdd_id, cache)

    def update_block(self, event: schema.BlockUpdated) -> None:
        info = event.block_updated_info
        block = _RDD_BLOCK.fullmatch(info.block_id)
        if block and (cache := self.records.get(int(block[1]))) and not cache.unpersisted:
            # A dropped block reports the size that it had.
            self._blocks[cache.rdd_id].update(
                int(block[2]),
                info.block_manager_id.executor_id,
                info.memory_size * info.storage_level.use_memory,
                info.disk_size * info.storage_level.use_disk,
            )

    def unpersist(self, event: schema.UnpersistRdd) -> None:
        if cache := self.records.get(event.rdd_id):
            blocks = self._blocks.pop(event.rdd_id, None)
            cache = blocks.described(cache) if blocks else cache
            self.records[event.rdd_id] = replace(cache, unpersisted=True)

    def keep_only(self, rdd_ids: set[int]) -> None:
        for rdd_id in self.records.keys() - rdd_ids:
            del self.records[rdd_id]
            self._blocks.pop(rdd_id, None)

    def snapshot(self) -> list[Cache]:
        return [
            self._blocks[rdd_id].described(cache) if rdd_id in self._blocks else cache
            for rdd_id, cache in sorted(self.records.items())
        ]
