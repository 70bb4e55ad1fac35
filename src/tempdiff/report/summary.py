"""What a person wants to know about a value function, as text and as a record for JSON."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..logs.categories import code_of
from ..logs.times import unit_seconds
from ..model import Average, ValueModel
from ..model.facts import STEPLESS
from ..model.profiles import profiles_of
from ..model.skill import Skill, Validation
from ..model.support import Profile
from ..model.value import ENOUGH_HORIZONS
from ..steps.outcomes import MOSTLY_SEEN

_SHOWN_SHARES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])  # of the way along a long profile
_DRIFT_ERRORS = 3.5
_SHOWN_COLUMNS, _SHOWN_STOPS = 3, 12

Table = tuple[list[str], list[list[str]]]


@dataclass
class Summary:
    warnings: list[str] = field(default_factory=list)
    headline: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        details = (f"{label}: {detail}" for label, detail in self.details.items())
        return "\n".join([*self.warnings, *self.headline, *details])


def number(amount: float, spread: float = math.inf) -> str:
    """Four digits, or as many as it takes to show differences of the size of `spread`."""
    if math.isnan(amount):
        return "none"
    ratio = abs(amount) / spread if spread > 0 else 0.0
    digits = 3 + math.ceil(math.log10(ratio)) if 10 < ratio < 1e7 else 4
    whole = 10**digits <= abs(amount) < 1e12
    return f"{amount:,.0f}" if whole else f"{amount:.{digits}g}"


def scaled(value: ValueModel, amount: float) -> str:
    """An amount of V, as the quantity that the summary leads with."""
    factor, spread = scale_of(value)[1], value.facts.spread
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


def time_unit(value: ValueModel) -> str:
    return value.time_unit or f"units of {value.columns.time}"


def duration(amount: float, value: ValueModel) -> str:
    """Seconds are shown in the largest unit of which there are a few."""
    if value.time_unit == "s":
        for unit in ("d", "h", "min"):
            if amount >= 2 * unit_seconds(unit):
                return f"{number(amount / unit_seconds(unit))} {unit}"
    return f"{number(amount)} {value.time_unit or 'time unit' + 's' * (amount != 1)}"


def scale_of(value: ValueModel) -> tuple[str, float]:
    """The quantity to lead with, and the factor that turns V into it. Payoffs are not a rate."""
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


def summarise(value: ValueModel, with_tables: bool = True) -> Summary:
    readings = (value.history.readings if value.history else value.columns).state
    profiles = profiles_of(value, min(len(readings), _SHOWN_COLUMNS)) if with_tables else ()
    meaning = profile_meaning(value) if with_tables else None
    return Summary(
        warnings_of(value),
        _headline(value) + _findings(value),
        [_table(value, *each) for each in zip(readings, profiles, strict=False)],
        ({"Tables": meaning} if meaning else {}) | _details(value),
    )


def summarise_average(average: Average[Any], level: float) -> Summary:
    value, (low, high) = average.relative_value, average.interval(level)
    shown = partial(number, spread=10 * (high - low))
    summary = summarise(value)
    summary.headline.insert(
        0,
        f"The {average_name(value)} is {shown(average.mean)} "
        f"({100 * level:g}% interval {interval_text(low, high, shown)}).",
    )
    return summary


def warnings_of(value: ValueModel) -> list[str]:
    facts, warnings, validation = value.facts, [], value.validation
    if value.horizons_seen < ENOUGH_HORIZONS:
        seen = (
            f"covers only {value.horizons_seen:.2g} horizons"
            if value.discount_rate
            else f"has only {count(facts.endings, 'run')} with an end"
        )
        warnings.append(f"The log {seen}, so V is rough and its intervals are wide.")
    if value.margins and any(math.isinf(part.above) for part in value.margins.unseen):
        warnings.append(
            "Most runs outlive the log, so V has no upper limit. It supposes that they go on "
            "ending as often as the oldest ones did."
        )
    elif validation and validation.skill:  # which would rest on a guess at their lives
        beaten = [name for name, skill in skills_of(validation.skill).items() if skill <= 0]
        if beaten:
            warnings.append(f"On held-out rows, V does not beat {' or '.join(beaten)}.")
    if facts.share_cut > 0.5 and not value.interpolation.held:
        warnings.append(
            f"Outages take {percentage(facts.share_cut)} of the log's time, and V knows only the "
            "rest. Check the stamps; if the readings held across the gaps, set "
            "reward_held=True (--reward-held)."
        )
    if facts.unvalidated_because:
        warnings.append(f"This is a plain fit, not validated, since {facts.unvalidated_because}.")
    if value.never_ending is not None:
        warnings.append(
            f"Some states are never seen to end, or lead to such states ({facts.never_ending:.0%} "
            "of the rows). They have no value at an endless horizon."
        )
    if facts.dead_ends:
        warnings.append(
            f"No run goes on from {', '.join(facts.dead_ends[:5])}, so there is no value there, "
            "and the states that lead there count it as typical."
        )
    if facts.beyond_warm_up > 0.1:
        warnings.append(
            f"{facts.beyond_warm_up:.0%} of the rows lie outside the range of the first ones, on "
            "which the basis was placed. Place it on typical states with basis.fit, or use fit."
        )
    return warnings


def skills_of(skill: Skill) -> dict[str, float]:
    """Against each simple forecast that is not simply perfect."""
    skills = {
        "the mean": skill.against_mean,
        '"the reward stays as it is"': skill.against_current_reward,
    }
    return {
        name: each for name, each in skills.items() if each is not None and not math.isnan(each)
    }


def unseen_note(share_seen: float) -> list[str]:
    if share_seen >= MOSTLY_SEEN:
        return []
    return [
        f"Runs were cut, so only {percentage(float(f'{share_seen:.2g}'))} of the returns was seen. "
        "The rest cannot be checked: the score takes it to be like what followed similar states "
        "in this log."
    ]


def _findings(value: ValueModel) -> list[str]:
    validation, findings = value.validation, []
    if validation is None:
        return []
    if validation.skill and (skills := skills_of(validation.skill)):
        gains = " and ".join(
            f"{round(100 * skill)}% against {name}" for name, skill in skills.items()
        )
        findings.append(f"Held-out skill (the share of squared error removed): {gains}.")
        findings += unseen_note(validation.skill.share_seen)
    elif validation.skill is None and value.mean is None:
        findings.append("Skill and drift are not measured: the log shows too little of any return.")
    drifts = {"for the same state, ": validation.unexplained_drift, "": validation.drift}
    for condition, (change, error) in drifts.items():
        if abs(change) > _DRIFT_ERRORS * error + 1e-6 * abs(value.facts.level):
            name, factor = scale_of(value)
            findings.append(
                f"The log drifts: {condition}{name} is {number(abs(factor * change))} "
                f"{'higher' if change > 0 else 'lower'} in its last third than in its first."
            )
            break
    if validation.state_looks_incomplete and value.history is None and value.mean is None:
        findings.append(
            "The state looks noisy or incomplete, since its past says more about what follows. "
            "Try history=True (--history), or more columns."
        )
    return findings


def _headline(value: ValueModel) -> list[str]:
    name = scale_of(value)[0]
    low, middle, high = (scaled(value, quantile) for quantile in value.facts.spread)
    reward = value.columns.reward
    name = name[0].upper() + name[1:]
    spread = f"{name} is typically {middle}, and from {low} to {high} on 90% of the rows."
    horizon, paid_as = duration(value.horizon, value), value.facts.paid_as
    if name == "V / horizon":
        return [
            spread,
            f"That is {reward} averaged over a horizon of {horizon}, in its own unit. V itself is "
            f"in {reward} × {time_unit(value)}.",
        ]
    meaning = f"It is in {unit_of(value)}"
    if paid_as == "both":
        meaning += ", which is taken to be the payoff's unit too"
    if value.discount_rate:
        meaning += f": the total of {subject(value)}, discounted over a horizon of {horizon}"
    if paid_as == "chance" and value.mean is None:
        kind = "a chance in which later ends count for less" if value.discount_rate else "a chance"
        meaning += f". For a payoff of 0 or 1, that is {kind}"
    return [spread, f"{meaning}."]


def labels_of(value: ValueModel, name: str, profile: Profile) -> list[str]:
    """The categories at a profile's stops, or none for a column of numbers."""
    labels = {code_of(label): label for label in value.columns.categories.get(name, ())}
    return [labels[code] for code in profile.stops.tolist()] if labels else []


