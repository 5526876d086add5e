"""Memory that holds an array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.compiler.code import Code, Index, Position
from jaxnet.compiler.graph import Tensor, UnsupportedError
from jaxnet.compiler.values import BOOL, Value, alike, where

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
    def scratch(cls, code: Code, tensor: Tensor) -> "Buffer":
        shape = list(tensor.shape)
        # An odd length of row spreads a column over the sets of a cache.
        if len(shape) > 1 and shape[-1] % 8 == 0:
            shape[-1] += 1
        strides = strides_of(shape, code.lanes if tensor.varies else 1)
        buffer = cls(code, tensor, code.name("%buffer"), strides)
        code.lifetimes[buffer] = len(code.lines), len(code.lines)
        return buffer

    @property
    def bytes(self) -> int:
        """Of a scratch buffer, whose strides are constants."""
        unit = self.code.lanes if self.tensor.varies else 1
        numbers: Any = self.tensor.shape[0] * self.strides[0] if self.strides else unit
        return int(numbers) * self.dtype.itemsize

    def __getitem__(self, index: Index) -> Value:
        code, offset = self.code, self._offset(index)
        varies = self.tensor.varies or offset.varies
        kind = code.type_of(self.dtype, varies)
        if offset.varies:
            text = self._masked("gather", kind, f"{{places}}, {kind} poison", offset)
        else:
            text = f"load {kind}, ptr {self._address(offset)}, align {self.dtype.itemsize}"
        loaded = Value(code, code.assign(text), self.dtype, varies)
        return loaded.astype(BOOL) if self.tensor.dtype == BOOL else loaded

    def __setitem__(self, index: Index, value: Value) -> None:
        if self.mask is not None:
            value = where(self.mask, value, self[index])
        offset, value = self._offset(index), value.astype(self.dtype)
        value = value.spread() if self.tensor.varies else value
        if offset.varies:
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

        def shuffle(left: str, right: str, width: int, picks: range) -> str:
            kind, mask = f"<{width} x {self._scalar}>", _constants(picks)
            return code.assign(f"shufflevector {kind} {left}, {kind} {right}, {mask}")

        parts = []
        for lane in range(lanes):
            own = code.emit(f"extractelement {offset}, i32 {lane}", offset.dtype, False)
            place = f"ptr {self._address(own)}, align {self.dtype.itemsize}"
            parts.append(code.assign(f"load <{length} x {self._scalar}>, {place}"))
        while (width := lanes * length // len(parts)) < lanes:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(*pair, width, range(2 * width)) for pair in pairs]
        # Each round deals the numbers into the even ones and the odd ones.
        for _ in range(length.bit_length() - 1):
            parts = [
                shuffle(*pair, lanes, range(first, 2 * lanes, 2))
                for first in (0, 1)
                for pair in zip(parts[::2], parts[1::2], strict=True)
            ]
        return [Value(code, part, self.dtype, True).astype(self.tensor.dtype) for part in parts]

    def _offset(self, index: Index) -> Value:
        self.code.touch(self, all(isinstance(position, int) for position in index))
        terms = [position * stride for position, stride in zip(index, self.strides, strict=True)]
        # Constants go last, where they become part of the instruction.
        return self.code.index(sum(sorted(terms, key=lambda term: isinstance(term, int))))

    def _address(self, offset: Value) -> str:
        instruction = f"getelementptr {self._scalar}, ptr {self.pointer}, {offset}"
        return self.code.emit(instruction, self.dtype, offset.varies).text

    def _masked(self, verb: str, result: str, arguments: str, offset: Value) -> str:
        """A load or store at another place for each lane."""
        code, lanes, offset = self.code, self.code.lanes, offset.astype(np.int32)
        if self.tensor.varies:
            offset += Value(code, _constants(range(lanes)).split("> ", 1)[1], offset.dtype, True)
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


def _constants(numbers: range) -> str:
    return f"<{len(numbers)} x i32> <{', '.join(f'i32 {number}' for number in numbers)}>"
