"""tempdiff fit, average and improve: the commands that learn a model from log files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from . import console, options

if TYPE_CHECKING:
    from ..api.results import Forecast, Survival, ValueFunction
    from ..logs.chunks import Chunks


@contextmanager
def learning_from(logs: Sequence[str], state: str, **settings: Any) -> Iterator["Chunks"]:
    """Read the log that `options.log` describes, and show progress while it is learned from."""
    from ..logs.chunks import Chunks
    from ..logs.scan import scan_log
    from ..logs.tables.names import column_list

    with console.progress("Reading"):
        source = Chunks.of(scan_log(list(logs), state=column_list(state), **settings))
    with console.progress(f"Learning from {source.sample.rows:,} rows (a first run also compiles)"):
        yield source


def check_targets(output: str | None, report: str | None, logs: Sequence[str]) -> None:
    options.check_target(output, logs)
    options.check_target(report, [*logs, *filter(None, [output])])


def keep(
    model: "ValueFunction | Forecast | Survival",
    source: "Chunks",
    output: str | None,
    report: str | None,
) -> None:
    if output is not None:
        model.save(output)
    if report is not None:
        with console.progress("Drawing the report"):
            model.report(report, source)


@click.command()
@options.log
@options.horizon
@options.method
@options.learning
@options.history
@options.scheduler
@options.output
@options.report
@options.as_json
def fit(
    horizon: str,
    method: str | None,
    history: bool | None,
    scheduler: str | None,
    output: str | None,
    report: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Learn V, the discounted reward to come, from log files.

    \b
    Example:
      tempdiff fit pump.csv --time t --state flow,temp --reward power --horizon 2h -o pump.tdv
    """
    from ..api import verbs
    from ..report.summary import record, summarise

    check_targets(output, report, settings["logs"])
    learning = options.learner_options(settings)
    with learning_from(**settings) as source:
        value = verbs.fit(
            source, horizon, method=method, history=history, scheduler=scheduler, **learning
        )
    keep(value, source, output, report)
    if as_json:
        console.print_json(record(value))
    else:
        console.print_summary(summarise(value))


@click.command()
@options.log
@options.method
@options.learning
@options.level
@options.output
@options.as_json
def average(
    method: str | None, level: float, output: str | None, as_json: bool, **settings: Any
) -> None:
    """Find the long-run average reward, with an interval.

    It is an average over time, not over rows. The saved model is the relative value: how much
    more than the average is earned, in all, starting from each state.
    """
    from ..api.verbs import average_reward
    from ..report.summary import record_average, summarise_average

    options.check_target(output, settings["logs"])
    learning = options.learner_options(settings)
    with learning_from(**settings) as source:
        result = average_reward(source, method=method, **learning)
    if output is not None:
        result.relative_value.save(output)
    if as_json:
        console.print_json(record_average(result, level))
    else:
        console.print_summary(summarise_average(result, level))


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
    with learning_from(action=column_list(action), **settings) as source:
        policy = learn(source, horizon, goal=goal, bounds=bounds, choices=allowed, basis=recipe)
    if output is not None:
        policy.save(output)
    if as_json:
        console.print_json(record(policy, level))
    else:
        console.print_summary(summarise(policy, level))
