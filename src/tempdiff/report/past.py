"""What a value function takes from each run's past and from the clock, in plain words."""

from typing import Any

from ..model import ValueModel
from ..steps import Filter
from ..steps.past.age import Age
from ..steps.past.cycles import Phase, Profile
from ..steps.past.events import Rates
from ..steps.past.lags import Lags
from ..steps.past.means import RunningMeans
from ..steps.past.regimes import Regimes
from .words import VALUE, Terms, capital, count, duration, listed

ALONE = "the reading alone, without the past"
_SHOWN_NAMES, _SHOWN_SHARES, _LEAST_SHARE = 3, 5, 0.005


def spread_with_past(value: ValueModel) -> tuple[float, ...] | None:
    """A model of the past that was not surveyed has a copy of the reading's facts."""
    spread = value.pasts[0].facts.spread if value.pasts else None
    return None if spread == value.facts.spread else spread


def memories_of(filter: Filter) -> list[float]:
    smoothing = (part for part in filter.parts if isinstance(part, RunningMeans | Lags))
    return sorted({memory for part in smoothing for memory in part.memories})


def past_findings(value: ValueModel, terms: Terms = VALUE) -> list[str]:
    name = capital(terms.answer)
    if filter := value.history:
        return [f"{name} uses the past: {_uses(value, filter)}."]
    if value.validation and value.validation.state_looks_incomplete and value.mean is None:
        return [
            f"The state looks noisy or incomplete, so more columns may help. {name} does not use "
            "the past: by default it does so only where that wins on held-out rows, and "
            "history=True (--history) insists."
        ]
    return []


def past_details(value: ValueModel, terms: Terms = VALUE) -> dict[str, str]:
    details, call = {}, terms.call
    if value.pasts:
        details["Past"] = f"used by predict, score and {call}(log), but not by {call}(states)"
        if (filter := value.pasts[0].filter) and (earned := earnings_read(filter)):
            plainer = _instead(len(value.pasts) > 1)
            details["Past"] += f"; a log without {listed(earned)} gets {plainer}"
    elif value.validation and not value.filter:
        details["Past"] = f"not used, so {terms.answer} depends on the reading alone"
    shares = value.validation.importance if value.validation else None
    leading = [(name, share) for name, share in (shares or {}).items() if share >= _LEAST_SHARE]
    if shares and leading and len(shares) > 1:
        shown = "; ".join(f"{share:.0%} {name}" for name, share in leading[:_SHOWN_SHARES])
        details["Importance"] = shown + " (a column's past counts with it)" * bool(value.pasts)
    return details


def past_record(value: ValueModel) -> dict[str, Any] | None:
    if (filter := value.history) is None:
        return None
    return {
        "description": _uses(value, filter),
        "cycles": _periods(filter),
        "age": _has(filter, Age),
        "regimes": _regimes(filter),
        "payoff_rates": _has(filter, Rates),
        "learned_state": _directions(filter),
        "earnings_read": earnings_read(filter),
    }


def lesser_past(value: ValueModel, used: ValueModel | None) -> str | None:
    """Why a log got the past that was `used`, if that is not the model's best."""
    if not value.pasts or used is value.pasts[0]:
        return None
    filter = value.history
    earned = listed((filter and earnings_read(filter)) or ["its kind of times"])
    return f"without {earned}, values are those of {_instead(used is not None)}"


def _instead(has_past: bool) -> str:
    return "the other columns' past" if has_past else "the reading alone"


def earnings_read(filter: Filter) -> list[str]:
    """The reward and the payoff, if it reads them other than as columns of the state."""
    read = filter.sources[list(filter.kept)]
    return [_name(filter, k) for k in (filter.reward, filter.payoff) if k in read]


def _uses(value: ValueModel, filter: Filter) -> str:
    uses = []
    if memories := memories_of(filter):
        smoothing = (part for part in filter.parts if isinstance(part, RunningMeans | Lags))
        sources = {int(filter.sources[k]) for part in smoothing for k in part.columns}
        names = list(dict.fromkeys(_name(filter, k) for k in sorted(sources)))
        is_mixed = len(names) > _SHOWN_NAMES or (_directions(filter) and filter.reward > 1)
        ends = dict.fromkeys(duration(each, value) for each in (memories[0], memories[-1]))
        subject = "the readings" if is_mixed else listed(names)
        uses.append(f"running means of {subject}, over {' to '.join(ends)}")
    if directions := _directions(filter):
        uses.append(f"a state of {count(directions, 'number')} learned from them")
    if periods := [duration(period, value) for period in _periods(filter)]:
        uses.append(f"the clock's cycle{'s' * (len(periods) > 1)} of {listed(periods)}")
    if _has(filter, Age):
        since = any(isinstance(part, Age) and part.columns for part in filter.parts)
        uses.append("each run's age" + ", and how it read when new" * since)
    if regimes := _regimes(filter):
        uses.append(f"the readings against what is usual in each of {regimes} operating regimes")
    if _has(filter, Rates):
        uses.append("how often and how much each run has lately paid")
    return "; ".join(uses or [f"the latest {listed(earnings_read(filter) or ['readings'])}"])


def _name(filter: Filter, source: int) -> str:
    readings = filter.readings
    return str(
        [*readings.state, readings.reward, readings.ordering.get("payoff", "payoff")][source]
    )


def _has(filter: Filter, kind: type) -> bool:
    return any(isinstance(part, kind) for part in filter.parts)


def _periods(filter: Filter) -> list[float]:
    return sorted({part.period for part in filter.parts if isinstance(part, Phase | Profile)})


def _regimes(filter: Filter) -> int:
    """0 if the readings are only standardised."""
    counts = [len(part.centers) for part in filter.parts if isinstance(part, Regimes)]
    return max((each for each in counts if each > 1), default=0)


def _directions(filter: Filter) -> int:
    return 0 if filter.readout is None else int(filter.readout.shape[1])
