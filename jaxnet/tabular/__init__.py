"""People's tables: reading, encoding, ensembles and intervals."""
