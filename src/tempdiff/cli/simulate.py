"""tempdiff simulate"""

import shlex
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ..errors import LogError
from ..files import written_atomically
from ..systems import CATALOGUE
from . import console, options

if TYPE_CHECKING:
    from ..logs.log import Log

_MOST_ROWS = 20_000_000
_MOST_TIME = 10_000_000  # the simulator's work grows with time, however few rows it writes
_PERIOD = 0.05
_FLEET = {"duration": 200.0, "period": 1.0, "runs": 100}
_POSITIVE = click.FloatRange(0, min_open=True)


@click.command(context_settings={"show_default": True})
@click.argument("system", type=click.Choice([*CATALOGUE, "fleet"]), metavar="SYSTEM")
@click.option("--duration", type=_POSITIVE, default=1000.0, metavar="T", help="Of each run.")
@click.option(
    "--period",
    type=_POSITIVE,
    metavar="T",
    help=f"The time between rows: by default {_PERIOD}, or a row at each of the queue's events.",
)
@click.option(
    "--runs", type=click.IntRange(1, _MOST_ROWS), default=1, metavar="N", help="Independent runs."
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Fixes the log.")
@click.option("--irregular", is_flag=True, help="Sample at Poisson times, as often on average.")
@click.option(
    "--sensor-noise",
    type=click.FloatRange(0),
    default=0.0,
    metavar="SD",
    help="Gaussian noise on the logged state.",
)
@click.option("-o", "--output", metavar="FILE", help="Write here, not to standard output.")
def simulate(system: str, output: str | None, **settings: Any) -> None:
    """Write a CSV log of a system whose value is known, or of a fleet that wears out.

    SYSTEM is ou, linear, ode, double-well, pendulum, jumps, queue or fleet. By default the fleet
    has 100 machines, with a row a day for up to 200 days.

    \b
    Example:
      tempdiff simulate pendulum --duration 500 --irregular -o pendulum.csv
    """
    options.check_target(output, [])
    if system == "fleet":
        source = click.get_current_context().get_parameter_source
        settings |= {k: x for k, x in _FLEET.items() if source(k) is ParameterSource.DEFAULT}
    if system == "queue" and settings["period"] is None and not settings["irregular"]:
        _check_size(settings["duration"], 1.0, settings["runs"])  # about one event a unit of time
    else:
        settings["period"] = settings["period"] or _PERIOD
        _check_size(settings["duration"], settings["period"], settings["runs"])

    from ..logs.write import write_csv
    from ..systems.fleet import wearing_fleet

    with console.progress("Simulating (a first run also compiles)"):
        log = (wearing_fleet if system == "fleet" else CATALOGUE[system]().simulate)(**settings)
    columns: list[tuple[str, Any]] = [(log.columns.time, log.time)]
    columns += zip(log.columns.state, log.state.T.copy(), strict=True)
    if log.cause is None:
        columns = [
            *[("run", log.episode)] * (settings["runs"] > 1),
            *columns,
            ("reward", log.reward),
        ]
    else:
        columns = [("unit", log.episode), *columns, ("failed", log.terminal), ("part", log.cause)]
    with nullcontext(sys.stdout.buffer) if output is None else written_atomically(output) as file:
        write_csv(file, columns)
        file.flush()
    name = output or f"{system}.csv"
    advice = "Learn from them with:" if output else f"Save them as {name}, then:"
    click.echo(f"Wrote {len(log):,} rows. {advice}", err=True)
    click.echo(console.printable(_learning_line(log, name, settings)), err=True)


def _check_size(duration: float, period: float, runs: int) -> None:
    rows = runs * (duration / period + 1)
    if rows > _MOST_ROWS:
        raise LogError(
            f"that is about {rows:.3g} rows, and the limit is {_MOST_ROWS:,}: lower --duration "
            "or --runs, or raise --period"
        )
    if runs * duration > _MOST_TIME:
        raise LogError(
            f"that is {runs * duration:.3g} units of time in all, and the limit is "
            f"{_MOST_TIME:,}: lower --duration or --runs"
        )


def _learning_line(log: "Log", name: str, settings: dict[str, Any]) -> str:
    read = [f"./{name}" if name.startswith("-") else name, "--time", log.columns.time]
    read += ["--state", ",".join(log.columns.state)]
    if log.cause is not None:
        ends = "--time-unit d --episode unit --terminal failed --cause part"
        return f"tempdiff survival {shlex.join(read)} {ends}"
    words = ["tempdiff", "fit", *read, "--reward", "reward"]
    if settings["runs"] > 1:
        words += ["--episode", "run"]
    if log.reward_held:
        words += ["--reward-held"]
    elif settings["irregular"]:  # the gaps could pass for events, and the longest for outages
        words += ["--reward-sampled", "--max-gap", f"{log.max_gap:g}"]
    return shlex.join([*words, "--horizon", "2"])
