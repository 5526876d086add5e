"""Memory that holds an array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.compiler.code import Code, Index, Position
from jaxnet.compiler.graph import Tensor, UnsupportedError
from jaxnet.compiler.values import BOOL, Ramp, Value, alike, constants, where

# A gather's offsets have 32 bits.
_MOST_NUMBERS = 2**31 - 1


class Buffer:
    """Element i is `i @ strides` numbers from `pointer`. If it varies, its lanes follow.

    Nothing is checked here: whoever makes an index from data must clamp it.
    """

    def __init__(self, code: Code, tensor: Tensor, pointer: str, strides: Sequence[Position]):
        if tensor.size > _MOST_NUMBERS // (2 * code.lanes if tensor.varies else 1):
            raise UnsupportedError(f"an array of shape {tensor.shape}")
        self.code, self.tensor, self.pointer, self.strides = code, tensor, pointer, strides
        self.dtype: np.dtype[Any] = np.dtype(np.uint8) if tensor.dtype == BOOL else tensor.dtype
        self._scalar = code.type_of(self.dtype, False)
        # If it is set, only the runs for which it holds are written.
        self.mask: Value | None = None

    @classmethod
    def scratch(cls, code: Code, tensor: Tensor, minor: int | None = None) -> "Buffer":
        buffer = cls(code, tensor, code.name("%buffer"), code.strides(tensor, minor))
        code.lifetimes[buffer] = len(code.lines), len(code.lines)
        return buffer

    @property
    def bytes(self) -> int:
        """Of a scratch buffer, whose strides are constants."""
        spans: Any = [n * stride for n, stride in zip(self.tensor.shape, self.strides, strict=True)]
        unit = self.code.lanes if self.tensor.varies else 1
        return int(max(spans, default=unit)) * self.dtype.itemsize * bool(self.tensor.size)

    def __getitem__(self, index: Index) -> Value:
        code, offset = self.code, self._offset(index)
        varies = self.tensor.varies or offset.varies
        kind = code.type_of(self.dtype, varies)
        if _is_scattered(offset):
            text = self._masked("gather", kind, f"{{places}}, {kind} poison", offset)
        else:
            text = f"load {kind}, ptr {self._address(offset)}, align {self.dtype.itemsize}"
        loaded = Value(code, code.assign(text), self.dtype, varies)
        return loaded.astype(BOOL) if self.tensor.dtype == BOOL else loaded

    def __setitem__(self, index: Index, value: Value) -> None:
        if self.mask is not None:
            value = where(self.mask, value, self[index])
        offset, value = self._offset(index), value.astype(self.dtype)
        value = value.spread() if self.tensor.varies or offset.varies else value
        if _is_scattered(offset):
            self.code.write(self._masked("scatter", "void", f"{value}, {{places}}", offset))
        else:
            address = self._address(offset)
            self.code.write(f"store {value}, ptr {address}, align {self.dtype.itemsize}")

    def row(self, index: Index, length: int) -> list[Value]:
        """Neighbours in a buffer that runs share, from an index that differs among them.

        Each lane's are loaded at once, and the block is transposed: far quicker than a gather for
        each neighbour. `length` is a power of two, and at most the count of lanes.
        """
        code, lanes = self.code, self.code.lanes
        offset = self._offset(index).astype(np.int32).spread()
        parts = []
        for lane in range(lanes):
            own = code.emit(f"extractelement {offset}, i32 {lane}", offset.dtype, False)
            place = f"ptr {self._address(own)}, align {self.dtype.itemsize}"
            parts.append(code.assign(f"load <{length} x {self._scalar}>, {place}"))
        while (width := lanes * length // len(parts)) < lanes:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            kind = f"<{width} x {self._scalar}>"
            parts = [_shuffle(code, kind, pair, range(2 * width)) for pair in pairs]
        parts = transposed(code, parts, self._scalar)
        return [Value(code, part, self.dtype, True).astype(self.tensor.dtype) for part in parts]

    def _offset(self, index: Index) -> Value:
        self.code.touch(self, all(isinstance(position, int) for position in index))
        terms = [position * stride for position, stride in zip(index, self.strides, strict=True)]
        # Constants go last, where they become part of the instruction.
        return self.code.index(sum(sorted(terms, key=lambda term: isinstance(term, int))))

    def _address(self, offset: Value) -> str:
        if isinstance(offset, Ramp) and offset.step == 1:
            offset = self.code.index(offset.first)
        instruction = f"getelementptr {self._scalar}, ptr {self.pointer}, {offset}"
        return self.code.emit(instruction, self.dtype, offset.varies).text

    def _masked(self, verb: str, result: str, arguments: str, offset: Value) -> str:
        """A load or store at another place for each lane."""
        code, lanes, offset = self.code, self.code.lanes, offset.astype(np.int32)
        if self.tensor.varies:
            offset += constants(code, range(lanes), offset.dtype)
        vector = Value(code, "", self.dtype, True)
        head = f"{result} @llvm.masked.{verb}.{code.suffix_of(vector)}.v{lanes}p0"
        types = f"<{lanes} x ptr>, i32, <{lanes} x i1>"
        signature = f"{types}, {vector.type}" if verb == "gather" else f"{vector.type}, {types}"
        code.declare(f"declare {head}({signature})")
        every = alike(offset < 0, True)[1]
        places = f"<{lanes} x ptr> {self._address(offset)}, i32 {self.dtype.itemsize}, {every}"
        return f"call {head}({arguments.format(places=places)})"


def strides_of(shape: Sequence[int], unit: Position = 1) -> list[Position]:
    return [unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def transposed(code: Code, parts: list[str], scalar: str) -> list[str]:
    """The numbers of these vectors, dealt out like cards to as many new ones."""
    # Each round deals the numbers into the even ones and the odd ones.
    for _ in range(len(parts).bit_length() - 1):
        parts = [
            _shuffle(code, f"<{code.lanes} x {scalar}>", pair, range(first, 2 * code.lanes, 2))
            for first in (0, 1)
            for pair in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts


def _shuffle(code: Code, kind: str, pair: Sequence[str], picks: range) -> str:
    mask = f"<{len(picks)} x i32> {constants(code, picks, np.int32).text}"
    return code.assign(f"shufflevector {kind} {pair[0]}, {kind} {pair[1]}, {mask}")


def _is_scattered(offset: Value) -> bool:
    return offset.varies and not (isinstance(offset, Ramp) and offset.step == 1)
