"""tempdiff predict"""

import sys
from collections import Counter
from contextlib import suppress
from typing import Any

import click

from ..errors import LogError
from . import console, options


def _levels(_context: object, _option: object, text: str | None) -> tuple[float, ...]:
    with suppress(ValueError):
        levels = () if text is None else tuple(sorted(set(map(float, text.split(",")))))
        if all(0 < level < 1 for level in levels):
            return levels
    raise click.BadParameter("give levels between 0 and 1, such as 0.1,0.9")


@click.command()
@click.argument("model")
@click.argument("file")
@options.within(help="Times ahead, for a forecast or for survival: 6h,24h.")
@click.option(
    "--quantiles",
    metavar="P,P",
    callback=_levels,
    help="Quantiles of a single return, or of the remaining life: 0.1,0.9.",
)
@options.keep
@click.option("--last", is_flag=True, help="Only the last row of each run that has not ended.")
@click.option(
    "--observed-until",
    metavar="T|COL",
    help="Runs were watched until this time, at which --last values them.",
)
@click.option(
    "--history/--no-history",
    default=None,
    help="Use each run's past, if the model has one. That is the default, and loads FILE whole, "
    "unless it is very long.",
)
@options.level
@options.missing
@options.decimal
def predict(model: str, file: str, keep: str | None, **settings: Any) -> None:
    """Write a model's answers for each row of FILE, as CSV on standard output.

    For V, the columns are value, the lower and upper ends of its interval, and whether the state
    is outside the data. A policy gives its actions, their value, and whether the state and the
    action are outside the data. Blank readings are filled, and a row with no reading at all gets
    empty cells.

    A forecast gives the total, its limits and the rate at each time of --within, or else for its
    whole window. Survival gives the mean life, the chance of still running with its limits, each
    cause's chance, and quantiles of the life. With neither option, it picks a few of each.

    The value is V itself, a total: in reward × time, or in the payoff's unit. If the model uses
    each run's past, FILE needs the columns of its times and runs, and is better for having its
    reward or payoff. A note says what was lacking.

    \b
    Example:
      tempdiff predict engines.tdv today.csv --last --keep unit
      tempdiff predict load.tdv today.csv --last --within 6h,24h
    """
    from ..api.loading import load
    from ..api.results import account_of
    from ..logs.tables.names import column_list
    from ..logs.write import write_csv
    from ..model import PolicyModel
    from ..model.by_time import ByTime
    from ..prediction import Job, predictions, unit_notes
    from ..report import policy, summary

    value, unusable = load(model), Counter[str]()
    job = Job(file, column_list(keep) if keep else [], **settings)
    try:
        if isinstance(value, PolicyModel):
            warnings = policy.warnings_of(value, job.level)
        elif isinstance(value, ByTime):
            warnings = account_of(value).warnings()
        else:
            warnings = summary.warnings_of(value)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise LogError(f"{model} is damaged: restore it or fit again") from error
    for number, (columns, problems) in enumerate(predictions(value, job)):
        if number == 0:  # once the file is known to be sound
            for label, messages in (("warning", warnings), ("note", unit_notes(value) + job.notes)):
                for message in messages:
                    console.note(f"{label}: {message}")
        write_csv(sys.stdout.buffer, columns, header=number == 0)
        unusable += problems
    for what, count in unusable.items():
        console.note(f"{count:,} {'row has' if count == 1 else 'rows have'} {what}")
