"""tempdiff fit"""

from typing import Any

import click

from . import console, options


@click.command()
@options.log
@options.horizon
@options.method
@options.learning
@click.option("--history", is_flag=True, help="Add smoothed readings, if they help.")
@click.option("--scheduler", metavar="ADDRESS", help="Sum the blocks on this Dask cluster.")
@options.output
@click.option("--report", metavar="FILE.html", help="Write a report, as one page.")
@options.as_json
def fit(
    horizon: str,
    method: str,
    history: bool,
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

    options.check_target(output, settings["logs"])
    options.check_target(report, [*settings["logs"], *filter(None, [output])])
    learning = options.learner_options(settings)
    source = options.read(**settings)
    with console.progress(f"Learning from {source.sample.rows:,} rows (a first run also compiles)"):
        value = verbs.fit(
            source, horizon, method=method, history=history, scheduler=scheduler, **learning
        )
    if output is not None:
        value.save(output)
    if report is not None:
        with console.progress("Drawing the report"):
            value.report(report, source)
    if as_json:
        console.print_json(record(value))
    else:
        console.print_summary(summarise(value))
