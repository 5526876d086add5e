"""A table model as JSON and arrays, under the names in docs/file-formats.md.

Those are the fields' names, so renaming a field changes the format, and needs a migration.
"""

import dataclasses
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import jax
import numpy as np

from jaxnet.network.mlp import MLP
from jaxnet.storage.archive import Arrays, nest, unnest
from jaxnet.supervised.codec import Decoder, encode_network
from jaxnet.sweeps.plan import Encoded
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.features.schema import Schema


def encode(value: Any) -> Encoded:
    """A record as JSON and arrays. Each array is named by its path in the record."""
    if isinstance(value, MLP):
        return encode_network(value, {})
    if isinstance(value, Schema):
        return value.to_json(), {}
    if isinstance(value, list):
        items = [*map(encode, value)]
        named = (nest(str(index), arrays) for index, (_, arrays) in enumerate(items))
        return [json for json, _ in items], {k: v for each in named for k, v in each.items()}
    json, arrays = {}, {}
    for name in _fields(type(value)):
        part = getattr(value, name)
        if name == "classes" and part is not None:
            json[name] = {"labels": part, "dtype": part.dtype.str}  # labels may be text
        elif isinstance(part, np.ndarray | jax.Array | Support):
            arrays[name] = np.array(part)
        else:
            json[name], inner = encode(part)
            arrays |= nest(name, inner)
    return (json, arrays) if _fields(type(value)) else (value, {})


def decode(kind: Any, json: Any, arrays: Arrays) -> Any:
    """The inverse of `encode`, for a value whose type annotation is `kind`."""
    if json is None:
        return None
    if isinstance(kind, UnionType):
        kinds = (each for each in get_args(kind) if each is not NoneType)
        kind = next(each for each in kinds if all(n in json or n in arrays for n in _fields(each)))
    if kind is MLP:
        return Decoder().network(json, arrays)
    if kind is Schema:
        return Schema.from_json(json)
    if get_origin(kind) is list:
        return [decode(get_args(kind)[0], j, unnest(str(i), arrays)) for i, j in enumerate(json)]
    parts: dict[str, Any] = {}
    for name, part in _fields(kind).items():
        if name == "classes":
            parts[name] = json[name] and np.array(json[name]["labels"], json[name]["dtype"])
        elif name in arrays:
            parts[name] = Support(*arrays[name].tolist()) if part is Support else arrays[name]
        else:
            parts[name] = decode(part, json[name], unnest(name, arrays))
    return kind(**parts) if parts else tuple(json) if isinstance(json, list) else json


def _fields(kind: Any) -> dict[str, Any]:
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    return get_type_hints(kind) if is_record else {}
