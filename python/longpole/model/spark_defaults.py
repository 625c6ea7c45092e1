"""The names of Spark's settings, and their defaults."""

ADAPTIVE = "spark.sql.adaptive.enabled"
ADVISORY_SIZE = "spark.sql.adaptive.advisoryPartitionSizeInBytes"
BROADCAST_THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"
COALESCING = "spark.sql.adaptive.coalescePartitions.enabled"
DYNAMIC_ALLOCATION = "spark.dynamicAllocation.enabled"
MAX_PARTITION_BYTES = "spark.sql.files.maxPartitionBytes"
MIN_PARTITION_NUM = "spark.sql.adaptive.coalescePartitions.minPartitionNum"
MIN_PARTITION_SIZE = "spark.sql.adaptive.coalescePartitions.minPartitionSize"
OPEN_COST = "spark.sql.files.openCostInBytes"
PARALLELISM_FIRST = "spark.sql.adaptive.coalescePartitions.parallelismFirst"
SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
SKEW_FACTOR = "spark.sql.adaptive.skewJoin.skewedPartitionFactor"
SKEW_JOIN = "spark.sql.adaptive.skewJoin.enabled"
SKEW_THRESHOLD = "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes"

DEFAULTS = {
    ADVISORY_SIZE: "64m",
    BROADCAST_THRESHOLD: "10m",
    COALESCING: "true",
    DYNAMIC_ALLOCATION: "false",
    MAX_PARTITION_BYTES: "128m",
    MIN_PARTITION_SIZE: "1m",
    OPEN_COST: "4m",
    PARALLELISM_FIRST: "true",
    SHUFFLE_PARTITIONS: "200",
    SKEW_FACTOR: "5",
    SKEW_JOIN: "true",
    SKEW_THRESHOLD: "256m",
    "spark.driver.maxResultSize": "1g",
    "spark.driver.memory": "1g",
    "spark.dynamicAllocation.cachedExecutorIdleTimeout": "infinity",
    "spark.dynamicAllocation.executorIdleTimeout": "60s",
    "spark.dynamicAllocation.minExecutors": "0",
    "spark.dynamicAllocation.schedulerBacklogTimeout": "1s",
    "spark.executor.memory": "1g",
    "spark.io.compression.codec": "lz4",
    "spark.reducer.maxSizeInFlight": "48m",
    "spark.serializer": "org.apache.spark.serializer.JavaSerializer",
    "spark.shuffle.compress": "true",
    "spark.shuffle.file.buffer": "32k",
    "spark.shuffle.io.maxRetries": "3",
    "spark.shuffle.service.enabled": "false",
    "spark.shuffle.sort.bypassMergeThreshold": "200",
    "spark.sql.broadcastTimeout": "300",
    "spark.sql.parquet.filterPushdown": "true",
    "spark.sql.orc.filterPushdown": "true",
}
