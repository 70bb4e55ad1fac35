"""What a person wants to know about a policy, as text and as a record for JSON."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from ..model import PolicyModel
from ..model.actions import Box
from .summary import Summary, gap_details, instrument_detail
from .words import average_name, count, duration, interval_text, leading_unit, number, scale_of

_UNUSUAL_SHARE = 0.1
_FEW_ENDINGS = 10
_VAGUE = 0.5  # an interval's width, as a share of what the logged behaviour is worth


def summarise(policy: PolicyModel, level: float = 0.95) -> Summary:
    value, facts = policy.value, policy.value.facts
    details = {
        "Actions": _actions(policy),
        "Horizon": duration(value.horizon, value) if value.discount_rate else "endless",
        "Log": f"{count(facts.rows, 'row')} in {count(facts.runs, 'run')}",
        "Basis": facts.basis,
        **instrument_detail(value),
        **gap_details(value),
        "Interval": "covers the noise in the log, and how far coarser bases disagree",
    }
    details |= {f"Left out ({why})": count(rows, "row") for why, rows in facts.left_out.items()}
    return Summary(warnings_of(policy, level), [_headline(policy, level)], [], details)


def record(policy: PolicyModel, level: float = 0.95) -> dict[str, Any]:
    """The gain is in V's unit, or the reward's for a long-run average. Infinities are None."""
    value, (low, high) = policy.value, policy.gain.interval(level)
    figures = {
        "gain": policy.gain.estimate,
        "lower": low,
        "upper": high,
        "disagreement": policy.gain.disagreement,
        "logged": policy.gain.logged,
        "horizon": value.horizon,
    }
    return {
        "improved": low > 0,
        **{name: figure if math.isfinite(figure) else None for name, figure in figures.items()},
        "level": level,
        "goal": policy.goal,
        "state": list(value.columns.state),
        "action": list(value.columns.action),
        "rows": value.facts.rows,
        "left_out": value.facts.left_out,
        "basis": value.facts.basis,
        "instrument": value.facts.instrument and asdict(value.facts.instrument),
        "settled": policy.settled,
        "unusual_share": policy.unusual_share,
        "warnings": warnings_of(policy, level),
    }


def warnings_of(policy: PolicyModel, level: float) -> list[str]:
    warnings = []
    if not policy.gain.interval(level)[0] > 0:
        warnings.append(_no_gain(policy, level))
    if not policy.settled:
        warnings.append(
            "The iteration did not settle, so the policy and its gain are unreliable: try a "
            "shorter horizon, another basis or more rows."
        )
    if policy.unusual_share > _UNUSUAL_SHARE:
        warnings.append(
            f"In {policy.unusual_share:.0%} of the logged states the policy takes an action that "
            "the log seldom or never tried there. Its effect, and so the gain, is extrapolated."
        )
    return warnings


def _no_gain(policy: PolicyModel, level: float) -> str:
    """A gain that the log cannot measure is not one that it shows to be absent."""
    verdict, gain = "No gain over the logged behaviour is shown on held-out steps", policy.gain
    endings, (low, high) = policy.value.facts.endings, gain.interval(level)
    if 0 < endings < _FEW_ENDINGS:
        reason = f"the log has only {count(endings, 'ending')} to learn from and to test on"
    elif high - low > _VAGUE * abs(gain.logged) and high > 0:
        reason = "the interval is too wide to tell"
    else:
        return f"{verdict}."
    return f"{verdict}, but one is not ruled out: {reason}. Record more, or test the policy."


def _headline(policy: PolicyModel, level: float) -> str:
    value, gain = policy.value, policy.gain
    name, factor = scale_of(value)
    quantity = f"{name} (in {leading_unit(value)})"
    if value.mean is not None:
        quantity = f"the {average_name(value)}"
    logged, estimate = number(factor * gain.logged), number(factor * gain.estimate)
    low, high = gain.interval(level)
    return (
        f"On held-out steps, the policy {'raises' if policy.goal == 'max' else 'lowers'} "
        f"{quantity} by {estimate} ({100 * level:g}% interval "
        f"{interval_text(factor * low, factor * high)}), from {logged} under the logged behaviour."
    )


def _actions(policy: PolicyModel) -> str:
    actions, names = policy.action_set, policy.value.columns.action
    if isinstance(actions, Box):
        ranges = zip(names, actions.low, actions.high, strict=True)
        return ", ".join(f"{name} from {low:g} to {high:g}" for name, low, high in ranges)
    rows = np.column_stack(policy.labelled(actions.logged[actions.allowed])).tolist()
    options = ("/".join(c if isinstance(c, str) else f"{c:g}" for c in row) for row in rows)
    return f"{'/'.join(names)} among {', '.join(options)}"
