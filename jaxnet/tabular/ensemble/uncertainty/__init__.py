"""Prediction intervals: how wide they are, and where they widen."""
