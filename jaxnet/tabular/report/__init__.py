"""Scores, verdicts and plots, for the user of the commands."""
