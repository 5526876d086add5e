"""What the results mean: comparisons, diagnosis, plots and the report."""
