"""Which rows depend on each other, and folds that keep such rows from inflating a score."""
