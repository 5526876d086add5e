"""Reductions over a sliding window: cumulative sums, and pooling with its gradient."""

import math
from collections.abc import Sequence

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.code import Code
from jaxnet.compiler.graph import Operation, Tensor
from jaxnet.compiler.indices import Index, Position, unflatten, with_position
from jaxnet.compiler.operations.indexing import clamp
from jaxnet.compiler.operations.reductions import fold, tabulate
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, literal, where


def per_axis(op: Operation, name: str, rank: int) -> list[int]:
    """A window's sizes, strides or dilations, which are 1 unless they are given."""
    return list(op.attributes.get(name, [1] * rank))


def low_padding(op: Operation, rank: int) -> list[int]:
    return [int(low) for low, _ in np.array(op.attributes.get("padding", [(0, 0)] * rank))]


def reduce_window(t: Translator, op: Operation, *operands: LazyArray) -> list[LazyArray]:
    arrays = [array.precomputed() for array in operands[: len(op.results)]]
    inits, shape = [init[()] for init in operands[len(arrays) :]], arrays[0].shape
    window, strides, dilations, spacings = (
        per_axis(op, name, len(shape))
        for name in ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
    )
    lows = low_padding(op, len(shape))

    if op.results[0].shape == shape and max(strides + dilations + spacings, default=1) == 1:
        for axis, length in enumerate(shape):
            spans_axis = window[axis] == math.prod(window) == length > 1
            if spans_axis and lows[axis] in (0, length - 1):
                arrays = _prefix_scan(t, op, arrays, axis, -1 if lows[axis] else 1)
                window[axis], lows[axis] = 1, 0

    def element(index: Index) -> list[Value]:
        def step(totals: list[Value], term: Position) -> list[Value]:
            offsets = unflatten(term, window)
            place = [
                index[k] * strides[k] + offsets[k] * dilations[k] - lows[k]
                for k in range(len(shape))
            ]
            return _combined(t, op, totals, arrays, place, spacings)

        return fold(t.code, op.results[0], inits, step, 0 if 0 in shape else math.prod(window))

    return tabulate(t, op.results, element)


def select_and_scatter(
    t: Translator, op: Operation, array: LazyArray, source: LazyArray, init: LazyArray
) -> LazyArray:
    """The gradient of max pooling: each window sends its `source` to the element that it selects.

    The outer loop is over offsets in the window, so that no address depends on the data.
    """
    (result,), (select, combine), code = op.results, op.regions, t.code
    rank, int32 = len(array.shape), np.dtype(np.int32)
    window, strides = (per_axis(op, n, rank) for n in ("window_dimensions", "window_strides"))
    lows, terms = low_padding(op, rank), math.prod(window) if result.size else 0

    def locate(index: Index, term: Position) -> tuple[Index, Value]:
        axes = zip(index, strides, unflatten(term, window), lows, strict=True)
        return _within(code, [i * stride + j - low for i, stride, j, low in axes], array.shape)

    def selected(index: Index) -> list[Value]:
        def step(best: list[Value], term: Position) -> list[Value]:
            place, inside = locate(index, term)
            wins = inside & ((best[0] < 0) | ~t.apply(select, [best[1], array[place]])[0])
            new = code.index(term).astype(int32), array[place]
            return [where(wins, *pair) for pair in zip(new, best, strict=True)]

        return fold(code, result, [literal(code, -1, int32), init[()]], step, terms)[:1]

    array.precomputed()
    source.precomputed()
    (choices,) = tabulate(t, [Tensor(source.shape, int32, result.varies)], selected)
    out = t.scalar(result, init[()]).copy(result)
    for term in code.range(0, terms):
        for index in code.divergent_for(source.shape):
            place, inside = locate(index, term)
            with code.when(inside):
                old, is_chosen = out[place], choices[index].equals(code.index(term).astype(int32))
                out[place] = where(is_chosen, t.apply(combine, [old, source[index]])[0], old)
    return LazyArray.of(out)


def _prefix_scan(
    t: Translator, op: Operation, arrays: list[LazyArray], axis: int, direction: int
) -> list[LazyArray]:
    """Hillis and Steele's scan: each pass doubles the span that an element has accumulated."""
    for power in range((arrays[0].shape[axis] - 1).bit_length()):

        def element(
            index: Index, arrays: list[LazyArray] = arrays, reach: int = direction * 2**power
        ) -> list[Value]:
            other = with_position(index, axis, index[axis] + reach)
            return _combined(t, op, [array[index] for array in arrays], arrays, other)

        arrays = tabulate(t, op.results, element)
    return arrays


def _combined(
    t: Translator,
    op: Operation,
    totals: list[Value],
    arrays: list[LazyArray],
    place: Sequence[Position],
    spacings: Sequence[int] = (),
) -> list[Value]:
    """Combine `totals` with the arrays' elements at `place`, unless that is padding or a hole."""
    index, inside = _within(t.code, place, arrays[0].shape, spacings)
    combined = t.apply(op.regions[0], [*totals, *(array[index] for array in arrays)])
    return [where(inside, new, old) for new, old in zip(combined, totals, strict=True)]


def _within(
    code: Code, place: Sequence[Position], shape: Sequence[int], spacings: Sequence[int] = ()
) -> tuple[Index, Value]:
    """A clamped index, and whether `place` is an element, not padding or a hole of `spacings`."""
    inside, index = literal(code, True, bool), []
    for axis, position in enumerate(map(code.index, place)):
        if spacings and spacings[axis] > 1:
            whole, rest = divmod(position, spacings[axis])
            position = where((position >= 0) & rest.equals(0), whole, -1)
        inside &= (position >= 0) & (position < shape[axis])
        index.append(clamp(position, shape[axis] - 1))
    return tuple(index), inside
