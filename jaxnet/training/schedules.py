"""Learning-rate schedules, which are functions of progress from 0 to 1."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jaxnet.checks import is_traced
from jaxnet.experiment.knobs import Knobs

Schedule: TypeAlias = Callable[..., Any]

_WARMUP_COSINE = optax.warmup_cosine_decay_schedule(0.0, 1.0, warmup_steps=5, decay_steps=100)
# From progress in [0, 1] to a factor on the learning rate.
SCHEDULES: dict[str, Schedule] = {
    "constant": lambda progress: 1.0,
    "linear": optax.linear_schedule(1.0, 0.0, 1),
    "cosine": optax.cosine_decay_schedule(1.0, 1),
    "warmup_cosine": lambda progress: _WARMUP_COSINE(100 * progress),
}

_WITHIN, _BEYOND = np.linspace(0, 1, 33), 2.0 ** np.arange(1, 25)
_SHORT_STEPS, _LARGEST_FACTOR = 64, 100


def factor_at(progress: Float[Array, ""], schedule: str | Schedule, knobs: Knobs) -> Any:
    function = knobs.give("the schedule", schedule) if callable(schedule) else SCHEDULES[schedule]
    return function(progress)


def check_schedule(schedule: Schedule, knobs: Knobs) -> None:
    """Refuse a schedule that expects a step count, as most of optax's do.

    Such a schedule barely changes between 0 and 1, and gives sensible factors beyond 1. A schedule
    of progress has finished by 1, and beyond that is constant, periodic or out of range.
    """
    with jax.ensure_compile_time_eval():
        factors = _factors(schedule, knobs)
    if is_traced(factors):
        return
    factors = np.asarray(factors, float)
    if not ((factors >= 0) & (factors <= _LARGEST_FACTOR)).all():
        return
    within, beyond = factors[: len(_WITHIN)], factors[len(_WITHIN) :]
    # A schedule that lasts only a few steps changes more in its first step.
    is_short = np.ptp(beyond[_BEYOND >= _SHORT_STEPS]) == 0
    if np.ptp(within) < (0.25 if is_short else 0.06) * np.ptp(factors):
        raise ValueError(
            "a schedule gets progress from 0 to 1, and this one counts steps: give it a length of "
            "1, as in optax.cosine_decay_schedule(1.0, decay_steps=1), or write "
            "lambda progress: schedule(progress * steps). If it is meant to change so little, "
            "end it at 1 with jnp.minimum(progress, 1)"
        )


@functools.partial(jax.jit, static_argnums=0)
def _factors(schedule: Schedule, knobs: Knobs) -> Float[Array, " points"]:
    progress = jnp.asarray(np.concatenate([_WITHIN, _BEYOND]))
    return jnp.asarray(jax.vmap(knobs.give("the schedule", schedule))(progress))
