"""What differs among processors: how runs are spread over one, and how its code is launched."""
