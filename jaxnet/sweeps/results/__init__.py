"""What a sweep returns: its table of runs, and its summary."""
