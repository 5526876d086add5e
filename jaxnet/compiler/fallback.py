"""Using a kernel where one can be had, and XLA where it can't."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import jax

from jaxnet.compiler.graph import CallbackError, UnsupportedError
from jaxnet.compiler.targets.cuda import GpuError

T = TypeVar("T")

BACKENDS = ("auto", "kernel", "xla")


def on_backend(backend: str, kernel: Callable[[], T], xla: Callable[[], T]) -> tuple[T, str]:
    """What one of the two functions gives, and which it was, with any reason for falling back."""
    if backend == "xla":
        return xla(), "xla"
    try:
        return kernel(), "kernel"
    except UnsupportedError as error:
        if backend == "kernel":
            if isinstance(error, CallbackError):
                # Only XLA can raise the library's own error, which says what went wrong.
                jax.block_until_ready(xla())
            raise
        reason = error.what
        if isinstance(error, GpuError):
            warnings.warn(f"XLA is used, as the GPU kernel had {reason}", stacklevel=2)
    return xla(), f"xla ({reason})"
