"""What a sweep is: the call, its grid and plan, and its result and summary."""
