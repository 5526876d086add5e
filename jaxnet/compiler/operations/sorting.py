"""Sorting networks, whose comparisons don't depend on the data.

So the runs in a vector never diverge, and a GPU's threads can split each pass.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code, Variable
from jaxnet.compiler.graph import Operation, Tensor
from jaxnet.compiler.indices import Index, Position, with_position
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, where

# Takes the operands' elements at a lower and a higher position, each followed by its first index.
MustSwap: TypeAlias = Callable[[list[Value], list[Value]], Value]


def sort(t: Translator, op: Operation, *arrays: LazyArray) -> list[LazyArray]:
    """Always stable: ties are broken by the elements' original positions."""
    code, shape = t.code, arrays[0].shape
    axis = op.attributes["dimension"].value % len(shape)
    ranks = replace(op.results[0], dtype=np.dtype(np.int32))
    origins = LazyArray(code, ranks, lambda i: code.index(i[axis]).astype(np.int32))

    def precedes(a: list[Value], b: list[Value]) -> Value:
        return t.apply(op.regions[0], list(itertools.chain(*zip(a[:-1], b[:-1], strict=True))))[0]

    def must_swap(a: list[Value], b: list[Value]) -> Value:
        return precedes(b, a) | ~precedes(a, b) & (b[-1] < a[-1])

    if code.vector_axis(shape) == axis:
        return _sort_in_vectors(code, [*arrays, origins], op.results, axis, must_swap)
    outs = [array.donate(result) for array, result in zip(arrays, op.results, strict=True)]
    buffers, length = [*outs, origins.copy(ranks)], shape[axis]
    for bit, wanted, distance in _merge_exchange(code, length):
        for index in code.divergent_for([*shape[:axis], length // 2, *shape[axis + 1 :]]):
            first = index[axis] + (-bit & index[axis]) + wanted
            with code.when(first + distance < length):
                low, high = (with_position(index, axis, i) for i in (first, first + distance))
                a, b = ([buffer[place] for buffer in buffers] for place in (low, high))
                swaps = must_swap(a, b)
                for buffer, x, y in zip(buffers, a, b, strict=True):
                    buffer[low], buffer[high] = where(swaps, y, x), where(swaps, x, y)
    return list(map(LazyArray.of, outs, op.results))


def _sort_in_vectors(
    code: Code, arrays: list[LazyArray], results: list[Tensor], axis: int, must_swap: MustSwap
) -> list[LazyArray]:
    """Sort along the vector axis. Each element loads both possible partners, so nothing gathers.

    Passes alternate between two halves of a buffer, whose margins make out-of-range loads safe.
    """
    shape, length = arrays[0].shape, arrays[0].shape[axis]
    padded = (2, *shape[:axis], 3 * length, *shape[axis + 1 :])
    buffers = [Buffer.scratch(code, replace(a.tensor, shape=padded), axis + 1) for a in arrays]

    def place(half: Position, index: Index, shift: Position = 0) -> Index:
        return half, *with_position(index, axis, index[axis] + shift + length)

    for index in code.parallel_for(shape):
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer[place(0, index)] = array[index]
    latest = Variable(code, code.index_type, False, 0)
    for numbers in _merge_exchange(code, length):
        half, far = latest.get(), numbers[2]
        bit, wanted, distance = (number.astype(np.int32) for number in numbers)
        for index in code.parallel_for(shape):
            i = code.index(index[axis]).astype(np.int32)
            is_low = (i & bit).equals(wanted) & (i + distance < length)
            is_high = (i - distance & bit).equals(wanted) & (i >= distance)
            own, up, down = ([b[place(half, index, k)] for b in buffers] for k in (0, far, -far))
            rises, falls = is_low & must_swap(own, up), is_high & must_swap(down, own)
            for buffer, x, above, below in zip(buffers, own, up, down, strict=True):
                buffer[place(half ^ 1, index)] = where(rises, above, where(falls, below, x))
        latest.set(half ^ 1)
    half, outs = latest.get(), [Buffer.scratch(code, result) for result in results]
    for index in code.parallel_for(shape):
        for out, buffer in zip(outs, buffers, strict=False):
            out[index] = buffer[place(half, index)]
    return list(map(LazyArray.of, outs))


def _merge_exchange(code: Code, length: int) -> Iterator[tuple[Value, Value, Value]]:
    """The passes of Batcher's method (Knuth's algorithm 5.2.2M), as `bit`, `wanted` and `distance`.

    Each position i with `i & bit == wanted` is compared with `i + distance`. The passes are loops
    in the kernel, so that its code doesn't grow with the array.
    """
    if length < 2:
        return
    stages = (length - 1).bit_length()
    top = code.index(1 << stages - 1)
    for stage in code.range(0, code.index(stages)):
        bit = top >> stage
        for step in code.range(0, code.index(stage) + 1):
            is_first = code.index(step).equals(0)
            yield bit, where(is_first, 0, bit), where(is_first, bit, (top + top >> step) - bit)
