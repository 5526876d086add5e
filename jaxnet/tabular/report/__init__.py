"""What a fit read and found, in words and pictures."""
