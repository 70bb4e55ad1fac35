"""Candidates, validation and intervals: what the automatic fit is made of."""
