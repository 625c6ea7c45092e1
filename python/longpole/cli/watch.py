"""`longpole watch`: follows a running job through the files that it keeps rewriting."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

from longpole import units
from longpole.api.catalog import open_catalog
from longpole.cli.common import history_option, reader_may_leave
from longpole.clock import now_ms
from longpole.errors import LongpoleError
from longpole.model.run import Run
from longpole.render import text
from longpole.render.blocks import Page, Paragraph
from longpole.render.pages.progress import REST, Progress
from longpole.render.pages.report import SILENT_MS

_POLL_SECONDS = 1.0


@click.command("watch")
@click.argument("name")
@click.option("--wait", is_flag=True, help="If no run of that name is going on, wait for one.")
@history_option
def watch_command(name: str, wait: bool, history: str | None) -> None:
    """Follow a running job's progress, six numbers and warnings, until it ends.

    NAME is a name (for its latest run) or a run's id.
    """
    progress = Progress()
    with reader_may_leave(), suppress(KeyboardInterrupt):
        run_id = _next_running(history, name) if wait else open_catalog(history).named(name).run_id
        with _screen() as draw:
            for run in _pictures(history, run_id):
                draw([*progress.page(run), *_closing(run)])


def _next_running(history: str | None, name: str) -> str:
    catalog = open_catalog(history)
    over = catalog.find(name)
    row = catalog.row(over) if over else None
    if row and row.end_ms is None and _silence_ms(row.observed_ms) < SILENT_MS:
        return row.run_id
    click.echo(f"Waiting for a run of {units.printable(name)} to start.", err=True)
    while (run_id := open_catalog(history).find(name)) in (over, None):
        time.sleep(_POLL_SECONDS)
    return str(run_id)


def _pictures(history: str | None, run_id: str) -> Iterator[Run]:
    """Each new state of the run, until it ends or falls silent."""
    seen = None
    while True:
        began = time.process_time()
        catalog = open_catalog(history)  # Opening it is what reads the journals.
        if (row := catalog.row(run_id)) is None:
            raise LongpoleError(f"run {run_id} was deleted")
        over = row.end_ms is not None or _silence_ms(row.observed_ms) >= SILENT_MS
        if over or row.observed_ms != seen:
            seen = row.observed_ms
            yield catalog.load(run_id)
        if over:
            return
        time.sleep(max(_POLL_SECONDS, REST * (time.process_time() - began)))


def _silence_ms(observed_ms: int) -> float:
    return now_ms() - observed_ms


def _closing(run: Run) -> Iterator[Paragraph]:
    report = f"For the report: longpole report {run.run_id}"
    if run.info.end_ms is not None:
        yield Paragraph(report)
    elif (silence_ms := _silence_ms(run.info.observed_ms)) >= SILENT_MS:
        silence = units.duration(silence_ms)
        yield Paragraph(
            f"Nothing was written for {silence}: the driver is gone, or cut off.", "bad"
        )
        yield Paragraph(report)


@contextmanager
def _screen() -> Iterator[Callable[[Page], None]]:
    """A terminal is redrawn in place. Anything else gets one picture after another."""
    if not sys.stdout.isatty():

        def append(page: Page) -> None:
            text.show(page)
            click.echo()

        yield append
        return

    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        yield lambda page: live.update(Text.from_ansi(text.for_stdout(page)), refresh=True)
