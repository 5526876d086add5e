"""Arrays and metadata in a versioned file, written atomically."""
