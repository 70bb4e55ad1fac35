"""The errors of some models on one log, as text and as a record for JSON."""

import math
from dataclasses import dataclass
from typing import Any

from ..arrays import Floats
from ..model.scoring import MOST_ROWS, Comparison
from .past import lesser_past
from .summary import Summary, finite, skills_of, unseen_note
from .words import VALUE, Terms, count, duration, leading_unit, number, scale_of


def left_out_detail(left_out: dict[str, int]) -> dict[str, str]:
    reasons = "; ".join(f"{count(rows, 'row')}: {why}" for why, rows in left_out.items())
    return {"Left out": reasons} if reasons else {}


@dataclass(frozen=True)
class Scores:
    """Of models with one target. Errors are in the quantity that a summary leads with."""

    names: list[str]
    comparison: Comparison
    earnings: dict[str, Any]  # the reward, the payoff and the terminal, as they were read
    rows_left_out: dict[str, int]  # of the file
    terms: Terms = VALUE  # or a forecast's

    def summary(self) -> Summary:
        scored, first = self.comparison, self.comparison.models[0]
        levels = {model.facts.level for model in scored.models}
        owners = zip(self.names, scored.models, strict=True)
        means = {
            "the training mean" + f" of {name}" * (len(levels) > 1): model.facts.level
            for name, model in owners
        }
        simple: dict[str, Floats | float | None] = {
            **means,
            "the reward stays as it is": scored.current,
            "this log's mean, in hindsight": float(scored.outcomes.mean.mean()),
        }
        rows = [
            [name, *map(number, errors.values())]
            for name, forecast in (*zip(self.names, scored.values, strict=True), *simple.items())
            if (errors := self._errors(forecast))
        ]
        target = ", ".join(f"{role} {text}" for role, text in self.earnings.items() if text)
        horizon = duration(first.horizon, first) if first.discount_rate else "endless"
        sampled = len(scored.returns) + scored.unvalued == MOST_ROWS
        details = {
            "Target": f"{target}, {self.terms.span} {horizon}",
            "Scored": "a sample of " * sampled
            + count(len(scored.returns), "row")
            + f", with {count(scored.endings, 'ending')}" * bool(self.earnings["terminal"]),
        }
        details |= left_out_detail(self._left_out())
        quantity = scale_of(first, self.terms)[0]
        if self._is_forecast:
            quantity = f"the {quantity} over the next {horizon}"
        headline = (
            f"Errors of {quantity}, in {leading_unit(first)}. "
            "A positive bias is a forecast that is too high."
        )
        return Summary(
            self._warnings(),
            [headline, *unseen_note(scored.outcomes.share_seen, self.terms)],
            [(["forecast", "RMS error", "bias"], rows)],
            details,
        )

    def records(self) -> list[dict[str, Any]]:
        """One for each model."""
        scored, span = self.comparison, "within" if self._is_forecast else "horizon"
        return [
            finite(
                {
                    "model": name,
                    **({"kind": "forecast"} if self._is_forecast else {}),
                    **(self._errors(scored.values[k]) or {}),
                    "skill": scored.skill(k).against_mean,
                    "training_mean": self._errors(model.facts.level),
                    "current_reward": self._errors(scored.current),
                    "own_mean": self._errors(float(scored.outcomes.mean.mean())),
                    "quantity": scale_of(model, self.terms)[0],
                    "unit": leading_unit(model),
                    "target": self.earnings | {span: model.horizon, "time_unit": model.time_unit},
                    "uses_past": bool(scored.pasts[k] or model.filter),
                    "rows": len(scored.returns),
                    "endings": scored.endings,
                    "share_seen": scored.outcomes.share_seen,
                    "left_out": self._left_out(),
                    "warnings": self._warnings_of(k),
                }
            )
            for k, (name, model) in enumerate(zip(self.names, scored.models, strict=True))
        ]

    @property
    def _is_forecast(self) -> bool:
        return self.terms is not VALUE

    def _errors(self, forecast: Floats | float | None) -> dict[str, float] | None:
        if forecast is None:
            return None
        outcomes, factor = (
            self.comparison.outcomes,
            scale_of(self.comparison.models[0], self.terms)[1],
        )
        error, bias = math.sqrt(outcomes.squared_error(forecast)), outcomes.bias(forecast)
        rounding = abs(bias) < 1e-9 * error
        return {"rms_error": factor * error, "bias": 0.0 if rounding else factor * bias}

    def _left_out(self) -> dict[str, int]:
        unvalued = {"a model has no value for the state": self.comparison.unvalued}
        return {why: rows for why, rows in (self.rows_left_out | unvalued).items() if rows}

    def _warnings(self) -> list[str]:
        return [warning for k in range(len(self.names)) for warning in self._warnings_of(k)]

    def _warnings_of(self, k: int) -> list[str]:
        name, warnings = self.names[k], []
        skills = skills_of(self.comparison.skill(k))
        if beaten := [simple for simple, skill in skills.items() if skill <= 0]:
            warnings.append(f"{name} does not beat {' or '.join(beaten)}.")
        if lack := lesser_past(self.comparison.models[k], self.comparison.pasts[k]):
            warnings.append(f"{name} is not at its best: {lack}.")
        if self.comparison.models[k].facts.method.startswith("off-policy"):
            warnings.append(f"{name} values a given policy, so this log must have followed it.")
        return warnings
