"""Operations that combine many numbers into one: reductions and matrix products."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from jaxnet.compiler.arrays import COSTLY, LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code, Variable
from jaxnet.compiler.graph import Operation, Tensor
from jaxnet.compiler.indices import Index, Position, ceil_div, unflatten
from jaxnet.compiler.internals import stablehlo
from jaxnet.compiler.operations.transposing import laid_out_along
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, call, fma, literal

# (accumulators, a term's index) -> new accumulators
Step: TypeAlias = Callable[[list[Value], Position], list[Value]]
# (accumulator, the output's index, a term's index) -> new accumulator
AddTerm: TypeAlias = Callable[[Value, Index, Position], Value]

# A longer sum is added up in blocks, as a running total would lose the digits of small terms.
_BLOCK = 128
# A dot with at most this many terms stays lazy, and is fused into its uses.
_FEW_TERMS = 2
# Storing more of a reduction's terms would crowd a GPU's shared memory.
_MAX_STORED_TERMS = 1024


def reduce(t: Translator, op: Operation, *operands: LazyArray) -> list[LazyArray]:
    arrays, axes = operands[: len(op.results)], sorted(op.attributes["dimensions"])
    inits, shape = [init[()] for init in operands[len(arrays) :]], arrays[0].shape
    lengths, like = [shape[axis] for axis in axes], op.results[0]
    count, along = math.prod(lengths), t.code.vector_axis(like.shape)
    if along is not None:
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        arrays = tuple(laid_out_along(array, kept[along]) for array in arrays)

    def terms(index: Index, term: Position) -> list[Value]:
        kept, reduced = iter(index), iter(unflatten(term, lengths))
        place = tuple(next(reduced if axis in axes else kept) for axis in range(len(shape)))
        return [array[place] for array in arrays]

    def element(index: Index) -> list[Value]:
        def step(totals: list[Value], term: Position) -> list[Value]:
            return t.apply(op.regions[0], [*totals, *terms(index, term)])

        return (_sum if _is_float_sum(op) else fold)(t.code, like, inits, step, count)

    has_room = t.code.workers == 1 or like.size * count <= _MAX_STORED_TERMS
    if 2 * like.size <= t.code.parallelism and has_room:
        # Threads or lanes with no output of their own can still compute the terms.
        for array in arrays:
            if array.cost >= COSTLY:
                array.precomputed()
    is_tiled = like.size > 1 and not arrays[0].cost
    if not (_is_float_sum(op) and (is_tiled or _splits_across_threads(t.code, like, count))):
        return tabulate(t, op.results, element)

    def add_term(total: Value, index: Index, term: Position) -> Value:
        return total + terms(index, term)[0]

    sums = sums_in_tiles(t.code, like, range(len(like.shape))[-1:], inits[0], add_term, count)
    return [_collected(t.code, like, sums)]


def _is_float_sum(reduction: Operation) -> bool:
    (combine,) = reduction.regions
    steps = [(op.name, {*op.operands}, op.results) for op in combine.operations]
    is_sum = steps == [("add", {*combine.arguments}, combine.results)]
    return is_sum and combine.results[0].dtype.kind == "f"


def dot_general(t: Translator, op: Operation, left: LazyArray, right: LazyArray) -> LazyArray:
    numbers = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    (result,), code = op.results, t.code
    lengths = [left.shape[axis] for axis in numbers.lhs_contracting_dimensions]
    batch, depth = len(numbers.lhs_batching_dimensions), math.prod(lengths)
    # `places` maps each axis of an operand to a position in (*output index, *contracted index).
    order = np.argsort(list(op.attributes.get("permutation", range(len(result.shape))))).tolist()
    free, summed = iter(order[batch:]), range(len(order), len(order) + len(lengths))
    factors, along = [], code.vector_axis(result.shape)
    for array, axes in (
        (left, numbers.lhs_batching_dimensions + numbers.lhs_contracting_dimensions),
        (right, numbers.rhs_batching_dimensions + numbers.rhs_contracting_dimensions),
    ):
        given = dict(zip(axes, [*order[:batch], *summed], strict=True))
        places = [given[k] if k in given else next(free) for k in range(len(array.shape))]
        array.precomputed()
        factor = laid_out_along(array, places.index(along)) if along in places else array
        factors.append((factor, places))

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

        sources = [array for array, _ in factors]
        return LazyArray(code, result, element, sources, work=2 * depth, remaps=True)

    # Tile the last free axis of each operand, along which the other operand is reused.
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
    code: Code, result: Tensor, axes: Sequence[int], init: Value, add_term: AddTerm, count: int
) -> Iterator[tuple[Index, Value]]:
    """Yields (index, sum of `count` terms). A tile's sums hide latency and share their loads."""
    if _splits_across_threads(code, result, count):
        blocks = _sums_of_blocks(code, result, add_term, count)
        add_term, count = lambda total, index, k: total + blocks[*index, k], blocks.tensor.shape[-1]
    for tile in code.tiles(result.shape, axes, count):

        def step(totals: list[Value], term: Position, tile: list[Index] = tile) -> list[Value]:
            return [add_term(*pair, term) for pair in zip(totals, tile, strict=True)]

        totals = _sum(code, result, [init] * len(tile), step, count)
        yield from zip(tile, totals, strict=True)


