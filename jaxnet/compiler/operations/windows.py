"""Reductions over a sliding window, of which cumulative sums are the commonest."""

import math
from collections.abc import Sequence

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.code import Index, Position, unflatten
from jaxnet.compiler.graph import Operation, UnsupportedError
from jaxnet.compiler.operations.indexing import clamp
from jaxnet.compiler.operations.reductions import fold, tabulate
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, literal, where


def reduce_window(t: Translator, op: Operation, *operands: LazyArray) -> list[LazyArray]:
    arrays = [array.stored() for array in operands[: len(op.results)]]
    firsts, shape = [first[()] for first in operands[len(arrays) :]], arrays[0].shape
    window, strides, dilations, spacings = (
        list(op.attributes.get(name, [1] * len(shape)))
        for name in ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
    )
    if max(spacings, default=1) > 1 or 0 in shape:
        raise UnsupportedError("the operation reduce_window, on a dilated or empty array")
    lows = np.array(op.attributes.get("padding", np.zeros((len(shape), 2), int)))[:, 0].tolist()

    if op.results[0].shape == shape and max(strides + dilations, default=1) == 1:
        for axis, length in enumerate(shape):
            spans_axis = window[axis] == math.prod(window) == length > 1
            if spans_axis and lows[axis] in (0, length - 1):
                arrays = _accumulated(t, op, arrays, axis, -1 if lows[axis] else 1)
                window[axis], lows[axis] = 1, 0

    def element(index: Index) -> list[Value]:
        def step(totals: list[Value], term: Position) -> list[Value]:
            offsets = unflatten(term, window)
            place = [
                index[k] * strides[k] + offsets[k] * dilations[k] - lows[k]
                for k in range(len(shape))
            ]
            return _combined(t, op, totals, arrays, place)

        return fold(t.code, op.results[0], firsts, step, math.prod(window))

    return tabulate(t, op.results, element)


def _accumulated(
    t: Translator, op: Operation, arrays: list[LazyArray], axis: int, direction: int
) -> list[LazyArray]:
    """Hillis and Steele's scan: each pass doubles how many neighbours an element has taken in."""
    for power in range((arrays[0].shape[axis] - 1).bit_length()):

        def element(
            index: Index, arrays: list[LazyArray] = arrays, reach: int = direction * 2**power
        ) -> list[Value]:
            other = [*index[:axis], index[axis] + reach, *index[axis + 1 :]]
            return _combined(t, op, [array[index] for array in arrays], arrays, other)

        arrays = tabulate(t, op.results, element)
    return arrays


def _combined(
    t: Translator,
    op: Operation,
    totals: list[Value],
    arrays: list[LazyArray],
    place: Sequence[Position],
) -> list[Value]:
    """The totals with the arrays' elements at `place`, unless that is outside them."""
    inside, clamped = literal(t.code, True, bool), []
    for position, length in zip(map(t.code.index, place), arrays[0].shape, strict=True):
        inside &= (position >= 0) & (position < length)
        clamped.append(clamp(position, length - 1))
    combined = t.apply(op.regions[0], [*totals, *(array[tuple(clamped)] for array in arrays)])
    return [where(inside, new, old) for new, old in zip(combined, totals, strict=True)]
