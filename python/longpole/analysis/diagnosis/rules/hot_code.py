"""`hot_code`: one SQL function, or one line of the user's, holds much of the task time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.context import RuleContext
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.profile import wording
from longpole.analysis.profile.coverage import unsampled
from longpole.analysis.profile.hotspots import (
    Hotspot,
    Spot,
    combined,
    hotspot_of,
    spots,
    task_time_ms,
)
from longpole.analysis.profile.operators import operators_of
from longpole.analysis.profile.python_stacks import row_by_row_call
from longpole.analysis.profile.reading import Activity
from longpole.analysis.profile.shares import profiles

_REGEX = re.compile(
    r"regexp\w*|rlike|regular expression|re\.(?!compile)\w+"
    r"|(?:.*\.)?(?:match|fullmatch|findall|subn?)"
    r"|(?:java\.util\.regex\.Matcher|scala\.util\.matching\.Regex)\..*"
)
_SET_UP = re.compile(
    r"(?:.*\.)?(?:compile|open|load|load_model|from_pretrained|read_(?:csv|json|parquet|text)|connect"
    r"|client|resource|ObjectMapper\.<init>|DateFormat\.<init>|getInstance|getConnection)"
)
_PARSING = re.compile(r"(?:.*\.)?(?:loads|safe_load|literal_eval|deepcopy)")
_REMOTE = re.compile(
    r"(?:requests|urllib\d?|httpx?|socket|ssl|grpc|boto3|botocore|redis|psycopg2?|pymysql|pymongo"
    r"|java\.(?:net\.(?:Socket|Http|http)|sql)|sun\.net)[.\w].*|.*\.(?:execute|recv|sendall)"
)
_LOCK = re.compile(r"a lock|.*\.acquire")


class _Remedy(NamedTuple):
    kind: str
    saves: float  # of the spot's time
    advice: Advice


def _samples(context: RuleContext) -> str | None:
    return unsampled(context.run)


class HotCode(Rule):
    id = "hot_code"
    finds = (
        "hot_code.regex",
        "hot_code.json_fields",
        "hot_code.row_by_row",
        "hot_code.set_up",
        "hot_code.remote_call",
        "hot_code.lock",
        "hot_code.other",
    )
    needs = (_samples,)
    explains = ("io_wait",)

    LEAST_SHARE = 0.25  # of the task time of the stages that it runs in
    LEAST_SAMPLES = 15
    MANY_CALLS = 3
    HALF = 0.5  # what is priced when no remedy is sure to apply
    NEARLY_ALL = 0.9

    def find(self) -> Iterator[Candidate]:
        for subject, alike in self._hot().items():
            # A function is one fault, in however many queries.
            spot = combined(alike)
            if not (hotspot := hotspot_of(self.run, spot, task_time_ms(self.run))):
                continue
            remedy = self._remedy(spot)
            explain = partial(self._explain, spot, hotspot, remedy)
            for stage_id, ms in spot.ms_by_stage.items():
                if stage := self.context.longest((stage_id,)):
                    saved = {stage: remedy.saves * ms}
                    yield self.context.less_work("hot_code", remedy.kind, saved, explain, subject)

    def _hot(self) -> dict[str | None, list[Spot]]:
        sampled, found = profiles(self.run), defaultdict(list)
        for spot in spots(self.run) if sampled else ():
            is_code = spot.line or spot.activity is Activity.SQL_FUNCTION
            if not is_code or spot.samples < self.LEAST_SAMPLES:
                continue
            stages_ms = sum(sampled[stage_id].task_time_ms for stage_id in spot.ms_by_stage)
            if spot.ms >= self.LEAST_SHARE * stages_ms:
                subject = f"{spot.function} {spot.mostly('call')}" if spot.line else spot.function
                found[subject].append(spot)
        return found

    def _remedy(self, spot: Spot) -> _Remedy:
        call = spot.mostly("call") or ""
        names = [call] if spot.line else [call, *(spot.function or "").split(", ")]
        if walker := self._row_by_row(spot):
            text = (
                f"`{walker}` builds a Series for every row. Work on whole columns instead, or zip"
                " the columns that the loop needs. Mind that a row gave all its numbers one type."
            )
            return _Remedy("row_by_row", self.NEARLY_ALL, Advice("vectorise", text))
        if call in ("pandas.Series.map", "pandas.Series.apply"):
            text = (
                f"`{call}` calls a function for every value. Look for one that takes the whole"
                " Series, such as `pd.to_datetime` or those under `.str` and `.dt`. Check that"
                " nulls come out the same."
            )
            return _Remedy("row_by_row", self.HALF, Advice("whole_series", text))
        if (fields := self._calls_of(spot, "get_json_object")) >= self.MANY_CALLS:
            text = (
                f"Each of the {fields} `get_json_object` calls parses its document again. Take a"
                " column's top-level fields with one `json_tuple`, which gives the same text unless"
                " a document repeats a key."
            )
            saves = self.NEARLY_ALL * (1 - 2 / fields)
            return _Remedy("json_fields", saves, Advice("parse_json_once", text))
        set_up = next(filter(_SET_UP.fullmatch, (call, spot.function or "")), None)
        if set_up or _PARSING.fullmatch(call):
            text = (
                f"If `{set_up or call}` gets the same input for every row, and its result is not"
                " changed, call it once: outside the function, or before the loop over a"
                " partition's rows or batches."
            )
            saves = self.NEARLY_ALL if set_up else self.HALF
            return _Remedy("set_up", saves, Advice("set_up_once", text))
        if not spot.line and spot.function in ("rlike", "regexp_like", "regexp"):
            text = (
                "If the pattern begins or ends with `.*`, take that off. The function searches the"
                " whole text anyway, so the same rows match, without the backtracking."
            )
            return _Remedy("regex", self.HALF, Advice("drop_outer_wildcards", text))
        if (passes := self._calls_of(spot, "regexp_replace")) >= self.MANY_CALLS:
            text = (
                f"Each of the {passes} `regexp_replace` calls goes through its text again. Join"
                " with `|` the patterns that have one replacement. That changes the result if"
                " their matches overlap, or one makes a match for the next, so compare first."
            )
            return _Remedy("regex", self.HALF, Advice("one_pattern", text))
        if any(map(_REGEX.fullmatch, names)):
            text = (
                "Changing a pattern can change what it extracts, so compare results on real data"
                " first. Look for a leading `.*`, or one repetition next to or inside another,"
                " which make it backtrack, and write what may really stand there."
            )
            return _Remedy("regex", self.HALF, Advice("narrow_the_pattern", text))
        if _REMOTE.fullmatch(call):
            text = (
                "It waits for another system. Ask for many rows in one request, from"
                " `mapPartitions` or `mapInPandas`, or read its data once and join to that."
            )
            return _Remedy("remote_call", self.HALF, Advice("batch_remote_calls", text))
        if spot.activity is Activity.LOCK_WAIT or _LOCK.fullmatch(call):
            text = (
                "Tasks take turns at a lock. Give each task its own copy of what the lock guards."
            )
            return _Remedy("lock", self.NEARLY_ALL, Advice("one_for_each_task", text))
        text = "Make it cheaper, or run it on fewer rows: after filters, or once for each value."
        return _Remedy("other", self.HALF, Advice("cheaper_or_fewer_rows", text))

    def _row_by_row(self, spot: Spot) -> str | None:
        walking = [(row_by_row_call(piece.sample.stack), piece.ms) for piece in spot.slices]
        walkers = [(call, ms) for call, ms in walking if call]
        return walkers[0][0] if sum(ms for _, ms in walkers) > self.HALF * spot.ms else None

    def _calls_of(self, spot: Spot, function: str) -> int:
        if spot.line or spot.function != function:
            return 0
        return max(op.functions.count(function) for op in operators_of(self.run, spot.stage))

    def _explain(self, spot: Spot, hotspot: Hotspot, remedy: _Remedy) -> Explanation:
        took = f"{units.duration(spot.ms)} of {units.duration(task_time_ms(self.run))}"
        evidence = f"It took about {took} of task time, going by {spot.samples:,} samples of it."
        if hotspot.call:
            evidence += f" Most of that was in `{hotspot.call}`."
        if hotspot.udf and hotspot.udf != hotspot.function:
            evidence += f" Spark reaches it through `{hotspot.udf}`."
        return Explanation(
            title=f"{wording.share_text(hotspot)} of task time is {wording.phrase(spot)}",
            evidence=evidence,
            advice=remedy.advice,
            facts={
                "function": hotspot.function,
                "call": hotspot.call,
                "share": hotspot.share,
                "task_time_ms": hotspot.task_time_ms,
                "samples": spot.samples,
            },
            confirm="Without it, the stage's task time falls by about that much.",
            caveat="The saving is that of halving its time." if remedy.saves == self.HALF else "",
            operators=[spot.operator_name] if spot.operator_name else (),
            operator_ids=[spot.operator.operator_id] if spot.operator else (),
            query_id=hotspot.query_id,
            location=hotspot.location,
        )
