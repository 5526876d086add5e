"""Training the members: their networks, their linear models, and the blend of both."""
