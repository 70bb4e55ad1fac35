"""A state from each run's past and the clock."""
