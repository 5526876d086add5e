"""Elementary functions of float64, each within 4 units in the last place.

With no wider type to work in, extra digits come from double-double arithmetic (Dekker, 1971): a
`Pair` is a rounded value and its rounding error. The polynomials are Taylor's.
"""

import functools
import math
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from jaxnet.compiler.operations import maths
from jaxnet.compiler.operations.maths import polynomial
from jaxnet.compiler.values import Operand, Value, call, clip, fma, literal, where

Pair: TypeAlias = tuple[Value, Value]

_TINY = float(np.finfo(float).tiny)
# Argument reduction multiplies by this many pieces of 2 / π, of this many bits each.
_PIECES, _PIECE_BITS = 5, 48
_BITS_OF_PI = 2000


def _split(exact: Fraction) -> tuple[float, float]:
    return float(exact), float(exact - Fraction(float(exact)))


@functools.cache
def _pi() -> Fraction:
    """π to `_BITS_OF_PI` bits, by Machin's formula."""

    def arccot(n: int) -> int:
        terms = range(1, _BITS_OF_PI // 2, 2)
        return sum((-1) ** (k // 2) * (2**_BITS_OF_PI // (k * n**k)) for k in terms)

    return Fraction(16 * arccot(5) - 4 * arccot(239), 2**_BITS_OF_PI)


_LN2 = _split(Fraction(Decimal(2).ln()))


def _two_sum(a: Operand, b: Value) -> Pair:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _two_product(a: Value, b: Operand) -> Pair:
    return a * b, fma(a, b, -(a * b))


def _times(a: Pair, b: tuple[Operand, Operand]) -> Pair:
    high, low = _two_product(a[0], b[0])
    return high, fma(a[0], b[1], fma(a[1], b[0], low))


def _split_exp(x: Value, low: Operand = 0.0) -> tuple[Value, Value]:
    """The integer n, and the q, for which exp(x + low) = 2ⁿ (1 + q)."""
    n = call("roundeven", x * (1 / _LN2[0]))
    r, lost = _two_sum(fma(n, -_LN2[0], x), fma(n, -_LN2[1], low))
    tail = polynomial(r, (1 / math.factorial(k) for k in range(2, 15)))
    return n, r + fma(r * r, tail, fma(lost, r, lost))


def _power_of_two(n: Value) -> Value:
    # The sum has n plus the exponent's bias in its lowest bits.
    return ((n + (1.5 * 2**52 + 1023)).view(np.int64) << 52).view(float)


def exp(x: Value, low: Value | None = None) -> Value:
    n, q = _split_exp(clip(x, -750, 750), 0.0 if low is None else where(abs(x) < 750, low, 0))
    # In two halves, as 2ⁿ alone may overflow where the answer doesn't.
    half = call("floor", n * 0.5)
    return (q + 1) * _power_of_two(half) * _power_of_two(n - half)


def expm1(x: Value) -> Value:
    n, q = _split_exp(clip(x, -50, 50))
    near = fma(q, _power_of_two(n), _power_of_two(n) - 1)
    return where(x > 50, exp(x), call("copysign", near, x))


def exp2(x: Value) -> Value:
    high, low = _two_product(x, _LN2[0])
    return exp(high, fma(x, _LN2[1], low))


def tanh(x: Value) -> Value:
    grown = expm1(clip(abs(x), 0, 20) * 2)
    return call("copysign", grown / (grown + 2), x)


def _half_exp(x: Value) -> Value:
    high, low = _two_sum(-_LN2[0], x)
    return exp(high, low - _LN2[1])


def sinh(x: Value) -> Value:
    grown = expm1(clip(abs(x), 0, 20))
    near = (grown + grown / (grown + 1)) * 0.5
    return call("copysign", where(abs(x) > 20, _half_exp(abs(x)), near), x)


def cosh(x: Value) -> Value:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _log(x: Value) -> Pair:
    """The algorithm of `maths.log`, with the extra 11 bits that `power` needs."""
    n, m = maths.split_exponent(x)
    below, lost = _two_sum(1, m)
    s = (m - 1) / below
    s_low = fma(-s, lost, fma(-s, below, m - 1)) / below
    cube = _times(_times((s, s_low), (s, s_low)), (s, s_low))
    third, third_low = _times(cube, _split(Fraction(2, 3)))
    tail = cube[0] * (s * s) * polynomial(s * s, (2 / k for k in range(5, 27, 2)))
    high, low = _two_product(n, _LN2[0])
    low = fma(n, _LN2[1], low) + fma(s_low, 2, third_low)
    for term in (s + s, third, tail):
        high, lost = _two_sum(high, term)
        low += lost
    # A GPU doesn't flush float64 subnormals, so treat them as the zeros that a CPU sees.
    is_plain = (x >= _TINY) & (x < math.inf)
    edge = where(abs(x) < _TINY, -math.inf, where(x > 0, x, math.nan))
    return where(is_plain, high, edge), where(is_plain, low, 0)


def log(x: Value) -> Value:
    high, low = _log(x)
    return high + low


def log1p(x: Value) -> Value:
    return maths.log1p(x, log)


def log2(x: Value) -> Value:
    high, low = _times(_log(x), _split(1 / sum(map(Fraction, _LN2), Fraction())))
    return where(abs(high) < math.inf, high + low, high)


def power(x: Value, y: Value) -> Value:
    return maths.signed_power(x, y, exp(*_times(_log(abs(x)), (y, 0.0))))


def cbrt(x: Value) -> Value:
    return call("copysign", exp(*_times(_log(abs(x)), _split(Fraction(1, 3)))), x)


def _reduce_angle(x: Value) -> tuple[Value, Value]:
    """The q in 0..3 and the angle r within ±π/4 for which x = q π/2 + r, modulo 2π.

    This is Payne and Hanek's reduction. The larger x is, the more leading bits of 2 / π add only
    multiples of 2π. Those are skipped, and each product with the next pieces is exact as a pair.
    """
    skips = [2**k for k in reversed(range(5))]
    places = range(_PIECE_BITS, _PIECE_BITS * (sum(skips) + _PIECES) + 1, _PIECE_BITS)
    bits = int(2 ** (_BITS_OF_PI + 1) / _pi())
    pieces = [literal(x.code, (bits >> _BITS_OF_PI - n) % 2**_PIECE_BITS, float) for n in places]
    scaled = x
    for skip in skips:
        # From here on, the last bit of x times the skipped pieces is a multiple of four.
        is_large = abs(scaled) >= 2.0 ** (54 + skip * _PIECE_BITS)
        scaled = where(is_large, scaled * 2.0 ** (-skip * _PIECE_BITS), scaled)
        pairs = zip(pieces[skip:], pieces, strict=False)
        pieces = [where(is_large, *pair) for pair in pairs]
    high = low = quarters = literal(x.code, 0, float)
    for place, piece in zip(places, pieces, strict=False):
        for part in _two_product(scaled * 2.0**-place, piece):
            high, lost = _two_sum(high, fma(call("roundeven", part * 0.25), -4, part))
            whole = call("roundeven", high)
            high, low, quarters = high - whole, low + lost, quarters + whole
    angle, lost = _times(_two_sum(high, low), _split(_pi() / 2))
    quadrant = fma(call("floor", quarters * 0.25), -4, quarters)
    is_small = abs(x) < math.pi / 4
    return where(is_small, 0, quadrant), where(is_small, x, angle + lost)


def sine_and_cosine(quadrant: Value, r: Value) -> tuple[Value, Value]:
    """The sine and cosine of `quadrant` π/2 + r, for r within ±π/4."""
    odd, even = (
        polynomial(r * r, ((-1) ** (k // 2) / math.factorial(k) for k in range(first, 20, 2)))
        for first in (3, 2)
    )
    sine, cosine = call("copysign", fma(r * r * r, odd, r), r), fma(r * r, even, 1)
    is_odd = quadrant.equals(1) | quadrant.equals(3)
    sine, cosine = where(is_odd, cosine, sine), where(is_odd, -sine, cosine)
    return where(quadrant > 1, -sine, sine), where(quadrant > 1, -cosine, cosine)


def sin(x: Value) -> Value:
    return sine_and_cosine(*_reduce_angle(x))[0]


def cos(x: Value) -> Value:
    return sine_and_cosine(*_reduce_angle(x))[1]


def tan(x: Value) -> Value:
    return sin(x) / cos(x)


def _atan(ratio: Value) -> Value:
    """The arctangent of a ratio in [0, 1]. Above 0.5, it is computed as an offset from π/4."""
    is_large = ratio > 0.5
    t = where(is_large, (ratio - 1) / (ratio + 1), ratio)
    angle = fma(t * t * t, polynomial(t * t, ((-1) ** k / (2 * k + 1) for k in range(1, 26))), t)
    return where(is_large, angle + math.pi / 4, angle)


def atan2(y: Value, x: Value) -> Value:
    return maths.atan2(y, x, _atan)


def remainder(x: Value, y: Value) -> Value:
    """Long division by 50 bits at a time."""
    rest, steps = abs(x), [abs(y)]
    for _ in range(0, 2048, 50):
        larger = steps[-1] * 2.0**50
        steps.append(where(larger <= rest, larger, steps[-1]))
    for step in reversed(steps):
        times = call("trunc", rest / step)
        # If the quotient was rounded up, the remainder has its sign bit set, even when flushed.
        is_over = fma(-times, step, rest).view(np.int64) < 0
        rest = fma(where(is_over, 1 - times, -times), step, rest)
    return where(abs(x) < abs(y), x, call("copysign", rest, x))
