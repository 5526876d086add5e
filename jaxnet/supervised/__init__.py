"""A recipe as an experiment: its data, folds and scores, and why its runs fail."""
