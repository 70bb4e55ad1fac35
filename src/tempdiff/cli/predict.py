"""tempdiff predict"""

import sys
from collections import Counter

import click

from . import console, options


@click.command()
@click.argument("model")
@click.argument("file")
@click.option("--keep", metavar="COL,COL", help="Columns to carry through to the output.")
@options.missing
@options.decimal
def predict(
    model: str, file: str, keep: str | None, missing: list[float] | None, decimal: str | None
) -> None:
    """Write V for each row of FILE, as CSV on standard output.

    A row whose state is missing gets empty cells.
    """
    import numpy as np

    from ..api import load
    from ..logs.read_states import read_states
    from ..logs.tables.names import column_list
    from ..logs.write import write_csv

    value = load(model)
    kept = column_list(keep) if keep else []
    unusable = Counter[str]()
    for number, part in enumerate(read_states(file, value.columns, kept, missing, decimal)):
        usable = np.isfinite(part.states).all(axis=1)
        values = np.full(len(part.states), np.nan)
        values[usable] = value.at(part.states[usable])
        unusable += {"the state was never seen to end": int(np.isnan(values[usable]).sum())}
        columns = [*part.kept, ("value", values)]
        write_csv(sys.stdout.buffer, columns, header=number == 0)
        unusable.update(part.unusable)
    for reason, count in unusable.items():
        rows = "row has" if count == 1 else "rows have"
        click.echo(f"{count:,} {rows} no value: {console.printable(reason)}", err=True)
