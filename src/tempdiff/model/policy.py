"""A policy: at each state, the action with the best learned Hamiltonian."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats
from ..bases.features import require_shapes
from ..errors import LogError
from ..estimation.estimate import standard_errors
from ..logs.categories import code_of
from .actions import Box, Choices
from .value import ValueModel


@dataclass(frozen=True)
class Gain:
    """How much better a policy does than the logged behaviour, judged on held-out steps.

    It is in V's unit, averaged over the log's states, or in the reward's for a long-run average.
    Positive is better, whichever the goal.
    """

    estimate: float
    standard_error: float
    folds: int
    logged: float  # what the logged behaviour is worth, in the same unit
    disagreement: float = 0.0  # how far another basis puts the gain, which widens the interval

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = standard_errors(level, self.folds) * self.standard_error + self.disagreement
        return self.estimate - reach, self.estimate + reach


@dataclass(frozen=True, eq=False, repr=False)
class PolicyModel:
    """Call it on an (n, d) array or a data frame of states, for an (n, m) array of actions."""

    value: ValueModel  # of this policy, in the log's own sign
    gain: Gain
    goal: str
    action_set: Box | Choices
    preferences: Floats  # φ(x)ᵀ times these are the Hamiltonian's coefficients on ψ(u)
    behaviour_coefficients: Floats  # and times these, the log's mean ψ(u)
    settled: bool  # whether the iteration came to rest
    unusual_share: float = 0.0  # of the log's states, at which the action is outside the data

    def __post_init__(self) -> None:
        shape = (self.value.features.size, self.action_set.size)
        require_shapes(
            (self.preferences, shape),
            (self.behaviour_coefficients, shape),
            (np.array(self.value.columns.action), (self.action_set.width,)),
        )
        if not np.isfinite([self.preferences, self.behaviour_coefficients]).all():
            raise LogError("the policy is not finite: look for absurdly large states or rewards")

    def __call__(self, states: Any) -> NDArray[Any]:
        return np.column_stack(self.labelled(self.at(self.value.read(states))))

    def at(self, matrix: Floats) -> Floats:
        """The actions at states that are already checked, with categories as their codes."""
        return self.action_set.best(self.value.combine(matrix, self.preferences))

    def labelled(self, actions: Floats) -> list[NDArray[Any]]:
        """Each column of the actions, with text in place of codes."""
        names, cells = self.value.columns, list(actions.T)
        for name, labels in names.action_categories.items():
            k, texts = names.action.index(name), {code_of(label): label for label in labels}
            cells[k] = np.array([texts[code] for code in cells[k].tolist()], dtype=object)
        return cells

    def extrapolated(self, states: Any) -> Bools:
        """True where the state, or the policy's action in it, is outside the data."""
        matrix = self.value.read(states)
        return self.value.extrapolated_at(matrix) | self.unusual_at(matrix)

    def unusual_at(self, matrix: Floats) -> Bools:
        """True where the log seldom or never took the policy's action in such a state."""
        return self.action_set.unusual(
            self.at(matrix), self.value.combine(matrix, self.behaviour_coefficients)
        )

    def __repr__(self) -> str:
        columns = self.value.columns
        return (
            f"Policy(state {list(columns.state)}, action {list(columns.action)}, "
            f"{self.goal} of {columns.reward}, {self.value.facts.rows:,} rows)"
        )
