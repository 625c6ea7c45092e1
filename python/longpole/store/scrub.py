"""Applies today's redaction to the files of a stored run, and changes nothing else in them."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from longpole.redaction.redactor import Redactor
from longpole.store import format as stored
from longpole.store.folder import Folder

_WORD = re.compile(r"\w+")
_KEYS_IN_TITLE = re.compile(r"(?<=values of ).*(?= hold )")

Rows = list[dict[str, Any]]


def scrub_run(folder: Folder, run_id: str, parts: Sequence[str]) -> bool:
    """Whether anything had to go. `parts` are the files of the run's other tables."""
    name = stored.run_file(run_id)
    redactor = Redactor()
    redactor.learn(dict(stored.row_table(name, folder.read(name))["config"][0].as_py()))
    plans = _OldPlans([_read(folder, part) for part in parts if part.startswith("queries/")])

    def settings(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return [*redactor.settings(dict(pairs)).items()]

    changes: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("error", "removed_reason"), cache(redactor.safe_error)),
        **dict.fromkeys(("description", "call_site", "stages/name"), redactor.description),
        **dict.fromkeys(("config", "sql_config"), settings),
        "queries/operators": plans.operators,
        "findings": plans.findings,
    }
    # The row is last, since its settings tell which secrets to look for in the rest.
    changed = [_rewrite(folder, file, changes) for file in (*parts, name)]
    return any(changed)


def _read(folder: Folder, file: str) -> pa.Table:
    return stored.decode_table(folder.read(file))


def _rewrite(folder: Folder, file: str, changes: Mapping[str, Callable[[Any], Any]]) -> bool:
    table = before = _read(folder, file)
    for at, field in enumerate(before.schema):
        if change := changes.get(field.name) or changes.get(f"{file.split('/')[0]}/{field.name}"):
            old = before[field.name].to_pylist()
            if (new := [value and change(value) for value in old]) != old:
                table = table.set_column(at, field, pa.array(new, field.type))
    if table is not before:
        starts = range(0, len(table), stored.ROW_GROUP_ROWS)
        folder.write(file, stored.encode(table.slice(at, stored.ROW_GROUP_ROWS) for at in starts))
    return table is not before


class _OldPlans:
    """Plans from before operators had `functions` may name a column after a value in the data.

    Nothing stored tells those from other names, so only the columns of real tables stay.
    """

    def __init__(self, queries: list[pa.Table]) -> None:
        plans = (plan for table in queries for plan in table["operators"].to_pylist())
        operators = [operator for plan in plans for operator in plan]
        self._old = any("functions" not in operator for operator in operators)
        scanned = (name for op in operators if op["format"] for name in op["columns"])
        self._safe = {"f", "id", "and", *_WORD.findall(" ".join(scanned))}

    def operators(self, operators: Rows) -> Rows:
        lists = ("columns", "keys", "right_keys")
        return [op | {key: [*map(self._names, op[key])] for key in lists} for op in operators]

    def findings(self, findings: Rows) -> Rows:
        return [
            finding | {"title": _KEYS_IN_TITLE.sub(lambda k: self._names(k[0]), finding["title"])}
            for finding in findings
        ]

    def _names(self, text: str) -> str:
        return _WORD.sub(lambda w: "?" if self._old and w[0] not in self._safe else w[0], text)
