"""tempdiff score"""

from typing import Any

import click
from click.core import ParameterSource

from . import console, options


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.argument("file")
@options.within(help="The times at which to score survival curves. By default, a few round ones.")
@options.overrides
@options.as_json
def score(
    models: tuple[str, ...], file: str, within: tuple[str, ...], as_json: bool, **settings: Any
) -> None:
    """Give each model's error on the log in FILE, beside those of simple forecasts.

    FILE is read as the models' own logs were, except where an option says otherwise. Models with
    one target are scored on the same rows and outcomes. Runs that are still going count too.
    Survival curves get Brier scores, beside that of a curve which ignores the state.

    \b
    Example:
      tempdiff score old.tdv new.tdv last-week.csv --json
    """
    from ..api.loading import load
    from ..api.scoring import score_file
    from ..logs.tables.names import column_list

    given = {name: setting for name, setting in settings.items() if setting is not None}
    if given.pop("year_first"):
        given |= {"year_first": True, "day_first": given.get("day_first")}
    elif "day_first" in given:
        given["year_first"] = False
    if click.get_current_context().get_parameter_source("restarts") is ParameterSource.DEFAULT:
        del given["restarts"]
    if "state" in given:
        given["state"] = column_list(given["state"])
    loaded = {model: load(model) for model in models}
    with console.progress("Scoring"):
        tables = score_file(loaded, file, given, within)
    if as_json:
        records = {record["model"]: record for table in tables for record in table.records()}
        console.print_json({"models": [records[model] for model in loaded]})
        return
    for number, table in enumerate(tables):
        if number:
            click.echo("\nWhat follows has another target, and cannot be compared with the above.")
        console.print_summary(table.summary())
