"""Elementary functions against a wider type, over all of a float's range."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

import jaxnet as jn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_long_doubles = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="NumPy has no type wider than float64 here"
)
OF_TWO = [(lax.pow, np.power), (lax.atan2, np.arctan2), (lax.rem, np.fmod)]


def numbers(seed, dtype=np.float32):
    random, kind = np.random.default_rng(seed), np.finfo(dtype)
    ends = np.log([kind.max, kind.tiny])
    parts = [
        random.integers(0, 2**kind.bits, 100_000, f"uint{kind.bits}").view(dtype),
        *(random.uniform(-size, size, 50_000) for size in (1, 12, 1.2 * ends[0])),
        np.arange(20_000) * np.pi / 2,
        # Large numbers that lie nearest to a zero of sin and of cos.
        np.ldexp([12438944, 16655493, 6381956970095103], [104, 104, 797]),
        1 + np.arange(-5000, 5000) * float(kind.epsneg),
        [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, *ends, *np.nextafter(ends, 0)],
    ]
    x = np.concatenate(parts, dtype=dtype)
    return np.where(abs(x) < kind.tiny, x * 0, x)


def assert_within_4_ulp(actual, exact):
    rounded, tiny = exact.astype(actual.dtype), np.finfo(actual.dtype).tiny
    errors = abs(actual - exact) / np.spacing(abs(rounded))
    flushed = (abs(exact) < 2 * tiny) & (abs(actual) < 2 * tiny)
    right = (errors <= 4) | (actual == rounded) | np.isnan(actual) & np.isnan(exact) | flushed
    assert right.all(), (actual[~right], exact[~right])
    np.testing.assert_array_equal(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]))


def skip_if_a_formula(function, x):
    name, program = function.__name__, jax.jit(function).lower(x[0]).as_text()
    if name in ("erfc", "exp2", "log2") and f"hlo.{name} " not in program:
        pytest.skip(f"this JAX writes {name} as a formula of its own")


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
    skip_if_a_formula(ours, x)
    assert_within_4_ulp(np.asarray(jn.fuse(ours)(x)), exact(x.astype(float)))


@pytest.mark.parametrize(("ours", "exact"), OF_TWO)
def test_functions_of_two(ours, exact):
    x, y = numbers(1), numbers(2)
    x, y = np.tile(x, 3), np.concatenate([y, y[::-1], y[::-1].round()])
    assert_within_4_ulp(np.asarray(jn.fuse(ours)(x, y)), exact(x.astype(float), y))


def test_tanh_reaches_one_and_never_passes_it():
    values = np.asarray(jn.fuse(lax.tanh)(np.linspace(5, 12, 100_000)))
    assert values.max() == values[-1] == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_are_exact(x64, dtype):
    bases, powers = np.mgrid[-9:10, 0 : np.finfo(dtype).precision + 2].reshape(2, -1)
    actual = jn.fuse(lax.pow)(bases.astype(dtype), powers.astype(dtype))
    np.testing.assert_array_equal(actual, bases**powers)


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log1p",
        "cbrt",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
    ],
)
@needs_long_doubles
@pytest.mark.slow
def test_functions_of_one_float64(x64, name):
    x, ours = numbers(0, np.float64), getattr(jnp, name)
    skip_if_a_formula(ours, x)
    assert_within_4_ulp(np.asarray(jn.fuse(ours)(x)), getattr(np, name)(x.astype(np.longdouble)))


@pytest.mark.parametrize(("ours", "exact"), OF_TWO)
@needs_long_doubles
@pytest.mark.slow
def test_functions_of_two_float64s(x64, ours, exact):
    x, y = numbers(1, np.float64), numbers(2, np.float64)[::-1]
    # A power near the largest float magnifies its logarithm's error most.
    x, y = np.tile(x, 3), np.concatenate([y, y.round(), 700 / np.log(abs(x))])
    assert_within_4_ulp(np.asarray(jn.fuse(ours)(x, y)), exact(x.astype(np.longdouble), y))


@pytest.mark.parametrize(("name", "exact"), [("lgamma", special.gammaln), ("digamma", special.psi)])
def test_the_gamma_functions_of_a_newer_jax(x64, name, exact):
    """A newer JAX lowers to these custom calls. Making them directly tests them on any JAX."""

    def ours(x):
        return jax.ffi.ffi_call(f"cpu_{name}_ffi", jax.typeof(x))(x)

    x = numbers(0, np.float64)[::7]
    x = np.append(x[abs(x) < 1e300], [0, -0.0, 1, 2, -1, -2.5, np.inf, np.nan])
    np.testing.assert_allclose(jn.fuse(ours)(x), exact(x), 1e-12, 1e-12)
