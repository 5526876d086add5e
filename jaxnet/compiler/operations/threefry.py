"""Threefry-2x32 (Salmon, Moraes, Dror and Shaw, 2011), the hash behind JAX's random numbers.

For a CPU, JAX writes it as a loop over whole arrays, which goes through memory in every round. As
one operation it stays in registers, and is several times as fast.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxnet.compiler.arrays import COSTLY, LazyArray
from jaxnet.compiler.graph import Operation
from jaxnet.compiler.indices import Index
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, call

NAME = "jaxnet_threefry"

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def as_one_call(*operands: Any) -> Any:
    """Replaces JAX's primitive by a custom call, which `threefry` translates."""
    arrays = jnp.broadcast_arrays(*operands)
    result = jax.ShapeDtypeStruct(arrays[0].shape, jnp.uint32)
    return jax.ffi.ffi_call(NAME, (result, result))(*arrays)


def threefry(t: Translator, op: Operation, *arrays: LazyArray) -> list[LazyArray]:
    def half(which: int) -> LazyArray:
        def element(index: Index) -> Value:
            if ((op, which), index) not in t.code.cse_cache:
                for each, value in enumerate(_hash(*(array[index] for array in arrays))):
                    t.code.cse_cache[(op, each), index] = value
            return t.code.cse_cache[(op, which), index]

        # Both halves read the operands, so `remaps` keeps either from overwriting them.
        return LazyArray(t.code, op.results[which], element, arrays, work=COSTLY, remaps=True)

    return [half(0), half(1)]


def _hash(first_key: Value, second_key: Value, x: Value, y: Value) -> tuple[Value, Value]:
    keys = first_key, second_key, first_key ^ second_key ^ _PARITY
    x, y = x + keys[0], y + keys[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = call("fshl", y, y, bits) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    return x, y
