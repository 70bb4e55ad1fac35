"""tempdiff stream"""

import os
import re
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import LogError
from . import console, options

if TYPE_CHECKING:
    from ..model import ValueModel


@click.command()
@options.columns
@options.horizon
@click.option(
    "--method",
    type=click.Choice(["ctlspe", "cttd"]),
    default="ctlspe",
    show_default=True,
    help="The learner.",
)
@options.learning
@click.option(
    "--history/--no-history",
    default=None,
    help="Use each run's past and the clock. By default, where that wins on held-out rows, "
    "unless you give --basis, --trace or --step.",
)
@options.time_unit
@options.missing
@click.option(
    "--reward-held/--reward-sampled",
    default=None,
    help="Rows are events, or samples. By default the first gaps decide.",
)
@options.max_gap
@options.time_format
@options.decimal
@options.keep
@click.option("--checkpoint", metavar="FILE", help="Save progress here, and resume from it.")
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(0),
    default=5.0,
    show_default=True,
    metavar="SECONDS",
    help="The time between checkpoints.",
)
@options.output
def stream(
    method: str,
    history: bool | None,
    keep: str | None,
    checkpoint: str | None,
    checkpoint_every: float,
    output: str | None,
    **settings: Any,
) -> None:
    """Write V for each row on standard input as it arrives, and learn from it.

    Each value comes from earlier rows only. A bad line is reported and skipped.

    \b
    Example:
      tail -n +1 -f pump.csv | tempdiff stream --time t --state flow \\
        --reward power --horizon 2h --checkpoint pump.ckpt
    """
    from ..api.learners import make_learner
    from ..logs.tables.names import column_list
    from ..model import archive
    from ..stream import Progress, Request, Stream, claimed, follow, resume

    options.check_target(checkpoint, [])
    options.check_target(output, [checkpoint] if checkpoint else [])
    for target in filter(None, [checkpoint, output]):
        _require_other_than_input(target)
    learning = options.learner_options(settings)
    learning |= {name: settings.pop(name) for name in ("horizon", "reward_held", "max_gap")}
    settings |= {name: tuple(column_list(settings[name])) for name in ("time", "state")}
    settings["missing"] = tuple(settings["missing"] or ())
    request = Request(**settings)
    progress = Progress.start(request, make_learner(method, **learning))
    warned: set[str] = set()
    with nullcontext() if checkpoint is None else claimed(checkpoint):
        if checkpoint is not None and Path(checkpoint).exists():
            progress = resume(checkpoint, progress)
        progress.choose_history(history)
        rows = Stream(request, progress, column_list(keep) if keep else [], console.note)
        # Not sys.stdin.buffer.read1: a thread blocked in it would hold the buffer's lock at exit.
        read = partial(os.read, os.dup(sys.stdin.fileno()))
        stop = follow(
            rows,
            read,
            sys.stdout.buffer,
            checkpoint,
            checkpoint_every,
            lambda: _warn(progress.snapshot, warned),
        )
    if stop is None and not progress.rows:
        raise LogError("the input has no usable rows: check the columns")
    if output is not None and progress.rows:
        archive.write(output, model=progress.model())
    if isinstance(stop, OSError):
        console.discard(sys.stdout)
    elif stop is not None:
        raise click.exceptions.Exit(128 + stop)
    elif not isinstance(model := progress.model_or_reason(), str):
        _warn(model, warned)


def _require_other_than_input(target: str) -> None:
    path = Path(target)
    if path.exists() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno())):
        raise LogError(f"{target} is the input, and would be overwritten: choose another name")


def _warn(model: "ValueModel | None", warned: set[str]) -> None:
    """Each warning once, though its figures change."""
    from ..report.summary import warnings_of

    for warning in warnings_of(model) if model else ():
        if (kind := re.sub(r"\d[\d.,e+-]*", "", warning)) not in warned:
            warned.add(kind)
            console.note(f"warning: {warning}")