def _splits_across_threads(code: Code, result: Tensor, count: int) -> bool:
    """Whether there are idle threads that could each sum one block of a long sum."""
    return 2 * result.size <= code.workers and count > _BLOCK


def _sums_of_blocks(code: Code, result: Tensor, add_term: AddTerm, count: int) -> Buffer:
    """The partial sum of each block. The blocks are `_sum`'s, so the total has the same bits."""
    out = Buffer.scratch(code, replace(result, shape=(*result.shape, ceil_div(count, _BLOCK))))
    for index in code.parallel_for(out.tensor.shape):

        def step(totals: list[Value], term: Position, index: Index = index) -> list[Value]:
            return [add_term(totals[0], index[:-1], term)]

        start, zero = code.index(index[-1] * _BLOCK), literal(code, 0, result.dtype)
        (out[index],) = fold(code, result, [zero], step, call("smin", start + _BLOCK, count), start)
    return out


def fold(
    code: Code,
    like: Tensor,
    inits: list[Value],
    step: Step,
    stop: Position,
    start: Position = 0,
    stride: int = 1,
) -> list[Value]:
    totals = [Variable(code, init.dtype, code.varies(like), init) for init in inits]
    for term in code.range(start, stop, stride):
        for total, new in zip(totals, step([each.get() for each in totals], term), strict=True):
            total.set(new)
    return [total.get() for total in totals]


def _sum(code: Code, like: Tensor, inits: list[Value], step: Step, count: int) -> list[Value]:
    def block(inits: list[Value], start: Position, span: int) -> list[Value]:
        stop = start + span
        stop = min(stop, count) if isinstance(stop, int) else call("smin", stop, count)
        if span == _BLOCK:
            return fold(code, like, inits, step, stop, start)

        def add_block(totals: list[Value], start: Position) -> list[Value]:
            parts = block([literal(code, 0, like.dtype)] * len(totals), start, span // _BLOCK)
            return [total + part for total, part in zip(totals, parts, strict=True)]

        return fold(code, like, inits, add_block, stop, start, span // _BLOCK)

    return block(inits, 0, next(_BLOCK**n for n in itertools.count(1) if _BLOCK**n >= count))


def tabulate(
    t: Translator, results: list[Tensor], element: Callable[[Index], list[Value]]
) -> list[LazyArray]:
    if results[0].size == 1:
        return list(map(t.scalar, results, element(results[0].origin)))
    outs = [Buffer.scratch(t.code, result) for result in results]
    for index in t.code.parallel_for(results[0].shape):
        for out, value in zip(outs, element(index), strict=True):
            out[index] = value
    return [LazyArray.of(out) for out in outs]
