"""Places for a kernel's buffers in one block of memory. Those never live together may overlap."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxnet.compiler.code import Code, Memory


class Packing(NamedTuple):
    """`left_out` has the buffers that there was no room for."""

    offsets: dict[Memory, int]
    bytes: int
    left_out: list[Memory]

    def instructions(self, base: str) -> list[str]:
        pairs = self.offsets.items()
        return [f"{buffer.pointer} = getelementptr i8, ptr {base}, i64 {n}" for buffer, n in pairs]


def pack(code: Code, buffers: Iterable[Memory], alignment: int, room: float = math.inf) -> Packing:
    """Each buffer in turn takes the lowest place that is free for as long as it lives."""
    buffers = list(buffers)
    # Of each buffer that has a place: where it starts and ends, and its first and last line.
    taken = np.zeros((4, len(buffers)), int)
    offsets: dict[Memory, int] = {}
    for buffer in buffers:
        first, last = code.lifetimes[buffer]
        for start, end in code.loops:
            if first <= start <= last:
                last = max(last, end)
        lows, highs, firsts, lasts = taken[:, : len(offsets)]
        rivals = (firsts <= last) & (first <= lasts)
        size, offset = -(-buffer.bytes // alignment) * alignment, 0
        for low, high in sorted(zip(lows[rivals].tolist(), highs[rivals].tolist(), strict=True)):
            if offset + size <= low:
                break
            offset = max(offset, high)
        if offset + size <= room:
            taken[:, len(offsets)] = offset, offset + size, first, last
            offsets[buffer] = offset
    left_out = [buffer for buffer in buffers if buffer not in offsets]
    return Packing(offsets, int(taken[1].max(initial=0)), left_out)
