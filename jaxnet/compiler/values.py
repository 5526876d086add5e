"""LLVM values with Python's operators. Applying an operator emits an instruction."""

import functools
import itertools
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from jax.typing import DTypeLike

Operand: TypeAlias = "Value | int | float"

BOOL = np.dtype(bool)


@dataclass(eq=False, slots=True)
class Value:
    """An SSA value: a vector if it `varies` among lanes, and otherwise a scalar.

    The operators are LLVM's own: an integer divisor must not be 0, nor a shift too long.
    """

    code: "Instructions"
    text: str
    dtype: np.dtype[Any]
    varies: bool = False

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a value is known only when the kernel runs: use where()")

    @property
    def type(self) -> str:
        return self.code.type_of(self.dtype, self.varies)

    def __add__(self, other: Operand) -> "Value":
        return self if _is_int(other, 0) else _binary(self, other, "fadd", "add")

    def __sub__(self, other: Operand) -> "Value":
        return _binary(self, other, "fsub", "sub")

    def __rsub__(self, other: Operand) -> "Value":
        return _binary(other, self, "fsub", "sub")

    def __mul__(self, other: Operand) -> "Value":
        return self if _is_int(other, 1) else _binary(self, other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> "Value":
        return _binary(self, other, "fdiv", "sdiv", "udiv")

    def __rtruediv__(self, other: Operand) -> "Value":
        return _binary(other, self, "fdiv", "sdiv", "udiv")

    def __divmod__(self, other: int) -> tuple["Value", "Value"]:
        """Unsigned, as it is used only on indices."""
        return _binary(self, other, "", "udiv"), _binary(self, other, "", "urem")

    def __and__(self, other: Operand) -> "Value":
        return _binary(self, other, "", "and")

    def __or__(self, other: Operand) -> "Value":
        return _binary(self, other, "", "or")

    def __xor__(self, other: Operand) -> "Value":
        return _binary(self, other, "", "xor")

    def __lshift__(self, other: Operand) -> "Value":
        return _binary(self, other, "", "shl")

    def __rshift__(self, other: Operand) -> "Value":
        return _binary(self, other, "", "ashr", "lshr")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        is_float = self.dtype.kind == "f"
        return self.code.emit(f"fneg {self}", self.dtype, self.varies) if is_float else 0 - self

    def __abs__(self) -> "Value":
        return call("fabs", self) if self.dtype.kind == "f" else where(self < 0, -self, self)

    def __lt__(self, other: Operand) -> "Value":
        return compare("lt", self, other)

    def __le__(self, other: Operand) -> "Value":
        return compare("le", self, other)

    def __gt__(self, other: Operand) -> "Value":
        return compare("gt", self, other)

    def __ge__(self, other: Operand) -> "Value":
        return compare("ge", self, other)

    def equals(self, other: Operand) -> "Value":
        return compare("eq", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def astype(self, dtype: DTypeLike) -> "Value":
        """Convert as C does. A float must be within the range of an integer `dtype`."""
        old, new = self.dtype, np.dtype(dtype)
        if new == BOOL:
            return compare("ne", self, 0)
        if old == BOOL and new.kind == "f":
            return where(self, literal(self.code, 1, new), 0)
        wider, signed = new.itemsize > old.itemsize or old == BOOL, "su"[old.kind != "i"]
        match old.kind == "f", new.kind == "f":
            case True, False:
                return self._cast(f"fpto{'su'[new.kind != 'i']}i", new)
            case False, True:
                return self._cast(f"{signed}itofp", new)
            case True, True:
                return self._cast("fpext" if wider else "fptrunc", new)
        return self._cast(("sext" if signed == "s" else "zext") if wider else "trunc", new)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as another type."""
        return self._cast("bitcast", np.dtype(dtype))

    def splat(self) -> "Value":
        """A vector with this value in every lane."""
        if self.varies:
            return self
        if not self.text.startswith("%"):
            return Value(self.code, f"splat ({self})", self.dtype, True)
        code, vector = self.code, self.code.type_of(self.dtype, True)
        first = code.emit(f"insertelement {vector} poison, {self}, i32 0", self.dtype, True)
        everywhere = f"<{code.lanes} x i32> zeroinitializer"
        return code.emit(f"shufflevector {first}, {vector} poison, {everywhere}", self.dtype, True)

    def _cast(self, instruction: str, dtype: np.dtype[Any]) -> "Value":
        target = self.code.type_of(dtype, self.varies)
        if target == self.type:
            return self if dtype == self.dtype else Value(self.code, self.text, dtype, self.varies)
        return self.code.emit(f"{instruction} {self} to {target}", dtype, self.varies)


class Ramp(Value):
    """The index vector `first + step * lane`. With step 1, a load at it needs no gather."""

    def __init__(self, code: "Instructions", first: Value | int, step: int) -> None:
        self.code, self.dtype, self.varies = code, code.index_type, True
        self.first, self.step = first, step

    @property
    def text(self) -> str:  # type: ignore[override]
        lanes = range(0, self.code.lanes * self.step, self.step)
        return (constants(self.code, lanes, self.dtype) + self.first).text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ramp) and (self.first, self.step) == (other.first, other.step)

    def __hash__(self) -> int:
        return hash((self.first, self.step))

    def __add__(self, other: Operand) -> Value:
        if isinstance(other, float) or (isinstance(other, Value) and other.varies):
            return super().__add__(other)
        return Ramp(self.code, self.first + other, self.step)

    def __mul__(self, other: Operand) -> Value:
        if isinstance(other, int) and other:
            return Ramp(self.code, self.first * other, self.step * other)
        return super().__mul__(other)

    def __divmod__(self, other: int) -> tuple[Value, Value]:
        # LLVM divides by multiplying, which is slow on vectors of 64-bit integers.
        whole, rest = divmod(self.astype(np.int32), other)
        return whole.astype(self.dtype), rest.astype(self.dtype)

    __radd__, __rmul__ = __add__, __mul__


class Instructions(ABC):
    """The stream that values emit instructions to. `lanes` is the width of a vector."""

    index_type: ClassVar[np.dtype[Any]] = np.dtype(np.int64)

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.declarations: dict[str, None] = {}
        # Common subexpressions: the values computed on every path to the current line.
        self.cse_cache: dict[Any, Value] = {}
        self._numbers = itertools.count()

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def type_of(self, dtype: np.dtype[Any], varies: bool) -> str:
        scalar = _scalar_type(dtype)
        return f"<{self.lanes} x {scalar}>" if varies else scalar

    def suffix_of(self, value: Value) -> str:
        """The value's type as the names of LLVM's intrinsics spell it, such as `v8f32`."""
        scalar = self.type_of(value.dtype, False).replace("float", "f32").replace("double", "f64")
        return f"v{self.lanes}{scalar}" if value.varies else scalar

    @abstractmethod
    def write(self, line: str) -> None: ...

    def assign(self, instruction: str) -> str:
        name = self.name("%v")
        self.write(f"{name} = {instruction}")
        return name

    def emit(self, instruction: str, dtype: np.dtype[Any], varies: bool) -> Value:
        """Emit a pure instruction, or reuse the result of an identical earlier one."""
        key = instruction, dtype
        if key not in self.cse_cache:
            self.cse_cache[key] = Value(self, self.assign(instruction), dtype, varies)
        return self.cse_cache[key]

    def call(
        self, function: str, arguments: Sequence[Value], dtype: np.dtype[Any], varies: bool
    ) -> Value:
        head = f"{self.type_of(dtype, varies)} @{function}"
        self.declare(f"declare {head}({', '.join(each.type for each in arguments)})")
        return self.emit(f"call {head}({', '.join(map(str, arguments))})", dtype, varies)

    def declare(self, line: str) -> None:
        self.declarations[line] = None


def literal(code: Instructions, number: Any, dtype: DTypeLike) -> Value:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        # LLVM takes any float as the bits of a double.
        return Value(code, "0x" + struct.pack(">d", dtype.type(number)).hex(), dtype)
    return Value(code, str(bool(number)).lower() if dtype == BOOL else str(int(number)), dtype)


def constants(code: Instructions, numbers: Sequence[int], dtype: DTypeLike) -> Value:
    """A constant vector whose lanes are `numbers`."""
    lanes = ", ".join(str(literal(code, number, dtype)) for number in numbers)
    return Value(code, f"<{lanes}>", np.dtype(dtype), True)


def promote(*operands: Operand) -> list[Value]:
    """Give Python numbers the dtype of the values, and splat all if any is a vector."""
    values = [each for each in operands if isinstance(each, Value)]
    code, dtype, varies = values[0].code, values[0].dtype, any(each.varies for each in values)
    typed = [each if isinstance(each, Value) else literal(code, each, dtype) for each in operands]
    return [each.splat() for each in typed] if varies else typed


def compare(relation: str, left: Operand, right: Operand) -> Value:
    a, b = promote(left, right)
    if a.dtype.kind == "f":
        opcode = f"fcmp {'u' if relation == 'ne' else 'o'}{relation}"
    else:
        opcode = f"icmp {'' if relation in ('eq', 'ne') else 'su'[a.dtype.kind != 'i']}{relation}"
    return a.code.emit(f"{opcode} {a}, {b.text}", BOOL, a.varies)


def where(cond: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b, cond = promote(*promote(if_true, if_false), cond)
    return a.code.emit(f"select {cond}, {a}, {b}", a.dtype, a.varies)


def clip(x: Value, low: float, high: float) -> Value:
    """NaN stays NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def call(intrinsic: str, *operands: Operand) -> Value:
    """Call an LLVM intrinsic whose arguments and result all have one type."""
    values = promote(*operands)
    a = values[0]
    return a.code.call(f"llvm.{intrinsic}.{a.code.suffix_of(a)}", values, a.dtype, a.varies)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a b + c, rounded once."""
    return call("fma", a, b, c)


def _binary(left: Operand, right: Operand, floats: str, signed: str, unsigned: str = "") -> Value:
    a, b = promote(left, right)
    instruction = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
    return a.code.emit(f"{instruction} {a}, {b.text}", a.dtype, a.varies)


def _is_int(operand: Operand, number: int) -> bool:
    return isinstance(operand, int) and operand == number


@functools.cache
def _scalar_type(dtype: np.dtype[Any]) -> str:
    floats = {"float32": "float", "float64": "double"}
    return "i1" if dtype == BOOL else floats.get(dtype.name, f"i{8 * dtype.itemsize}")