def profile_meaning(value: ValueModel) -> str | None:
    if len(value.columns.state) == 1:
        return None
    if value.support.paths:
        return "V at a typical state, since this older model holds no means over rows"
    return "the mean over the rows with that reading, so a slope is not one column's effect alone"


def _table(value: ValueModel, name: str, profile: Profile) -> Table:
    shown = np.arange(len(profile.stops))
    if len(shown) > _SHOWN_STOPS:
        shown = (_SHOWN_SHARES * shown[-1]).round().astype(np.int64)
    stops, values, label = profile.stops[shown], profile.values[shown], scale_of(value)[0]
    readings = labels_of(value, name, profile) or [number(x, np.ptp(stops)) for x in stops]
    cells = {label: [scaled(value, each) for each in values]}
    if profile.band is not None:
        limits = profile.band.T[shown]
        cells["95% interval"] = [interval_text(a, b, partial(scaled, value)) for a, b in limits]
    if label == "V / horizon":
        cells["V"] = [number(each) for each in values]
    return [name, *cells], [list(row) for row in zip(readings, *cells.values(), strict=True)]


def _details(value: ValueModel) -> dict[str, str]:
    facts, interpolation = value.facts, value.interpolation
    used = facts.rows - sum(facts.left_out.get(reason, 0) for reason in STEPLESS)
    details = {
        "Log": f"{count(used, 'row')} in {count(facts.runs, 'run')}, "
        f"covering {duration(facts.duration, value)}",
        "Reward": "held until the next row (an event log)"
        if interpolation.held
        else "interpolated between rows (a sampled log)",
        "Method": f"{facts.method} on {facts.basis}, {count(value.features.size, 'feature')}",
    }
    if value.validation:
        details |= _choices(value, value.validation)
    details |= instrument_detail(value)
    details |= gap_details(value)
    if facts.filled_cells:
        details["Filled"] = f"{count(facts.filled_cells, 'blank cell')}, from the other readings"
    if facts.left_out:
        details["Left out"] = "; ".join(
            f"{count(rows, 'row')}: {reason}" for reason, rows in facts.left_out.items()
        )
    if facts.unused_columns:
        details["Unused"] = "; ".join(f"{c} is {why}" for c, why in facts.unused_columns.items())
    return details


