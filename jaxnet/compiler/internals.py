"""Every use of JAX's unstable internals.

Names are looked up on use, not on import. One that has moved gives a warning and an
`UnsupportedError`, so that the caller can fall back to XLA.
"""

import functools
import inspect
import pkgutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax

from jaxnet.compiler.graph import UnsupportedError


@contextmanager
def _relying_on(name: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, TypeError) as error:
        message = f"JAX {jax.__version__} has moved or changed {name}, which jaxnet relies on"
        warnings.warn(f"{message}. XLA can do a kernel's work, more slowly.", RuntimeWarning, 3)
        raise UnsupportedError(f"a JAX that has changed {name}") from error


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        with _relying_on(f"{self._name}.{name}"):
            return pkgutil.resolve_name(f"{self._name}:{name}")


ir = _Module("jax.extend.mlir.ir")
passmanager = _Module("jax.extend.mlir.passmanager")
stablehlo = _Module("jax.extend.mlir.dialects.stablehlo")
distributed = _Module("jax._src.distributed")
_mlir = _Module("jax.interpreters.mlir")
_linalg = _Module("jax._src.lax.linalg")
_random = _Module("jax.extend.random")


def lower(
    traced: jax.stages.Traced, routines: Mapping[str, Callable[..., Any]]
) -> jax.stages.Lowered:
    """Lower for a CPU, with each routine in place of the primitive of the same name.

    A routine returns a sequence of arrays. If it raises `NotImplementedError`, a custom call of
    that name is emitted, which the reader reports as unsupported.
    """
    rules = tuple(
        (getattr(_random if name == "threefry2x32" else _linalg, f"{name}_p"), _rule(name, routine))
        for name, routine in routines.items()
    )
    with _relying_on("the parameters of lowering"):
        parameters = _mlir.LoweringParameters(override_lowering_rules=rules)
        options = {"lowering_platforms": ("cpu",), "_private_parameters": parameters}
        inspect.signature(traced.lower).bind(**options)
    # JAX lowers a callback for the default device, which must then be a CPU too.
    with jax.default_device(_any_cpu()):
        lowered: jax.stages.Lowered = traced.lower(**options)
    return lowered


def _any_cpu() -> Any:
    """None if `JAX_PLATFORMS` leaves the CPU out, and then JAX can run no callback anyway."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


@functools.cache
def _rule(name: str, routine: Callable[..., Any]) -> Callable[..., Any]:
    def rule(context: Any, *operands: Any, **parameters: Any) -> Any:
        with _relying_on(f"the lowering of {name}"):
            # A parameter that we don't know of might change the answer.
            inspect.signature(routine).bind(*operands, **parameters)
            results = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in context.avals_out]
        try:
            return _mlir.lower_fun(routine)(context, *operands, **parameters)
        except NotImplementedError:
            return _mlir.lower_fun(jax.ffi.ffi_call(name, results))(context, *operands)

    return rule


def hoisted_constants(lowered: jax.stages.Lowered) -> list[Any]:
    """The large captured arrays, which JAX passes as a program's first arguments."""
    with _relying_on("the constants of a lowered program"):
        return list(lowered._lowering.const_args)
