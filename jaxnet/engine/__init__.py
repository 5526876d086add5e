"""Running many runs: tiles, the two backends, cores, devices, hosts and checkpoints."""
