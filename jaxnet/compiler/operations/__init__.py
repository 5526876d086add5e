"""The rules that translate StableHLO's operations. `table.py` lists them."""
