"""Files: a versioned container, writes that are whole or absent, and the system's limits."""
