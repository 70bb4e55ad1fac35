"""The errors that users are meant to see."""


class LogError(ValueError):
    """Bad input. The message names the row, column or argument, and the way out."""


class DivergenceError(LogError):
    """A learner's coefficients ran away. The message says what to change."""


class BasisMismatchError(LogError):
    """A model is being opened with other code than it was fitted with."""


class NothingLeftError(LogError):
    """Every row was left out, which is no fault in one chunk of a long log."""

    def __init__(self, message: str, left_out: dict[str, int] | None = None) -> None:
        super().__init__(message)
        self.left_out = left_out or {}


class UndefinedBasisError(LogError):
    """A user's basis function is not finite at some state."""
