"""Elementary functions of float32, from arithmetic alone, so that they vectorize on any target.

Each is within 4 units in the last place, and correct at zeros, infinities and NaN. Where float32
is too short for that, they work in float64.
"""

import functools
import math
from collections.abc import Callable, Iterable
from statistics import NormalDist

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from jaxnet.compiler.values import Value, call, clip, fma, where

_LN2 = math.log(2)
# The first 192 binary places of 1 / 2π.
_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410


def polynomial(x: Value, coefficients: Iterable[float]) -> Value:
    """Evaluate by Horner's rule. The constant coefficient comes first."""
    *rest, second, first = coefficients
    return functools.reduce(lambda total, c: fma(total, x, c), rest[::-1], fma(x, first, second))


def _fitted(function: Callable[[float], float], low: float, high: float) -> Callable[..., Value]:
    """The Chebyshev interpolant of `function`, which is nearly its minimax polynomial."""
    centre = (low + high) / 2 if low > 0 else 0

    @functools.cache
    def coefficients(degree: int) -> list[float]:
        span = low - centre, high - centre
        fit = Chebyshev.interpolate(np.vectorize(lambda x: function(x + centre)), degree, span)
        return [float(each) for each in fit.convert(kind=Polynomial).coef]

    def evaluate(x: Value, degree: int) -> Value:
        return polynomial(x - centre if centre else x, coefficients(degree))

    return evaluate


def _of_square(function: Callable[[float], float]) -> Callable[[float], float]:
    """The f for which the odd `function` is x f(x²)."""
    return lambda square: function(square**0.5) / square**0.5


def _inverse_erf(x: float) -> float:
    return -NormalDist().inv_cdf((1 - x) / 2) / 2**0.5


def _erf_inv_ratio(w: float) -> float:
    return _of_square(_inverse_erf)(-math.expm1(-w))


_EXP_TAIL = _fitted(lambda r: (math.expm1(r) - r) / r**2 if abs(r) > 1e-9 else 0.5, -0.347, 0.347)
_ATANH_TAIL = _fitted(lambda square: 2 * (_of_square(math.atanh)(square) - 1) / square, 0, 0.0295)
_SIN_OF_TURNS = _fitted(_of_square(lambda turns: math.sin(math.tau * turns)), 0, 1 / 16)
_ATAN = _fitted(_of_square(math.atan), 0, 1)
_ERF = _fitted(_of_square(math.erf), 0, 1)
_ERFC = _fitted(lambda t: math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2) / t, 1 / 6, 1)
_ERF_INV_BODY = _fitted(_erf_inv_ratio, 1e-9, 5)
_ERF_INV_TAIL = _fitted(lambda root: _erf_inv_ratio(root**2), 5**0.5, 4.1)


def _split_exp(x: Value, precise: bool = True) -> tuple[Value, Value]:
    """The n and q for which exp(x) = 2ⁿ (1 + q). n is in the lowest bits, with a float's bias."""
    info = np.finfo(x.dtype)
    # Adding `magic` rounds to an integer.
    magic = 1.5 * 2.0**info.nmant + info.maxexp - 1
    shifted = fma(x, 1 / _LN2, magic)
    n, rounded_ln2 = shifted - magic, float(x.dtype.type(_LN2))
    r = fma(n, -rounded_ln2, x)
    if precise and rounded_ln2 != _LN2:
        r = fma(n, rounded_ln2 - _LN2, r)
    tail = _EXP_TAIL(r, 4 if x.dtype == np.float32 else 7)
    return shifted.view(f"i{x.dtype.itemsize}"), fma(r * r, tail, r)


def _power_of_two(biased: Value) -> Value:
    info = np.finfo(f"f{biased.dtype.itemsize}")
    return (biased << info.nmant).view(info.dtype)


def exp(x: Value) -> Value:
    """Also takes a float64, but only if the result is within float32's range."""
    n, q = _split_exp(clip(x, -110, 100))
    if x.dtype == np.float64:
        return fma(q, _power_of_two(n), _power_of_two(n))
    # In two halves, as 2ⁿ alone may overflow where the answer doesn't.
    n += np.finfo(x.dtype).maxexp - 1
    half = _power_of_two(n >> 1)
    return fma(q, half, half) * _power_of_two(n - (n >> 1))


def _expm1(x: Value, precise: bool) -> Value:
    n, q = _split_exp(x, precise)
    return fma(q, _power_of_two(n), _power_of_two(n) - 1)


def expm1(x: Value) -> Value:
    return where(x > 20, exp(x), call("copysign", _expm1(clip(x, -20, 20), True), x))


def tanh(x: Value) -> Value:
    size = where(abs(x) > 10, 10, abs(x))
    grown = _expm1(size + size, False)
    return call("copysign", grown / (grown + 2), x)


def sinh(x: Value) -> Value:
    grown = _expm1(clip(abs(x), 0, 100).astype(float), True)
    return call("copysign", ((grown + grown / (grown + 1)) * 0.5).astype(x.dtype), x)


def cosh(x: Value) -> Value:
    grown = exp(abs(x).astype(float))
    return ((grown + 1 / grown) * 0.5).astype(x.dtype)


