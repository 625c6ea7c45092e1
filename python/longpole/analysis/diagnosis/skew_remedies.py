"""What to do about a hot key, by the operator that needs its rows together."""

from typing import NamedTuple

from longpole import units
from longpole.analysis.diagnosis import joins
from longpole.analysis.diagnosis.candidate import Advice
from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.diagnosis.partitioning import TASKS_PER_SLOT
from longpole.analysis.diagnosis.spark_settings import size_setting
from longpole.analysis.diagnosis.wording import key_names
from longpole.model import spark_defaults as conf
from longpole.model.records import Operator, Stage
from longpole.plan.kinds import Kind, kind_of
from longpole.plan.tree import QueryPlan

_FORCE = "spark.sql.adaptive.forceOptimizeSkewedJoin"
_KEEP_EVERY_VALUE = ("collect_list", "percentile")


class Remedy(NamedTuple):
    advice: Advice
    caveat: str
    why_not_split: str = ""  # why AQE did not act


def salts(context: RuleContext, stage: Stage) -> int:
    return max(context.slots(stage) * 4, 8)


def remedy(
    context: RuleContext, stage: Stage, kind: str, plan: QueryPlan, shuffle: Operator
) -> Remedy:
    user, keys, below = plan.consumer(shuffle), key_names(shuffle.keys), salts(context, stage)
    if user and kind == "join":
        return _join(context, stage, plan, user, shuffle)
    why_not = "AQE splits skewed partitions only for joins." if plan.query.adaptive else ""
    if user and kind_of(user) is Kind.STATE:
        advice = Advice(
            "rekey_state",
            "Another key changes the stream's state, and needs a new checkpoint. Short of that,"
            " filter out rows of the hot key that the result does not need.",
        )
        return Remedy(advice, "A key's state lives in one task.")
    if user and kind == "window":
        return _window(plan, user)._replace(why_not_split=why_not)
    if user and not set(user.traits).isdisjoint(_KEEP_EVERY_VALUE):
        name, text, caveat = (
            "collect_less",
            "Every collected value of a key must meet in one task, so salting does not help. If"
            " the result allows it, collect fewer: filter first, or use percentile_approx().",
            "That changes the result for the hot keys.",
        )
    elif kind == "aggregation":
        name, text, caveat = (
            "aggregate_twice",
            f"Aggregate twice: by {keys} and a salt below {below}, then by {keys} alone. Carry an"
            " average as a sum and a count, and a distinct count as a set.",
            "Salting needs aggregates that can be merged.",
        )
    elif kind == "grouped_function":
        name, text, caveat = (
            "salt_groups",
            "Splitting a group changes the result, unless the function's results can be merged. If"
            f" they can, group by {keys} and a salt below {below}, and then merge them.",
            "If the function must see a whole group, only a faster function helps.",
        )
    elif kind == "sort":
        name, text, caveat = (
            "break_ties",
            f"Add a column with many distinct values after {keys} in orderBy, to split the ties.",
            "Rows that were tied now have a fixed order.",
        )
    else:
        name, text, caveat = (
            "repartition_evenly",
            "Unless later code needs each key's rows in one task, use"
            f" repartition({TASKS_PER_SLOT * context.slots(stage)}) in place of the one on {keys}.",
            "A partitioned write then makes more files.",
        )
    return Remedy(Advice(name, text), caveat, why_not)


def _window(plan: QueryPlan, window: Operator) -> Remedy:
    keys = key_names(window.keys)
    sort = next((op for op in plan.subtree(window) if kind_of(op) is Kind.SORT), None)
    if sort and len(sort.keys) == len(window.keys):
        advice = Advice(
            "aggregate_and_join",
            f"Compute the window's totals with groupBy({keys}), and join them back as a broadcast"
            " with eqNullSafe().",
        )
        return Remedy(
            advice, "The totals, one row for each key, must be small enough to broadcast."
        )
    advice = Advice(
        "avoid_window",
        "An ordered window needs all of a key's rows in one task, and another partitionBy changes"
        f" its result. If only each key's first or last row is used, take it with groupBy({keys})"
        " and min_by() or max_by(), by a struct() of the ordering columns so that nulls count.",
    )
    return Remedy(
        advice,
        "If the hot key is a placeholder, such as null, whose rows need no result, set them aside"
        " and union them back. Otherwise there is no remedy.",
    )


