"""Convolutions and pooling, with their gradients, against XLA. Whole numbers keep sums exact."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def whole(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).integers(-4, 5, (3, *shape)).astype(dtype)


def with_gradients(function):
    def both(*arguments):
        result, pull_back = jax.vjp(function, *arguments)
        return result, pull_back(jnp.arange(result.size, dtype=float).reshape(result.shape) % 5 - 2)

    return both


def test_a_strided_and_grouped_layer(target):
    def layer(x, w):
        layout = "NHWC", "HWIO", "NHWC"
        return lax.conv_general_dilated(x, w, (2, 1), "SAME", None, (1, 2), layout, 2)

    target.check(with_gradients(layer), whole(2, 5, 4, 4), whole(3, 2, 2, 6, seed=1))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_convolutions_made_up_at_random(target, seed):
    rng, rank = random.Random(seed), (1, 2, 1, 2, 1, 0)[seed % 6]
    of_features, of_batch = ((1, 1), (3, 1), (1, 2), (2, 1))[seed % 4]
    extent, window, strides, spacings, dilations = (
        [rng.randint(low, high) for _ in range(rank)]
        for low, high in ((5, 8), (1, 3), (1, 3), (1, 4 - rank), (1, 2))
    )
    padding = [(rng.randint(-1, 4), rng.randint(0, 3)) for _ in range(rank)]
    channels, features = rng.randint(1, 3), rng.randint(1, 4) * of_features * of_batch
    shapes = (2 * of_batch, channels * of_features, *extent), (features, channels, *window)
    layout = lax.ConvDimensionNumbers(
        *(tuple(rng.sample(range(rank + 2), rank + 2)) for _ in "xwy")
    )

    def layer(x, w):
        options = strides, padding, spacings, dilations, layout, of_features, of_batch
        return lax.conv_general_dilated(x, w, *options)

    x, w = (
        whole(*np.take(shape, np.argsort(axes)), seed=seed)
        for shape, axes in zip(shapes, layout, strict=False)
    )
    in_axes = ((0, 0), (None, 0), (0, None))[seed % 3]
    given = [array if axis == 0 else array[0] for array, axis in zip((x, w), in_axes, strict=True)]
    target.check(with_gradients(layer), *given, in_axes=in_axes)


@pytest.mark.slow
def test_empty_axes_integers_and_nan(target):
    def function(x, w):
        whole_x, whole_w = (jnp.nan_to_num(each).astype(np.int8) * 20 for each in (x, w))
        return (
            [lax.conv(*pair, (1,), "SAME") for pair in ((x, w), (x[:0], w), (x[:, :0], w[:, :0]))],
            lax.conv(x[..., :2], w, (1,), "VALID"),
            lax.conv_general_dilated(x[..., :0], w, (1,), [(2, 2)]),
            lax.conv(whole_x, whole_w, (2,), "VALID", preferred_element_type=np.int32),
            lax.conv_transpose(whole_x, whole_w, (4,), "VALID", None, ("NCW", "OIW", "NCW")),
            jnp.convolve(x[0, 0], w[0, 0]),
        )

    x = whole(2, 2, 9)
    x[0, 0, 0, 4], x[1, 1, 1, 0] = np.nan, np.inf
    target.check(function, x, whole(3, 2, 3, seed=1))


def pooling(first, combine, *options):
    return with_gradients(lambda x: lax.reduce_window(x, first, combine, *options))


def test_pooling_with_ties_and_overlapping_windows(target):
    def function(x):
        pools = (-np.inf, lax.max), (0.0, lax.add)
        return [pooling(*pool, (3, 2), (2, 1), "SAME")(x) for pool in pools]

    target.check(function, whole(6, 5))


@pytest.mark.slow
def test_pooling_of_awkward_arrays(target):
    def largest(x):
        return lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2), "VALID")

    def function(x):
        finite = jnp.nan_to_num(x, posinf=9, neginf=-9)
        return (
            [with_gradients(largest)(each) for each in (x, x[:0], x[:1])],
            pooling(np.inf, lax.min, (1, 3), (1, 1), ((0, 0), (2, 1)))(x),
            pooling(0.0, lax.add, (2, 3), (1, 2), ((1, 2), (2, 0)), (2, 3), (1, 2))(finite),
            lax.reduce_window(x[:0], 0.0, lax.add, (2, 1), (1, 1), ((2, 1), (0, 0))),
            jax.jvp(largest, [finite], [finite[::-1]]),
        )

    x = whole(5, 6)
    x[0, 0, 0], x[0, 3, 3], x[1, :2], x[2, 1, 1:3] = np.nan, np.nan, -np.inf, np.inf
    target.check(function, x)
