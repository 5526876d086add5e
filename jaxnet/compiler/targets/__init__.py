"""The code generators for each kind of processor, and the launch of their kernels."""
