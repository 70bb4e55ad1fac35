"""The command line. Commands import the library only when they run, so that help is instant."""

import os
import sys

import click

from ..errors import LogError
from .console import printable
from .demo import demo
from .learn import average, fit, improve
from .predict import predict
from .reproduce import reproduce
from .simulate import simulate
from .stream import stream


@click.group(
    commands=[fit, predict, average, improve, stream, demo, simulate, reproduce],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tempdiff")
def tempdiff() -> None:
    """Learn value functions from time-stamped logs, in continuous time.

    Start with: tempdiff demo
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and turn any failure that is not a bug into one line."""
    try:
        status = tempdiff.main(arguments, prog_name="tempdiff", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as help_page:
        click.echo(help_page.format_message())
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return 130
    except BrokenPipeError:  # the reader closed the pipe; stop Python's last flush failing too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except LogError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("out of memory: use fewer rows, columns or features")
    return 0


def _fail(message: str, status: int = 1) -> int:
    click.echo(f"error: {printable(' '.join(message.split()))}", err=True)
    return status
