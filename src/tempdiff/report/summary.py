"""What a person wants to know about a value function, as text and as a record for JSON."""

import math
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..logs.categories import code_of
from ..model import Average, ValueModel
from ..model.facts import STEPLESS
from ..model.profiles import profiles_of
from ..model.skill import Skill, Validation
from ..model.support import Profile
from ..model.value import ENOUGH_HORIZONS
from ..steps.outcomes import MOSTLY_SEEN
from . import past
from .words import (
    VALUE,
    Terms,
    average_name,
    capital,
    count,
    duration,
    interval_text,
    number,
    percentage,
    plural,
    scale_of,
    scaled,
    subject,
    time_unit,
    unit_of,
)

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


def summarise(value: ValueModel, with_tables: bool = True) -> Summary:
    meanings = [past.ALONE] * bool(value.pasts) + [*filter(None, [profile_meaning(value)])]
    return Summary(
        warnings_of(value),
        _headline(value) + past.past_findings(value) + _findings(value),
        profile_tables(value) if with_tables else [],
        ({"Tables": "; ".join(meanings)} if meanings and with_tables else {}) | details_of(value),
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


def warnings_of(value: ValueModel, terms: Terms = VALUE) -> list[str]:
    facts, warnings, validation = value.facts, [], value.validation
    name = terms.answer
    if value.horizons_seen < ENOUGH_HORIZONS:
        seen = (
            f"covers only {value.horizons_seen:.2g} {terms.span}s"
            if value.discount_rate and terms.span
            else f"has only {count(facts.endings, 'run')} with an end"
        )
        warnings.append(f"The log {seen}, so {name} is rough and its intervals are wide.")
    if value.margins and any(math.isinf(part.above) for part in value.margins.unseen):
        warnings.append(
            f"Most runs outlive the log, so {name} has no upper limit. It supposes that they go "
            "on ending as often as the oldest ones did."
        )
    elif validation and validation.skill:  # which would rest on a guess at their lives
        beaten = [simple for simple, skill in skills_of(validation.skill).items() if skill <= 0]
        if beaten:
            warnings.append(f"On held-out rows, {name} does not beat {' or '.join(beaten)}.")
    if facts.share_cut > 0.5 and not value.interpolation.held:
        warnings.append(
            f"Outages take {percentage(facts.share_cut)} of the log's time, and {name} knows only "
            "the rest. Check the stamps; if the readings held across the gaps, set "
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


def unseen_note(share_seen: float, terms: Terms = VALUE) -> list[str]:
    if share_seen >= MOSTLY_SEEN:
        return []
    return [
        f"Runs were cut, so only {percentage(float(f'{share_seen:.2g}'))} of the "
        f"{plural(terms.outcome)} was seen. The rest cannot be checked: the score takes it to be "
        "like what followed similar states in this log."
    ]


def _findings(value: ValueModel) -> list[str]:
    validation, findings = value.validation, []
    if validation is None:
        return []
    if validation.skill and (skills := skills_of(validation.skill)):
        findings.append(f"Held-out skill (the share of squared error removed): {_gains(skills)}.")
        if validation.alone and (skills := skills_of(validation.alone)):
            findings[-1] += f" With the reading alone it is {_gains(skills)}."
        findings += unseen_note(validation.skill.share_seen)
    elif validation.skill is None and value.mean is None:
        findings.append("Skill and drift are not measured: the log shows too little of any return.")
    return findings + drift_findings(value)


def drift_findings(value: ValueModel, terms: Terms = VALUE) -> list[str]:
    if (validation := value.validation) is None:
        return []
    drifts = {"for the same state, ": validation.unexplained_drift, "": validation.drift}
    for condition, (change, error) in drifts.items():
        if abs(change) > _DRIFT_ERRORS * error + 1e-6 * abs(value.facts.level):
            name, factor = scale_of(value, terms)
            name = name if terms is VALUE else f"the {name}"
            return [
                f"The log drifts: {condition}{name} is {number(abs(factor * change))} "
                f"{'higher' if change > 0 else 'lower'} in its last third than in its first."
            ]
    return []


def _gains(skills: dict[str, float]) -> str:
    return " and ".join(f"{round(100 * skill)}% against {name}" for name, skill in skills.items())


def most_rows(value: ValueModel) -> str:
    """Between events the past moves on, and its values are surveyed there too."""
    over_time = past.spread_with_past(value) and value.interpolation.held
    return "for 90% of the time" if over_time else "on 90% of the rows"


def _typical(value: ValueModel, name: str) -> str:
    with_past = past.spread_with_past(value)
    low, middle, high = (scaled(value, each) for each in with_past or value.facts.spread)
    typical = f"{name} is typically {middle}, and from {low} to {high} {most_rows(value)}."
    if not value.pasts:
        return typical
    if not with_past:
        return f"For {past.ALONE}, {typical}"
    alone = scaled(value, value.facts.spread[1])
    return f"{typical} For the reading alone, as in tables and plots, it is typically {alone}."


def _headline(value: ValueModel) -> list[str]:
    name = scale_of(value)[0]
    reward = value.columns.reward
    name = capital(name)
    spread = _typical(value, name)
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


def profile_tables(value: ValueModel, terms: Terms = VALUE) -> list[Table]:
    readings = (value.filter.readings if value.filter else value.columns).state
    profiles = profiles_of(value, min(len(readings), _SHOWN_COLUMNS))
    return [_table(value, *each, terms) for each in zip(readings, profiles, strict=False)]


def _table(value: ValueModel, name: str, profile: Profile, terms: Terms) -> Table:
    text = partial(scaled, value, terms=terms)
    shown = np.arange(len(profile.stops))
    if len(shown) > _SHOWN_STOPS:
        shown = (_SHOWN_SHARES * shown[-1]).round().astype(np.int64)
    stops, values, label = profile.stops[shown], profile.values[shown], scale_of(value, terms)[0]
    readings = labels_of(value, name, profile) or [number(x, np.ptp(stops)) for x in stops]
    cells = {label + ", reading alone" * bool(value.pasts): list(map(text, values))}
    if profile.band is not None:
        limits = profile.band.T[shown]
        cells["95% interval"] = [interval_text(a, b, text) for a, b in limits]
    if label == "V / horizon":
        cells["V"] = [number(each) for each in values]
    return [name, *cells], [list(row) for row in zip(readings, *cells.values(), strict=True)]


def details_of(value: ValueModel, terms: Terms = VALUE) -> dict[str, str]:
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
        details |= _choices(value, value.validation, terms)
    details |= past.past_details(value, terms)
    details |= instrument_detail(value)
    details |= gap_details(value, terms)
    if facts.filled_cells:
        details["Filled"] = f"{count(facts.filled_cells, 'blank cell')}, from the other readings"
    if facts.left_out:
        details["Left out"] = "; ".join(
            f"{count(rows, 'row')}: {reason}" for reason, rows in facts.left_out.items()
        )
    if facts.unused_columns:
        details["Unused"] = "; ".join(f"{c} is {why}" for c, why in facts.unused_columns.items())
    return details


def gap_details(value: ValueModel, terms: Terms = VALUE) -> dict[str, str]:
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
        details["Endings"] = (
            f"at each run's last row, so {terms.answer} at a row assumes that the run goes on"
        )
    return details


def instrument_detail(value: ValueModel) -> dict[str, str]:
    if (z := value.facts.instrument) is None:
        return {}
    memory = duration(z.memory, value)
    trace = {0: "one step, with no trace", math.inf: "whole returns"}.get(z.memory)
    lag = f"earlier readings, with a memory of {memory}, since the sensors look noisy"
    return {"Instrument": lag if z.lagged else trace or f"a trace with a memory of {memory}"}


def _blend(validation: Validation) -> str:
    shares = [f"{share:.0%} {name}" for name, share in validation.shares.items() if share >= 0.1]
    return "; ".join(shares or ["an even blend of many candidates"])


def _choices(value: ValueModel, validation: Validation, terms: Terms) -> dict[str, str]:
    chosen = _blend(validation)
    if value.pasts and (with_past := value.pasts[0].validation):
        chosen = f"with the past, {_blend(with_past)}. For the reading alone, {chosen}"
    choices = {
        "Method": f"automatic, validated on {validation.folds} stretches of the log",
        "Chosen": chosen,
        "Steps": f"about {duration(validation.step, value)} long"
        + ", less the noise that a polynomial drift explains" * (validation.trust_in_drift > 0),
    }
    if math.isfinite(validation.half_life):
        choices["Half-life"] = (
            f"{duration(validation.half_life, value)}, so the fit is as noisy as one to "
            f"{percentage(validation.effective_share)} of the log"
        )
    if math.isfinite(validation.drift[1]):
        name, factor = scale_of(value, terms)
        change, error = (number(factor * each) for each in validation.drift)
        choices["Drift"] = f"{change} ± {error} in {name}, from the first third to the last"
    return choices


def record(value: ValueModel) -> dict[str, Any]:
    """The summary for programs. An endless horizon, gap or limit is null."""
    facts = asdict(value.facts)
    alone, filter = facts.pop("spread"), value.history
    spread, alone = (
        dict(zip(("p5", "median", "p95"), each, strict=True))
        for each in (past.spread_with_past(value) or alone, alone)
    )
    per_horizon = {name: each * value.discount_rate for name, each in spread.items()}
    fields = {
        "warnings": warnings_of(value),
        "value_per_horizon": per_horizon if scale_of(value)[0] == "V / horizon" else None,
        "value": spread,
        "value_of_reading_alone": None if value.filter else alone,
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
        "history": filter and past.memories_of(filter),
        "past": past.past_record(value),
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
