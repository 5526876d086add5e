"""Sorting, by a network: which places are compared never depends on the numbers in them.

So all the runs of a vector take the same way, and a GPU's threads can share out each pass.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.code import Code, Index
from jaxnet.compiler.graph import Operation
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, where


def sort(t: Translator, op: Operation, *arrays: LazyArray) -> list[LazyArray]:
    """It is always stable, as ties go by the places that their elements began in."""
    code, shape = t.code, arrays[0].shape
    axis = op.attributes["dimension"].value % len(shape)
    outs = [array.taken(result) for array, result in zip(arrays, op.results, strict=True)]
    ranks = replace(op.results[0], dtype=np.dtype(np.int32))
    origins = LazyArray(code, ranks, lambda i: code.index(i[axis]).astype(np.int32)).copy(ranks)

    def precedes(a: list[Value], b: list[Value]) -> Value:
        return t.apply(op.regions[0], list(itertools.chain(*zip(a, b, strict=True))))[0]

    for low, high in _merge_exchange(code, shape, axis):
        a, b = ([out[place] for out in outs] for place in (low, high))
        swaps = precedes(b, a) | ~precedes(a, b) & (origins[high] < origins[low])
        for out, x, y in zip(
            [*outs, origins], [*a, origins[low]], [*b, origins[high]], strict=True
        ):
            out[low], out[high] = where(swaps, y, x), where(swaps, x, y)
    return list(map(LazyArray.of, outs, op.results))


def _merge_exchange(code: Code, shape: tuple[int, ...], axis: int) -> Iterator[tuple[Index, Index]]:
    """The pairs of places to put in order, by Batcher's method (Knuth's algorithm 5.2.2M).

    The passes are loops of the kernel, so that its code doesn't grow with the array.
    """
    if (length := shape[axis]) < 2:
        return
    stages = (length - 1).bit_length()
    top = code.index(1 << stages - 1)
    for stage in code.range(0, code.index(stages)):
        bit = top >> stage
        for turn in code.range(0, code.index(stage) + 1):
            is_first = code.index(turn).equals(0)
            distance = where(is_first, bit, (top + top >> turn) - bit)
            for index in code.each([*shape[:axis], length // 2, *shape[axis + 1 :]]):
                # The places in which `bit` is clear on the first turn, and set on the others.
                low = index[axis] + (-bit & index[axis]) + where(is_first, 0, bit)
                with code.when(low + distance < length):
                    before, after = index[:axis], index[axis + 1 :]
                    yield (*before, low, *after), (*before, low + distance, *after)
