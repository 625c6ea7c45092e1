"""Follows a finding's advice to the letter on real Spark."""

import time
from typing import NamedTuple

import longpole
from longpole.analysis.findings import diagnose


class Outcome(NamedTuple):
    result: object  # or the error that the job ended in
    seconds: float
    findings: tuple


def advised(finding):
    """The settings that it says to change."""
    changes = filter(None, (finding.setting, *finding.with_settings))
    return {change.key: change.value for change in changes}


def slow_store(**ms_for_each_call):
    settings = {f"slow.{call}.ms": ms for call, ms in ms_for_each_call.items()}
    settings |= {"slow.impl": "SlowStore", "slow.impl.disable.cache": "true"}
    return {f"spark.hadoop.fs.{key}": value for key, value in settings.items()}


class Advisor:
    """A job is `job(spark, followed)`. Settings are taken from the finding; code is the job's."""

    def __init__(self, start_spark, folder):
        self._start, self._folder = start_spark, folder

    def run(self, job, followed=False, settings=None, master="local[2]"):
        recorded = longpole.config(history=self._folder / "history")
        spark = self._start(recorded | (settings or {}), master)
        began = time.monotonic()
        try:
            result = job(spark, followed)
        except Exception as error:
            result = error
        seconds = time.monotonic() - began
        spark.stop()
        return Outcome(result, seconds, diagnose(longpole.load()).findings)

    def follow(
        self,
        job,
        advice_id,
        settings=None,
        master="local[2]",
        expected=None,
        then_settings=None,
        then_master=None,
    ):
        """The job gets that advice, and with it starts and gives the same result.

        `expected` is the right result of a job that fails at first. `then_settings` and
        `then_master` follow advice that is given in words. Savings are printed, since no test
        asserts on time: see them with `pytest -s`.
        """
        before = self.run(job, False, settings, master)
        given = {finding.advice_id: finding for finding in before.findings}
        assert advice_id in given, (list(given), before.result)
        finding = given[advice_id]
        changed = (settings or {}) | advised(finding) | (then_settings or {})
        after = self.run(job, True, changed, then_master or master)
        assert isinstance(before.result, Exception) == (expected is not None), before.result
        assert after.result == (before.result if expected is None else expected)
        print(
            f"\n{advice_id}: promised {finding.recoverable_ms / 1000:.1f} s,"
            f" went from {before.seconds:.1f} s to {after.seconds:.1f} s"
        )
        return finding, after
