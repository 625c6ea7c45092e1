"""`plan.small_side`: a join shuffles a large side to meet one that could be broadcast."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from longpole import units
from longpole.analysis.diagnosis import joins
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.joins import LOPSIDED, data_bytes
from longpole.analysis.diagnosis.plan_needs import PLANS, SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.spark_settings import MIB, Settings
from longpole.analysis.diagnosis.wording import key_names, named
from longpole.analysis.diagnosis.work_costs import SHUFFLING, rdd_shuffle_costs, shuffle_costs
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import SHUFFLED_JOINS, Kind, kind_of
from longpole.plan.tree import QueryPlan

_CAVEAT = (
    "Broadcasting removes only this join's shuffle: a later step on the same keys brings it back."
    " The side must stay small enough for the driver and every executor."
)
_RDD_JOINS = ("join", "leftOuterJoin", "rightOuterJoin")


class _Side(NamedTuple):
    stage: Stage  # that shuffles it
    size: int
    name: str


class SmallSide(Rule):
    id = "small_side"
    finds = ("plan.small_side",)
    needs = PLANS
    explains = (*SIGNS, "serialization.java_serializer")

    SMALL_RDD_BYTES = 32 * MIB  # as shuffled; as objects it is some ten times that

    def find(self) -> Iterator[Candidate]:
        yield from self._in_plans()
        yield from self._of_rdds()

    def _in_plans(self) -> Iterator[Candidate]:
        context = self.context
        for plan, join in context.of_kind(*SHUFFLED_JOINS):
            large = max(plan.side_shuffles(join), key=data_bytes, default=None)
            small = large and joins.small_side(plan, join, large)
            if not large or not small or data_bytes(large) < LOPSIDED * data_bytes(small):
                continue
            sorts = kind_of(join) is Kind.SORT_MERGE_JOIN
            if costs := shuffle_costs(context, plan, large, sorts):
                explain = partial(self._explain, plan, join, large, small)
                yield context.less_work("plan", "small_side", costs, explain, most=SHUFFLING)

    def _explain(
        self, plan: QueryPlan, join: Operator, large: Operator, small: Operator
    ) -> Explanation:
        much, little = units.size(data_bytes(large)), units.size(data_bytes(small))
        return Explanation(
            title=f"A join shuffles {much} to meet {little}",
            evidence=f"{join.name} on {key_names(join.keys)} shuffled {much} of"
            f" {named(plan.tables(large), 'one side')}, though"
            f" {named(plan.tables(small), 'the other')} is only {little}.",
            advice=joins.broadcast_advice(
                Settings(self.run, plan.query.query_id), plan, join, small
            ),
            facts={"large_bytes": data_bytes(large), "small_bytes": data_bytes(small)},
            confirm="After the change, explain() shows a BroadcastHashJoin.",
            caveat=_CAVEAT,
            operators=(join.name,),
            operator_ids=(join.operator_id, large.operator_id),
            tables=plan.tables(join),
            keys=join.keys,
        )

    def _of_rdds(self) -> Iterator[Candidate]:
        priced: set[Stage] = set()
        for stage in self.context.stages:
            call, sides = self._in_jvm(stage) or self._in_python(stage) or ("", [])
            if len(sides) != 2:
                continue
            small, large = sorted(sides, key=lambda side: side.size)
            if small.size > min(self.SMALL_RDD_BYTES, large.size / LOPSIDED):
                continue
            costs = rdd_shuffle_costs(large.stage, stage)
            if large.stage in priced:  # Later actions read the same shuffle.
                del costs[large.stage]
            priced.add(large.stage)
            explain = partial(_explain_rdds, stage, call, large, small)
            subject = self.context.signature(large.stage) + str(large.stage.name)
            yield self.context.less_work("plan", "small_side", costs, explain, subject, SHUFFLING)

    def _parents(self, stage: Stage) -> list[Stage]:
        return list(filter(None, (self.run.stage_by_key.get((id_, 0)) for id_ in stage.parent_ids)))

    def _in_jvm(self, stage: Stage) -> tuple[str, list[_Side]] | None:
        call = next((name for name in _RDD_JOINS if name in stage.scopes), None)
        if not call or len(stage.parent_ids) != 2:
            return None
        return call, [
            _Side(parent, parent.shuffle_write_bytes or 0, str(parent.name))
            for parent in self._parents(stage)
        ]

    def _in_python(self, stage: Stage) -> tuple[str, list[_Side]] | None:
        """PySpark shuffles the union of both sides, in a stage that is named after the call."""
        if "PythonRDD" not in stage.rdd_kinds or len(parents := self._parents(stage)) != 1:
            return None
        (writer,) = parents
        call, counts = (writer.name or "").partition(" at ")[0], writer.union_partitions
        if call not in _RDD_JOINS or len(counts) != 2:
            return None
        tasks = self.context.tasks(writer)
        if not len(tasks) == writer.tasks_succeeded == sum(counts):
            return None
        written, left = tasks["shuffle_write_bytes"].clip(0), tasks["partition_index"] < counts[0]
        return call, [
            _Side(writer, int(written[left].sum()), f"the RDD that {call}() is called on"),
            _Side(writer, int(written[~left].sum()), f"the argument of {call}()"),
        ]


def _explain_rdds(stage: Stage, call: str, large: _Side, small: _Side) -> Explanation:
    much, little = units.size(large.size), units.size(small.size)
    condition = "Collect" if call == "join" else "Unless its unmatched rows are kept, collect"
    return Explanation(
        title=f"An RDD join shuffles {much} to meet {little}",
        evidence=f"{call}() in stage {stage.stage_id} gathered {much} from stage"
        f" {large.stage.stage_id}, though the other side is only {little}.",
        advice=Advice(
            "broadcast_rdd",
            f"{condition} the small side ({small.name}) as a map from each key to all its values."
            " Broadcast that, and look the keys up in a flatMap() over the large side.",
        ),
        facts={"large_bytes": large.size, "small_bytes": small.size},
        confirm=f"After the change, stage {large.stage.stage_id} no longer writes that shuffle.",
        caveat=f"{_CAVEAT} Spark does not time the shuffle, so the saving is an estimate.",
        operators=(call,),
    )
