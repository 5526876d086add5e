"""Frozen dataclasses as pytrees."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax

T = TypeVar("T")


def pytree(*children: str) -> Callable[[type[T]], type[T]]:
    """Register a dataclass whose named fields hold arrays. Its other fields are static.

    Unlike `jax.tree_util.register_dataclass`, this rebuilds an instance without calling
    `__init__`, so a class can check its input and still hold stacks, gradients or shapes.
    """

    def register(cls: Any) -> Any:
        static = [field.name for field in dataclasses.fields(cls) if field.name not in children]
        keys = [jax.tree_util.GetAttrKey(name) for name in children]

        def flatten(node: T) -> tuple[list[Any], tuple[Any, ...]]:
            value_of = vars(node).__getitem__
            return list(map(value_of, children)), tuple(map(value_of, static))

        def flatten_with_keys(node: T) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
            arrays, constants = flatten(node)
            return list(zip(keys, arrays, strict=True)), constants

        def unflatten(constants: tuple[Any, ...], arrays: Iterable[Any]) -> Any:
            node = object.__new__(cls)
            vars(node).update(zip([*static, *children], [*constants, *arrays], strict=True))
            return node

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
        return cls

    return register
