"""The sweep of an experiment: its plan, its groups and its result."""
