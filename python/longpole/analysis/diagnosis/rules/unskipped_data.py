"""`plan`: a selective filter that the scan could not use to skip data."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import unit_costs
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.spark_settings import MIB, Settings
from longpole.analysis.diagnosis.wording import listed
from longpole.analysis.diagnosis.work_costs import COLUMNAR, bytes_scanned, calls_costly_function
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import UDFS, Kind, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.tree import QueryPlan


class UnskippedData(Rule):
    id = "unskipped_data"
    finds = ("plan.unpruned_partitions", "plan.unpushed_filter", "plan.no_partition_filter")
    needs = PLANS
    explains = (*SIGNS, "plan.python_udf", "small_files")

    SELECTIVE = 0.1  # a filter that keeps less than this is worth skipping data for
    FEW_TASKS = 0.25
    WORTH_SKIPPING_BYTES = 32 * MIB

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for plan, scan in context.of_kind(Kind.SCAN):
            stage = context.longest(scan.stage_ids)
            if not stage or not (steps := _filtering(plan, scan)):
                continue
            read, kept = Metric.ROWS.of(scan), Metric.ROWS.of(steps[-1]) or 0
            # A filter with a subquery below it is one that Spark added, or cannot push.
            if not read or kept > self.SELECTIVE * read or len(plan.children(steps[-1])) > 1:
                continue
            used = {column for step in steps for column in step.columns if column[:2] != "__"}
            columns = [column for column in scan.columns if column in used]
            size = bytes_scanned(context, stage, scan)
            # A scan lists its partition columns last, and they are never among its data filters.
            last = scan.columns[-1] if scan.columns and not scan.truncated else None
            partitioned = (Metric.PARTITIONS_READ.of(scan) or 0) > 1
            # No plain comparison picks the same rows as a hash or a pattern does.
            pushable = used.isdisjoint(scan.pushed_columns) and not calls_costly_function(steps[-1])
            if partitioned and last in used - {*scan.pruning_columns, *scan.filter_columns}:
                kind, columns = "unpruned_partitions", [str(last)]
            elif (
                scan.format in COLUMNAR
                and columns
                and pushable
                and size >= self.WORTH_SKIPPING_BYTES
            ):
                kind = "unpushed_filter"
            elif partitioned and last and not scan.pruning_columns and self._lie_together(stage):
                kind = "no_partition_filter"
            else:
                continue
            costs = {stage: (1 - self.SELECTIVE) * unit_costs.busy_ms(stage)}
            explain = partial(self._explain, plan, scan, kind, columns, size, kept)
            yield context.less_work("plan", kind, costs, explain, most=1 - self.SELECTIVE)

    def _lie_together(self, stage: Stage) -> bool:
        """Whether most tasks read their files and kept nothing."""
        tasks = self.context.tasks(stage)
        reading = tasks["input_records"] > 0
        giving = (tasks["output_records"] > 0) | (tasks["shuffle_write_records"] > 0)
        return bool(0 < giving.sum() <= self.FEW_TASKS * reading.sum())

    def _explain(
        self, plan: QueryPlan, scan: Operator, kind: str, columns: list[str], size: int, kept: int
    ) -> Explanation:
        names, read = listed(columns), Metric.ROWS.of(scan)
        advice = Advice(
            "plain_filter",
            f"If the same rows can be picked by comparing {names} itself with constants, with no"
            " function, cast or UDF around it, add that filter.",
        )
        if kind != "unpushed_filter":
            partitions, key = (
                units.count(Metric.PARTITIONS_READ.of(scan), "partition"),
                scan.columns[-1],
            )
            title, label = f"All {partitions} are read for a filter on {names}", "PartitionFilters"
            caveat = f"This takes {key} to be the partition column, as the scan lists it last."
            if kind == "no_partition_filter":
                advice = Advice(
                    "filter_partitions",
                    f"The rows that it keeps lie in few of the files. If {key} tells for certain"
                    f" which partitions can hold them, add a filter on {key} too.",
                )
        else:
            title, label = f"A filter on {names} is not pushed down to the files", "PushedFilters"
            caveat = f"Row groups are skipped only if the files are sorted or clustered by {names}."
            settings, key = (
                Settings(self.run, plan.query.query_id),
                f"spark.sql.{scan.format}.filterPushdown",
            )
            advice = (settings.is_set(key) and settings.set(key, "true")) or advice
        return Explanation(
            title=title,
            evidence=f"The scan of {scan.table or 'a table'} read {units.count(read, 'row')} from"
            f" {units.size(size)} of files, and a filter on {names} then kept {units.count(kept)}."
            f" That filter is not among the scan's {label}.",
            advice=advice,
            facts={"rows": read, "kept_rows": kept, "bytes": size},
            confirm=f"After the change, explain() lists the filter under {label}.",
            caveat=caveat,
            operators=(scan.name, "Filter"),
            operator_ids=(scan.operator_id,),
            tables=plan.tables(scan),
            keys=columns,
        )


def _filtering(plan: QueryPlan, scan: Operator) -> list[Operator]:
    """The last filter on a scan's own rows, after the Python UDFs that feed it."""
    found: list[Operator] = []
    udfs: list[Operator] = []
    for operator in plan.above(scan):
        kind = kind_of(operator)
        if kind in UDFS:
            udfs.append(operator)
        elif kind is Kind.FILTER:
            found = [*udfs, operator]
        elif kind is not Kind.PROJECT:
            break
    return found
