"""The errors that users are meant to see."""


class LogError(ValueError):
    """Bad input. The message names the row, column or argument, and the way out."""


class DivergenceError(LogError):
    """A learner's coefficients ran away. The message says what to change."""
