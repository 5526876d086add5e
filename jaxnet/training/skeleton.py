"""Networks as flat vectors, and back."""

import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree, Shaped

from jaxnet.checks import Numbers, is_traced

# A network's arrays, in its own tree. Any other leaf, such as a module's activation, is None.
Params: TypeAlias = PyTree


class NamedArrays(dict[str, Any]):
    """A pytree's arrays by their paths, such as `.layers[0].bias`."""

    @classmethod
    def of(cls, tree: PyTree) -> "NamedArrays":
        if isinstance(tree, cls):
            return tree
        leaves = jax.tree.leaves_with_path(with_arrays(tree))
        return cls({jax.tree_util.keystr(path): leaf for path, leaf in leaves if _is_array(leaf)})


@dataclass(frozen=True)
class Skeleton:
    """A network without its numbers. `others` has the leaves that aren't arrays, in their places.

    A flat vector has the arrays end to end: for an MLP, each layer's weights and then its bias.
    """

    structure: Any
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    others: tuple[Any, ...] = field(compare=False)

    @classmethod
    def of(cls, tree: PyTree) -> "Skeleton":
        leaves, structure = jax.tree.flatten(with_arrays(tree))
        shapes = tuple((path, array.shape) for path, array in NamedArrays.of(tree).items())
        return cls(structure, shapes, tuple(None if _is_array(leaf) else leaf for leaf in leaves))

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    def unflatten(self, flat: Shaped[Numbers, "*runs parameters"]) -> Params:
        arrays, end = [], 0
        for _, shape in self.shapes:
            start, end = end, end + math.prod(shape)
            arrays.append(flat[..., start:end].reshape((*flat.shape[:-1], *shape)))
        return self.params(arrays)

    def params(self, arrays: list[Any]) -> Params:
        each = iter(arrays)
        return self.structure.unflatten(next(each) if o is None else None for o in self.others)

    def params_of(self, tree: PyTree) -> Params:
        return self.params([*NamedArrays.of(tree).values()])

    def whole(self, params: Params) -> PyTree:
        """The network as its user knows it."""
        each = iter(jax.tree.leaves(params))
        return self.structure.unflatten(next(each) if o is None else o for o in self.others)

    def rows(self, name: str, tree: PyTree, seeds: int | None) -> Shaped[Numbers, "_ parameters"]:
        """What a user gave as `name`: one row for a network, or for a stack, one for each seed."""
        given = NamedArrays.of(tree)
        for path in given.keys() ^ dict(self.shapes).keys():
            fault = "has an array" if path in given else "lacks the array"
            raise ValueError(f"{name} must be shaped like the network, but {fault} at {path}")
        first, shape = self.shapes[0]
        runs = given[first].shape[: max(0, given[first].ndim - len(shape))][:1]
        for path, shape in self.shapes:
            if given[path].shape != (*runs, *shape):
                raise ValueError(
                    f"{name} must be shaped like the network, or a stack of them, but {name}{path} "
                    f"has the shape {given[path].shape} where {(*runs, *shape)} is expected"
                )
        if runs and seeds is None:
            raise ValueError(f"{name} is a stack of {runs[0]:,}: map train over it with jax.vmap")
        if runs and runs != (seeds,):
            raise ValueError(
                f"{name} is a stack of {runs[0]:,} networks, and there are {seeds:,} seeds: each "
                f"seed takes one, so give seeds={runs[0]}, or as many seeds of your own"
            )
        numbers = jnp if any(map(is_traced, given.values())) else np
        parts = [numbers.reshape(given[path], (math.prod(runs), -1)) for path, _ in self.shapes]
        joined: Numbers = numbers.concatenate([numbers.asarray(part) for part in parts], axis=1)
        return joined


def flatten(params: Params) -> Float[Array, " parameters"]:
    return jnp.concatenate([array.reshape(-1) for array in jax.tree.leaves(params)])


def with_arrays(tree: PyTree) -> PyTree:
    """A plain number is a parameter, as for `jax.grad`; within a module it is a setting."""
    return jax.tree.map(
        lambda node: np.asarray(node) if isinstance(node, int | float) else node,
        tree,
        is_leaf=callable,
    )


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)
