"""Running many runs: tiles, the two back ends, cores, devices, hosts and checkpoints."""
