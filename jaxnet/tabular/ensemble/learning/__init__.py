"""How the members learn: their networks, their linear models, and the blend of those."""
