"""tempdiff predict"""

import sys
from collections import Counter

import click

from ..errors import LogError
from . import console, options


@click.command()
@click.argument("model")
@click.argument("file")
@options.keep
@options.level
@options.missing
@options.decimal
def predict(
    model: str,
    file: str,
    keep: str | None,
    level: float,
    missing: list[float] | None,
    decimal: str | None,
) -> None:
    """Write V, or a policy's action, for each row of FILE, as CSV on standard output.

    The columns are value, the lower and upper ends of its interval, and whether the state is
    outside the data. A policy gives its actions, their value, and whether the state and the
    action are outside the data. Blank readings are filled, and a row with no reading at all gets
    empty cells.

    The value is V itself, a total: in reward × time, or in the payoff's unit.
    """
    from ..api.loading import load
    from ..logs.tables.names import column_list
    from ..logs.write import write_csv
    from ..model import PolicyModel
    from ..prediction import predictions
    from ..report import policy, summary

    value, unusable = load(model), Counter[str]()
    try:
        if isinstance(value, PolicyModel):
            warnings = policy.warnings_of(value, level)
        else:
            warnings = summary.warnings_of(value)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise LogError(f"{model} is damaged: restore it or fit again") from error
    parts = predictions(value, file, column_list(keep) if keep else [], level, missing, decimal)
    for number, (columns, problems) in enumerate(parts):
        for warning in warnings if number == 0 else ():  # once the file is known to be sound
            console.note(f"warning: {warning}")
        write_csv(sys.stdout.buffer, columns, header=number == 0)
        unusable += problems
    for reason, count in unusable.items():
        rows = "row has" if count == 1 else "rows have"
        console.note(f"{count:,} {rows} no value: {reason}")
