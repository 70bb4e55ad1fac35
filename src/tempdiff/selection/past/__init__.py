"""V given each run's past and the clock."""
