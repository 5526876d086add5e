"""A pytree's form as JSON, so that its arrays can be given back without the code that made it."""

import collections
import functools
import keyword
from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import PyTree

from jaxnet.compiler.program import is_key
from jaxnet.experiment.skeleton import is_array


def describe_tree(tree: PyTree) -> Any:
    """A tree's form as JSON. A node other than a dict, list or tuple is given by its fields."""
    if is_array(tree):
        return {"array": tree.shape, **_describe_type(tree)}
    children, _ = jax.tree.flatten_with_path(tree, lambda node: node is not tree)
    if tree is None or jax.tree_util.all_leaves([tree]):
        return {"value": tree if isinstance(tree, int | float | str) else None}
    keys = [path[0] for path, _ in children]
    items = [
        [_name_of(key), describe_tree(child)]
        for key, (_, child) in zip(keys, children, strict=True)
    ]
    if type(tree) in (list, tuple):
        return {type(tree).__name__: items}
    has_fields = keys and all(
        isinstance(key, jax.tree_util.GetAttrKey) and _is_field(key.name) for key in keys
    )
    return {"fields": items, "name": type(tree).__name__} if has_fields else {"dict": items}


def rebuild_tree(described: Any, array: Callable[[jax.ShapeDtypeStruct], Any]) -> PyTree:
    """The tree that was described, with `array` called for each array in the order of the leaves.

    A node of the user's own type becomes a named tuple, or failing that a dict.
    """
    if "array" in described:
        return array(jax.ShapeDtypeStruct(tuple(described["array"]), _type_of(described)))
    if "value" in described:
        return described["value"]
    kind = next(kind for kind in ("dict", "list", "tuple", "fields") if kind in described)
    items = {key: rebuild_tree(each, array) for key, each in described[kind]}
    if kind == "fields":
        name = described["name"] if _is_field(described["name"]) else "Node"
        return _named_tuple(name, tuple(items))(**items)
    return items if kind == "dict" else {"list": list, "tuple": tuple}[kind](items.values())


_named_tuple: Any = functools.cache(collections.namedtuple)


def _name_of(key: Any) -> str | int:
    name = next(getattr(key, part) for part in ("key", "name", "idx") if hasattr(key, part))
    return name if isinstance(name, str | int) else str(name)


def _is_field(name: str) -> bool:
    return name.isidentifier() and not (name.startswith("_") or keyword.iskeyword(name))


def _describe_type(array: Any) -> dict[str, str]:
    if not is_key(array):
        return {"dtype": array.dtype.name}
    found: dict[str, str] = {}
    jax.eval_shape(lambda key: found.update(generator=str(jax.random.key_impl(key))), array)
    return found


def _type_of(described: dict[str, Any]) -> Any:
    if "generator" in described:
        return jax.eval_shape(lambda: jax.random.key(0, impl=described["generator"])).dtype
    return jax.numpy.dtype(described["dtype"])
