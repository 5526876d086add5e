"""Index arithmetic, on positions that are constants or are computed by the kernel."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from jaxnet.compiler.values import Value, call

Position: TypeAlias = Value | int
Index: TypeAlias = tuple[Position, ...]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def strides_of(shape: Sequence[int], unit: Position = 1) -> list[Position]:
    return [unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def with_position(index: Index, axis: int, position: Position) -> Index:
    return *index[:axis], position, *index[axis + 1 :]


def shift_inwards(first: Position, size: int, length: int) -> Position:
    """The start of a tile of `size`, moved back if the tile would stick out past `length`."""
    if length % size == 0:
        return first
    most = length - size
    return min(first, most) if isinstance(first, int) else call("smin", first, most)


def unflatten(flat: Position, shape: Sequence[int]) -> Index:
    index: list[Position] = []
    for axis in reversed(range(len(shape))):
        if shape[axis] == 1 or math.prod(shape[:axis]) == 1:
            index.append(0 if shape[axis] == 1 else flat)
        else:
            flat, position = divmod(flat, shape[axis])
            index.append(position)
    return tuple(index[::-1])
