"""Operations that combine many numbers into one: reductions and matrix products."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from jaxnet.compiler.arrays import COSTLY, LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code, Index, Position, Variable, unflatten
from jaxnet.compiler.graph import Operation, Tensor
from jaxnet.compiler.internals import stablehlo
from jaxnet.compiler.operations.transposing import stored_along
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, call, fma, literal

# From running totals and a term's number to the new totals.
Step: TypeAlias = Callable[[list[Value], Position], list[Value]]
# From one running total, its index and a term's number to the new total.
AddTerm: TypeAlias = Callable[[Value, Index, Position], Value]

# A longer sum is added up in blocks, as a running total would lose the digits of small terms.
_BLOCK = 128
# A product with so few terms isn't stored, but computed where it is used.
_FEW_TERMS = 2
# Storing more of a reduction's terms would crowd a GPU's shared memory.
_MOST_STORED_TERMS = 1024


def reduce(t: Translator, op: Operation, *operands: LazyArray) -> list[LazyArray]:
    arrays, axes = operands[: len(op.results)], sorted(op.attributes["dimensions"])
    firsts, shape = [first[()] for first in operands[len(arrays) :]], arrays[0].shape
    lengths, like = [shape[axis] for axis in axes], op.results[0]
    count, along = math.prod(lengths), t.code.vector_axis(like.shape)
    if along is not None:
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        arrays = tuple(stored_along(array, kept[along]) for array in arrays)

    def terms(index: Index, term: Position) -> list[Value]:
        kept, reduced = iter(index), iter(unflatten(term, lengths))
        place = tuple(next(reduced if axis in axes else kept) for axis in range(len(shape)))
        return [array[place] for array in arrays]

    def element(index: Index) -> list[Value]:
        def step(totals: list[Value], term: Position) -> list[Value]:
            return t.apply(op.regions[0], [*totals, *terms(index, term)])

        return (_sum if _adds(op) else fold)(t.code, like, firsts, step, count)

    has_room = t.code.workers == 1 or like.size * count <= _MOST_STORED_TERMS
    if 2 * like.size <= t.code.turns_at_once and has_room:
        # Threads or lanes that have no total of their own can still work out the terms.
        for array in arrays:
            if array.cost >= COSTLY:
                array.stored()
    is_tiled = like.size > 1 and not arrays[0].cost
    if not (_adds(op) and (is_tiled or _shares_out(t.code, like, count))):
        return tabulate(t, op.results, element)

    def add_term(total: Value, index: Index, term: Position) -> Value:
        return total + terms(index, term)[0]

    sums = sums_in_tiles(t.code, like, range(len(like.shape))[-1:], firsts[0], add_term, count)
    return [_collected(t.code, like, sums)]


def _adds(reduction: Operation) -> bool:
    (combine,) = reduction.regions
    steps = [(op.name, {*op.operands}, op.results) for op in combine.operations]
    is_sum = steps == [("add", {*combine.arguments}, combine.results)]
    return is_sum and combine.results[0].dtype.kind == "f"


def dot_general(t: Translator, op: Operation, left: LazyArray, right: LazyArray) -> LazyArray:
    numbers = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    (result,), code = op.results, t.code
    lengths = [left.shape[axis] for axis in numbers.lhs_contracting_dimensions]
    batch, depth = len(numbers.lhs_batching_dimensions), math.prod(lengths)
    # For each axis of each factor, where its position is among the result's and then the term's.
    order = np.argsort(list(op.attributes.get("permutation", range(len(result.shape))))).tolist()
    free, summed = iter(order[batch:]), range(len(order), len(order) + len(lengths))
    factors, along = [], code.vector_axis(result.shape)
    for array, axes in (
        (left, numbers.lhs_batching_dimensions + numbers.lhs_contracting_dimensions),
        (right, numbers.rhs_batching_dimensions + numbers.rhs_contracting_dimensions),
    ):
        given = dict(zip(axes, [*order[:batch], *summed], strict=True))
        places = [given[k] if k in given else next(free) for k in range(len(array.shape))]
        array.stored()
        factors.append(
            (stored_along(array, places.index(along)) if along in places else array, places)
        )

    def add_term(total: Value, index: Index, term: Position) -> Value:
        positions = *index, *unflatten(term, lengths)
        a, b = (array[tuple(positions[k] for k in places)] for array, places in factors)
        return multiply_add(a, b, total)

    # LLVM knows that adding -0 changes nothing.
    zero = literal(code, -0.0 if depth else 0, result.dtype)
    if depth <= _FEW_TERMS:

        def element(index: Index) -> Value:
            total = zero
            for term in range(depth):
                total = add_term(total, index, term)
            return total

        return LazyArray(code, result, element, [a for a, _ in factors], work=2 * depth, moves=True)

    # The last free axis of each side, along which an element of the other side is used again.
    split = len(left.shape) - len(lengths)
    axes = [part[-1] for part in (order[batch:split], order[split:]) if part]
    return _collected(code, result, sums_in_tiles(code, result, axes, zero, add_term, depth))


def multiply_add(a: Value, b: Value, total: Value) -> Value:
    a, b = a.astype(total.dtype), b.astype(total.dtype)
    return fma(a, b, total) if total.dtype.kind == "f" else total + a * b


def _collected(code: Code, result: Tensor, elements: Iterator[tuple[Index, Value]]) -> LazyArray:
    out = Buffer.scratch(code, result)
    for index, value in elements:
        out[index] = value
    return LazyArray.of(out)


def sums_in_tiles(
    code: Code,
    result: Tensor,
    axes: Sequence[int],
    first: Value,
    add_term: AddTerm,
    count: int,
) -> Iterator[tuple[Index, Value]]:
    """Many sums at once keep a core busy, and share what they load."""
    if _shares_out(code, result, count):
        blocks = _sums_of_blocks(code, result, add_term, count)
        add_term, count = lambda total, index, k: total + blocks[*index, k], blocks.tensor.shape[-1]
    for tile in code.tiles(result.shape, axes, count):

        def step(totals: list[Value], term: Position, tile: list[Index] = tile) -> list[Value]:
            return [add_term(*pair, term) for pair in zip(totals, tile, strict=True)]

        totals = _sum(code, result, [first] * len(tile), step, count)
        yield from zip(tile, totals, strict=True)


def _shares_out(code: Code, result: Tensor, count: int) -> bool:
    """Whether there are threads to spare for the blocks of each sum."""
    return 2 * result.size <= code.workers and count > _BLOCK


def _sums_of_blocks(code: Code, result: Tensor, add_term: AddTerm, count: int) -> Buffer:
    """They are the blocks that `_sum` would take, and so the total has the same bits."""
    out = Buffer.scratch(code, replace(result, shape=(*result.shape, -(-count // _BLOCK))))
    for index in code.each(out.tensor.shape):

        def step(totals: list[Value], term: Position, index: Index = index) -> list[Value]:
            return [add_term(totals[0], index[:-1], term)]

        start, zero = code.index(index[-1] * _BLOCK), literal(code, 0, result.dtype)
        (out[index],) = fold(code, result, [zero], step, call("smin", start + _BLOCK, count), start)
    return out


def fold(
    code: Code,
    like: Tensor,
    firsts: list[Value],
    step: Step,
    stop: Position,
    start: Position = 0,
    stride: int = 1,
) -> list[Value]:
    totals = [Variable(code, first.dtype, code.varies(like), first) for first in firsts]
    for term in code.range(start, stop, stride):
        for total, new in zip(totals, step([each.get() for each in totals], term), strict=True):
            total.set(new)
    return [total.get() for total in totals]


def _sum(code: Code, like: Tensor, firsts: list[Value], step: Step, count: int) -> list[Value]:
    def block(firsts: list[Value], start: Position, span: int) -> list[Value]:
        stop = start + span
        stop = min(stop, count) if isinstance(stop, int) else call("smin", stop, count)
        if span == _BLOCK:
            return fold(code, like, firsts, step, stop, start)

        def add_block(totals: list[Value], start: Position) -> list[Value]:
            parts = block([literal(code, 0, like.dtype)] * len(totals), start, span // _BLOCK)
            return [total + part for total, part in zip(totals, parts, strict=True)]

        return fold(code, like, firsts, add_block, stop, start, span // _BLOCK)

    return block(firsts, 0, next(_BLOCK**n for n in itertools.count(1) if _BLOCK**n >= count))


def tabulate(
    t: Translator, results: list[Tensor], element: Callable[[Index], list[Value]]
) -> list[LazyArray]:
    if results[0].size == 1:
        return list(map(t.scalar, results, element((0,) * len(results[0].shape))))
    outs = [Buffer.scratch(t.code, result) for result in results]
    for index in t.code.each(results[0].shape):
        for out, value in zip(outs, element(index), strict=True):
            out[index] = value
    return [LazyArray.of(out) for out in outs]
