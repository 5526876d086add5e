"""Checking users' hand-written derivatives against autodiff, before training starts."""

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
# Relative to a point's largest slope. It allows for float32, and for rounded constants.
_TOLERANCE = 2e-3
# Relative to the largest slope at any point: where a function is flat, its slope is rounding error.
_FLOOR = 1e-5


def check_activation(activation: Activation, units: int) -> None:
    if activation.derivative is None or not activation.check or activation.is_built_in:
        return
    # A random cotangent exposes an activation that isn't elementwise.
    cotangent = np.random.default_rng(1).uniform(0.5, 1.5, (_POINTS, units))
    _compare(
        f"the derivative of the activation {activation.name!r}",
        activation.pull_back,
        lambda z, cotangent: jnp.sum(cotangent * activation.fn(z)),
        cotangent,
        divisor=cotangent,
    )


def check_loss(loss: Loss, y: Float[np.ndarray, "rows outputs"]) -> None:
    if loss.gradient is not None and loss.check and loss not in LOSSES.values():
        targets = y[np.random.default_rng(1).integers(len(y), size=_POINTS)]
        what = f"the gradient of the loss {loss.name!r}"
        _compare(what, loss.gradient, lambda z, y: jnp.sum(loss.value(z, y)), targets)


def _compare(
    what: str,
    gradient: Callable[..., Any],
    value: Callable[..., Any],
    extra: Float[np.ndarray, "points units"],
    divisor: Float[np.ndarray, "points units"] | float = 1.0,
) -> None:
    """Check `gradient(z, extra)` against `jax.grad(value)`, at random z so as to miss kinks."""
    scales = np.geomspace(0.1, 5, _POINTS)[:, None]
    z = scales * np.random.default_rng(0).normal(size=extra.shape)
    with jax.ensure_compile_time_eval(), jax.numpy_rank_promotion("allow"):
        points = jnp.asarray(z, jnp.float32), jnp.asarray(extra, jnp.float32)
        manual = jax.vmap(gradient)(*points)
        jax.eval_shape(jax.vmap(value), *points)
        try:
            auto = jax.vmap(jax.grad(value))(*points)
        except (ValueError, NotImplementedError):
            return  # Autodiff can't differentiate it, as with a callback or a while loop.
    if is_traced(manual) or is_traced(auto):
        return
    if manual.shape != auto.shape:
        raise ValueError(f"{what} must have the shape of z: (outputs,)")
    manual, auto = np.asarray(manual, float) / divisor, np.asarray(auto, float) / divisor
    sizes = np.where(np.isfinite(auto), abs(auto), 0)
    allowed = _TOLERANCE * sizes.max(axis=1, keepdims=True) + _FLOOR * min(sizes.max(), 1)
    with np.errstate(invalid="ignore"):
        wrong = np.isfinite(auto) & ~(abs(manual - auto) <= allowed)
    if wrong.any():
        worst = np.unravel_index(
            np.where(wrong, np.nan_to_num(abs(manual - auto)) + 1, 0).argmax(), z.shape
        )
        raise ValueError(
            f"{what} is wrong: at z = {z[worst]:.3g} it gives {manual[worst]:.4g}, and autodiff "
            f"gives {auto[worst]:.4g}. Correct it, or leave it out to have autodiff's; if it is a "
            "deliberate surrogate, pass check=False"
        )
