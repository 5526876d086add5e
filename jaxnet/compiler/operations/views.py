"""Constants, and operations that rearrange an array in a way known at compile time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.graph import Operation, Tensor
from jaxnet.compiler.indices import Index, Position, unflatten, with_position
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, literal


def view(
    op: Operation, source: LazyArray, place: Callable[[Index], Sequence[Position]]
) -> LazyArray:
    """The array whose element i is the source's element `place(i)`."""
    if source.tensor.uses > 1 or op.results[0].size > source.tensor.size:
        source.precomputed()
    return LazyArray(
        source.code, op.results[0], lambda i: source[tuple(place(i))], [source], remaps=True
    )


def constant(t: Translator, op: Operation) -> LazyArray:
    """A splat constant. `program_of` has turned all other constants into arguments."""
    value = literal(t.code, np.array(op.attributes["value"]).flat[0], op.results[0].dtype)
    return t.scalar(op.results[0], value)


def iota(t: Translator, op: Operation) -> LazyArray:
    (result,), axis = op.results, op.attributes["iota_dimension"].value
    return LazyArray(t.code, result, lambda index: t.code.index(index[axis]).astype(result.dtype))


def broadcast_in_dim(t: Translator, op: Operation, array: LazyArray) -> LazyArray:
    axes = list(zip(op.attributes["broadcast_dimensions"], array.shape, strict=True))
    return view(op, array, lambda index: [0 if size == 1 else index[k] for k, size in axes])


def transpose(t: Translator, op: Operation, array: LazyArray) -> LazyArray:
    order = np.argsort(list(op.attributes["permutation"]))
    return view(op, array, lambda index: [index[axis] for axis in order])


def reverse(t: Translator, op: Operation, array: LazyArray) -> LazyArray:
    ends = {axis: array.shape[axis] - 1 for axis in op.attributes["dimensions"]}
    return view(op, array, lambda at: [ends[k] - i if k in ends else i for k, i in enumerate(at)])


def slice_(t: Translator, op: Operation, array: LazyArray) -> LazyArray:
    axes = list(zip(op.attributes["start_indices"], op.attributes["strides"], strict=True))
    return view(op, array, lambda index: [i * n + s for i, (s, n) in zip(index, axes, strict=True)])


def reshape(t: Translator, op: Operation, array: LazyArray) -> LazyArray:
    shape = op.results[0].shape

    def place(index: Index) -> Index:
        # Axes are matched in the smallest groups of equal size, so that few need a division.
        placed: list[Position] = []
        flat: Position = 0
        old, size = array.shape, 1
        for position, length in zip((*index, 0), (*shape, 1), strict=True):
            flat, size = flat * length + position, size * length
            counts = [n for n in range(len(old) + 1) if math.prod(old[:n]) == size]
            if counts:
                placed += unflatten(flat, old[: counts[-1]])
                old, flat, size = old[counts[-1] :], 0, 1
        return tuple(placed)

    return view(op, array, place)


def concatenate(t: Translator, op: Operation, *arrays: LazyArray) -> LazyArray:
    out, axis, start = Buffer.scratch(t.code, op.results[0]), op.attributes["dimension"].value, 0
    for array in arrays:
        for index in t.code.parallel_for(array.shape):
            out[with_position(index, axis, index[axis] + start)] = array[index]
        start += array.shape[axis]
    return LazyArray.of(out)


def pad(t: Translator, op: Operation, array: LazyArray, filler: LazyArray) -> LazyArray:
    lows = list(op.attributes["edge_padding_low"])
    steps = [gap + 1 for gap in op.attributes["interior_padding"]]
    return padded(t, op.results[0], array, filler[()], lows, steps)


def padded(
    t: Translator,
    result: Tensor,
    array: LazyArray,
    filler: Value,
    lows: Sequence[int],
    steps: Sequence[int],
) -> LazyArray:
    """An array of `filler`, with element i of `array` at `i * steps + lows`."""
    # Negative padding crops. These are the positions of each axis that survive it.
    kept = [
        range(max(0, -(low // step)), min(size, -((low - length) // step)))
        for low, step, size, length in zip(lows, steps, array.shape, result.shape, strict=True)
    ]
    out = t.scalar(result, filler).copy(result)
    for offsets in t.code.parallel_for(list(map(len, kept))):
        index = tuple(i + each.start for i, each in zip(offsets, kept, strict=True))
        out[tuple(i * n + low for i, n, low in zip(index, steps, lows, strict=True))] = array[index]
    return LazyArray.of(out)
