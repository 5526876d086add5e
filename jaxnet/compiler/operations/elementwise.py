"""Elementwise operations, with XLA's semantics wherever LLVM's are undefined."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from jaxnet.compiler.arrays import COSTLY, LazyArray
from jaxnet.compiler.graph import Operation
from jaxnet.compiler.internals import stablehlo
from jaxnet.compiler.operations import gamma, maths, maths64
from jaxnet.compiler.translator import Rule, Translator
from jaxnet.compiler.values import BOOL, Value, call, clip, compare, fma, where

ScalarOp: TypeAlias = Callable[..., Value]


def _by_kind(**functions: ScalarOp) -> ScalarOp:
    """Dispatch on `dtype.kind`: f, i, u or b. The function named `_` is the default."""

    def function(*values: Value) -> Value:
        return (functions.get(values[0].dtype.kind) or functions["_"])(*values)

    return function


def _intrinsic(name: str) -> ScalarOp:
    return lambda *values: call(name, *values)


def _elementary(name: str) -> ScalarOp:
    """The function called `name` in `maths` or `maths64`, as the operands' precision requires."""
    return lambda *xs: getattr(maths if xs[0].dtype == np.float32 else maths64, name)(*xs)


def _quotient(a: Value, b: Value) -> Value:
    overflows = b.equals(-1) & (a.dtype.kind == "i")
    quotient = where(overflows, -a, a / where(b.equals(0) | overflows, 1, b))
    return where(b.equals(0), -1, quotient)


def _shift(shift: ScalarOp, kind: str) -> ScalarOp:
    def shifted(a: Value, count: Value) -> Value:
        bits, typed = 8 * a.dtype.itemsize, f"{kind}{a.dtype.itemsize}"
        too_far = count.view(f"u{a.dtype.itemsize}") >= bits
        result = shift(a.view(typed), where(too_far, bits - 1, count).view(typed)).view(a.dtype)
        return result if kind == "i" else where(too_far, 0, result)

    return shifted


def _leading_zeros(a: Value) -> Value:
    zero_is_poison = Value(a.code, "false", BOOL)
    return a.code.call(f"llvm.ctlz.{a.code.suffix_of(a)}", [a, zero_is_poison], a.dtype, a.varies)


def _convert(a: Value, dtype: np.dtype[Any]) -> Value:
    """A float beyond an integer type's range becomes its nearest end, and NaN becomes 0."""
    if a.dtype.kind != "f" or dtype.kind not in "iu":
        return a.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    within = clip(a, low, float(np.nextafter(a.dtype.type(high + 1), 0)))
    return where(a >= high + 1, high, where(a.equals(a), within, 0).astype(dtype))


_maximum = _by_kind(f=_intrinsic("maximum"), i=_intrinsic("smax"), _=_intrinsic("umax"))
_minimum = _by_kind(f=_intrinsic("minimum"), i=_intrinsic("smin"), _=_intrinsic("umin"))

_CHEAP: dict[str, ScalarOp] = {
    "abs": abs,
    "add": _by_kind(b=operator.or_, _=operator.add),
    "and": operator.and_,
    "ceil": _intrinsic("ceil"),
    "clamp": lambda low, a, high: _minimum(_maximum(a, low), high),
    "count_leading_zeros": _leading_zeros,
    "floor": _intrinsic("floor"),
    "fma": fma,
    "is_finite": lambda a: abs(a) < math.inf,
    "maximum": _maximum,
    "minimum": _minimum,
    "multiply": operator.mul,
    "negate": operator.neg,
    "not": operator.invert,
    "or": operator.or_,
    "popcnt": _intrinsic("ctpop"),
    # `jax.checkpoint` emits this at full precision, where it does nothing.
    "reduce_precision": lambda a: a,
    "round_nearest_afz": _intrinsic("round"),
    "round_nearest_even": _intrinsic("roundeven"),
    "select": where,
    "shift_left": _shift(operator.lshift, "u"),
    "shift_right_arithmetic": _shift(operator.rshift, "i"),
    "shift_right_logical": _shift(operator.rshift, "u"),
    "sign": lambda a: where(a > 0, 1, where(a < 0, -1, a)),
    "square": lambda a: a * a,
    "subtract": operator.sub,
    "xor": operator.xor,
}
_ROOTS_AND_RATIOS: dict[str, ScalarOp] = {
    "divide": _by_kind(f=operator.truediv, _=_quotient),
    "remainder": _by_kind(f=_elementary("remainder"), _=lambda a, b: a - _quotient(a, b) * b),
    "rsqrt": lambda a: 1 / call("sqrt", a),
    "sqrt": _intrinsic("sqrt"),
}
_ELEMENTARY: dict[str, ScalarOp] = {
    "atan2": _elementary("atan2"),
    "cbrt": _elementary("cbrt"),
    "cosh": _elementary("cosh"),
    "cosine": _elementary("cos"),
    "custom_call cpu_digamma_ffi": gamma.digamma,
    "custom_call cpu_lgamma_ffi": gamma.lgamma,
    "erf": maths.erf,
    "erf_inv": maths.erf_inv,
    "erfc": maths.erfc,
    "exp2": _elementary("exp2"),
    "exponential": _elementary("exp"),
    "exponential_minus_one": _elementary("expm1"),
    "log": _elementary("log"),
    "log2": _elementary("log2"),
    "log_plus_one": _elementary("log1p"),
    "logistic": lambda a: 1 / (1 + _elementary("exp")(-a)),
    "power": _elementary("power"),
    "sine": _elementary("sin"),
    "sinh": _elementary("sinh"),
    "tan": _elementary("tan"),
    "tanh": _elementary("tanh"),
}


def _map(
    t: Translator, op: Operation, arrays: tuple[LazyArray, ...], function: ScalarOp, work: int = 1
) -> LazyArray:
    """Apply `function` elementwise. Scalar operands, as of `select` and `clamp`, are broadcast."""
    return LazyArray(
        t.code,
        op.results[0],
        lambda index: function(*[array[index if array.shape else ()] for array in arrays]),
        arrays,
        work=work,
    )


def _rule(function: ScalarOp, work: int) -> Rule:
    return lambda t, op, *arrays: _map(t, op, arrays, function, work)


def _compare(t: Translator, op: Operation, *arrays: LazyArray) -> LazyArray:
    relation = stablehlo.ComparisonDirectionAttr(op.attributes["comparison_direction"]).value
    in_total_order = "TOTALORDER" in str(op.attributes.get("compare_type"))

    def function(*values: Value) -> Value:
        return compare(relation.lower(), *(map(_order_key, values) if in_total_order else values))

    return _map(t, op, arrays, function)


def _order_key(a: Value) -> Value:
    """An integer that sorts in the floats' total order: -0 below 0, and NaN beyond infinity."""
    bits = a.view(f"i{a.dtype.itemsize}")
    return where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


RULES: dict[str, Rule] = {
    **{name: _rule(function, 1) for name, function in _CHEAP.items()},
    **{name: _rule(function, COSTLY // 2) for name, function in _ROOTS_AND_RATIOS.items()},
    **{name: _rule(function, COSTLY) for name, function in _ELEMENTARY.items()},
    "bitcast_convert": lambda t, op, a: _map(t, op, (a,), lambda x: x.view(op.results[0].dtype)),
    "compare": _compare,
    "convert": lambda t, op, a: _map(t, op, (a,), lambda x: _convert(x, op.results[0].dtype)),
}
