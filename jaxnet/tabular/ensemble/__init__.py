"""The table model: its training, its predictions and their intervals."""