def _join(
    context: RuleContext, stage: Stage, plan: QueryPlan, join: Operator, shuffle: Operator
) -> Remedy:
    at = joins.side_of(plan, join, shuffle)
    why_not, setting = _adaptive_split(context, stage, plan, join, at)
    if setting:
        return Remedy(
            setting, "AQE reads the other side's partition once for every piece.", why_not
        )
    if small := joins.small_side(plan, join, shuffle):
        advice = joins.broadcast_advice(context.settings_of(stage), plan, join, small)
        caveat = "Broadcasting removes only this join's shuffle, and that side must stay small."
        return Remedy(advice, caveat, why_not)
    return _salting(join, at, salts(context, stage))._replace(why_not_split=why_not)


def _salting(join: Operator, at: int, below: int) -> Remedy:
    hot, other = joins.SIDES[at], joins.SIDES[1 - at]
    salting = (
        f"salt the hot keys' rows on the {hot} side with a number below {below}, and repeat their"
        f" rows on the {other} side for every salt"
    )
    caveat = f"This takes the hot key to be on the {hot} side, which is the larger."
    # A null-safe join has computed keys, and there nulls do match.
    plain = not any(key.startswith("f(") for key in join.keys)
    if joins.can_split(join, at):
        if plain and join.join_type not in ("Inner", "Cross", "LeftSemi"):
            text = (
                f"If the hot key is null, set those rows aside and union them back; else {salting}."
            )
            caveat += " Null keys never match, but this join keeps their rows: do not drop them."
        else:
            text = f"{salting.capitalize()}."
        return Remedy(Advice("salt_join", text), caveat)
    if join.join_type in ("LeftSemi", "LeftAnti", "Existence"):
        text = (
            "Select the columns that the condition uses from the right side, and call distinct()."
        )
        return Remedy(Advice("distinct_side", text), caveat)
    kept = "each side's" if join.join_type == "FullOuter" else f"the {other} side's"
    text = (
        f"Salting this {join.join_type} join would repeat unmatched rows. Make it an inner join,"
        f" {salting}. Then union in {kept} unmatched rows, from a left_anti join against the"
        " distinct values that the condition uses."
    )
    return Remedy(Advice("salt_inner_part", text), caveat)


def _adaptive_split(
    context: RuleContext, stage: Stage, plan: QueryPlan, join: Operator, at: int
) -> tuple[str, Advice | None]:
    """Which of AQE's conditions failed, and the setting to change if only one did."""
    settings, sides = context.settings_of(stage), plan.side_shuffles(join)
    largest, median = stage.max_task_bytes or 0, max(stage.median_task_bytes or 0, 1)
    job = context.run.job_by_id.get(stage.job_id)
    if not settings.since(3):
        return "This Spark is too old for AQE to split it.", None
    if "skewed" in join.traits:
        return "AQE did split this join, but never finer than one map task's output.", None
    if not joins.can_split(join, at):
        return f"AQE cannot split this side of a {join.join_type} join.", None
    if len(sides) != 2 or not all(map(joins.is_required, sides)):
        return "AQE splits a join only if both sides come straight from its own shuffles.", None
    if stage.tasks_running or (job and job.stream_id):
        return "", None
    threshold, factor = settings.size(conf.SKEW_THRESHOLD), settings.number(conf.SKEW_FACTOR)
    hot = f"the largest partition ({units.size(largest)})"
    obstacles = []
    if not plan.query.adaptive:
        obstacles.append(("it is off", settings.set(conf.ADAPTIVE, "true", was="false")))
    if not settings.flag(conf.SKEW_JOIN):
        obstacles.append((f"{conf.SKEW_JOIN} is false", settings.set(conf.SKEW_JOIN, "true")))
    if largest <= threshold:
        lower = settings.set(conf.SKEW_THRESHOLD, size_setting(largest / 2))
        obstacles.append((f"{hot} is under its threshold of {units.size(threshold)}", lower))
    if largest <= factor * median:
        lower = settings.set(conf.SKEW_FACTOR, 2) if largest > 2 * median else None
        obstacles.append((f"{hot} is under {factor:g} times the median", lower))
    if plan.consumer(join) and not settings.flag(_FORCE):
        # Before anything but an aggregation, that shuffle would gather the hot key again.
        helps = settings.since(3, 3) and not joins.needs_it_again(plan, join)
        force = settings.set(_FORCE, "true", was="false") if helps else None
        obstacles.append(("the next step would then need another shuffle", force))
    if not obstacles:
        return "AQE did not split it.", None
    # Its pieces are as large as the advisory size, so a smaller partition would stay whole.
    splits = largest >= 2 * settings.size(conf.ADVISORY_SIZE)
    why_not = f"AQE did not split it: {', and '.join(why for why, _ in obstacles)}."
    return why_not, obstacles[0][1] if splits and len(obstacles) == 1 else None
