"""tempdiff forecast and survival: the commands that learn answers by the time ahead."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ..errors import LogError
from . import console, options
from .learn import check_targets, keep, learning_from

if TYPE_CHECKING:
    from ..api.results import Forecast, Survival

_learning = options.together(
    options.half_life,
    options.history,
    options.scheduler,
    options.output,
    options.report,
    options.as_json,
)


@click.command()
@options.log
@click.option("--within", required=True, metavar="T", help="How far to look: 2.5, 6h or 30d.")
@_learning
def forecast(within: str, **settings: Any) -> None:
    """Learn the expected reward at each time ahead, and the total up to it.

    Nothing is discounted. `tempdiff predict` then answers for any time up to --within.

    \b
    Example:
      tempdiff forecast grid.csv --time t --state load,temp --reward load --within 24h -o load.tdv
    """
    from ..api import curves

    _learn(lambda source, **how: curves.forecast(source, within, **how), **settings)


@click.command()
@options.lives
@_learning
def survival(reward: str | None, payoff: str | None, **settings: Any) -> None:
    """Learn the chance of still running at each time ahead, and of ending by each cause.

    Runs end where --terminal is true. Keep those that have not ended: they count for as long as
    they were watched.

    \b
    Example:
      tempdiff survival fleet.csv --time day --episode unit --state vibration,leak \\
        --terminal failed --cause part -o life.tdv
    """
    if settings["terminal"] is None:
        raise LogError(
            "give --terminal: a column or an expression that is true where a run ends, or last if "
            "every run ends at its last row"
        )
    if reward is not None or payoff is not None:
        console.note("note: survival reads no reward or payoff")

    from ..api import curves

    _learn(curves.survival, **settings)


def _learn(
    verb: Callable[..., "Forecast | Survival"],
    output: str | None,
    report: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    from ..api.results import account_of

    check_targets(output, report, settings["logs"])
    how = {name: settings.pop(name) for name in ("half_life", "history", "scheduler")}
    with learning_from(**settings) as source:
        model = verb(source, **how)
    keep(model, source, output, report)
    account = account_of(model, source)
    if as_json:
        console.print_json(account.record())
    else:
        console.print_summary(account.summary(account.examples()))
