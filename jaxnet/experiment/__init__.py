"""What a run is: an experiment, its knobs, and what its functions compute now."""
