"""Options that several commands share."""

import glob
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add, mul
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import LogError

if TYPE_CHECKING:
    from ..bases import Basis
    from ..logs.columns import Code

Decorator = Callable[[Any], Any]
_TERM = re.compile(r"\s*(?P<name>[a-z]+)(?::(?P<size>\d{1,9}))?(?:\[(?P<columns>[^]]+)\])?\s*")


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), decorators[::-1], command)


def _codes(_context: object, _option: object, text: str | None) -> "tuple[Code, ...] | None":
    from ..logs.repairs import as_codes

    listed = None if text is None else [code.strip() for code in text.split(",")]
    return as_codes(listed and [code for code in listed if code not in ("", "none")])


def _times(_context: object, _option: object, text: str | None) -> tuple[str, ...]:
    times = () if text is None else tuple(dict.fromkeys(each.strip() for each in text.split(",")))
    if "" in times:
        raise click.BadParameter("give one or more times ahead, such as 6h,24h")
    return times


missing = click.option(
    "--missing", metavar="A,B|none", callback=_codes, help="Numbers or words that mean no reading."
)
time_format = click.option("--time-format", metavar="FORMAT", help="How times are spelled: %j/%Y.")
decimal = click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
time_unit = click.option(
    "--time-unit", metavar="UNIT", help="What times count, and V's unit: s, h, d."
)
max_gap = click.option("--max-gap", metavar="T", help="A longer gap cuts the run.")
keep = click.option("--keep", metavar="COL,COL", help="Columns to carry through to the output.")
output = click.option("-o", "--output", metavar="MODEL", help="Save the model here.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
method = click.option(
    "--method",
    type=click.Choice(["auto", "ctlstd", "ctlspe", "cttd", "ctgtd"]),
    help="auto, the default, chooses by validation. A --basis, --trace or --step alone means "
    "ctlstd; with --method auto, a --basis joins the candidates.",
)
level = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The confidence of intervals.",
)
horizon = click.option(
    "--horizon", required=True, metavar="H", help="How far V looks: 2.5, 90s, 30d or inf."
)
half_life = click.option("--half-life", metavar="T", help="Forget old rows at this pace.")
history = click.option(
    "--history/--no-history",
    default=None,
    help="Use each run's past and the clock. By default, where that wins on held-out rows.",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Sum the blocks on this Dask cluster."
)
report = click.option("--report", metavar="FILE.html", help="Write a report, as one page.")
within = partial(click.option, "--within", metavar="T,T", callback=_times)

time = partial(click.option, "--time", metavar="COL[,COL]", help="Time, or date and time.")
state = partial(click.option, "--state", metavar="COL,COL", help="What V depends on.")
_reward = partial(
    click.option, "--reward", metavar="EXPR", help="Reward per unit of time: a column or SQL."
)
_payoff = partial(
    click.option, "--payoff", metavar="EXPR", help="A lump sum, paid on reaching a row."
)
_runs = together(
    click.option("--episode", metavar="COL", help="Tells runs apart."),
    click.option("--terminal", metavar="EXPR|last", help="True at a row where a run ends."),
)
_roles = together(_reward(), _runs, _payoff())
columns = together(time(required=True), state(required=True), _roles)
_layout = together(
    click.option("--until", metavar="COL", help="Rows hold until this. With no --time, from 0."),
    click.option("--observed-until", metavar="T|COL", help="Runs were watched until this time."),
    click.option("--pivot", metavar="TAG,VALUE", help="Make each tag a column."),
    time_unit,
    missing,
    click.option(
        "--reward-held/--reward-sampled",
        default=None,
        help="Rows are events, or samples. By default the gaps decide.",
    ),
    max_gap,
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
    click.option("--year-first", is_flag=True, help="24/01/05 is in 2024."),
    time_format,
    decimal,
    click.option("--timezone", metavar="ZONE", help="The zone of local stamps: Europe/Rome."),
    click.option(
        "--restarts",
        type=click.Choice(["error", "split"]),
        default="error",
        help="What to do where time goes back.",
    ),
)


def _log(roles: Decorator) -> Decorator:
    logs = click.argument("logs", nargs=-1, required=True, metavar="LOG...")
    cause = click.option("--cause", metavar="COL", help="How a run ended.")
    return together(logs, time(), state(required=True), roles, cause, _layout)


log = _log(_roles)
# Earnings are let through, so that one set of columns serves every command.
lives = _log(together(_reward(hidden=True), _runs, _payoff(hidden=True)))
overrides = together(time(), state(), _roles, _layout)  # of what a model remembers

learning = together(
    click.option(
        "--basis",
        metavar="SPEC",
        help="polynomial:2, gaussian:32, spline:8, fourier:4, matern:32 or indicator, joined by "
        "+ or *, each on all the state or on some, as in spline:8[x].",
    ),
    click.option(
        "--trace",
        metavar="T",
        help="The trace's memory, or 0 for none. By default the log decides.",
    ),
    click.option("--step", metavar="T", help="Join rows into steps about this long."),
    half_life,
)


def learner_options(options: dict[str, Any]) -> dict[str, Any]:
    """Take the `learning` options out of a command's, leaving out those that were not given."""
    taken = {name: options.pop(name) for name in ("basis", "trace", "step", "half_life")}
    if taken["basis"] is not None:
        taken["basis"] = parse_basis(taken["basis"])
    return {name: setting for name, setting in taken.items() if setting is not None}


def check_target(target: str | None, sources: Sequence[str]) -> None:
    """Refuse, before any long work, a target that cannot be written or that is an input."""
    if target is None:
        return
    path = Path(target)
    if not path.parent.is_dir() or path.is_dir():
        raise LogError(f"cannot write {target}: give a file's name, in a folder that exists")
    if any(_is_among(path, source) for source in sources):
        raise LogError(f"{target} is an input, and would be overwritten: choose another name")


def _is_among(path: Path, source: str) -> bool:
    """Whether a name or a glob covers the path under any name, or will once it exists."""
    named = Path(source).exists()
    files = [source] if named else glob.glob(source, recursive=True)  # noqa: PTH207
    if path.exists() and any(Path(file).exists() and path.samefile(file) for file in files):
        return True
    target, pattern = path.resolve(), Path(source).resolve()
    return target == pattern or (not named and target.match(str(pattern)))


def parse_basis(spec: str) -> "Basis":
    from .. import bases
    from ..logs.tables.names import column_list

    kinds: dict[str, Any] = {
        "polynomial": bases.Polynomial,
        "gaussian": bases.Gaussian,
        "spline": bases.Spline,
        "fourier": bases.Fourier,
        "indicator": bases.Indicator,
        "matern": partial(bases.Kernel, "matern"),
    }

    def term(text: str) -> Any:
        match = _TERM.fullmatch(text)
        if match is None or match["name"] not in kinds:
            raise LogError(
                f"--basis cannot read {text!r}: use {', '.join(kinds)}, as in polynomial:2 or "
                "spline:8[x]+gaussian:16"
            )
        size = [int(match["size"])] if match["size"] else []
        chosen = match["columns"] and column_list(match["columns"])
        return kinds[match["name"]](*size, columns=chosen)

    def outside_brackets(mark: str, text: str) -> list[str]:
        return re.split(rf"[{mark}](?![^[]*\])", text)

    products = (map(term, outside_brackets("*", part)) for part in outside_brackets("+", spec))
    basis: Basis = reduce(add, (reduce(mul, factors) for factors in products))
    return basis
