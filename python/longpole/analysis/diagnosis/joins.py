"""What can be done to a join without changing its result."""

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice
from longpole.analysis.diagnosis.spark_settings import MIB, Settings
from longpole.analysis.diagnosis.wording import listed
from longpole.model import spark_defaults as conf
from longpole.model.records import Operator
from longpole.plan.kinds import REQUIRED, Kind, kind_of
from longpole.plan.metrics import Metric
from longpole.plan.tree import QueryPlan

SIDES = ("left", "right")
SMALL_SIDE_BYTES = 100 * MIB  # in memory; safe on a driver and executors of a few GB
LOPSIDED = 10

# The sides that may be split or salted. The other side is then repeated, or broadcast.
_SPLITTABLE = {
    "Inner": (0, 1),
    "Cross": (0, 1),
    "LeftOuter": (0,),
    "LeftSemi": (0,),
    "LeftAnti": (0,),
    "RightOuter": (1,),
}


def side_of(plan: QueryPlan, join: Operator, below: Operator) -> int:
    """0 if this operator is on the join's left side, and 1 on its right."""
    return int(
        below.operator_id >= plan.inputs(join)[-1].operator_id > plan.inputs(join)[0].operator_id
    )


def can_split(join: Operator, side: int) -> bool:
    return side in _SPLITTABLE.get(join.join_type or "", ())


def data_bytes(exchange: Operator | None) -> int:
    return (exchange and Metric.DATA_BYTES.of(exchange)) or 0


def is_required(shuffle: Operator | None) -> bool:
    """Whether the join asked for it. One that the user asked for stays, whatever the join does."""
    return shuffle is not None and shuffle.origin in (None, REQUIRED)


def needs_it_again(plan: QueryPlan, join: Operator) -> bool:
    """Whether a later step has whole rows of the same keys together, and so would shuffle them."""
    user = plan.consumer(join)
    return user is not None and kind_of(user) is not Kind.AGGREGATE


def small_side(plan: QueryPlan, join: Operator, large: Operator) -> Operator | None:
    """The other side's shuffle, if a broadcast of that side would do away with `large`."""
    sides, at = plan.side_shuffles(join), side_of(plan, join, large)
    if len(sides) != 2 or sides[at] is not large or not is_required(large):
        return None
    fits = 0 < data_bytes(sides[1 - at]) <= SMALL_SIDE_BYTES
    return (
        sides[1 - at] if fits and can_split(join, at) and not needs_it_again(plan, join) else None
    )


def broadcast_advice(
    settings: Settings, plan: QueryPlan, join: Operator, small: Operator
) -> Advice:
    tables, threshold = plan.tables(small), settings.text(conf.BROADCAST_THRESHOLD)
    return Advice(
        "broadcast",
        f"Wrap the join's {SIDES[side_of(plan, join, small)]} side"
        f" ({listed(tables) + ', ' if tables else ''}{units.size(data_bytes(small))}) in"
        f" broadcast(). {conf.BROADCAST_THRESHOLD} is {threshold}.",
    )
