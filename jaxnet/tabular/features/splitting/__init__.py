"""Which rows depend on each other, and folds that keep them from flattering a score."""
