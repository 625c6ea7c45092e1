"""The report's first words. With no fault to name, they say where the time went."""

from collections import defaultdict
from collections.abc import Sequence

from longpole import units
from longpole.analysis.baseline import stage_span
from longpole.analysis.diagnosis.finding import Finding
from longpole.analysis.diagnosis.wording import main_operators
from longpole.analysis.identity import stage_operators, stage_signature
from longpole.analysis.intervals import intersect, length, union
from longpole.analysis.profile.hotspots import stage_hotspots
from longpole.analysis.profile.reading import Activity
from longpole.analysis.regression.verdicts import Standing
from longpole.analysis.timing.driver_gaps import LABELS, UNSEEN, driver_gaps, is_thinking
from longpole.analysis.timing.locations import Locator, shortened
from longpole.analysis.timing.slots import wall_clock_time
from longpole.analysis.timing.timeline import TimeSplit
from longpole.model.records import Stage
from longpole.model.run import Run

_IDLING = ("data_skew", "work_skew", "slow_host", "too_few_tasks", "executor_wait", "driver_gap")
_MINOR = 0.25  # of the time: a finding that saves less leaves the long pole to be named
_MOSTLY = 0.5  # of a stage's task time
_MOST_OPERATORS = 3


def idles_slots(finding: Finding) -> bool:
    """Whether it is about parallelism, and not about the amount of work."""
    return finding.cause in _IDLING or finding.kind in ("growing_lineage", "large_broadcast")


def headline(
    run: Run,
    split: TimeSplit,
    findings: Sequence[Finding],
    currency: str | None = None,
    standing: Standing | None = None,
) -> str:
    if not (run.jobs or run.queries or run.stages):
        return "No Spark job or query has run, so there is nothing to measure."
    said: list[str] = []
    if standing and standing.verdict == "regressed" and not run.failed:
        lines = filter(None, (standing.line, standing.where))
        said += (units.capitalized(line).removesuffix(".") + "." for line in lines)
    if not findings:
        opening = "The run failed." if run.failed else "No known fault was found."
        return " ".join([*(said or [opening]), _long_pole(run, split)])
    first = findings[0]
    said.append(_worth(first, split, currency))
    if not first.fatal and first.recoverable_ms < _MINOR * split.wall_clock_ms:
        said.append(_long_pole(run, split, unless_in=first))
    return " ".join(filter(None, said))


def whole_ms(finding: Finding, split: TimeSplit) -> int:
    """What its saving is a part of."""
    return split.program_ms if finding.outside_wall_clock else split.wall_clock_ms


def saved_cost(finding: Finding, currency: str | None) -> str:
    if finding.recoverable_cost:
        return f"{units.money(finding.recoverable_cost)} {currency or 'at your prices'}"
    if finding.recoverable_core_hours:
        return f"{units.hours(finding.recoverable_core_hours)} core-hours"
    gb_hours = finding.recoverable_gb_hours
    return f"{units.hours(gb_hours)} GiB-hours of memory" if gb_hours else ""


def _worth(finding: Finding, split: TimeSplit, currency: str | None) -> str:
    title = finding.title.removesuffix(".")  # It may begin with a path, whose case matters.
    if finding.fatal:
        return f"{title}, and that ended the run."
    count = len(finding.stage_ids)
    fixing = f"fixing it in {count:,} stages" if count > 1 else "fixing it"
    if finding.recoverable_ms:
        whole = "the program's " * finding.outside_wall_clock + units.duration(
            whole_ms(finding, split)
        )
        saved = f"{units.duration(finding.recoverable_ms)} of {whole}"
    elif not (saved := saved_cost(finding, currency)):
        return f"{title}; fixing it would not shorten the run."
    return f"{title}{';' if ':' in title else ':'} {fixing} would save about {saved}."


def _long_pole(run: Run, split: TimeSplit, unless_in: Finding | None = None) -> str:
    """The stage, with its repeats, or the kind of gap that took longest."""
    stages, stages_ms = _longest_stages(run)
    idle: dict[str, int] = defaultdict(int)
    for gap in driver_gaps(run):
        idle["thinking" if is_thinking(run, gap) else gap.kind] += gap.ms
    # What is not the application's time is said apart, and does not hide what is.
    whole = split.wall_clock_ms - idle.pop("thinking", 0) - idle.pop("unrecorded", 0)
    kind = max(idle, key=idle.__getitem__, default=None)
    its = "its" if whole == split.wall_clock_ms else "the examined"
    opening = f"Of {its} {units.duration(whole)}{' so far' * (run.info.end_ms is None)},"
    if kind and idle[kind] > stages_ms:
        if unless_in and unless_in.kind == kind:
            return ""
        what = f"the {LABELS[kind]}".replace(",", "") if kind in UNSEEN else LABELS[kind]
        return f"{opening} {units.duration(idle[kind])} went to {what}, with no task running."
    if not stages or (unless_in and stages[0].stage_id in unless_in.stage_ids):
        return "" if unless_in else "No task has run."
    stage = stages[0]
    name = f"stage {stage.stage_id}"
    name += "" if stage.query_id is None else f" of query {stage.query_id}"
    name += f" and {units.count(len(stages) - 1, 'repeat')}" if stages[1:] else ""
    unended = stage.tasks_abandoned
    ending = f" {units.count(unended, 'task')} there never ended." if unended else ""
    return f"{opening} {units.duration(stages_ms)} went to {name}{_work_of(run, stage)}.{ending}"


def _longest_stages(run: Run) -> tuple[list[Stage], int]:
    """Repeats of one stage, the longest first, and the time in which any of them ran."""
    operators, groups = stage_operators(run), defaultdict(list)
    for stage in run.stages:
        if span := stage_span(run, stage):
            # Without a plan, only the same line of code shows two stages to be the same work.
            own = operators.get(stage.stage_id)
            groups[stage_signature(stage, own or ()), None if own else stage.name].append(
                (span, stage)
            )
    counted = wall_clock_time(run)
    spent = [
        (length(intersect(union(span for span, _ in group), counted)), group)
        for group in groups.values()
    ]
    ms, group = max(spent, key=lambda pair: pair[0], default=(0, []))
    return [stage for _, stage in sorted(group, key=lambda pair: pair[0][0] - pair[0][1])], ms


def _work_of(run: Run, stage: Stage) -> str:
    """What a stage spent its time on, as closely as is known."""
    hot = next(iter(stage_hotspots(run, stage.stage_id)), None)
    place = Locator(run).of_stage(stage)
    at = f", at {shortened(str(place))}" if place else ""
    if hot and hot.share >= _MOSTLY and hot.activity == Activity.USER_CODE.value and hot.location:
        return f", mostly in {hot.function or 'your code'} at {shortened(hot.location)}"
    if hot and hot.share >= _MOSTLY and hot.source == "samples" and hot.operator:
        return f", mostly in {hot.operator}{f' ({hot.function})' if hot.function else ''}{at}"
    names = main_operators(stage, stage_operators(run).get(stage.stage_id, ()))
    names = tuple(sorted(names, key=lambda name: not hot or name != hot.operator))[:_MOST_OPERATORS]
    return f" ({', '.join(names)}){at}" if names else at
