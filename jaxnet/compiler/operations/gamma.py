"""The logarithm of the gamma function, and its derivative. Both work in float64.

Stirling's series serves from 10 on. A smaller number is moved there by Γ(z + 1) = z Γ(z), and a
negative one is first reflected by Γ(x) Γ(1 - x) = π / sin πx.
"""

import functools
import math
import operator

from jaxnet.compiler.operations import maths64
from jaxnet.compiler.operations.maths import polynomial
from jaxnet.compiler.values import Value, call, where

_SHIFT = 10
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def lgamma(operand: Value) -> Value:
    x = operand.astype(float)
    z, far = _reflected_and_shifted(x)
    steps = functools.reduce(operator.mul, (z + k for k in range(_SHIFT)))
    series = polynomial(1 / (far * far), (b / (k * (k - 1)) for k, b in _BERNOULLI.items())) / far
    size = (far - 0.5) * (maths64.log(far) - 1) + (series + (math.log(math.tau) - 1) / 2)
    size -= maths64.log(where(z < _SHIFT, steps, 1))
    sine = abs(_sincos_pi(x)[0])
    result = where(x < 0, -maths64.log(sine / math.pi) - size, size)
    is_infinite = x.equals(math.inf) | (x < 0) & call("floor", x).equals(x)
    result = where(x.equals(1) | x.equals(2), 0, where(is_infinite, math.inf, result))
    return result.astype(operand.dtype)


def digamma(operand: Value) -> Value:
    x = operand.astype(float)
    z, far = _reflected_and_shifted(x)
    steps = functools.reduce(operator.add, (1 / (z + k if k else z) for k in range(_SHIFT)))
    series = polynomial(1 / (far * far), (b / k for k, b in _BERNOULLI.items())) / (far * far)
    size = maths64.log(far) - 0.5 / far - series - where(z < _SHIFT, steps, 0)
    sine, cosine = _sincos_pi(x)
    reflected = where(sine.equals(0), math.nan, size - math.pi * cosine / sine)
    return where(x < 0, reflected, size).astype(operand.dtype)


def _reflected_and_shifted(x: Value) -> tuple[Value, Value]:
    z = where(x < 0, 1 - x, x)
    return z, where(z < _SHIFT, z + _SHIFT, z)


def _sincos_pi(x: Value) -> tuple[Value, Value]:
    """sin πx and cos πx, up to a common sign. x is reduced before π multiplies it, for accuracy."""
    rest = x - call("roundeven", x)
    quarters = call("roundeven", rest + rest)
    return maths64.sine_and_cosine(abs(quarters), (rest - quarters * 0.5) * math.pi)
