"""Factorizations and solves against XLA's, which are LAPACK's."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxnet as jn
from jaxnet.compiler.operations import linalg


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(3, *shape)).astype(np.float32)


def awkward(rows, columns, dtype=np.float32):
    """Plain, huge, tiny, graded, zero, of rank one, with a zero row, and with equal values."""
    plain, size = normal(rows, columns).astype(dtype), np.finfo(dtype).max ** 0.8
    graded, holed = (
        plain[1] * 100.0 ** -np.arange(columns),
        plain[2] * (np.arange(rows) > 0)[:, None],
    )
    scaled = [plain[0] * scale for scale in (1, size, 1 / size, 0)]
    return np.array([*scaled, graded, np.ones_like(holed), holed, -np.eye(rows, columns)], dtype)


def assert_near(actual, expected, scales=1):
    """To a few roundings of each matrix's scale."""
    errors = abs(actual - expected).reshape(len(actual), -1).max(1)
    assert (errors <= 30 * np.finfo(actual.dtype).eps * scales).all(), errors / scales


def assert_orthonormal(columns):
    assert_near(columns.mT @ columns, np.eye(columns.shape[-1]))


def test_solving(target):
    def function(a, b):
        factor = jnp.linalg.cholesky(a @ a.T + jnp.eye(4))
        return (
            jnp.linalg.solve(a, b),
            jnp.linalg.qr(a),
            jax.scipy.linalg.cho_solve((factor, True), b),
        )

    target.check(function, normal(4, 4), normal(4, 2, seed=1), tolerance=1e-4)


@pytest.mark.slow
def test_every_kind_of_triangular_solve(target):
    def function(a, b):
        names = "left_side", "lower", "transpose_a", "unit_diagonal"
        return [
            lax.linalg.triangular_solve(
                a, b if flags[0] else b.T, **dict(zip(names, flags, strict=True))
            )
            for flags in itertools.product([False, True], repeat=4)
        ]

    target.check(function, normal(3, 3) + 3 * np.eye(3), normal(3, 2), tolerance=1e-5)


@pytest.mark.slow
def test_wide_tall_and_batched_matrices(target):
    def function(a):
        packed, taus = jnp.linalg.qr(a[0, 0], mode="raw")
        return (
            [(lax.linalg.lu(each), lax.linalg.qr(each)) for each in (a, a[0, 0].T)],
            lax.linalg.ormqr(packed.T, taus, a[1, 0], transpose=True),
            lax.linalg.ormqr(packed.T, taus, a[1, 0].T, left=False, transpose=True),
        )

    target.check(function, normal(2, 1, 5, 3), tolerance=1e-5)


@pytest.mark.slow
def test_singular_matrices_and_nan(target):
    def function(a):
        is_solved = jnp.isfinite(jnp.linalg.solve(a, jnp.ones(3))).all()
        has_factor = jnp.isfinite(jnp.linalg.cholesky(a)).all()
        is_known = [jnp.isfinite(each).all() for each in (*jnp.linalg.eigh(a), *jnp.linalg.svd(a))]
        a = jnp.nan_to_num(a)
        return (
            is_solved,
            has_factor,
            all_of(is_known),
            lax.linalg.lu(a),
            jnp.linalg.slogdet(a),
            jnp.linalg.cholesky(a),
        )

    def all_of(tests):
        return jnp.array(tests).all()

    diagonals = [0, 0, 0], [1, 0, 2], [1, -1, 1], [1, np.nan, 1], [4, 1, 9]
    others = np.ones((3, 3)), [[1, 2, 4], [2, 4, 8], [-2, 0, 1]], np.eye(3)[::-1]
    target.check(function, np.float32([*map(np.diag, diagonals), *others]), tolerance=1e-6)


