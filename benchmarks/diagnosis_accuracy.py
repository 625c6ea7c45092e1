"""Scores the diagnosis on the gallery's recordings.

    python -m examples.gallery --quiet --logs LOGS CASE...
    python -m benchmarks.diagnosis_accuracy LOGS

Exits with 1 if a target is missed.
"""

import json
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click

import longpole
from examples.gallery.case import Case, all_cases
from examples.gallery.recording import log_path, result_path
from longpole.analysis.baseline import run_baseline
from longpole.analysis.cost import run_cost
from longpole.analysis.findings import Finding, diagnose

TOP_FINDING_TARGET, PRICE_ERROR_TARGET = 0.95, 0.25
STRETCH = 600
# Stretching keeps bytes and rows as they were, so it suits only causes that are seen in times.
STRETCHABLE = ("data_skew", "work_skew", "slow_host", "too_few_tasks", "failures", "gc")
_MOMENTS = re.compile(r"(Launch|Finish|Submission|Completion|Getting Result) Time|Timestamp|time")
_LENGTHS = re.compile(r"Executor (Deserialize|Run)?.*Time|(JVM GC|Fetch Wait|Shuffle Write) Time")


@dataclass
class Score:
    case: Case
    findings: tuple[Finding, ...]
    wall_clock_ms: int
    predicted: float | None = None
    saved: float | None = None
    same_result: bool | None = None
    cured: bool | None = None

    @property
    def right(self):
        """The `sizing` cases idle their executors by a wait on the driver, found as well."""
        sized = self.case.cause == "sizing"
        causes = (f.cause for f in self.findings if not (sized and f.outside_wall_clock))
        return next(causes, None) == self.case.cause

    @property
    def error(self):
        if self.predicted is None or self.saved is None:
            return None
        return abs(self.predicted - self.saved) / self.saved if self.saved > 0 else float("inf")


def score(case, folder):
    before = longpole.load(log_path(folder, case, fixed=False))
    found = Score(case, diagnose(before).findings, run_baseline(before).wall_clock_ms)
    if not case.cause or not log_path(folder, case, fixed=True).exists():
        return found
    after = longpole.load(log_path(folder, case, fixed=True))
    results = {result_path(folder, case, fixed).read_text() for fixed in (False, True)}
    found.same_result = len(results) == 1
    found.cured = all(finding.cause != case.cause for finding in diagnose(after).findings)
    planted = next((f for f in found.findings if f.cause == case.cause), None)
    if case.cause == "sizing":
        hours = "gb_hours" if planted and planted.kind == "spare_memory" else "core_hours"
        found.saved = 3600 * (getattr(run_cost(before), hours) - getattr(run_cost(after), hours))
        found.predicted = 3600 * getattr(planted, f"recoverable_{hours}", 0)
    else:
        found.saved = (found.wall_clock_ms - run_baseline(after).wall_clock_ms) / 1000
        found.predicted = planted.recoverable_ms / 1000 if planted else 0
    return found


def stretched(case, folder):
    """The same recording with every moment and every length of time multiplied."""
    lines = log_path(folder, case, fixed=False).read_text().splitlines()
    origin = next(json.loads(line)["Timestamp"] for line in lines if "ApplicationStart" in line)

    def stretch(fields):
        for key, value in fields.items():
            if type(value) is int and value > 0:
                if _MOMENTS.fullmatch(key):
                    fields[key] = origin + (value - origin) * STRETCH
                elif _LENGTHS.fullmatch(key):
                    fields[key] = value * STRETCH
        return fields

    events = (json.loads(line, object_hook=stretch) for line in lines)
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "stretched")
        log.write_text("".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events))
        run = longpole.load(log)
        # Spark's start-up is stretched too, and is no part of the case.
        findings = tuple(f for f in diagnose(run).findings if not f.outside_wall_clock)
        return Score(case, findings, run_baseline(run).wall_clock_ms)


def show(found):
    top = f"{found.findings[0].cause}.{found.findings[0].kind}" if found.findings else "none"
    line = f"{'ok  ' if found.right else 'MISS'} {found.case.name:32}"
    line += f"{found.wall_clock_ms / 1000:7.1f} s  {top:36}"
    if found.error is not None:
        line += f" predicted {found.predicted:5.1f}, saved {found.saved:5.1f} ({found.error:.0%})"
        line += "" if found.same_result else "  RESULT DIFFERS"
        line += "" if found.cured else "  still found after the fix"
    click.echo(line + (f"  +{len(found.findings) - 1} more" if found.findings[1:] else ""))


def summary(title, scores):
    """Prints the figures, and returns whether they meet the targets."""
    planted = [found for found in scores if found.case.cause]
    healthy = [found for found in scores if not found.case.cause]
    fixed = [found for found in planted if found.error is not None]
    top, quiet = (sum(found.right for found in group) for group in (planted, healthy))
    same = sum(found.same_result for found in fixed)
    line = f"{title}: planted cause first in {top} of {len(planted)}"
    line += f"; no finding in {quiet} of {len(healthy)} healthy" if healthy else ""
    error = statistics.median(found.error for found in fixed) if fixed else 0
    if fixed:
        close = sum(found.error <= PRICE_ERROR_TARGET for found in fixed)
        line += f"; median price error {error:.1%}, within 25% in {close} of {len(fixed)}"
        line += f"; same result in {same}; cause gone in {sum(found.cured for found in fixed)}"
    click.echo(line)
    return (
        top >= TOP_FINDING_TARGET * len(planted)
        and quiet == len(healthy)
        and error <= PRICE_ERROR_TARGET
        and same == len(fixed)
    )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder):
    cases = [case for case in all_cases().values() if log_path(folder, case, False).exists()]
    if not cases:
        raise click.ClickException(f"{folder} holds no recording of the gallery")
    scores = [score(case, folder) for case in cases]
    for found in scores:
        show(found)
    short = [found.case for found in scores if found.wall_clock_ms < 60_000]
    long_runs = [stretched(case, folder) for case in short if case.cause in STRETCHABLE]
    for found in long_runs:
        if not found.right:
            show(found)
    click.echo(f"\n{len(cases)} of {len(all_cases())} cases were recorded")
    summary("Development", [found for found in scores if not found.case.held_out])
    summary("Held out", [found for found in scores if found.case.held_out])
    for cause in dict.fromkeys(case.cause for case in cases if case.cause):
        errors = [s.error for s in scores if s.case.cause == cause and s.error is not None] or [0]
        click.echo(
            f"  {cause}: {len(errors)} priced, median error {statistics.median(errors):.0%},"
            f" worst {max(errors):.0%}"
        )
    met = [summary("All", scores), summary(f"Stretched {STRETCH} times", long_runs)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
