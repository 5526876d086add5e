"""Searching for the best settings, by racing them on ever more seeds."""
