"""Presentation, with no mathematics: summaries, plots and the HTML report."""
