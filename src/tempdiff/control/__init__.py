"""Evaluating and improving controllers from the logs of other controllers."""
