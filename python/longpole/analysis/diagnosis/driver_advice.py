"""What to say of each kind of driver time."""

from typing import NamedTuple

from longpole.analysis.diagnosis.candidate import Advice

ARROW = "spark.sql.execution.arrow.pyspark.enabled"
ROUTINE_MS = 300  # what any action may cost the driver


class Remedy(NamedTuple):
    advice: Advice
    confirm: str
    caveat: str


_UNSEEN = Remedy(
    Advice(
        "look_at_the_driver",
        "Look at the driver's code there. Move work on data into Spark tasks, and build wide plans"
        " in one select, not a loop.",
    ),
    "Run it with longpole.config(), which names the line that the driver was on.",
    "Spark records nothing of this time: it may be your code, planning or listing files.",
)
ADVICE = {
    "planning": Remedy(
        Advice(
            "shorter_plan",
            "Shorten the plan: build columns in one select, not a loop of withColumn or union. Put"
            " a long isin() list into a DataFrame, for a left_semi join. Cut a long lineage with"
            " localCheckpoint().",
        ),
        "Time df.explain() alone: it plans without running.",
        "A checkpoint stores the data, and cannot be recomputed if an executor is lost.",
    ),
    "file_listing": Remedy(
        Advice(
            "list_less",
            "List fewer folders: name the partitions that you need in the path (with the basePath"
            " option, to keep their columns), or keep the table in a catalog or a table format.",
        ),
        "Time the spark.read call alone.",
        "Passing a schema also saves reading files to infer it.",
    ),
    "broadcast": Remedy(
        Advice(
            "broadcast_less",
            "Before the join, filter the broadcast side to the rows that can match. Spark already"
            " leaves out the columns that the query does not use.",
        ),
        "BroadcastExchange shows its time to build in the SQL tab of Spark's UI.",
        "A shuffled join in its place costs time too.",
    ),
    "commit": Remedy(
        Advice(
            "commit_less",
            "Write fewer files, or use a committer or table format that does not rename each one.",
        ),
        "The write shows its job commit time in the SQL tab of Spark's UI.",
        "Version 2 of Hadoop's committer is quicker, and leaves partial output when a job fails.",
    ),
    "collect": Remedy(
        Advice(
            "bring_less",
            "Bring less to the driver: do in Spark the aggregating, filtering or writing that the"
            " driver does with these rows.",
        ),
        "With limit(1000) before the action, the gap goes.",
        "If the driver needs every row, toArrow(), or toPandas() with Arrow, converts them faster,"
        " though some columns get other types.",
    ),
    "command": Remedy(
        Advice(
            "fewer_commands",
            "Issue fewer catalog commands: one ALTER TABLE can take many partitions, columns or"
            " properties.",
        ),
        "The SQL tab of Spark's UI lists these as queries without jobs.",
        "Their time is the metastore's or the storage's, not Spark's.",
    ),
    "scheduling": Remedy(
        Advice(
            "lighter_jobs",
            "Broadcast any large value that the job's functions hold, and use no more partitions"
            " than it needs. See too whether the driver is collecting garbage.",
        ),
        "A thread dump of the driver shows what dag-scheduler-event-loop is doing.",
        "Listing an RDD's files looks the same.",
    ),
    "user_code": Remedy(
        Advice(
            "move_driver_work",
            "Move that work into Spark tasks, or run it in another thread while Spark works.",
        ),
        "Time that line alone.",
        "The saving assumes that all of it can be spread or overlapped.",
    ),
    "between_actions": _UNSEEN,
    "before_jobs": _UNSEEN,
    "after_jobs": _UNSEEN,
}
