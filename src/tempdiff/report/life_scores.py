"""The Brier scores of some survival models on one log, as text and as a record for JSON."""

from dataclasses import dataclass
from typing import Any

from ..logs.round_times import short_name
from ..model.brier import Brier
from ..model.scoring import MOST_ROWS
from .scores import left_out_detail
from .summary import Summary, finite
from .words import count, duration, percentage

KAPLAN_MEIER = "Kaplan-Meier"


@dataclass(frozen=True)
class LifeScores:
    names: list[str]
    brier: Brier
    terminal: str  # as it was read
    rows_left_out: dict[str, int]  # of the file

    def summary(self) -> Summary:
        brier, value = self.brier, self.brier.models[0].value
        names = [*self.names, f"{KAPLAN_MEIER}, in hindsight"]
        rows = [
            [name, *(f"{score:.4f}" for score in (integrated, *scores))]
            for name, integrated, scores in zip(names, brier.integrated, brier.scores, strict=True)
        ]
        times = [f"at {short_name(time, value.timebase)}" for time in brier.times.tolist()]
        headline = (
            "Brier scores of the chance of still running: 0 is perfect, and a coin gets 0.25. "
            f"{KAPLAN_MEIER} is this log's own curve, which ignores the state."
        )
        details = {
            "Target": f"survival, terminal {self.terminal}",
            "Integrated": f"the mean over times ahead up to {duration(brier.reach, value)}",
            "Scored": "a sample of " * (brier.rows + brier.unvalued == MOST_ROWS)
            + f"{count(brier.rows, 'row')}, with {count(brier.endings, 'ending')}",
        }
        if brier.share_seen < 1:
            details["Cut runs"] = (
                f"{percentage(brier.share_seen)} of the fates were seen, and are weighted to stand "
                "for the rest"
            )
        return Summary(
            [warning for k in range(len(self.names)) for warning in self._warnings_of(k)],
            [headline],
            [(["forecast", "integrated", *times], rows)],
            details | left_out_detail(self._left_out()),
        )

    def records(self) -> list[dict[str, Any]]:
        """One for each model."""
        brier = self.brier
        return [
            finite(
                {
                    "model": name,
                    "kind": "survival",
                    **self._scores(k),
                    "skill": brier.skill(k).against_mean,
                    "kaplan_meier": self._scores(-1),
                    "times": brier.times.tolist(),
                    "integrated_until": brier.reach,
                    "target": {"terminal": self.terminal, "time_unit": model.time_unit},
                    "uses_past": model.history is not None,
                    "rows": brier.rows,
                    "endings": brier.endings,
                    "share_seen": brier.share_seen,
                    "left_out": self._left_out(),
                    "warnings": self._warnings_of(k),
                }
            )
            for k, (name, model) in enumerate(zip(self.names, brier.models, strict=True))
        ]

    def _scores(self, k: int) -> dict[str, Any]:
        brier = self.brier
        return {"integrated_brier": float(brier.integrated[k]), "brier": brier.scores[k].tolist()}

    def _left_out(self) -> dict[str, int]:
        unvalued = {"a model has no curve for the state": self.brier.unvalued}
        return {why: rows for why, rows in (self.rows_left_out | unvalued).items() if rows}

    def _warnings_of(self, k: int) -> list[str]:
        is_beaten = self.brier.skill(k).against_mean <= 0
        return [f"{self.names[k]} does not beat a curve that ignores the state."] * is_beaten
