"""tempdiff improve"""

from typing import Any

import click

from . import console, options


def _bounds(_context: object, _option: object, text: str | None) -> Any:
    if text is None:
        return None
    try:
        pairs = [[float(limit) for limit in pair.split(":")] for pair in text.split(",")]
        low, high = zip(*pairs, strict=True)
    except ValueError:
        raise click.BadParameter("give LOW:HIGH, or one such pair for each input") from None
    return low, high


@click.command()
@options.log
@click.option("--action", required=True, metavar="COL,COL", help="The inputs to choose.")
@options.horizon
@click.option(
    "--goal",
    type=click.Choice(["max", "min"]),
    required=True,
    help="max if --reward is a reward, and min if it is a cost.",
)
@click.option(
    "--bounds", metavar="LOW:HIGH[,...]", callback=_bounds, help="Limits of continuous actions."
)
@click.option("--choices", metavar="A,B", help="Allow only these of one column's logged actions.")
@click.option("--basis", metavar="SPEC", help="As for fit, such as polynomial:4.")
@options.level
@options.output
@options.as_json
def improve(
    action: str,
    horizon: str,
    goal: str,
    bounds: Any,
    choices: str | None,
    basis: str | None,
    level: float,
    output: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Learn a better policy from log files with actions. `tempdiff predict` applies it.

    \b
    Example:
      tempdiff improve tank.csv --time t --state level --action valve --reward cost \\
        --goal min --horizon 10min --bounds 0:1 -o valve.tdv
    """
    from ..api.control import improve as learn
    from ..logs.tables.names import column_list
    from ..report.policy import record, summarise

    options.check_target(output, settings["logs"])
    recipe = None if basis is None else options.parse_basis(basis)
    allowed = None if choices is None else column_list(choices)
    source = options.read(action=column_list(action), **settings)
    with console.progress(f"Learning from {source.sample.rows:,} rows (a first run also compiles)"):
        policy = learn(source, horizon, goal=goal, bounds=bounds, choices=allowed, basis=recipe)
    if output is not None:
        policy.save(output)
    if as_json:
        console.print_json(record(policy, level))
    else:
        console.print_summary(summarise(policy, level))
