"""An operator's metrics by meaning. Versions and accelerators word them differently."""

from enum import Enum

from longpole.model.records import Operator


class Metric(Enum):
    """Each value lists the names that it goes by, the best first. Times are in milliseconds."""

    ROWS = ("number of output rows", "output rows", "join output rows", "Number of rows produced")
    FILES_READ = (
        "number of files read",
        "files read",
        "number of files",
        "number of result data files",
    )
    BYTES_READ = ("size of files read", "total data file size (bytes)")
    PARTITIONS_READ = ("number of partitions read", "partitions read")
    EMPTY_PARTITIONS = ("number of empty partitions",)
    LISTING_MS = ("metadata time", "metadata time (ms)", "driver time - list and filter partitions")
    SCAN_MS = ("scan time", "scan time total (min, med, max)")

    FILES_WRITTEN = ("number of written files",)
    BYTES_WRITTEN = ("written output", "bytes of written output")
    FOLDERS_WRITTEN = ("number of dynamic part",)
    JOB_COMMIT_MS = ("job commit time",)
    TASK_COMMIT_MS = ("task commit time",)

    # Of a shuffle or a broadcast, before compression.
    DATA_BYTES = (
        "data size",
        "data size (bytes)",
        "data size total (min, med, max)",
        "num uncompressed bytes written",
    )
    SHUFFLE_BYTES = ("shuffle bytes written", "num bytes written")
    SHUFFLE_ROWS = ("shuffle records written",)
    SHUFFLE_WRITE_MS = ("shuffle write time", "total time spent producing shuffle files")
    FETCH_WAIT_MS = ("fetch wait time",)
    COLLECT_MS = ("time to collect", "time to collect (ms)")
    BUILD_MS = (
        "time to build",
        "time to build (ms)",
        "time to build hash map",
        "time in hash build",
        "build time",
    )
    BROADCAST_MS = ("time to broadcast", "time to broadcast (ms)")

    SPILL_BYTES = (
        "spill size",
        "spill size total (min, med, max)",
        "num bytes spilled to disk due to memory pressure",
        "bytes spilled to disk",
        "spilled bytes",
        "total spilled bytes",
    )
    PEAK_MEMORY_BYTES = ("peak memory", "peak memory total (min, med, max)", "peak memory usage")
    SORT_MS = ("sort time", "sort time total (min, med, max)")
    # Spark's clock for this runs while the operators below it produce their rows.
    AGGREGATE_MS = ("time in aggregation build", "aggregate time total (min, med, max)")
    # A whole generated pipeline, with whatever feeds it in the same stage.
    PIPELINE_MS = ("duration", "duration total (min, med, max)", "stage duration")
    # The operator alone. Only accelerators measure this.
    OWN_MS = ("exclusive time", "op time")
    PYTHON_MS = ("time to run Python workers",)
    PYTHON_BYTES_SENT = ("data sent to Python workers",)

    def of(self, operator: Operator) -> int | None:
        if metrics := operator.metrics:
            for name in self._value_:  # `value` is several times as slow.
                if name in metrics:
                    return metrics[name]
        return None


BROADCAST_TIMES = (Metric.COLLECT_MS, Metric.BUILD_MS, Metric.BROADCAST_MS)
