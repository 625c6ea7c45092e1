"""`table_layout`: a MERGE, UPDATE or DELETE rewrites whole files to change a few of their rows."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.spark_settings import Settings
from longpole.analysis.diagnosis.table_rules import CAUSE, set_property, shown
from longpole.analysis.tables.writes import Write, delta_target, writes
from longpole.model.run import Run
from longpole.plan.table_formats import DELETION_MARK, DELTA, ICEBERG


class WriteAmplification(Rule):
    id = "write_amplification"
    finds = ("table_layout.write_amplification",)
    explains = ("spill", "gc", "io_wait", "too_few_tasks", "hot_code")

    TIMES = 10  # as many rows copied as changed or inserted
    FEWEST_ROWS = 100_000

    def find(self) -> Iterator[Candidate]:
        for write in writes(self.run):
            copied = write.rows_copied or 0
            written = max(write.rows or 0, copied)
            wanted = max(write.rows_changed or 0, written - copied)
            if copied < max(self.FEWEST_ROWS, self.TIMES * wanted) or not write.stages:
                continue
            if write.format in (DELTA, ICEBERG):
                costs = {s: (s.slot_time_ms or 0) * copied / written for s in write.stages}
                yield self.context.less_work(
                    CAUSE,
                    self.id,
                    costs,
                    partial(_explain, self.run, write),
                    write.table,
                    most=0.85,
                )


def _explain(run: Run, write: Write) -> Explanation:
    command, table = write.command or "statement", shown(write.table)
    settings = Settings(run, write.statement.query.query_id)
    copied, changed = write.rows_copied, write.rows_changed
    return Explanation(
        title=f"A {command} copies {units.count(copied, 'row')} to change {units.count(changed)}",
        evidence=f"Each file of {table} that holds a changed row is written again whole. That made"
        f" {units.size(write.size)} of output.",
        advice=_advice(settings, write),
        facts={"rows_copied": copied, "rows_changed": changed, "bytes_written": write.size},
        confirm=f"The next {command} copies no rows.",
        caveat="Reads then have to drop the deleted rows, until the files are compacted. Only the"
        " writing is priced: the table is still read to find the rows.",
        tables=[write.table] if write.table else (),
        query_id=write.statement.query.query_id,
        operator_ids=(write.operator.operator_id,),
    )


def _advice(settings: Settings, write: Write) -> Advice:
    key = f"spark.databricks.delta.{(write.command or '').lower()}.deletionVectors.persistent"
    if write.format == DELTA and settings.is_set(key) and (on := settings.set(key, "true")):
        return on
    if (target := delta_target(write.statement)) and DELETION_MARK in target.columns:
        return Advice(
            "delta_use_vectors",
            f"The table has deletion vectors, but this {write.command} wrote none. Use Delta"
            " Lake 3.1 or later, with no setting that ends in deletionVectors.persistent off.",
        )
    if write.format == DELTA:
        alter = set_property(write.table, "delta.enableDeletionVectors", "true")
        return Advice(
            "delta_deletion_vectors",
            "This upgrades the table's protocol, so every reader and writer must support deletion"
            f" vectors (Delta Lake 3.1 does). If they do, run {alter}.",
        )
    mode = f"write.{(write.command or 'merge').lower()}.mode"
    return Advice(
        "iceberg_merge_on_read",
        "The table must be of format version 2 or later, and its readers must support delete"
        f" files. If so, run {set_property(write.table, mode, 'merge-on-read')}.",
    )
