"""Running on a kernel where the compiler supports the program, and otherwise on XLA."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import jax

from jaxnet.compiler.graph import CallbackError, TooLongError, UnsupportedError
from jaxnet.compiler.targets.cuda import GpuError

T = TypeVar("T")

BACKENDS = ("auto", "kernel", "xla")


def on_backend(backend: str, kernel: Callable[[], T], xla: Callable[[], T]) -> tuple[T, str]:
    """The result of `kernel()` or `xla()`, and the backend used, as "kernel" or "xla (reason)"."""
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
        elif isinstance(error, TooLongError):
            warnings.warn(
                f"this program has {reason}, so XLA compiles it, which may take minutes. If a "
                "Python loop repeats its step, write that loop with jax.lax.scan",
                stacklevel=2,
            )
    return xla(), f"xla ({reason})"
