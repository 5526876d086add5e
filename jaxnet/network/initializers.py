"""Starting weights."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray, Real

from jaxnet.checks import check_name, float_type, whole_number
from jaxnet.network.activations import Activation, get_activation, get_hidden_activation
from jaxnet.network.mlp import MLP, Layer, check_output

Initializer: TypeAlias = Callable[[PRNGKeyArray, tuple[int, int], Any], Float[Array, "_ _"]]
_Arrays: TypeAlias = list[tuple[Float[Array, "_ _"], Float[Array, " _"]]]

# From a layer's inputs and outputs to the limits of its uniform weights and biases.
INITIALIZERS: dict[str, Callable[[int, int], tuple[float, float]]] = {
    "glorot": lambda inputs, outputs: (math.sqrt(6 / (inputs + outputs)), 0),
    "he": lambda inputs, outputs: (math.sqrt(6 / inputs), 0),
    "lecun": lambda inputs, outputs: (math.sqrt(3 / inputs), 0),
    "uniform": lambda inputs, outputs: (1, 1),
    "zeros": lambda inputs, outputs: (0, 0),
}
_RECTIFIERS = ("relu", "leaky_relu", "gelu", "silu")


def init(
    key: PRNGKeyArray,
    sizes: Sequence[int],
    activation: str | Activation = "tanh",
    output: str | Activation = "linear",
    initializer: str | Initializer | None = None,
    init_scale: float | Float[Array, ""] = 1.0,
    dtype: DTypeLike = "float32",
) -> MLP:
    """A new network with `sizes` = (inputs, *hidden, outputs).

    The default initializer is `he` for the relu family and `glorot` otherwise. A function in the
    style of `jax.nn.initializers` draws the weights, and the biases are zero. `init_scale`
    multiplies whatever was drawn.

    >>> init(jax.random.key(0), (2, 8, 1), activation="tanh", output="sigmoid").sizes
    (2, 8, 1)
    """
    check_key(key)
    sizes = tuple(whole_number("a layer's size", size) for size in sizes)
    if len(sizes) < 2:
        raise ValueError(f"sizes must give at least the inputs and the outputs, not {sizes}")
    hidden, last = get_hidden_activation(activation), get_activation(output)
    check_output(last, sizes[-1])
    if initializer is None:
        initializer = "he" if hidden.name in _RECTIFIERS else "glorot"
    check_initializer(initializer)
    activations = (hidden,) * (len(sizes) - 2) + (last,)
    # A user's function isn't jitted: the cache would keep stale values of variables it reads.
    draw: Callable[..., MLP] = _draw if callable(initializer) else _compiled_draw
    return draw(key, init_scale, sizes, activations, initializer, float_type(dtype))


def check_key(key: PRNGKeyArray) -> None:
    if not hasattr(key, "dtype") or key.dtype.name.startswith(("int", "float")):
        raise TypeError(f"expected a random key, such as jax.random.key(0), not {key!r}")
    if jax.eval_shape(jax.random.key_data, key).ndim > 1:
        raise ValueError("expected one random key, not several: map over them with jax.vmap")


def check_initializer(initializer: str | Initializer) -> None:
    if not callable(initializer):
        check_name("initializer", initializer, INITIALIZERS)


def _draw(
    key: PRNGKeyArray,
    scale: float | Real[Array, ""],
    sizes: tuple[int, ...],
    activations: tuple[Activation, ...],
    initializer: str | Initializer,
    dtype: str,
) -> MLP:
    shapes = list(pairwise(sizes))
    if isinstance(initializer, str):
        arrays = _draw_uniform(key, shapes, initializer)
    else:
        arrays = _draw_with(key, shapes, initializer, dtype)
    net = MLP([Layer(*pair, each) for pair, each in zip(arrays, activations, strict=True)])
    scaled: MLP = jax.tree.map(lambda array: array.astype(dtype) * jnp.asarray(scale, dtype), net)
    return scaled


_compiled_draw = jax.jit(_draw, static_argnums=(2, 3, 4, 5))


def _draw_uniform(key: PRNGKeyArray, shapes: list[tuple[int, int]], name: str) -> _Arrays:
    # One draw for all layers compiles faster. It is float32 so that both dtypes start alike.
    *cuts, total = accumulate((inputs + 1) * outputs for inputs, outputs in shapes)
    draws = jnp.split(jax.random.uniform(key, (total,), jnp.float32, -1, 1), cuts)
    arrays = []
    for (inputs, outputs), draw in zip(shapes, draws, strict=True):
        weight_limit, bias_limit = INITIALIZERS[name](inputs, outputs)
        block = draw.reshape(inputs + 1, outputs)
        bias = bias_limit * block[-1] if bias_limit else jnp.zeros_like(block[-1])
        arrays.append((weight_limit * block[:-1], bias))
    return arrays


def _draw_with(
    key: PRNGKeyArray, shapes: list[tuple[int, int]], initializer: Initializer, dtype: str
) -> _Arrays:
    arrays = []
    for layer_key, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True):
        weights = initializer(layer_key, shape, jnp.dtype(dtype))
        if weights.shape != shape:
            raise ValueError(f"the initializer gave shape {weights.shape} when asked for {shape}")
        arrays.append((weights, jnp.zeros(shape[1], dtype)))
    return arrays