def split_exponent(x: Value) -> tuple[Value, Value]:
    """The integer n, and the m near 1, for which x = 2ⁿ m."""
    places, integers = np.finfo(x.dtype).nmant, f"i{x.dtype.itemsize}"
    root_half = int(np.array(0.5**0.5, x.dtype).view(integers))
    n = x.view(integers) - root_half >> places
    m = (x.view(integers) - (n << places)).view(x.dtype)
    return n.astype(np.int32).astype(x.dtype), m


def log(x: Value) -> Value:
    """Near 1, log m = 2 atanh((m - 1) / (m + 1))."""
    n, m = split_exponent(x)
    s = (m - 1) / (m + 1)
    near_one = fma(s * s * s, _ATANH_TAIL(s * s, 2 if x.dtype == np.float32 else 4), s + s)
    result = fma(n, _LN2, near_one)
    result = where(x > 0, where(x < math.inf, result, x), math.nan)
    return where(x.equals(0), -math.inf, result)


def log1p(x: Value, log: Callable[[Value], Value] = log) -> Value:
    rounded = x + 1
    corrected = log(rounded) + (x - (rounded - 1)) / rounded
    is_plain = (rounded > 0) & (rounded < math.inf)
    return where(x.equals(0), x, where(is_plain, corrected, log(rounded)))


def power(x: Value, y: Value) -> Value:
    return signed_power(x, y, exp(y.astype(float) * log(abs(x).astype(float))).astype(x.dtype))


def signed_power(x: Value, y: Value, size: Value) -> Value:
    """x to the power y, given exp(y log |x|)."""
    size = where(y.equals(0) | x.equals(1) | x.equals(-1) & abs(y).equals(math.inf), 1, size)
    is_whole = call("floor", y).equals(y)
    is_odd = is_whole & ~call("floor", y * 0.5).equals(y * 0.5)
    signed = where(is_odd, call("copysign", size, x), size)
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, signed)


def exp2(x: Value) -> Value:
    return exp(x.astype(float) * _LN2).astype(x.dtype)


def log2(x: Value) -> Value:
    return (log(x.astype(float)) / _LN2).astype(x.dtype)


def cbrt(x: Value) -> Value:
    return call("copysign", exp(log(abs(x).astype(float)) / 3).astype(x.dtype), x)


def _sine(x: Value, phase: float) -> Value:
    """sin(x + 2π phase), in float64.

    x is multiplied by 1 / 2π in pieces of 24 bits. Each product is exact, and so is its reduction
    modulo half a revolution, so even the largest x loses no digits.
    """
    wide, turns, halves = x.astype(float), None, None
    for place in range(24, 193, 24):
        part = wide * math.ldexp(_TURNS_PER_RADIAN >> 192 - place & 2**24 - 1, -place)
        turns = part - call("roundeven", part) + (phase if turns is None else turns)
        whole = call("roundeven", turns + turns)
        turns, halves = fma(whole, -0.5, turns), whole if halves is None else halves + whole
    assert turns is not None
    assert halves is not None
    size = turns * _SIN_OF_TURNS(turns * turns, 5)
    return where(call("floor", halves * 0.5).equals(halves * 0.5), size, -size)


def sin(x: Value) -> Value:
    return where(x.equals(0), x, _sine(x, 0.0).astype(x.dtype))


def cos(x: Value) -> Value:
    return _sine(x, 0.25).astype(x.dtype)


def tan(x: Value) -> Value:
    return where(x.equals(0), x, (_sine(x, 0.0) / _sine(x, 0.25)).astype(x.dtype))


def _atan(ratio: Value) -> Value:
    return ratio * _ATAN(ratio * ratio, 11)


def atan2(y: Value, x: Value, atan: Callable[[Value], Value] = _atan) -> Value:
    """`atan` need only take a float64 in [0, 1]."""
    up, across = abs(y).astype(float), abs(x).astype(float)
    ratio = where(up > across, across / up, up / across)
    ratio = where(up.equals(across), (up > 0).astype(float), ratio)
    angle = atan(ratio)
    angle = where(up > across, math.pi / 2 - angle, angle)
    angle = where(x.view(f"i{x.dtype.itemsize}") < 0, math.pi - angle, angle)
    return call("copysign", angle.astype(y.dtype), y)


def erfc(x: Value) -> Value:
    size = clip(abs(x), 0, 10).astype(float)
    t = 2 / (size + 2)
    tail = t * _ERFC(t, 14) * exp(-size * size)
    return where(x < 0, 2 - tail, tail).astype(x.dtype)


def erf(x: Value) -> Value:
    return where(abs(x) < 1, x * _ERF(x * x, 6), call("copysign", 1 - erfc(abs(x)), x))


def erf_inv(x: Value) -> Value:
    """Giles (2010) found that erf⁻¹(x) / x is smooth in -log(1 - x²)."""
    w = -log(fma(-x, x, 1))
    ratio = where(w < 5, _ERF_INV_BODY(w, 9), _ERF_INV_TAIL(call("sqrt", w), 10))
    return x * where(abs(x).equals(1), math.inf, ratio)


def remainder(x: Value, y: Value) -> Value:
    """Long division by 28 bits at a time, each step of which is exact in float64."""
    rest = x.astype(float)
    for place in range(252, -1, -28):
        step = y.astype(float) * 2.0**place
        rest = fma(-call("trunc", rest / step), step, rest)
    result = call("copysign", rest.astype(x.dtype), x)
    return where(abs(y).equals(math.inf) & (abs(x) < math.inf), x, result)
