"""Plots of a table of runs, and the HTML report."""
