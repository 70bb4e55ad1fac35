"""Numbers, durations and units, as summaries spell them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..logs.round_times import natural_unit
from ..model import ValueModel


@dataclass(frozen=True)
class Terms:
    """What a value function is called. One within another model takes that one's words."""

    answer: str = "V"
    outcome: str = "return"
    span: str | None = "horizon"  # None if only endings count
    call: str = "value"  # the model, in Python
    scale: tuple[str, float] | None = None  # as `scale_of` gives it


VALUE = Terms()


def number(amount: float, spread: float = math.inf) -> str:
    """Four digits, or as many as it takes to show differences of the size of `spread`."""
    if math.isnan(amount):
        return "none"
    ratio = abs(amount) / spread if spread > 0 else 0.0
    digits = 3 + math.ceil(math.log10(ratio)) if 10 < ratio < 1e7 else 4
    whole = 10**digits <= abs(amount) < 1e12
    return f"{amount:,.0f}" if whole else f"{amount:.{digits}g}"


def scaled(value: ValueModel, amount: float, terms: Terms = VALUE) -> str:
    """An amount of V, as the quantity that the summary leads with."""
    factor, spread = scale_of(value, terms)[1], value.facts.spread
    return number(factor * amount, factor * (spread[-1] - spread[0]))


def interval_text(low: float, high: float, shown: Callable[[float], str] = number) -> str:
    if low == -math.inf:
        return "without limits" if high == math.inf else f"up to {shown(high)}, no lower limit"
    if high == math.inf:
        return f"from {shown(low)}, no upper limit"
    return f"{shown(low)} to {shown(high)}"


def percentage(share: float) -> str:
    """Never rounded to none or to all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{round(100 * share, 1):g}%"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def plural(noun: str) -> str:
    return "lives" if noun == "life" else f"{noun}s"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def time_unit(value: ValueModel) -> str:
    return value.time_unit or f"units of {value.columns.time}"


def duration(amount: float, value: ValueModel) -> str:
    unit, length = natural_unit(amount, value.timebase)
    return f"{number(amount / length)} {unit or 'time unit' + 's' * (amount != 1)}"


def scale_of(value: ValueModel, terms: Terms = VALUE) -> tuple[str, float]:
    """The quantity to lead with, and the factor that turns V into it. Payoffs are not a rate."""
    if terms.scale:
        return terms.scale
    if value.discount_rate and value.facts.paid_as == "rate":
        return "V / horizon", value.discount_rate
    return ("V" if value.mean is None else "relative value"), 1.0


def subject(value: ValueModel) -> str:
    """What is earned."""
    payoff = value.columns.ordering.get("payoff")
    payoff = "the payoff" if payoff in (None, "1", "payoff") else payoff
    names = {"rate": value.columns.reward, "both": f"{value.columns.reward} plus {payoff}"}
    return names.get(value.facts.paid_as, str(payoff))


def unit_of(value: ValueModel) -> str:
    """That of V."""
    reward = value.columns.reward
    total = time_unit(value) if reward == "1" else f"{reward} × {time_unit(value)}"
    return total if value.facts.paid_as in ("rate", "both") else "the payoff's unit"


def leading_unit(value: ValueModel) -> str:
    """That of the quantity of `scale_of`."""
    per_horizon = scale_of(value)[0] == "V / horizon"
    return f"the unit of {value.columns.reward}" if per_horizon else unit_of(value)


def average_name(value: ValueModel) -> str:
    per = value.time_unit or f"unit of {value.columns.time}"
    return f"long-run average of {subject(value)}" + f" per {per}" * (value.facts.paid_as != "rate")
