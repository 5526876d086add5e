"""Packs a kernel's buffers into one arena. Buffers with disjoint live ranges may overlap."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxnet.compiler.code import Code, Storage
from jaxnet.compiler.indices import ceil_div


class Packing(NamedTuple):
    """Each buffer's offset, the arena's size, and the buffers that didn't fit in the limit."""

    offsets: dict[Storage, int]
    bytes: int
    spilled: list[Storage]

    def instructions(self, base: str) -> list[str]:
        pairs = self.offsets.items()
        return [f"{buffer.pointer} = getelementptr i8, ptr {base}, i64 {n}" for buffer, n in pairs]


def pack(code: Code, buffers: Iterable[Storage], align: int, limit: float = math.inf) -> Packing:
    """First fit: each buffer takes the lowest offset that is free throughout its live range."""
    buffers = list(buffers)
    # For each placed buffer: its start and end offsets, and its first and last line.
    placed = np.zeros((4, len(buffers)), int)
    offsets: dict[Storage, int] = {}
    for buffer in buffers:
        first, last = code.live_ranges[buffer]
        for start, end in code.loops:
            if first <= start <= last:
                last = max(last, end)
        lows, highs, firsts, lasts = placed[:, : len(offsets)]
        live = (firsts <= last) & (first <= lasts)
        size, offset = ceil_div(buffer.bytes, align) * align, 0
        for low, high in sorted(zip(lows[live].tolist(), highs[live].tolist(), strict=True)):
            if offset + size <= low:
                break
            offset = max(offset, high)
        if offset + size <= limit:
            placed[:, len(offsets)] = offset, offset + size, first, last
            offsets[buffer] = offset
    spilled = [buffer for buffer in buffers if buffer not in offsets]
    return Packing(offsets, int(placed[1].max(initial=0)), spilled)
