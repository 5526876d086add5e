"""Checks on what users pass in: values while they are concrete, shapes always."""

import itertools
import operator
from collections.abc import Collection, Iterable, Sized
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from numpy.typing import NDArray

Numbers: TypeAlias = jax.Array | np.ndarray

# Steps are counted in 32 bits.
MAX_STEPS = 2**31 - 1024
# The fraction of a column's range that rounding to float32 may lose.
_TOLERATED_ROUNDING = 0.01


def check_name(kind: str, name: object, valid: Collection[str]) -> None:
    if not isinstance(name, str) or name not in valid:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(valid)}")


def type_name(value: object) -> str:
    """The name of the value's type, qualified if it is another library's, as many have an MLP."""
    module, name = type(value).__module__, type(value).__qualname__
    return name if module.split(".")[0] in ("builtins", "jaxnet") else f"{module}.{name}"


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def bounded_list(name: str, values: Iterable[Any], limit: int) -> list[Any]:
    """`values` as a list. Too many are refused before they can fill the memory."""
    is_long = isinstance(values, Sized) and len(values) > limit
    if is_long or len(listed := list(itertools.islice(values, limit + 1))) > limit:
        raise ValueError(f"{name} has more values than the limit, which is {limit:,}")
    return listed


def float_type(dtype: DTypeLike) -> str:
    """The name of `dtype`, which must be a float type that JAX is set up to compute in."""
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    check_name("dtype", name, ("float32", "float64"))
    if jax.dtypes.canonicalize_dtype(name) != name:
        raise ValueError(
            "float64 needs JAX's x64 switch: call jax.config.update('jax_enable_x64', True) "
            "or set JAX_ENABLE_X64=1"
        )
    return name


def has_x64() -> bool:
    return bool(jax.dtypes.canonicalize_dtype(float) == "float64")


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def as_numbers(name: str, values: Any) -> Numbers:
    """`values` as finite floats. Concrete ones stay on the host, so that no digit is lost."""
    if is_traced(values):
        return jnp.asarray(values, jnp.result_type(values, float))
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype} values")
        array = array.astype(np.float32 if array.dtype == np.float32 else np.float64)
    except jax.errors.TracerArrayConversionError:
        return as_numbers(name, jnp.asarray(values))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.size == 0:
        missing = "columns" if len(array) else "rows"
        raise ValueError(f"{name} has no {missing}: its shape is {array.shape}")
    check_values(name, array, np.isfinite(array), "every value must be finite, not NaN or infinity")
    return array


def check_values(name: str, values: NDArray[Any], valid: NDArray[np.bool_], rule: str) -> None:
    """Raise an error that names the first entry of `values` that isn't `valid`, and the `rule`."""
    if not valid.all():
        index = tuple(np.argwhere(~valid)[0])
        place = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), index, strict=False))
        raise ValueError(f"{name} has {values[index]:g} at {place or 'its only entry'}: {rule}")


def check_precision(name: str, values: Numbers, dtype: DTypeLike) -> None:
    """Refuse columns that rounding to `dtype` would overflow or flatten."""
    if not isinstance(values, np.ndarray) or values.itemsize <= np.dtype(dtype).itemsize:
        return
    table, limits = values.reshape(len(values), -1), np.finfo(np.float32)
    low, high = table.min(axis=0), table.max(axis=0)
    largest, spread = np.maximum(-low, high), high / 2 - low / 2
    remedy = "rescale it (subtract its mean, divide by its spread) or use float64"
    if largest.max() > limits.max:
        check_values(name, values, abs(values) <= limits.max, f"float32 can't hold that; {remedy}")
    tolerated = 2 * spread * _TOLERATED_ROUNDING
    # A spread within float64's last digits is rounding noise in a constant column.
    at_risk = (spread > 1e-14 * largest) & (largest * limits.eps + limits.tiny > tolerated)
    for column in np.flatnonzero(at_risk):
        if abs(table[:, column].astype(dtype) - table[:, column]).max() > tolerated[column]:
            raise ValueError(
                f"column {column} of {name} runs from {low[column]:.15g} to {high[column]:.15g}, "
                f"a spread that float32 would lose; {remedy}"
            )
