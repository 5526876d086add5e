"""Each operation against XLA, on every pair of awkward numbers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.random import threefry2x32_p

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
COMPARISONS = (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge)


def awkward(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "float" in dtype:
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 0.49999997, 200, 2**23 + 1, 2**31, 2**32, 3e38, np.inf]
        return np.array([*sizes, *np.negative(sizes, dtype=float), np.nan], dtype)
    info = np.iinfo(dtype)
    near = [end + step for end in (0, info.bits, info.min, info.max) for step in range(-2, 3)]
    return np.array(sorted({n for n in near if info.min <= n <= info.max}), dtype)


def pairs(dtype):
    return np.array(list(itertools.product(awkward(dtype), repeat=2)), dtype).T


def applying(unary, binary):
    def function(a, b):
        return {f.__name__: f(a) for f in unary} | {f.__name__: f(a, b) for f in binary}

    return function


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(target, dtype):
    unary = (lax.neg, lax.sign, jnp.abs, lax.bitwise_not, lax.population_count, lax.clz)
    binary = (
        *(lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, jnp.floor_divide, jnp.mod),
        *(lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, *COMPARISONS),
        *(lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic),
    )
    with jax.enable_x64("64" in dtype):
        target.check(applying(unary, binary), *pairs(dtype))


def test_dividing_by_a_shared_or_constant_zero(target):
    def function(a, zero, minus_one):
        return [f(a, b) for f in (lax.div, lax.rem) for b in (zero, minus_one, 0, -1)]

    target.check(function, awkward("int32"), 0, -1, in_axes=(0, None, None))


def test_booleans(target):
    binary = (jnp.logical_and, jnp.logical_or, jnp.logical_xor, jnp.add, jnp.multiply)
    target.check(
        applying([jnp.logical_not], (*binary, lax.max, lax.min, *COMPARISONS)), *pairs("bool")
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact_operations_on_floats(target, dtype):
    def function(a, b):
        unary = (lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, jnp.rint, lax.sqrt)
        binary = (lax.add, lax.sub, lax.mul, lax.div, lax.max, lax.min, jnp.nextafter, jnp.copysign)
        results = applying((*unary, lax.is_finite, lax.square), (*binary, *COMPARISONS))(a, b)
        signs = [jnp.signbit(f(a)) | jnp.isnan(f(a)) for f in unary]
        return results, signs, lax.clamp(-abs(b), a, abs(b)), lax.select(a < b, a, b)

    with jax.enable_x64(dtype == "float64"):
        target.check(function, *pairs(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elementary_functions_at_awkward_numbers(target, dtype):
    unary = (
        *(lax.exp, lax.expm1, lax.log, lax.log1p, lax.tanh, lax.logistic, lax.rsqrt, lax.cbrt),
        *(lax.sin, lax.cos, lax.tan, lax.sinh, lax.cosh, lax.erf, lax.erfc, lax.erf_inv),
        *(jnp.exp2, jnp.log2, lax.asin, lax.atan, lax.atanh),
    )
    function = applying(unary, (lax.pow, lax.atan2, lax.rem))
    with jax.enable_x64(dtype == "float64"):
        target.check(function, *pairs(dtype), tolerance=1e-6 if dtype == "float32" else 1e-13)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_the_gamma_functions(target, dtype):
    x = np.append(awkward(dtype), np.linspace(-5.9, 30, 50, dtype=dtype))
    with jax.enable_x64(dtype == "float64"):
        function = applying((lax.lgamma, lax.digamma), ())
        target.check(function, x, x, tolerance=1e-5 if dtype == "float32" else 1e-13)


@pytest.mark.parametrize("dtype", ["bool", "float32", "float64", *INTEGERS])
def test_conversions(target, x64, dtype):
    def function(a):
        others = ("bool", "float32", "float64", *INTEGERS)
        same_size = [each for each in others[1:] if np.dtype(each).itemsize == a.dtype.itemsize]
        bits = [] if dtype == "bool" else [lax.bitcast_convert_type(a, each) for each in same_size]
        return {each: a.astype(each) for each in others}, bits

    target.check(function, awkward(dtype))


def test_a_product_is_fused_into_a_sum_on_either_side(target):
    x = np.random.default_rng(0).integers(-9, 9, (4, 20)).astype(np.float32)
    target.check(lambda a, b, c, d: (a * b + c, d + a * c, a * d - b, a - b * c, b * d - c * d), *x)


def test_a_product_with_two_uses_is_rounded_alike_in_both(target):
    def function(a, b):
        z = a * b
        return z + -z.max()

    a, b = np.random.default_rng(0).normal(size=(2, 20, 3)).astype(np.float32)
    assert (target(function, a, b).max(axis=1) == 0).all()


def test_equal_products_cancel(target):
    def function(x):
        return jnp.cross(x, x), x[0] * x[1] - x[1] * x[0], jnp.mean(x[:1] ** 2) - x[:1].mean() ** 2

    x = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    assert not any(each.any() for each in target(function, x))


def test_subnormal_numbers_are_flushed_in_the_kernel_alone(target):
    tiny = np.full(3, 2e-38, np.float32)
    assert not target(lambda a: a * 0.01, tiny).any()
    assert (tiny * np.float32(0.01)).all()


def test_jax_nn_and_its_gradients(target):
    names = (
        "celu elu gelu glu hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid log_softmax "
        "logsumexp mish relu relu6 selu sigmoid silu soft_sign softmax softplus sparse_plus "
        "squareplus standardize"
    )
    functions = {name: getattr(jax.nn, name) for name in names.split()}
    functions["exact gelu"] = lambda x: jax.nn.gelu(x, approximate=False)
    functions["checkpoint"] = jax.checkpoint(lambda x: jnp.sin(x) * x)

    def function(x):
        return {
            name: (f(x), jax.grad(lambda x, f=f: (f(x) ** 2).sum())(x))
            for name, f in functions.items()
        }

    target.check(function, np.linspace(-4, 4, 20 * 2).reshape(2, 20).T, tolerance=2e-5)


@pytest.mark.parametrize("partitionable", [True, False])
def test_random_draws(target, partitionable):
    def function(key):
        key, other = jax.random.split(jax.random.fold_in(key, 7))
        return (
            jax.random.uniform(key, (3, 2), minval=-1),
            jax.random.normal(other, (5,)),
            jax.random.truncated_normal(key, -2, 2, (3,)),
            jax.random.bernoulli(key, 0.3, (4,)),
            jax.random.randint(other, (3,), 0, 10),
            jax.random.categorical(key, jnp.arange(3.0)),
        )

    with jax.threefry_partitionable(partitionable):
        target.check(function, jax.random.split(jax.random.key(0), 19), tolerance=1e-5)


@pytest.mark.slow
def test_draws_that_need_the_gamma_functions(target):
    def function(key, rate):
        draw, slope = jax.value_and_grad(jax.random.gamma, 1)(key, rate)
        return (
            draw,
            slope,
            jax.random.poisson(key, rate),
            jax.random.binomial(key, 90, 1 / (1 + rate)),
        )

    keys = jax.random.split(jax.random.key(0), 19)
    target.check(function, keys, np.geomspace(0.3, 40, 19), tolerance=1e-4)


def test_both_halves_of_a_hash_outlive_its_operands(target):
    def function(bits):
        keys, counts = bits[:2, :1], jnp.cumsum(bits, axis=1)
        first, second = threefry2x32_p.bind(keys[0], keys[1], counts[0] * 3, counts[1] * 5)
        return (
            first @ jnp.stack([first, first], 1),
            second,
            jax.random.bits(jax.random.key(0), (0,)),
        )

    target.check(
        function, np.random.default_rng(0).integers(2**32, size=(19, 2, 8), dtype=np.uint32)
    )
