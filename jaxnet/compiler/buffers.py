"""Buffers: arrays in memory, and the loads and stores that reach their elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.compiler.code import Code
from jaxnet.compiler.graph import Tensor, UnsupportedError
from jaxnet.compiler.indices import Index, Position
from jaxnet.compiler.values import BOOL, Ramp, Value, constants, promote, where

# A gather's offsets have 32 bits.
_MAX_NUMBERS = 2**31 - 1


class Buffer:
    """Element i is at `pointer[i @ strides]`. If the tensor varies, its lanes are contiguous.

    There are no bounds checks: a rule that makes an index from data must clamp it.
    """

    def __init__(self, code: Code, tensor: Tensor, pointer: str, strides: Sequence[Position]):
        if tensor.size > _MAX_NUMBERS // (2 * code.lanes if tensor.varies else 1):
            raise UnsupportedError(f"an array of shape {tensor.shape}")
        self.code, self.tensor, self.pointer, self.strides = code, tensor, pointer, strides
        self.dtype: np.dtype[Any] = np.dtype(np.uint8) if tensor.dtype == BOOL else tensor.dtype
        self._scalar = code.type_of(self.dtype, False)
        # When set, stores change only the lanes in which the mask holds.
        self.mask: Value | None = None

    @classmethod
    def scratch(cls, code: Code, tensor: Tensor, minor: int | None = None) -> "Buffer":
        buffer = cls(code, tensor, code.name("%buffer"), code.strides(tensor, minor))
        code.live_ranges[buffer] = len(code.lines), len(code.lines)
        return buffer

    @property
    def bytes(self) -> int:
        """The size of a scratch buffer, whose strides are constants."""
        spans: Any = [n * stride for n, stride in zip(self.tensor.shape, self.strides, strict=True)]
        unit = self.code.lanes if self.tensor.varies else 1
        return int(max(spans, default=unit)) * self.dtype.itemsize * bool(self.tensor.size)

    def __getitem__(self, index: Index) -> Value:
        code, offset = self.code, self._offset(index)
        varies = self.tensor.varies or offset.varies
        llvm_type = code.type_of(self.dtype, varies)
        if _is_scattered(offset):
            text = self._masked("gather", llvm_type, f"{{pointers}}, {llvm_type} poison", offset)
        else:
            text = f"load {llvm_type}, ptr {self._address(offset)}, align {self.dtype.itemsize}"
        loaded = Value(code, code.assign(text), self.dtype, varies)
        return loaded.astype(BOOL) if self.tensor.dtype == BOOL else loaded

    def __setitem__(self, index: Index, value: Value) -> None:
        if self.mask is not None:
            value = where(self.mask, value, self[index])
        offset, value = self._offset(index), value.astype(self.dtype)
        value = value.splat() if self.tensor.varies or offset.varies else value
        if _is_scattered(offset):
            self.code.write(self._masked("scatter", "void", f"{value}, {{pointers}}", offset))
        else:
            address = self._address(offset)
            self.code.write(f"store {value}, ptr {address}, align {self.dtype.itemsize}")

    def row(self, index: Index, length: int) -> list[Value]:
        """Load `length` consecutive elements of a uniform buffer, from an index that varies.

        One load for each lane and a transpose are far quicker than one gather for each element.
        `length` is a power of two, and at most the number of lanes.
        """
        code, lanes = self.code, self.code.lanes
        offset = self._offset(index).astype(np.int32).splat()
        parts = []
        for lane in range(lanes):
            start = code.emit(f"extractelement {offset}, i32 {lane}", offset.dtype, False)
            place = f"ptr {self._address(start)}, align {self.dtype.itemsize}"
            parts.append(code.assign(f"load <{length} x {self._scalar}>, {place}"))
        while (width := lanes * length // len(parts)) < lanes:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            llvm_type = f"<{width} x {self._scalar}>"
            parts = [_shuffle(code, llvm_type, pair, range(2 * width)) for pair in pairs]
        parts = transposed(code, parts, self._scalar)
        return [Value(code, part, self.dtype, True).astype(self.tensor.dtype) for part in parts]

    def _offset(self, index: Index) -> Value:
        self.code.record_access(self, all(isinstance(position, int) for position in index))
        terms = [position * stride for position, stride in zip(index, self.strides, strict=True)]
        # Constants go last, where LLVM folds them into the addressing mode.
        return self.code.index(sum(sorted(terms, key=lambda term: isinstance(term, int))))

    def _address(self, offset: Value) -> str:
        if isinstance(offset, Ramp) and offset.step == 1:
            offset = self.code.index(offset.first)
        instruction = f"getelementptr {self._scalar}, ptr {self.pointer}, {offset}"
        return self.code.emit(instruction, self.dtype, offset.varies).text

    def _masked(self, verb: str, result: str, arguments: str, offset: Value) -> str:
        """The text of a gather or a scatter, as `verb` says."""
        code, lanes, offset = self.code, self.code.lanes, offset.astype(np.int32)
        if self.tensor.varies:
            offset += constants(code, range(lanes), offset.dtype)
        vector = Value(code, "", self.dtype, True)
        head = f"{result} @llvm.masked.{verb}.{code.suffix_of(vector)}.v{lanes}p0"
        types = f"<{lanes} x ptr>, i32, <{lanes} x i1>"
        signature = f"{types}, {vector.type}" if verb == "gather" else f"{vector.type}, {types}"
        code.declare(f"declare {head}({signature})")
        mask = promote(offset < 0, True)[1]
        pointers = f"<{lanes} x ptr> {self._address(offset)}, i32 {self.dtype.itemsize}, {mask}"
        return f"call {head}({arguments.format(pointers=pointers)})"


def transposed(code: Code, parts: list[str], scalar: str) -> list[str]:
    """Deinterleave n vectors: result k has elements k, k + n, k + 2n... of their concatenation."""
    # Each round separates the even elements from the odd ones.
    for _ in range(len(parts).bit_length() - 1):
        parts = [
            _shuffle(code, f"<{code.lanes} x {scalar}>", pair, range(first, 2 * code.lanes, 2))
            for first in (0, 1)
            for pair in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts


def _shuffle(code: Code, llvm_type: str, pair: Sequence[str], lanes: range) -> str:
    mask = f"<{len(lanes)} x i32> {constants(code, lanes, np.int32).text}"
    return code.assign(f"shufflevector {llvm_type} {pair[0]}, {llvm_type} {pair[1]}, {mask}")


def _is_scattered(offset: Value) -> bool:
    return offset.varies and not (isinstance(offset, Ramp) and offset.step == 1)
