"""From the bytes of a file to named columns of cells."""
