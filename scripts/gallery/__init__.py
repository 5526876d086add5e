"""Studies that use nothing but the public API."""
