"""A table of runs, and what it means: summaries, intervals, comparisons and findings."""
