"""Nested dataclasses as JSON and arrays. Type annotations, never the file, say what to build."""

import dataclasses
import types
import typing
from typing import Any, TypeVar

import numpy as np

from jaxnet.storage.archive import Arrays

Packed = TypeVar("Packed")


def pack(thing: Any) -> tuple[dict[str, Any], Arrays]:
    arrays: Arrays = {}

    def describe(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return {name: describe(field) for name, field in vars(value).items()}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            name = str(len(arrays))
            arrays[name] = value
            return {"array": name}
        if isinstance(value, np.ndarray):
            return {"items": describe(value.tolist()), "are_objects": value.dtype == object}
        if isinstance(value, list | tuple):
            return [describe(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    return describe(thing), arrays


def unpack(kind: type[Packed], described: dict[str, Any], arrays: Arrays) -> Packed:
    def build(hint: Any, value: Any) -> Any:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if value is None or origin is dict:
            return value
        if origin in (typing.Union, types.UnionType):
            return build(arguments[0], value)
        if origin in (list, tuple) and isinstance(value, list):
            return origin(build(arguments[0], item) for item in value)
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            hints = typing.get_type_hints(hint)
            return hint(**{name: build(hints[name], field) for name, field in value.items()})
        if isinstance(value, dict) and "array" in value:
            return arrays[value["array"]]
        if isinstance(value, dict):
            return np.array(value["items"], object if value["are_objects"] else None)
        return value

    built: Packed = build(kind, described)
    return built
