"""The errors that users are meant to see."""


class LogError(ValueError):
    """Bad input. The message names the row, column or argument, and the way out."""


class DivergenceError(LogError):
    """A learner's coefficients ran away. The message says what to change."""


class BasisMismatchError(LogError):
    """A model is being opened with other code than it was fitted with."""
