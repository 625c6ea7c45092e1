"""`plan.inferred_schema`: files are read once just to learn their columns."""

from collections.abc import Iterator
from functools import partial

from longpole import units
from longpole.analysis.diagnosis.candidate import Advice, Candidate, Explanation
from longpole.analysis.diagnosis.plan_needs import SIGNS
from longpole.analysis.diagnosis.rule import Rule
from longpole.analysis.diagnosis.wording import volume
from longpole.analysis.identity import runs_python
from longpole.analysis.simulation.replay import Change
from longpole.model.records import Stage

_READERS = ("csv", "json", "xml", "load")


class InferredSchema(Rule):
    id = "inferred_schema"
    finds = ("plan.inferred_schema",)
    explains = (*SIGNS, "too_few_tasks", "tiny_tasks", "data_skew", "work_skew")

    def find(self) -> Iterator[Candidate]:
        context = self.context
        for stage in context.stages:
            if _infers(stage):
                yield Candidate(
                    "plan",
                    "inferred_schema",
                    stage,
                    Change(scaled={stage.key: 0}),
                    context.elapsed[stage.key],
                    partial(_explain, stage, context.elapsed[stage.key]),
                    # The next stage would be the cold one.
                    warm_up_ms=context.warm_up_ms(stage) / 4,
                    subject="",
                )


def _infers(stage: Stage) -> bool:
    """A job that a reader starts outside any query, and that gives out nothing."""
    gives = stage.output_records or stage.shuffle_write_records
    by_reader = (stage.name or "").partition(" at ")[0] in _READERS
    return by_reader and stage.query_id is None and bool(stage.input_bytes) and not gives


def _explain(stage: Stage, elapsed_ms: int) -> Explanation:
    call = (stage.name or "").partition(" at ")[0]
    # Spark misses most of the bytes that are read on their way through Python.
    size = None if runs_python(stage) else stage.input_bytes
    return Explanation(
        title=f"{units.size(size) if size else 'The input'} is read only to infer its schema",
        evidence=f"{call}() was given no schema, so stage {stage.stage_id} went through"
        f" {volume(size, stage.input_records)} to work one out, in"
        f" {units.duration(elapsed_ms)}. The query then reads them again.",
        advice=Advice(
            "give_schema",
            "Print df.schema.json() once, and from then on give the reader that schema.",
        ),
        facts={"bytes": size, "rows": stage.input_records},
        confirm=f"With a schema, {call}() starts no job.",
        caveat="A fixed schema leaves out columns that the files gain later.",
    )
