"""`annotate`: a note on a stored run."""

from longpole.api.catalog import open_catalog
from longpole.api.stored import Stored, stored_row
from longpole.errors import LongpoleError
from longpole.redaction.redactor import Redactor
from longpole.settings import PathOrUri

_LONGEST_NOTE = 400


def annotate(run: Stored, note: str, *, history: PathOrUri | None = None) -> str:
    """Adds a note to those that a run has. Returns the run's id."""
    if not isinstance(note, str) or not 0 < len(note.strip()) <= _LONGEST_NOTE:
        raise LongpoleError(f"a note is text of 1 to {_LONGEST_NOTE} characters")
    catalog = open_catalog(history)
    row = stored_row(run, catalog)
    redactor = Redactor()
    redactor.learn(row.config)
    catalog.add_note(row.run_id, redactor.text(note.strip()) or "")
    return row.run_id
