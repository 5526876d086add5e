import jax.numpy as jnp
import optax
import pytest

from jaxnet.experiment.knobs import Knobs
from jaxnet.training.schedules import SCHEDULES, check_schedule

CYCLE = {"init_value": 0.1, "peak_value": 1, "warmup_steps": 50, "decay_steps": 500}


@pytest.mark.parametrize(
    "schedule",
    [
        optax.warmup_cosine_decay_schedule(0, 1, 200, 2000),
        optax.sgdr_schedule([CYCLE] * 4),
        optax.linear_schedule(1, 0, 20),
        optax.linear_schedule(1, 0, 5),
        optax.exponential_decay(1, 100, 0.5),
        optax.piecewise_constant_schedule(1, {1000: 0.1}),
        lambda step: 0.999**step,
        lambda step: jnp.minimum(step / 100, 1),
    ],
)
def test_one_that_counts_steps_is_refused(schedule):
    with pytest.raises(ValueError, match="counts steps"):
        check_schedule(schedule, Knobs({}))


@pytest.mark.parametrize(
    "schedule",
    [
        *SCHEDULES.values(),
        optax.constant_schedule(0.5),
        optax.exponential_decay(1, 1, 0.8),
        optax.piecewise_constant_schedule(1, {0.5: 0.1}),
        lambda progress: optax.sgdr_schedule([CYCLE] * 4)(2000 * progress),
        lambda progress: 1 - 0.01 * progress,
        lambda progress: 0.5 + progress,
        lambda progress: 1 / (1 + progress),
        lambda progress: 1 + jnp.cos(jnp.pi * progress),
        lambda progress: 0.99 ** jnp.minimum(progress, 1),
    ],
)
def test_one_of_progress_is_accepted(schedule):
    assert check_schedule(schedule, Knobs({})) is None
