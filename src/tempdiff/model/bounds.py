"""The values that a log's rewards allow."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..steps import Rows, Survey


@dataclass(frozen=True)
class Bounds:
    """If the reward is a column of the state, a state can show a reward that the log never did."""

    low: float = -math.inf
    high: float = math.inf
    reward_column: int | None = None
    horizon: float = math.inf
    exhaustive: bool = False  # the reward is a constant or a flag, so no other is to be expected

    @classmethod
    def of(cls, rows: Rows, discount_rate: float) -> "Bounds":
        limits = cls.between(
            rows.reward, rows.payoff[rows.terminal], rows.payoff[~rows.terminal], discount_rate
        )
        alike = np.flatnonzero((rows.state[:64] == rows.reward[:64, None]).all(axis=0))
        columns = (int(k) for k in alike if np.array_equal(rows.state[:, k], rows.reward))
        column = next(columns, None) if discount_rate else None
        extremes = (rows.reward.min(), rows.reward.max())
        flag = all(np.isin(rewards, extremes).all() for rewards in (rows.reward[:99], rows.reward))
        return replace(limits, reward_column=None if flag else column, exhaustive=flag)

    @classmethod
    def surveyed(cls, survey: Survey, discount_rate: float) -> "Bounds":
        """From the extremes alone, where a column with the reward's range is taken to be it."""
        (rewards, earlier), (last_rewards, final) = survey.earnings
        alike = np.flatnonzero((survey.low == rewards[0]) & (survey.high == rewards[1]))
        if not survey.terminal_rows:
            last_rewards = final = np.empty(0)
        limits = cls.between(np.append(rewards, last_rewards), final, earlier, discount_rate)
        is_column = discount_rate and len(alike) and rewards[0] < rewards[1]
        return replace(limits, reward_column=int(alike[0]) if is_column else None)

    @classmethod
    def between(
        cls, rewards: Floats, final: Floats, earlier: Floats, discount_rate: float
    ) -> "Bounds":
        """V is an average of reward × horizon and the final payoff, plus any earlier payoffs."""
        horizon = 1 / discount_rate if discount_rate else math.inf
        limits = []
        for sign in (-1, 1):
            rate = float(np.max(sign * rewards))
            most = rate * horizon if discount_rate or rate > 0 else 0.0
            most = float(np.max(sign * final, initial=most))
            limits.append(sign * (math.inf if np.any(sign * earlier > 0) else most))
        return cls(limits[0], limits[1], horizon=horizon)

    def certain(self) -> tuple[float, float]:
        """Limits for intervals. A longer log might show larger rewards, but hardly a new sign."""
        if self.exhaustive:
            return self.low, self.high
        return 0.0 if self.low >= 0 else -math.inf, 0.0 if self.high <= 0 else math.inf

    def clip(self, values: Floats, states: Floats) -> Floats:
        if self.reward_column is None:
            return np.clip(values, self.low, self.high)
        unchanged = np.clip(self.horizon * states[:, self.reward_column], *self.certain())
        return np.clip(values, np.minimum(self.low, unchanged), np.maximum(self.high, unchanged))


UNBOUNDED = Bounds()
