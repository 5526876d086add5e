"""A pytree apart from its arrays, so that programs can pass the arrays alone."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree


class NamedArrays(dict[str, Any]):
    """A pytree's arrays by their paths, such as `.layers[0].bias`."""

    @classmethod
    def of(cls, tree: PyTree) -> "NamedArrays":
        if isinstance(tree, cls):
            return tree
        return cls({path: leaf for path, leaf in named_leaves(tree).items() if is_array(leaf)})


@dataclass(frozen=True)
class Skeleton:
    """The static part of a pytree: its structure, its arrays' paths and shapes, and other leaves.

    `others` has an entry for every leaf, which is None for an array.
    A Python number in a dict, list or tuple counts as an array, as it does for `jax.grad`. In any
    other node, such as a module, it is a setting, and stays what it is.
    """

    structure: Any
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    others: tuple[Any, ...] = field(compare=False)

    @classmethod
    def of(cls, tree: PyTree, also: Collection[str] = ()) -> "Skeleton":
        """The leaves at the paths in `also` count as arrays, whatever they are."""
        leaves = named_leaves(tree)
        arrays = {path: np.shape(v) for path, v in leaves.items() if is_array(v) or path in also}
        others = tuple(None if path in arrays else leaf for path, leaf in leaves.items())
        return cls(jax.tree.structure(tree), tuple(arrays.items()), others)

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    @property
    def paths(self) -> list[str]:
        return [path for path, _ in self.shapes]

    @property
    def is_plain(self) -> bool:
        """Whether it has nothing but arrays, in dicts, lists and tuples."""
        return all(other is None for other in self.others) and _is_plain(self.structure)

    def arrays(self, tree: PyTree) -> list[Any]:
        """The arrays of a tree that has this skeleton."""
        leaves = zip(jax.tree.leaves(tree), self.others, strict=True)
        return [leaf for leaf, other in leaves if other is None]

    def bare(self, arrays: Iterable[Any]) -> PyTree:
        """A tree of these arrays, with None for every other leaf."""
        each = iter(arrays)
        return self.structure.unflatten(next(each) if o is None else None for o in self.others)

    def whole(self, arrays: PyTree) -> PyTree:
        """The tree as its user knows it, from a list of its arrays or a `bare` tree."""
        each = iter(jax.tree.leaves(arrays))
        return self.structure.unflatten(next(each) if o is None else o for o in self.others)

    def unflatten(self, flat: Any) -> PyTree:
        """A `bare` tree from its arrays laid end to end, along the last axis."""
        arrays, end = [], 0
        for _, shape in self.shapes:
            start, end = end, end + math.prod(shape)
            arrays.append(flat[..., start:end].reshape((*flat.shape[:-1], *shape)))
        return self.bare(arrays)

    def stack_size(
        self, name: str, given: Mapping[str, Any], noun: str, seeds: int | None
    ) -> int | None:
        """How many trees a user's `given` arrays hold: one for each seed, or None for just one."""
        for path in given.keys() ^ set(self.paths):
            fault = "has an array" if path in given else "lacks the array"
            raise ValueError(f"{name} must be shaped like the {noun}, but {fault} at {path}")
        first, shape = self.shapes[0]
        runs = given[first].shape[: max(0, given[first].ndim - len(shape))][:1]
        for path, shape in self.shapes:
            if given[path].shape != (*runs, *shape):
                raise ValueError(
                    f"{name} must be shaped like the {noun}, or a stack of them, but {name}{path} "
                    f"has the shape {given[path].shape} where {(*runs, *shape)} is expected"
                )
        if runs and seeds is None:
            raise ValueError(f"{name} is a stack of {runs[0]:,}: map train over it with jax.vmap")
        if runs and runs != (seeds,):
            raise ValueError(
                f"{name} is a stack of {runs[0]:,} {noun}s, and there are {seeds:,} seeds: each "
                f"seed takes one, so give seeds={runs[0]}, or as many seeds of your own"
            )
        return runs[0] if runs else None


def named_leaves(tree: PyTree) -> dict[str, Any]:
    """A tree's leaves by path, with the Python numbers in plain containers made arrays."""
    tree = jax.tree.map(
        lambda node: np.asarray(node) if isinstance(node, int | float) else node,
        tree,
        is_leaf=lambda node: callable(node) or not isinstance(node, Mapping | list | tuple),
    )
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def is_array(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct)


def on_device(tree: PyTree) -> PyTree:
    """The tree with JAX arrays in place of NumPy's, unless that would round 64-bit numbers."""
    fits = all(a.dtype == jax.dtypes.canonicalize_dtype(a.dtype) for a in jax.tree.leaves(tree))
    return jax.device_put(tree) if fits else tree


def _is_plain(structure: Any) -> bool:
    kind, _ = structure.node_data() or (tuple, None)
    is_container = kind in (dict, list, type(None)) or issubclass(kind, tuple)
    return is_container and all(map(_is_plain, structure.children()))
