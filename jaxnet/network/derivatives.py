"""Holding the derivatives that users write against autodiff, before anything learns from them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxnet.checks import is_traced
from jaxnet.network.activations import Activation
from jaxnet.network.losses import LOSSES, Loss

_POINTS = 64
# Of a point's largest slope. This allows for float32, and for constants written to a few digits.
_TOLERANCE = 2e-3
# Of the largest slope anywhere: where a function is flat, its slope is all rounding.
_FLOOR = 1e-5


def check_activation(activation: Activation, units: int) -> None:
    if activation.derivative is None or not activation.check or activation.is_built_in:
        return
    # Uneven weights on the outputs show a function whose units depend on each other.
    weights = np.random.default_rng(1).uniform(0.5, 1.5, (_POINTS, units))
    _compare(
        f"the derivative of the activation {activation.name!r}",
        activation.pull_back,
        lambda z, weights: jnp.sum(weights * activation.fn(z)),
        weights,
        shown_over=weights,
    )


def check_loss(loss: Loss, y: Float[np.ndarray, "rows outputs"]) -> None:
    if loss.gradient is not None and loss.check and loss not in LOSSES.values():
        targets = y[np.random.default_rng(1).integers(len(y), size=_POINTS)]
        what = f"the gradient of the loss {loss.name!r}"
        _compare(what, loss.gradient, lambda z, y: jnp.sum(loss.value(z, y)), targets)


def _compare(
    what: str,
    given: Callable[..., Any],
    value: Callable[..., Any],
    others: Float[np.ndarray, "points units"],
    shown_over: Float[np.ndarray, "points units"] | float = 1.0,
) -> None:
    """`given` and `value` take z and a row of `others`. Random points miss every kink."""
    scales = np.geomspace(0.1, 5, _POINTS)[:, None]
    z = scales * np.random.default_rng(0).normal(size=others.shape)
    with jax.ensure_compile_time_eval(), jax.numpy_rank_promotion("allow"):
        points = jnp.asarray(z, jnp.float32), jnp.asarray(others, jnp.float32)
        theirs = jax.vmap(given)(*points)
        jax.eval_shape(jax.vmap(value), *points)
        try:
            true = jax.vmap(jax.grad(value))(*points)
        except (ValueError, NotImplementedError):
            return  # Autodiff has no opinion, as of a callback or an open-ended loop.
    if is_traced(theirs) or is_traced(true):
        return
    if theirs.shape != true.shape:
        raise ValueError(f"{what} must have the shape of z: (outputs,)")
    theirs, true = np.asarray(theirs, float) / shown_over, np.asarray(true, float) / shown_over
    sizes = np.where(np.isfinite(true), abs(true), 0)
    allowed = _TOLERANCE * sizes.max(axis=1, keepdims=True) + _FLOOR * min(sizes.max(), 1)
    with np.errstate(invalid="ignore"):
        wrong = np.isfinite(true) & ~(abs(theirs - true) <= allowed)
    if wrong.any():
        worst = np.unravel_index(
            np.where(wrong, np.nan_to_num(abs(theirs - true)) + 1, 0).argmax(), z.shape
        )
        raise ValueError(
            f"{what} is wrong: at z = {z[worst]:.3g} it gives {theirs[worst]:.4g}, and autodiff "
            f"gives {true[worst]:.4g}. Correct it, or leave it out to have autodiff's; if it is a "
            "deliberate surrogate, pass check=False"
        )
