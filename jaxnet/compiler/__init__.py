"""Compiles a JAX function of one run into a kernel for many runs, on a CPU or a GPU."""
