"""tempdiff average"""

from typing import Any

import click

from . import console, options


@click.command()
@options.log
@options.method
@options.learning
@options.level
@options.output
@options.as_json
def average(method: str, level: float, output: str | None, as_json: bool, **settings: Any) -> None:
    """Find the long-run average reward, with an interval.

    It is an average over time, not over rows. The saved model is the relative value: how much
    more than the average is earned, in all, starting from each state.
    """
    from ..api.verbs import average_reward
    from ..report.summary import record_average, summarise_average

    options.check_target(output, settings["logs"])
    learning = options.learner_options(settings)
    source = options.read(**settings)
    with console.progress(f"Learning from {source.sample.rows:,} rows (a first run also compiles)"):
        result = average_reward(source, method=method, **learning)
    if output is not None:
        result.relative_value.save(output)
    if as_json:
        console.print_json(record_average(result, level))
    else:
        console.print_summary(summarise_average(result, level))
