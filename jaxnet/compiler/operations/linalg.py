"""The factorizations and solves that JAX leaves to LAPACK, as textbook routines in plain JAX.

Each stands in for the primitive of its name while a program is lowered, and is then compiled like
the rest. They follow Golub and Van Loan's Matrix Computations, and keep LAPACK's conventions.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

Matrix: TypeAlias = Float[Array, "m n"]
Square: TypeAlias = Float[Array, "n n"]
Vector: TypeAlias = Float[Array, " k"]
Position: TypeAlias = Int[Array, ""]
State = TypeVar("State")

# Jacobi's method takes about ten sweeps. Past this limit the result is NaN, as LAPACK's would be.
_MAX_SWEEPS = 60


def cholesky(a: Square) -> tuple[Square]:
    """Reads the lower triangle. The result is all NaN unless the matrix is positive definite."""
    rows = jnp.arange(len(a))

    def column(j: Position, low: Square) -> Square:
        rest = a[:, j] - low @ low[j]
        root = jnp.sqrt(rest[j])
        return _put(low, j, jnp.where(rows > j, rest / root, jnp.where(rows == j, root, 0)), 1)

    low = _repeat(len(a), column, jnp.zeros_like(a))
    return (jnp.where((jnp.diagonal(low) > 0).all(), low, jnp.nan),)


def triangular_solve(
    a: Square,
    b: Float[Array, "_ _"],
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> tuple[Float[Array, "_ _"]]:
    """By substitution, a row at a time. x a = b is solved as aᵀ xᵀ = bᵀ."""
    if transpose_a == left_side:
        a, lower = a.T, not lower
    b, columns = b if left_side else b.T, jnp.arange(len(a))

    def row(k: Position, x: Matrix) -> Matrix:
        i = k if lower else len(a) - 1 - k
        rest = b[i] - jnp.where(columns < i if lower else columns > i, a[i], 0) @ x
        return _put(x, i, rest if unit_diagonal else rest / a[i, i])

    x = _repeat(len(a), row, jnp.zeros_like(b))
    return (x if left_side else x.T,)


def lu(a: Matrix) -> tuple[Matrix, Int[Array, " k"], Int[Array, " m"]]:
    """Gaussian elimination with partial pivoting: both factors, the swaps, and the rows' order."""
    rows, columns = (jnp.arange(length, dtype=jnp.int32) for length in a.shape)

    def eliminate(j: Position, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        a, pivots, order = state
        pivot = lax.argmax(jnp.where(rows >= j, abs(a[:, j]), -1), 0, jnp.int32)
        a, order = _swapped(a, j, pivot), _swapped(order, j, pivot)
        # A column of zeros has nothing to eliminate.
        factors = a[:, j, None] / jnp.where(a[j, j] == 0, 1, a[j, j])
        reduced = jnp.where(columns == j, factors, a - factors * a[j])
        is_below = (rows[:, None] > j) & (columns >= j)
        return jnp.where(is_below, reduced, a), _put(pivots, j, pivot), order

    return _repeat(min(a.shape), eliminate, (a, rows[: min(a.shape)], rows))


def geqrf(a: Matrix) -> tuple[Matrix, Vector]:
    """Householder's QR. Q is a product of reflections I - τ v vᵀ, and each v is kept below R."""
    rows, columns = map(jnp.arange, a.shape)

    def reflect(j: Position, state: tuple[Matrix, Vector]) -> tuple[Matrix, Vector]:
        a, taus = state
        top, rest = a[j, j], jnp.where(rows >= j, a[:, j], 0)
        is_done = ((rows == j) | (rest == 0)).all()
        new_top = jnp.where(is_done, top, -jnp.copysign(_norm(rest), top))
        tau = jnp.where(is_done, 0, (new_top - top) / new_top)
        v = jnp.where(rows == j, 1, rest / jnp.where(is_done, 1, top - new_top))
        column = jnp.where(rows > j, v, new_top)[:, None]
        reflected = jnp.where(columns == j, column, _reflected(a, v, tau))
        return jnp.where((rows[:, None] >= j) & (columns >= j), reflected, a), _put(taus, j, tau)

    return _repeat(min(a.shape), reflect, (a, jnp.zeros(min(a.shape), a.dtype)))


def ormqr(
    a: Matrix, taus: Vector, c: Float[Array, "_ _"], *, left: bool, transpose: bool
) -> tuple[Float[Array, "_ _"]]:
    """The product of c and the Q that `geqrf` describes."""
    rows = jnp.arange(len(a))

    def reflect(k: Position, c: Matrix) -> Matrix:
        j = k if transpose == left else len(taus) - 1 - k
        return _reflected(c, jnp.where(rows > j, a[:, j], rows == j), taus[j])

    product = _repeat(len(taus), reflect, c if left else c.T)
    return (product if left else product.T,)


def householder_product(a: Matrix, taus: Vector) -> tuple[Matrix]:
    return ormqr(a, taus, jnp.eye(len(a), a.shape[1], dtype=a.dtype), left=True, transpose=False)


def eigh(
    a: Square, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Any, algorithm: Any
) -> tuple[Square, Vector]:
    """The eigenvectors, each with its largest element positive, and the ascending eigenvalues."""
    if subset_by_index not in (None, (0, len(a))):
        raise NotImplementedError
    a = jnp.where(jnp.tri(len(a), dtype=bool) == lower, a, a.T)
    scale = _scale(a)
    diagonal, vectors, converged = _jacobi(a / scale, is_symmetric=True)
    values, order = lax.sort_key_val(jnp.diagonal(diagonal) * scale, jnp.arange(len(a)))
    vectors = (vectors * _signs(vectors))[order].T
    return jnp.where(converged, vectors, jnp.nan), jnp.where(converged, values, jnp.nan)


def svd(
    a: Matrix, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any, algorithm: Any
) -> list[Float[Array, "..."]]:
    """The descending singular values, U and Vᵀ. The shorter vectors are signed as in `eigh`."""
    if subset_by_index not in (None, (0, min(a.shape))):
        raise NotImplementedError
    is_tall, scale = a.shape[0] >= a.shape[1], _scale(a)
    long, short, converged = _jacobi((a.T if is_tall else a) / scale, is_symmetric=False)
    negated, order = lax.sort_key_val(-jax.vmap(_norm)(long), jnp.arange(len(long)))
    results = [-negated * scale]
    if compute_uv:
        long, short = ((each * _signs(short))[order] for each in (long, short))
        # Dividing by the singular values would fail where they vanish. QR completes the basis.
        r, taus = geqrf(long.T)
        width = len(r) if full_matrices else len(taus)
        signs = jnp.where(jnp.diagonal(r) < 0, -1, 1)
        signs = jnp.pad(signs, (0, width - len(taus)), constant_values=1)
        identity = jnp.eye(len(r), width, dtype=a.dtype)
        (q,) = ormqr(r, taus, identity * signs, left=True, transpose=False)
        results += [q, short] if is_tall else [short.T, q.T]
    return [jnp.where(converged, each, jnp.nan) for each in results]


def _jacobi(a: Matrix, is_symmetric: bool) -> tuple[Matrix, Float[Array, "m m"], Bool[Array, ""]]:
    """Rotate pairs of rows until all are orthogonal, or a symmetric matrix until it is diagonal.

    This gives the result, the product of the rotations, and whether it converged.
    """
    info, columns = np.finfo(a.dtype), jnp.arange(a.shape[1])
    tolerance = float(info.eps) * (1 if is_symmetric else math.sqrt(len(columns)))

    def rotate(p: Position, q: Position, state: tuple[Array, ...]) -> tuple[Array, ...]:
        a, rotations, has_moved = state
        x, y = a[p], a[q]
        pp, qq, pq = (x[p], y[q], x[q]) if is_symmetric else (x @ x, y @ y, x @ y)
        is_needed = abs(pq) > tolerance * jnp.sqrt(abs(pp)) * jnp.sqrt(abs(qq))
        if not is_symmetric:
            # A smaller squared norm has lost its digits to underflow.
            is_needed &= jnp.minimum(pp, qq) > info.tiny / info.eps**2
        cotangent = (qq - pp) / (2 * pq)
        # The bound takes over where the square overflows, as it does beside a tiny row.
        cosecant = jnp.minimum(jnp.sqrt(1 + cotangent**2), 1 + abs(cotangent))
        tangent = 1 / (cotangent + jnp.copysign(cosecant, cotangent))
        tangent = jnp.where(is_needed, tangent, 0)
        x, y = _rotated(x, y, tangent)
        if is_symmetric:
            x = jnp.where(columns == p, pp - tangent * pq, jnp.where(columns == q, 0, x))
            y = jnp.where(columns == q, qq + tangent * pq, jnp.where(columns == p, 0, y))
            a = _put(_put(a, p, x, 1), q, y, 1)
        u, v = _rotated(rotations[p], rotations[q], tangent)
        return _put(_put(a, p, x), q, y), _put(_put(rotations, p, u), q, v), has_moved | is_needed

    def with_later_rows(p: Position, state: tuple[Array, ...]) -> Any:
        return lax.fori_loop(p + 1, len(a), functools.partial(rotate, p), state)

    def sweep(state: tuple[Any, ...]) -> tuple[Any, ...]:
        count, a, rotations, _ = state
        return count + 1, *_repeat(len(a) - 1, with_later_rows, (a, rotations, jnp.array(False)))

    is_finite = jnp.isfinite(a).all()
    first = 0, a, jnp.eye(len(a), dtype=a.dtype), is_finite
    _, a, rotations, has_moved = lax.while_loop(lambda s: s[3] & (s[0] < _MAX_SWEEPS), sweep, first)
    return a, rotations, is_finite & ~has_moved


def _rotated(x: Vector, y: Vector, tangent: Float[Array, ""]) -> tuple[Vector, Vector]:
    """A Givens rotation, as corrections to x and y, which round less than cosine products."""
    secant = jnp.sqrt(1 + tangent**2)
    sine, half = tangent / secant, tangent / (1 + secant)
    return x + -sine * (y + half * x), y + sine * (x + -half * y)


def _reflected(a: Matrix, v: Float[Array, " m"], tau: Float[Array, ""]) -> Matrix:
    return a + v[:, None] * (-tau * (v @ a))


def _signs(rows: Matrix) -> Float[Array, "m 1"]:
    """The sign of each row's element of largest magnitude."""
    is_negative = rows.max(1, initial=0) < -rows.min(1, initial=0)
    return jnp.where(is_negative, -1, 1).astype(rows.dtype)[:, None]


def _scale(a: Float[Array, "..."]) -> Float[Array, ""]:
    """A power of two near the largest element. Dividing by it keeps squares in range."""
    info = np.finfo(a.dtype)
    bits = abs(a).max(initial=info.tiny).view(f"int{info.bits}")
    return (bits >> info.nmant << info.nmant).view(a.dtype)


def _norm(x: Vector) -> Float[Array, ""]:
    scale = _scale(x)
    return scale * jnp.sqrt(jnp.sum((x / scale) ** 2))


def _swapped(a: Array, i: Position, j: Position) -> Array:
    return _put(_put(a, i, a[j]), j, a[i])


def _put(a: Array, index: Position, part: Array, axis: int = 0) -> Array:
    new: Array = lax.dynamic_update_index_in_dim(a, part, index, axis, allow_negative_indices=False)
    return new


def _repeat(count: int, step: Callable[[Position, State], State], state: State) -> State:
    """`fori_loop`, skipped for 0 steps: JAX would trace one, and can't index an empty matrix."""
    return lax.fori_loop(0, count, step, state) if count > 0 else state


def _for_each_matrix(routine: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(routine)
    def batched(*arrays: Array, **options: Any) -> Any:
        if arrays[0].dtype not in (jnp.float32, jnp.float64):
            raise NotImplementedError
        batch = arrays[0].shape[:-2]
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            if not batch:
                return routine(*arrays, **options)
            stacks = [lax.collapse(array, 0, len(batch)) for array in arrays]
            results = lax.map(lambda matrices: routine(*matrices, **options), stacks)
        return [result.reshape(batch + result.shape[1:]) for result in results]

    return batched


ROUTINES = {
    routine.__name__: _for_each_matrix(routine)
    for routine in (cholesky, triangular_solve, lu, geqrf, ormqr, householder_product, eigh, svd)
}
