"""Many networks at once: the plan of a sweep, its tiles, devices, checkpoints and result."""
