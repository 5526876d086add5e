"""Operations whose indices are data. Each clamps them, and so stays inside its buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Index, Position
from jaxnet.compiler.graph import Operation
from jaxnet.compiler.internals import stablehlo
from jaxnet.compiler.operations.views import view
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, call, literal, where


def dynamic_slice(t: Translator, op: Operation, array: LazyArray, *starts: LazyArray) -> LazyArray:
    corner = _corner(starts, array.shape, op.results[0].shape)
    return view(op, array.stored(), lambda index: _shifted(index, corner))


def dynamic_update_slice(
    t: Translator, op: Operation, array: LazyArray, update: LazyArray, *starts: LazyArray
) -> LazyArray:
    out, corner = array.taken(op.results[0]), _corner(starts, array.shape, update.shape)
    for index in t.code.each(update.shape):
        out[_shifted(index, corner)] = update[index]
    return LazyArray.of(out, op.results[0])


def gather(t: Translator, op: Operation, table: LazyArray, indices: LazyArray) -> LazyArray:
    numbers = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    (result,), sizes = op.results, list(op.attributes["slice_sizes"])
    windows = _Windows(
        table.stored().shape,
        indices.stored(),
        numbers.offset_dims,
        numbers.collapsed_slice_dims,
        numbers.start_index_map,
        numbers.index_vector_dim,
        dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)),
        result.shape,
    )
    out, rows = Buffer.scratch(t.code, result), table.buffer
    last = windows.axes.get(len(table.shape) - 1)
    is_shared = rows and not rows.tensor.varies
    if rows and is_shared and indices.tensor.varies and last is not None and sizes[-1] > 1:
        # The last piece of a row overlaps the one before it, if the row doesn't divide evenly.
        piece = min(t.code.lanes, 1 << sizes[-1].bit_length() - 1)
        shape = [-(-n // piece) if axis == last else n for axis, n in enumerate(result.shape)]
        for index in t.code.each(shape):
            first = clamp(t.code.index(index[last] * piece), sizes[-1] - piece)
            places = [(*index[:last], first + k, *index[last + 1 :]) for k in range(piece)]
            values = rows.row(windows.locate(places[0])[0], piece)
            for place, value in zip(places, values, strict=True):
                out[place] = value
    else:
        for index in t.code.each(result.shape):
            out[index] = table[windows.locate(index)[0]]
    return LazyArray.of(out)


def scatter(t: Translator, op: Operation, *arrays: LazyArray) -> list[LazyArray]:
    """An update whose window isn't wholly inside the array is dropped."""
    numbers = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    count = len(op.results)
    targets, indices, updates = arrays[:count], arrays[count], arrays[count + 1 :]
    windows = _Windows(
        targets[0].shape,
        indices.stored(),
        numbers.update_window_dims,
        numbers.inserted_window_dims,
        numbers.scattered_dims_to_operand_dims,
        numbers.index_vector_dim,
        dict(zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True)),
        updates[0].shape,
    )
    outs = [target.taken(result) for target, result in zip(targets, op.results, strict=True)]
    # Updates that may land on one element are a single turn, and come in order.
    apart = windows.apart() if t.code.turns_at_once > 1 else []
    lengths = list(enumerate(windows.shape))
    turns = [n if axis in apart else 1 for axis, n in lengths] if op.results[0].size else [0]
    for turn in t.code.each(turns):
        for rest in t.code.nest([1 if axis in apart else n for axis, n in lengths]):
            index = _shifted(turn, rest)
            place, inside = windows.locate(index)
            old = [out[place] for out in outs]
            new = t.apply(op.regions[0], [*old, *(update[index] for update in updates)])
            for out, before, after in zip(outs, old, new, strict=True):
                out[place] = where(inside, after, before)
    return list(map(LazyArray.of, outs, op.results))


class _Windows:
    """How an index of a gather's result, or of a scatter's updates, picks an element of a table.

    Its `window_axes` say where in a window, and the others choose that window's start in `indices`.
    """

    def __init__(
        self,
        table_shape: Sequence[int],
        indices: LazyArray,
        window_axes: list[int],
        collapsed: list[int],
        started: list[int],
        vector_axis: int,
        batched: dict[int, int],
        shape: Sequence[int],
    ) -> None:
        spanned = [k for k in range(len(table_shape)) if k not in collapsed and k not in batched]
        # From the table's axes to those of the index.
        self.axes = dict(zip(spanned, window_axes, strict=True))
        self.table_shape, self.indices, self.shape = table_shape, indices, shape
        self.started, self.vector_axis, self.batched = started, vector_axis, batched

    def apart(self) -> list[int]:
        """The axes of the index along which no two positions can pick the same element."""
        choosing = [axis for axis in range(len(self.shape)) if axis not in self.axes.values()]
        is_one_window = all(self.shape[axis] == 1 for axis in choosing)
        within = [axis for k, axis in self.axes.items() if is_one_window or k not in self.started]
        return within + [choosing[k - (k > self.vector_axis)] for k in self.batched.values()]

    def locate(self, index: Index) -> tuple[Index, Value]:
        """The element, and whether its window was inside the table before it was clamped."""
        which: list[Any] = [i for axis, i in enumerate(index) if axis not in self.axes.values()]
        which.insert(self.vector_axis, 0)
        place = [index[self.axes[k]] if k in self.axes else 0 for k in range(len(self.table_shape))]
        for axis, other in self.batched.items():
            place[axis] = which[other]
        inside = literal(self.indices.code, True, bool)
        for component, axis in enumerate(self.started):
            which[self.vector_axis] = component
            start = self.indices[tuple(which[: len(self.indices.shape)])]
            window = self.shape[self.axes[axis]] if axis in self.axes else 1
            most = self.table_shape[axis] - window
            place[axis] += clamp(start, most)
            inside &= (start >= 0) & (start <= min(most, np.iinfo(start.dtype).max))
        return tuple(place), inside


def clamp(start: Value, most: int) -> Position:
    """Any integer, brought into [0, most] as an index."""
    if most == 0:
        return 0
    start = call("smax", start, 0) if start.dtype.kind == "i" else start
    return call("umin", start, min(most, np.iinfo(start.dtype).max)).astype(start.code.index_type)


def _corner(starts: Sequence[LazyArray], shape: Sequence[int], window: Sequence[int]) -> Index:
    return tuple(clamp(s[()], n - m) for s, n, m in zip(starts, shape, window, strict=True))


def _shifted(index: Index, corner: Index) -> Index:
    return tuple(i + start for i, start in zip(index, corner, strict=True))
