"""The command line. Commands import the library only when they run, so that help is instant."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ..errors import LogError
from ..files import is_closed_pipe
from ..signals import handling
from .console import discard, note
from .curves import forecast, survival
from .demo import demo
from .learn import average, fit, improve
from .predict import predict
from .reproduce import reproduce
from .score import score
from .simulate import simulate
from .stream import stream


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # which Click would count as a failure
            discard(sys.stdout)
            return 0


@click.group(
    cls=_Commands,
    commands=[
        *(fit, forecast, survival, average, improve),
        *(predict, score, stream, demo, simulate, reproduce),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tempdiff")
def tempdiff() -> None:
    """Learn value functions from time-stamped logs, in continuous time.

    Start with: tempdiff demo
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and turn any failure that is not a bug into one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a label's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    with _interruptions() as signals:
        try:
            return _run(arguments, signals)
        except BaseException:  # DuckDB and Numba turn an interruption into errors of their own
            if not signals:
                raise
            return 128 + signals[0]


@contextmanager
def _interruptions() -> Iterator[list[int]]:
    """Any request to stop unwinds as Ctrl-C does, so that temporary files are removed."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    in_charge = threading.current_thread() is threading.main_thread()
    stops = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    heeded = [each for each in stops if in_charge and signal.getsignal(each) != signal.SIG_IGN]
    with handling(heeded, interrupt):
        yield received


def _run(arguments: list[str] | None, signals: list[int]) -> int:
    try:
        # The reader expands globs itself, with part2 before part10, and `*` also multiplies.
        status = tempdiff.main(
            arguments, prog_name="tempdiff", standalone_mode=False, windows_expand_args=False
        )
        sys.stdout.flush()
        return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as help_page:
        click.echo(help_page.format_message())
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return 128 + (signals[0] if signals else signal.SIGINT)
    except SystemExit as leaving:  # how Rich answers a closed pipe
        if not is_closed_pipe(leaving.__context__):
            raise
        discard(sys.stdout)
    except OSError as error:
        if not is_closed_pipe(error):
            return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        discard(sys.stdout)
    except LogError as error:
        return 128 + signals[0] if signals else _fail(str(error))
    except MemoryError:
        return _fail("out of memory: use fewer rows, columns or features")
    return 0


def _fail(message: str, status: int = 1) -> int:
    note(f"error: {' '.join(message.split())}")
    return status
