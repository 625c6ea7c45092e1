"""State that gains rows with every batch, and that nothing will ever empty."""

from collections.abc import Iterator, Sequence
from functools import partial

from longpole import units
from longpole.analysis.diagnosis import streaming
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.streaming import CAUSE, Stream
from longpole.analysis.simulation.replay import Change
from longpole.clock import DAY_MS
from longpole.model.streams import Batch

# Other operators run the user's own code, whose time-outs may be yet to come.
_REMEDIES = {
    "dedupe": Advice(
        "watermark_duplicates",
        "This changes the result for a duplicate that comes later than the delay that you choose:"
        " call withWatermark() on the event time, and then dropDuplicatesWithinWatermark().",
    ),
    "stateStoreSave": Advice(
        "watermark_aggregate",
        "This changes the result, to one for each window and without late rows: call"
        " withWatermark() on the event time, group by a window() of it, and use append or update"
        " mode.",
    ),
    "symmetricHashJoin": Advice(
        "watermark_join",
        "This changes the result for rows that match far apart in time: call withWatermark() on"
        " both sides, and bound the gap between their event times in the join's condition.",
    ),
}


class GrowingState(Rule):
    id = "growing_state"
    finds = ("stream_lag.growing_state",)

    FEWEST_BATCHES = 8
    FEWEST_ROWS = 1_000
    STILL_GROWING = 0.7  # rows kept for each row read in the later half, against the earlier

    def find(self) -> Iterator[Candidate]:
        for stream in self.context.shared(streaming.streams_of):
            # A query that was changed and started again has other operators.
            count = len(stream.batches[-1].states)
            batches = [batch for batch in stream.batches if len(batch.states) == count]
            for at in range(count if len(batches) >= self.FEWEST_BATCHES else 0):
                if self._never_emptied(batches, at) and self._keeps_growing(batches, at):
                    explain, subject = partial(_explain, stream, batches, at), stream.subject
                    yield Candidate(
                        CAUSE, self.id, None, Change(), 0, explain, subject=subject, worsening=True
                    )

    def _never_emptied(self, batches: Sequence[Batch], at: int) -> bool:
        last = batches[-1]
        name = last.states[at].name
        if name not in _REMEDIES or any(batch.states[at].removed_rows != 0 for batch in batches):
            return False
        if not last.watermarked:
            return True
        # A window or a join may rightly keep rows long after the watermark has passed them.
        marks = [b.start_ms - b.watermark_delay_ms for b in batches if b.watermark_delay_ms]
        delay_ms = last.watermark_delay_ms or 0
        return name == "dedupe" and delay_ms > 0 and marks[-1] - marks[0] > 2 * delay_ms

    def _keeps_growing(self, batches: Sequence[Batch], at: int) -> bool:
        def kept(part: Sequence[Batch]) -> float:
            gained = (part[-1].states[at].rows or 0) - (part[0].states[at].rows or 0)
            return gained / max(sum(batch.input_rows or 0 for batch in part[1:]), 1)

        half = len(batches) // 2
        earlier, later = kept(batches[: half + 1]), kept(batches[half:])
        large = (batches[-1].states[at].rows or 0) >= self.FEWEST_ROWS
        return large and earlier > 0 and later >= self.STILL_GROWING * earlier


def _explain(stream: Stream, batches: Sequence[Batch], at: int) -> Explanation:
    first, last = batches[0].states[at], batches[-1].states[at]
    span_ms = max(batches[-1].end_ms - batches[0].end_ms, 1)
    daily = ((last.rows or 0) - (first.rows or 0)) * DAY_MS / span_ms
    why = "Its key lacks the watermark's column." if batches[-1].watermarked else None
    return Explanation(
        title=f"The state of {stream.name} grows without bound",
        evidence=f"Its {last.name} operator went from {units.count(first.rows)} to"
        f" {units.count(last.rows, 'row')} ({units.size(last.size_bytes)}) in"
        f" {units.duration(span_ms)}, and removed none. That is {units.count(round(daily), 'row')}"
        f" a day. {why or 'The query has no watermark.'}",
        advice=_REMEDIES[str(last.name)],
        facts={"state_rows": last.rows, "state_bytes": last.size_bytes, "rows_a_day": round(daily)},
        confirm="Batches remove state rows, and the total levels off.",
        caveat="The changed query needs a new checkpoint. If the keys are few enough to run out,"
        " the state will level off by itself. It costs little time until memory runs short.",
    )
