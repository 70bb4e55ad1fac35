"""Writing to the terminal."""

import json
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import click

from ..files import is_closed_pipe

if TYPE_CHECKING:
    from ..report.summary import Summary

_PATIENCE_SECONDS = 2.0


def printable(text: str) -> str:
    """Escape control characters, so that text from a file cannot send terminal commands."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def note(message: str) -> None:
    """A line on standard error. The work goes on even if nobody reads it any more."""
    try:
        click.echo(printable(message), err=True)
    except OSError as error:
        if not is_closed_pipe(error):
            raise
        discard(sys.stderr)


def discard(closed: TextIO) -> None:
    """Once its reader has left, Python's last flush of a pipe would fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), closed.fileno())


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """A spinner on a terminal; elsewhere one line, and only if the work takes a while."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

        columns = (SpinnerColumn(), activity, TimeElapsedColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as display:
            display.add_task(activity)
            yield
        return
    timer = threading.Timer(_PATIENCE_SECONDS, click.echo, [f"{activity}..."], {"err": True})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)


def print_summary(summary: "Summary") -> None:
    for sentence in (*summary.warnings, *summary.headline):
        click.echo(printable(sentence))
    for header, rows in summary.tables:
        click.echo()
        print_table(header, rows)
    click.echo()
    width = max(map(len, summary.details), default=0)
    for label, detail in summary.details.items():
        click.echo(f"{label:<{width}}  {printable(detail)}")


def print_json(record: dict[str, Any]) -> None:
    click.echo(json.dumps(record, indent=2, allow_nan=False))
