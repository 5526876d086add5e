"""The data and the starts that an experiment's runs are given."""

from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxnet.compiler.program import is_key, on_host
from jaxnet.experiment.functions import TracedFunctions
from jaxnet.experiment.numbers import is_real
from jaxnet.experiment.skeleton import Skeleton, is_array


def split_data(data: PyTree) -> tuple[Skeleton | None, list[Any]]:
    """Split `data` into a skeleton and the arrays that all runs share. Numbers stay static."""
    if data is None:
        return None, []
    leaves, structure = jax.tree.flatten_with_path(data)
    named = {jax.tree_util.keystr(path): leaf for path, leaf in leaves}
    arrays = {
        path: _as_jax_would(f"data{path}", leaf)
        for path, leaf in named.items()
        if is_array(leaf) or hasattr(leaf, "__array__")
    }
    shapes = tuple((path, array.shape) for path, array in arrays.items())
    others = tuple(None if path in arrays else leaf for path, leaf in named.items())
    return Skeleton(structure, shapes, others), list(arrays.values())


def starts_of(
    start: dict[str, Any] | None, functions: TracedFunctions, seeds: int
) -> list[Any] | None:
    """The state's arrays, each with an entry for each seed or one for all. Keys are their bits."""
    if start is None:
        return None
    skeleton = functions.state
    given = {
        path: leaf if is_key(leaf) else np.asarray(leaf)
        for path, leaf in start.items()
        if is_array(leaf) or path in skeleton.paths
    }
    is_stack = skeleton.stack_size("start", given, "state", seeds) is not None
    arrays = []
    for path, kind in zip(skeleton.paths, functions.init.results, strict=True):
        array = given[path]
        if _category(array) != _category(kind) and (_category(array), _category(kind)) != (
            "i",
            "f",
        ):
            raise TypeError(f"start{path} is {array.dtype}, where the state has {kind.dtype}")
        array = on_host(array) if is_key(array) else _cast(f"start{path}", array, kind.dtype)
        arrays.append(array if is_stack else array[None])
    return arrays


def _category(array: Any) -> str:
    if is_key(array):
        return str(array.dtype)
    kind = array.dtype.kind
    return "i" if kind == "u" else "f" if kind == "V" and is_real(array) else str(kind)


def _as_jax_would(name: str, leaf: Any) -> Any:
    if is_key(leaf) or isinstance(leaf, jax.ShapeDtypeStruct):
        return leaf
    array = np.asarray(leaf)
    if not (is_real(array) or array.dtype.kind == "c"):
        raise TypeError(f"{name} must be an array of numbers, and holds {array.dtype} values")
    return _cast(name, array, jax.dtypes.canonicalize_dtype(array.dtype))


def _cast(name: str, array: np.ndarray, dtype: Any) -> np.ndarray:
    """A copy, so that a later change to the user's array can't reach a sweep in progress."""
    with np.errstate(over="ignore"):
        cast = array.astype(dtype)
    kept = cast == array if cast.dtype.kind in "iu" else np.isfinite(cast) == np.isfinite(array)
    if not kept.all():
        raise ValueError(
            f"{name} has {array[~kept].flat[0]}, which {cast.dtype} can't hold: rescale it, or "
            "turn on JAX's x64 switch"
        )
    return cast
