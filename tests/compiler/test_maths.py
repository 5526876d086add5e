"""Elementary functions against float64, over all of float32's range."""

import jax
import numpy as np
import pytest
from jax import lax
from scipy import special

import jaxnet as jn

TINY = np.finfo(np.float32).tiny
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def numbers(seed):
    random = np.random.default_rng(seed)
    parts = [
        random.integers(0, 2**32, 100_000, np.uint32).view(np.float32),
        *(random.uniform(-size, size, 50_000) for size in (1, 12, 104)),
        np.arange(20_000) * np.pi / 2,
        # Of the largest numbers, those nearest to a zero of sin and of cos.
        np.ldexp([12438944, 16655493], 104),
        1 + np.arange(-5000, 5000) * 2.0**-24,
        [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 88.72283, -87.33654],
    ]
    x = np.concatenate(parts, dtype=np.float32)
    return np.where(abs(x) < TINY, x * 0, x)


def assert_within_4_ulp(actual, exact):
    rounded = exact.astype(np.float32)
    errors = abs(actual - exact) / np.spacing(abs(rounded))
    flushed = (abs(exact) < 2 * TINY) & (abs(actual) < 2 * TINY)
    right = (errors <= 4) | (actual == rounded) | np.isnan(actual) & np.isnan(exact) | flushed
    assert right.all(), (actual[~right], exact[~right])
    np.testing.assert_array_equal(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize(
    ("ours", "exact"),
    [
        *((getattr(lax, n), getattr(np, n)) for n in ("exp", "expm1", "log", "log1p", "sqrt")),
        *((getattr(lax, n), getattr(np, n)) for n in ("sin", "cos", "tan", "cbrt")),
        *((getattr(lax, n), getattr(np, n)) for n in ("sinh", "cosh", "tanh")),
        (lax.rsqrt, lambda x: 1 / np.sqrt(x)),
        (lax.logistic, special.expit),
        (lax.erf, special.erf),
        (lax.erf_inv, lambda x: np.copysign(special.erfinv(x), x)),
        (lax.erfc, special.erfc),
        (lax.exp2, np.exp2),
    ],
    ids=lambda function: function.__name__,
)
def test_functions_of_one_number(ours, exact):
    x = numbers(0)
    name, program = ours.__name__, jax.jit(ours).lower(x[0]).as_text()
    if name in ("erfc", "exp2") and f"hlo.{name} " not in program:
        pytest.skip(f"this JAX writes {name} as a formula of its own")
    assert_within_4_ulp(np.asarray(jn.fuse(ours)(x)), exact(x.astype(float)))


@pytest.mark.parametrize(
    ("ours", "exact"), [(lax.pow, np.power), (lax.atan2, np.arctan2), (lax.rem, np.fmod)]
)
def test_functions_of_two(ours, exact):
    x, y = numbers(1), numbers(2)
    x, y = np.tile(x, 3), np.concatenate([y, y[::-1], y[::-1].round()])
    assert_within_4_ulp(np.asarray(jn.fuse(ours)(x, y)), exact(x.astype(float), y))


def test_tanh_reaches_one_and_never_passes_it():
    values = np.asarray(jn.fuse(lax.tanh)(np.linspace(5, 12, 100_000)))
    assert values.max() == values[-1] == 1


def test_whole_powers_are_exact():
    bases, powers = np.mgrid[-9:10, 0:8].reshape(2, -1).astype(np.float32)
    np.testing.assert_array_equal(jn.fuse(lax.pow)(bases, powers), bases.astype(float) ** powers)
