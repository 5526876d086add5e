"""From columns of cells to numbers, dates and labels."""
