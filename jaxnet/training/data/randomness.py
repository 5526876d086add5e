"""A run's randomness after initialization: shuffling, a task's draws, and dropout.

Each is a function of the seed's key and the step, so a run has no random state to carry.

The shuffle tells which row is at any position without sorting or storing the order. It is the swap-
or-not shuffle (Hoang, Morris and Rogaway, 2012). Each round pairs up all the positions by
reflecting them about a random pivot, and a coin that both members of a pair can see decides whether
they swap. Every round is a permutation, for any number of rows, and is plain arithmetic that
vectorizes. `jax.random.permutation` sorts, which on a CPU can cost more than the training.
"""

from enum import IntEnum

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

KeyBits = UInt32[Array, " 2"]

# Each round halves what is left of the original order: 2⁻¹⁶ of it remains.
_ROUNDS = 16
_GOLDEN_RATIO = np.uint32(0x9E3779B9)


class Stream(IntEnum):
    """The number folded into the key for each use; high, to miss users' own splits of the key."""

    SETUP = 2**32 - 1
    ROWS = 2**32 - 2
    FRESH_ROWS = 2**32 - 3
    TEST_ROWS = 2**32 - 4
    DROPOUT = 2**32 - 5


def bits_of(key: PRNGKeyArray) -> KeyBits:
    # The shuffle has a hash of its own, so the key needs no split, which is slow to compile.
    return jax.random.key_data(key)[-2:]


def stream_key(key_bits: KeyBits, stream: Stream) -> PRNGKeyArray:
    # Always threefry: under `vmap`, rbg would give all runs the first run's numbers.
    key = jax.random.wrap_key_data(key_bits, impl="threefry2x32")
    return jax.random.fold_in(key, np.uint32(stream))


def shuffled(
    positions: Int[Array, "..."],
    rows: int | Int[Array, "..."],
    key_bits: UInt32[Array, "2 ..."],
    epoch: Int[Array, "..."],
) -> Int[Array, "..."]:
    """The rows at `positions` in the order that the key gives to `epoch`. Arguments broadcast."""
    epoch_key = _hash(_hash(key_bits[0] + epoch.astype(jnp.uint32)) ^ key_bits[1])

    def swap_or_not(here: Int[Array, "..."], offset: UInt32[Array, ""]) -> tuple[Array, None]:
        key = _hash(epoch_key + offset)
        # Scaling a fraction is vectorized, where an integer remainder is not.
        fraction = (key >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24
        pivot = jnp.minimum((fraction * jnp.float32(rows)).astype(jnp.int32), rows - 1)
        partner = pivot - here + rows * (pivot < here)
        coin = _hash(key ^ jnp.maximum(here, partner).astype(jnp.uint32)) >> 31
        return jnp.where(coin == 1, partner, here), None

    start = jnp.broadcast_to(positions, jnp.broadcast_shapes(positions.shape, epoch_key.shape))
    offsets = jnp.arange(_ROUNDS, dtype=jnp.uint32) * _GOLDEN_RATIO
    return jax.lax.scan(swap_or_not, start, offsets)[0]


def random_bit(numbers: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    """A deterministic pseudorandom bit for each number."""
    return (_hash(numbers.astype(jnp.uint32) + _GOLDEN_RATIO) >> 31).astype(jnp.int32)


def _hash(bits: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """Mix 32 bits, with the constants of MurmurHash3's finalizer."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
