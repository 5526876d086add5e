"""Convolutions, as matrix products whose left operand is a window sliding over a padded image.

A transposed convolution dilates its image with zeros. Those are never stored: the outputs that use
the same taps of the filter form a phase, which is a plain convolution (a polyphase decomposition).
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.graph import Operation
from jaxnet.compiler.indices import Index, Position, unflatten
from jaxnet.compiler.internals import stablehlo
from jaxnet.compiler.operations.reductions import multiply_add, sums_in_tiles
from jaxnet.compiler.operations.transposing import laid_out_along
from jaxnet.compiler.operations.views import padded
from jaxnet.compiler.operations.windows import low_padding, per_axis
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, literal


class _Phase(NamedTuple):
    """One phase of one axis: `outputs[i]` sums `filter[taps[j]] * image[source(i, j)]` over j."""

    outputs: range
    taps: range
    first: int
    stride: int
    dilation: int

    def source(self, i: Any, j: Any) -> Any:
        return i * self.stride + j * self.dilation + self.first


def _phases(
    outputs: int, taps: int, stride: int, dilation: int, spacing: int, low: int
) -> list[_Phase]:
    """Output i reads tap j at `i stride + j dilation - low`, in an image dilated by `spacing`."""
    period, step = (spacing // math.gcd(spacing, each) for each in (stride, dilation))
    phases = []
    for i in range(min(period, outputs)):
        j = next((j for j in range(step) if (i * stride + j * dilation - low) % spacing == 0), taps)
        moves = i * stride + j * dilation - low, period * stride, step * dilation
        ranges = range(i, outputs, period), range(j, taps, step)
        phases.append(_Phase(*ranges, *(move // spacing for move in moves)))
    return phases


def convolution(t: Translator, op: Operation, image: LazyArray, filters: LazyArray) -> LazyArray:
    numbers = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
    image_axes, filter_axes, result_axes = _axes(numbers)
    (result,), rank = op.results, len(image.shape) - 2
    batch, features, *extent = (result.shape[axis] for axis in result_axes)
    _, channels, *window = (filters.shape[axis] for axis in filter_axes)
    # At most one of the two is above 1.
    of_features, of_batch = (op.attributes[f"{n}_group_count"].value for n in ("feature", "batch"))
    groups = of_features * of_batch
    steps = (per_axis(op, n, rank) for n in ("window_strides", "rhs_dilation", "lhs_dilation"))
    phases = list(map(_phases, extent, window, *steps, low_padding(op, rank)))
    image, lows = _padded_image(t, image, image_axes[2:], phases)
    filters.precomputed()
    if t.code.vector_axis([batch, features // groups]) == 1:
        filters = laid_out_along(filters, filter_axes[0])

    def convolve(phase: Sequence[_Phase]) -> None:
        lengths = [*(len(each.taps) for each in phase), channels]
        shape = (groups, batch, *(len(each.outputs) for each in phase), features // groups)

        def add_term(total: Value, index: Index, term: Position) -> Value:
            (group, row, *place, feature), (*tap, channel) = index, unflatten(term, lengths)
            sources = [
                p.source(i, j) + n for p, i, j, n in zip(phase, place, tap, lows, strict=True)
            ]
            row = group * batch + row if of_batch > 1 else row
            grouped = group * channels + channel if of_features > 1 else channel
            taps = (_nth(each.taps, j) for each, j in zip(phase, tap, strict=True))
            a = image[_arranged(image_axes, row, grouped, *sources)]
            b = filters[_arranged(filter_axes, group * shape[-1] + feature, channel, *taps)]
            return multiply_add(a, b, total)

        # A tile spans some features, and part of the longest axis along which a filter is reused.
        axes = [max(range(1, len(shape) - 1), key=shape.__getitem__), len(shape) - 1]
        like, zero = replace(result, shape=shape), literal(t.code, 0, result.dtype)
        sums = sums_in_tiles(t.code, like, axes, zero, add_term, math.prod(lengths))
        for (group, row, *place, feature), total in sums:
            outputs = (_nth(each.outputs, i) for each, i in zip(phase, place, strict=True))
            out[_arranged(result_axes, row, group * shape[-1] + feature, *outputs)] = total

    out = Buffer.scratch(t.code, result)
    for phase in itertools.product(*phases):
        convolve(phase)
    return LazyArray.of(out)


def _axes(numbers: Any) -> list[list[int]]:
    """The axes of the image, the filters and the result, in the orders NCHW, OIHW and NCHW."""
    orders = {
        "input": ("batch", "feature"),
        "kernel": ("output_feature", "input_feature"),
        "output": ("batch", "feature"),
    }
    return [
        [getattr(numbers, f"{array}_{name}_dimension") for name in names]
        + getattr(numbers, f"{array}_spatial_dimensions")
        for array, names in orders.items()
    ]


def _padded_image(
    t: Translator, image: LazyArray, axes: Sequence[int], phases: Sequence[Sequence[_Phase]]
) -> tuple[LazyArray, list[int]]:
    """The image zero-padded to cover every read, and the low padding of each spatial axis."""
    shape, lows = list(image.shape), [0] * len(image.shape)
    for axis, along in zip(axes, phases, strict=True):
        read = [each for each in along if each.taps]
        lows[axis] = max([0, *(-each.first for each in read)])
        ends = (each.source(len(each.outputs) - 1, len(each.taps) - 1) + 1 for each in read)
        shape[axis] = max([shape[axis], *ends]) + lows[axis]
    if tuple(shape) != image.shape:
        like = replace(image.tensor, shape=tuple(shape))
        image = padded(t, like, image, literal(t.code, 0, like.dtype), lows, [1] * len(shape))
    return image.precomputed(), [lows[axis] for axis in axes]


def _nth(numbers: range, n: Position) -> Position:
    return n * numbers.step + numbers.start


def _arranged(axes: Sequence[int], *positions: Position) -> Index:
    return tuple(positions[axes.index(axis)] for axis in range(len(axes)))
