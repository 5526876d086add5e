"""Operations with dynamic indices. Each clamps its indices, and so stays inside its buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.graph import Operation
from jaxnet.compiler.indices import Index, Position, ceil_div, with_position
from jaxnet.compiler.internals import stablehlo
from jaxnet.compiler.operations.views import view
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, call, literal, where


def dynamic_slice(t: Translator, op: Operation, array: LazyArray, *starts: LazyArray) -> LazyArray:
    corner = _corner(starts, array.shape, op.results[0].shape)
    return view(op, array.precomputed(), lambda index: _shifted(index, corner))


def dynamic_update_slice(
    t: Translator, op: Operation, array: LazyArray, update: LazyArray, *starts: LazyArray
) -> LazyArray:
    out, corner = array.donate(op.results[0]), _corner(starts, array.shape, update.shape)
    for index in t.code.parallel_for(update.shape):
        out[_shifted(index, corner)] = update[index]
    return LazyArray.of(out, op.results[0])


def gather(t: Translator, op: Operation, table: LazyArray, indices: LazyArray) -> LazyArray:
    numbers = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    (result,), sizes = op.results, list(op.attributes["slice_sizes"])
    windows = _Windows(
        table.precomputed().shape,
        indices.precomputed(),
        numbers.offset_dims,
        numbers.collapsed_slice_dims,
        numbers.start_index_map,
        numbers.index_vector_dim,
        dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)),
        result.shape,
    )
    out, buffer = Buffer.scratch(t.code, result), table.buffer
    last = windows.axes.get(len(table.shape) - 1)
    is_uniform = buffer and not buffer.tensor.varies
    if buffer and is_uniform and indices.tensor.varies and last is not None and sizes[-1] > 1:
        # The last piece of a row overlaps the one before it, if the row doesn't divide evenly.
        piece = min(t.code.lanes, 1 << sizes[-1].bit_length() - 1)
        shape = [ceil_div(n, piece) if axis == last else n for axis, n in enumerate(result.shape)]
        for index in t.code.parallel_for(shape):
            first = clamp(t.code.index(index[last] * piece), sizes[-1] - piece)
            places = [with_position(index, last, first + k) for k in range(piece)]
            values = buffer.row(windows.locate(places[0])[0], piece)
            for place, value in zip(places, values, strict=True):
                out[place] = value
    else:
        for index in t.code.parallel_for(result.shape):
            out[index] = table[windows.locate(index)[0]]
    return LazyArray.of(out)


def scatter(t: Translator, op: Operation, *arrays: LazyArray) -> list[LazyArray]:
    """An update whose window isn't wholly inside the array is dropped."""
    numbers = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    count = len(op.results)
    targets, indices, updates = arrays[:count], arrays[count], arrays[count + 1 :]
    windows = _Windows(
        targets[0].shape,
        indices.precomputed(),
        numbers.update_window_dims,
        numbers.inserted_window_dims,
        numbers.scattered_dims_to_operand_dims,
        numbers.index_vector_dim,
        dict(zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True)),
        updates[0].shape,
    )
    outs = [target.donate(result) for target, result in zip(targets, op.results, strict=True)]
    # Updates that may hit the same element share a parallel iteration, and run in order.
    disjoint = windows.disjoint_axes() if t.code.parallelism > 1 else []
    lengths = list(enumerate(windows.shape))
    parallel = [n if axis in disjoint else 1 for axis, n in lengths] if op.results[0].size else [0]
    for outer in t.code.parallel_for(parallel):
        for rest in t.code.serial_for([1 if axis in disjoint else n for axis, n in lengths]):
            index = _shifted(outer, rest)
            place, inside = windows.locate(index)
            old = [out[place] for out in outs]
            new = t.apply(op.regions[0], [*old, *(update[index] for update in updates)])
            for out, before, after in zip(outs, old, new, strict=True):
                out[place] = where(inside, after, before)
    return list(map(LazyArray.of, outs, op.results))


class _Windows:
    """Maps an index of a gather's result, or of a scatter's updates, to an element of the table.

    The `window_axes` give the offset in a window. The other axes pick its start from `indices`.
    """

    def __init__(
        self,
        table_shape: Sequence[int],
        indices: LazyArray,
        window_axes: list[int],
        collapsed: list[int],
        indexed: list[int],
        vector_axis: int,
        batched: dict[int, int],
        shape: Sequence[int],
    ) -> None:
        spanned = [k for k in range(len(table_shape)) if k not in collapsed and k not in batched]
        # From the table's axes to those of the index.
        self.axes = dict(zip(spanned, window_axes, strict=True))
        self.table_shape, self.indices, self.shape = table_shape, indices, shape
        self.indexed, self.vector_axis, self.batched = indexed, vector_axis, batched

    def disjoint_axes(self) -> list[int]:
        """The axes of the index along which different positions never reach the same element."""
        choosing = [axis for axis in range(len(self.shape)) if axis not in self.axes.values()]
        is_one_window = all(self.shape[axis] == 1 for axis in choosing)
        within = [axis for k, axis in self.axes.items() if is_one_window or k not in self.indexed]
        return within + [choosing[k - (k > self.vector_axis)] for k in self.batched.values()]

    def locate(self, index: Index) -> tuple[Index, Value]:
        """The index in the table, and whether its window was in bounds before it was clamped."""
        which: list[Any] = [i for axis, i in enumerate(index) if axis not in self.axes.values()]
        which.insert(self.vector_axis, 0)
        place = [index[self.axes[k]] if k in self.axes else 0 for k in range(len(self.table_shape))]
        for axis, other in self.batched.items():
            place[axis] = which[other]
        inside = literal(self.indices.code, True, bool)
        for component, axis in enumerate(self.indexed):
            which[self.vector_axis] = component
            start = self.indices[tuple(which[: len(self.indices.shape)])]
            window = self.shape[self.axes[axis]] if axis in self.axes else 1
            most = self.table_shape[axis] - window
            place[axis] += clamp(start, most)
            inside &= (start >= 0) & (start <= min(most, np.iinfo(start.dtype).max))
        return tuple(place), inside


def clamp(start: Value, most: int) -> Position:
    """An integer of any type, clamped to [0, most] and converted to an index."""
    if most == 0:
        return 0
    start = call("smax", start, 0) if start.dtype.kind == "i" else start
    return call("umin", start, min(most, np.iinfo(start.dtype).max)).astype(start.code.index_type)


def _corner(starts: Sequence[LazyArray], shape: Sequence[int], window: Sequence[int]) -> Index:
    return tuple(clamp(s[()], n - m) for s, n, m in zip(starts, shape, window, strict=True))


def _shifted(index: Index, corner: Index) -> Index:
    return tuple(i + start for i, start in zip(index, corner, strict=True))
