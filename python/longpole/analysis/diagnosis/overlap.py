"""One fault shows in several ways, and is told once."""

from collections.abc import Sequence

from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.diagnosis.pricing import Priced, worst_of
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.intervals import intersect, length, union
from longpole.analysis.simulation.replay import Change
from longpole.model.records import StageKey

# An explanation must be worth this share of what it explains, and cover this share of its place.
_WORTH, _COVERS = 1 / 3, 0.5

Found = tuple[type[Rule], Priced]


def unexplained(context: RuleContext, found: Sequence[Found]) -> list[Priced]:
    """Of two findings that explain each other, the more valuable stays."""

    def hides(fault: Found, sign: Found) -> bool:
        if fault is sign or not _explains(context, fault, sign):
            return False
        return not _explains(context, sign, fault) or _rank(fault[1]) > _rank(sign[1])

    return [sign[1] for sign in found if not any(hides(fault, sign) for fault in found)]


def _rank(priced: Priced) -> tuple[int, str]:
    return priced.finding.recoverable_ms, priced.finding.signature


def _names(priced: Priced) -> set[str]:
    return {priced.finding.cause, f"{priced.finding.cause}.{priced.finding.kind}"}


def _explains(context: RuleContext, explaining: Found, explained: Found) -> bool:
    (rule, fault), (sign_rule, sign) = explaining, explained
    if worst_of(sign.candidates).fatal:
        return False
    worth = fault.finding.recoverable_ms / max(sign.finding.recoverable_ms, 1)
    declared = not _names(sign).isdisjoint(rule.explains)
    if sign.finding.cause == "driver_gap" and (cut := union(fault.change.cut)):
        # A gap that another cause's fix closes needs no declaring. A declared one need only fall
        # in the stretch of the run that the fault covers.
        if not declared and fault.finding.cause == "driver_gap":
            return False
        covered = [(cut[0][0], cut[-1][1])] if declared else cut
        own = union(sign.change.cut)
        return worth >= _WORTH and length(intersect(own, covered)) >= _COVERS * max(length(own), 1)
    if not _stages(sign.change):  # It is about the whole run, and has no place.
        apart = sign.change.cut or fault.finding.outside_wall_clock
        return declared and not apart and not _frees_more(sign, fault)
    if rivals := _names(sign) & rule.rivals.keys():
        enough = worth >= rule.rivals[rivals.pop()]
    elif rivals := _names(fault) & sign_rule.rivals.keys():
        enough = worth * sign_rule.rivals[rivals.pop()] > 1
    else:
        enough = declared and worth >= _WORTH
    return enough and _shared_stages(context, fault, sign) >= _COVERS


def _frees_more(one: Priced, other: Priced) -> bool:
    """Of two findings that both save capacity and no time."""
    freed, others = worst_of(one.candidates).waste, worst_of(other.candidates).waste
    return bool(freed and others and freed.slot_ms > others.slot_ms)


def _stages(change: Change) -> set[StageKey]:
    return {*change.retimed, *change.replaced, *change.scaled}


def _shared_stages(context: RuleContext, fault: Priced, sign: Priced) -> float:
    """The share of the sign's time that is in the fault's stages, or in repeats that it sampled."""
    sampled = {context.signature(c.stage) for c in fault.candidates if c.stage and c.stands_for > 1}
    own, stages = _stages(fault.change), context.run.stage_by_key
    weights = {key: context.elapsed[key] for key in _stages(sign.change) & context.elapsed.keys()}
    shared = (
        ms for key, ms in weights.items() if key in own or context.signature(stages[key]) in sampled
    )
    return sum(shared) / max(sum(weights.values()), 1)