@pytest.mark.slow
def test_qr_of_awkward_matrices(target):
    a = awkward(5, 3)
    (q, r), scales = target(jnp.linalg.qr, a), abs(a).max((1, 2))
    assert_orthonormal(q)
    assert_near(q @ r, a, scales)
    assert_near(r[:4], np.asarray(jnp.linalg.qr(a[:4]).R), scales[:4])


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_eigh(target, dtype):
    halves = awkward(6, 6, dtype)
    a = np.triu(halves) + np.triu(halves, 1).mT
    with jax.enable_x64(dtype == "float64"):
        values, vectors = target(lambda a: jnp.linalg.eigh(a, "U", False), halves)
        expected = np.asarray(jnp.linalg.eigvalsh(a))
    scales = abs(expected).max(1)
    assert_near(values, expected, scales)
    assert_near(a @ vectors, vectors * values[:, None], scales)
    assert_orthonormal(vectors)
    assert (vectors.max(1) >= -vectors.min(1)).all()


@pytest.mark.parametrize(
    ("shape", "is_full", "dtype"), [((6, 4), True, "float32"), ((3, 5), False, "float64")]
)
@pytest.mark.slow
def test_svd(target, shape, is_full, dtype):
    a = awkward(*shape, dtype)
    with jax.enable_x64(dtype == "float64"):
        u, s, vt = target(lambda a: jnp.linalg.svd(a, is_full), a)
        expected = jax.device_get(jnp.linalg.svd(a, is_full))
    assert (u.shape, vt.shape) == (expected.U.shape, expected.Vh.shape)
    assert_near(s, expected.S, expected.S[:, 0])
    assert_near(u[..., : min(shape)] * s[:, None] @ vt[:, : min(shape)], a, expected.S[:, 0])
    assert_orthonormal(u)
    assert_orthonormal(vt.mT)


@pytest.mark.slow
def test_empty_axes(target):
    def function(x):
        square, tall, none = x[:0, :0], x[:, :0], jnp.zeros((0, 2, 2))
        return (
            [(lax.linalg.lu(a), lax.linalg.qr(a), lax.linalg.svd(a)) for a in (tall, tall.T, none)],
            [(jnp.linalg.cholesky(a), jnp.linalg.eigh(a)) for a in (square, abs(x[:1, :1]), none)],
            jnp.linalg.solve(square, tall.T),
            jnp.linalg.solve(x, tall),
        )

    target.check(function, normal(2, 2), tolerance=1e-6)


@pytest.mark.slow
def test_gradients():
    def loss(a):
        spread = a @ a.T + jnp.eye(3)
        values, vectors = jnp.linalg.eigh(spread)
        parts = jnp.linalg.cholesky(spread), jnp.linalg.qr(a).Q, jnp.linalg.pinv(a), vectors**2
        return jnp.linalg.slogdet(spread)[1] + values[0] + sum(jnp.sin(p).sum() for p in parts)

    a = normal(3, 5)
    np.testing.assert_allclose(jn.fuse(jax.grad(loss))(a), jax.vmap(jax.grad(loss))(a), atol=1e-4)


@pytest.mark.slow
def test_a_matrix_is_factored_alike_beside_any_neighbours():
    a, many = awkward(6, 6), jn.fuse(jnp.linalg.svd)
    together = jax.device_get(many(a))
    for run in range(len(a)):
        np.testing.assert_equal(
            [*jax.device_get(many(a[run, None]))], [x[run, None] for x in together]
        )


@pytest.mark.slow
def test_jacobis_method_converges_on_sparse_and_badly_scaled_matrices():
    random, shape = np.random.default_rng(0), (2000, 5, 5)
    rows, columns = 10 ** random.uniform(-15, 15, (2, 2000, 5, 1))
    scaled = random.normal(size=shape) * rows * columns.mT
    a = np.concatenate([scaled, random.random(shape) < 0.25], dtype=np.float32)
    values, singular = jn.fuse(lambda a: (jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(a)))(a)
    expected = np.linalg.svdvals(a.astype(float))
    assert_near(np.asarray(singular), expected, expected[:, 0])
    assert_near(
        np.asarray(values), np.linalg.eigvalsh((a + a.mT).astype(float) / 2), expected[:, 0]
    )


@pytest.mark.slow
def test_what_has_not_converged_is_nan(monkeypatch):
    monkeypatch.setattr(linalg, "_MAX_SWEEPS", 2)
    values = jn.fuse(jnp.linalg.eigvalsh)(np.array([normal(6, 6)[0], np.eye(6)]))
    np.testing.assert_array_equal(values, [[np.nan] * 6, [1] * 6])