def gap_details(value: ValueModel) -> dict[str, str]:
    facts, limit, details = value.facts, value.interpolation.max_gap, {}
    if facts.gaps:
        repeats = percentage(facts.gaps.repeated_stamps / facts.rows)
        details["Gaps"] = (
            f"{percentage(facts.share_cut)} of the elapsed time was cut; the longest gap kept is "
            f"{duration(facts.gaps.longest_kept, value)}; {repeats} of the rows repeat a stamp"
        )
    if facts.outages:
        long = f"of more than {duration(limit, value)}, or " if math.isfinite(limit) else ""
        details["Outages"] = (
            f"{count(facts.outages, 'gap')} {long}marked as unseen, "
            "across which nothing was learned"
        )
    if value.columns.ordering.get("terminal") == "last":
        details["Endings"] = "at each run's last row, so V at a row assumes that the run goes on"
    return details


def instrument_detail(value: ValueModel) -> dict[str, str]:
    if (z := value.facts.instrument) is None:
        return {}
    memory = duration(z.memory, value)
    trace = {0: "one step, with no trace", math.inf: "whole returns"}.get(z.memory)
    lag = f"earlier readings, with a memory of {memory}, since the sensors look noisy"
    return {"Instrument": lag if z.lagged else trace or f"a trace with a memory of {memory}"}


def _choices(value: ValueModel, validation: Validation) -> dict[str, str]:
    shares = [f"{share:.0%} {name}" for name, share in validation.shares.items() if share >= 0.1]
    choices = {
        "Method": f"automatic, validated on {validation.folds} stretches of the log",
        "Chosen": "; ".join(shares or ["an even blend of many candidates"]),
        "Steps": f"about {duration(validation.step, value)} long"
        + ", less the noise that a polynomial drift explains" * (validation.trust_in_drift > 0),
    }
    if math.isfinite(validation.half_life):
        choices["Half-life"] = (
            f"{duration(validation.half_life, value)}, so the fit is as noisy as one to "
            f"{percentage(validation.effective_share)} of the log"
        )
    if math.isfinite(validation.drift[1]):
        name, factor = scale_of(value)
        change, error = (number(factor * each) for each in validation.drift)
        choices["Drift"] = f"{change} ± {error} in {name}, from the first third to the last"
    return choices


def record(value: ValueModel) -> dict[str, Any]:
    """The summary for programs. An endless horizon, gap or limit is null."""
    facts = asdict(value.facts)
    spread = dict(zip(("p5", "median", "p95"), facts.pop("spread"), strict=True))
    per_horizon = {name: each * value.discount_rate for name, each in spread.items()}
    fields = {
        "warnings": warnings_of(value),
        "value_per_horizon": per_horizon if scale_of(value)[0] == "V / horizon" else None,
        "value": spread,
        "value_unit": unit_of(value),
        "horizon": value.horizon,
        "time_unit": value.time_unit,
        "reward": value.columns.reward,
        "payoff": value.columns.ordering.get("payoff"),
        "state": value.columns.state,
        "reward_held": value.interpolation.held,
        "max_gap": value.interpolation.max_gap,
        "share_of_time_cut": value.facts.gaps and value.facts.share_cut,
        "features": value.features.size,
        "validation": value.validation and asdict(value.validation),
        "history": None,
    }
    return dict(finite(fields | facts))


def record_average(average: Average[Any], level: float) -> dict[str, Any]:
    lower, upper = average.interval(level)
    mean = {"mean": average.mean, "lower": lower, "upper": upper, "level": level}
    return dict(finite(mean)) | record(average.relative_value)


def finite(node: Any) -> Any:
    """With null in place of the numbers that JSON lacks."""
    if isinstance(node, dict):
        return {key: finite(part) for key, part in node.items()}
    if isinstance(node, list | tuple):
        return [finite(part) for part in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node
