"""Built-in datasets. The random ones take a seed, and give the same rows for it everywhere."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Int

from jaxnet.checks import check_name, whole_number
from jaxnet.training.data.dataset import Dataset

GATES = {
    "and": (0, 0, 0, 1),
    "or": (0, 1, 1, 1),
    "nand": (1, 1, 1, 0),
    "nor": (1, 0, 0, 0),
    "xor": (0, 1, 1, 0),
    "xnor": (1, 0, 0, 1),
}
_MOST_BITS = 20
_LARGEST_MODULUS = 256


def truth_table(outputs: Sequence[int]) -> Dataset:
    """The Boolean function with these outputs for the inputs 0..00, 0..01, 0..10 and so on.

    >>> truth_table([0, 1, 1, 0]).x.tolist()
    [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
    """
    bits = len(outputs).bit_length() - 1
    if bits < 1 or len(outputs) != 2**bits:
        raise ValueError(f"a truth table has 2, 4, 8, ... outputs, not {len(outputs)}")
    return Dataset(_all_inputs(bits), outputs)


def gate(name: str) -> Dataset:
    """A logic gate of two inputs: and, or, nand, nor, xor or xnor."""
    check_name("gate", name, GATES)
    return truth_table(GATES[name])


def xor() -> Dataset:
    """The smallest task that needs a hidden layer."""
    return gate("xor")


def xnor() -> Dataset:
    """1 where the inputs are equal."""
    return gate("xnor")


def and_() -> Dataset:
    """1 where both inputs are 1."""
    return gate("and")


def or_() -> Dataset:
    """1 where either input is 1."""
    return gate("or")


def nand() -> Dataset:
    """0 where both inputs are 1."""
    return gate("nand")


def nor() -> Dataset:
    """0 where either input is 1."""
    return gate("nor")


def parity(n: int = 6) -> Dataset:
    """Whether an odd number of `n` bits is set, for all 2ⁿ inputs."""
    if whole_number("n", n) > _MOST_BITS:
        raise ValueError(f"parity has 2^n rows, so n may be at most {_MOST_BITS}, not {n}")
    x = _all_inputs(n)
    return Dataset(x, x.sum(axis=1) % 2)


def spirals(rows: int = 194, noise: float = 0.0, seed: int = 0) -> Dataset:
    """Two spirals of three turns each, one inside the other, within the unit circle."""
    classes, places = np.arange(whole_number("rows", rows, 4)) % 2, np.arange(rows) // 2
    along = places / places.max()
    angle, radius = 6 * np.pi * along + np.pi * classes, 1 - along * 12 / 13
    x = radius[:, None] * np.stack([np.sin(angle), np.cos(angle)], axis=1)
    return Dataset(x + np.random.default_rng(seed).normal(0, noise, x.shape), classes)


def circles(rows: int = 200, noise: float = 0.08, seed: int = 0) -> Dataset:
    """A ring of radius 0.5 (class 1) inside a ring of radius 1 (class 0)."""
    random = np.random.default_rng(seed)
    classes = np.arange(whole_number("rows", rows, 2)) % 2
    angle = random.uniform(0, 2 * np.pi, rows)
    x = (1 - classes / 2)[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return Dataset(x + random.normal(0, noise, x.shape), classes)


def modular_addition(modulus: int = 23) -> Dataset:
    """(a + b) mod `modulus` as a class index, for all pairs; a and b are one-hot, side by side."""
    if whole_number("modulus", modulus, 2) > _LARGEST_MODULUS:
        raise ValueError(f"modulus may be at most {_LARGEST_MODULUS}, not {modulus}")
    a, b = np.divmod(np.arange(modulus**2), modulus)
    one_hot = np.eye(modulus, dtype=np.float32)
    return Dataset(np.hstack([one_hot[a], one_hot[b]]), (a + b) % modulus)


def sine(rows: int = 100, noise: float = 0.1, seed: int = 0) -> Dataset:
    """sin(x) plus normal noise, for x uniform in [-π, π]. A task for `mse`."""
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(-np.pi, np.pi, whole_number("rows", rows)))
    return Dataset(x[:, None], np.sin(x) + random.normal(0, noise, rows))


def _all_inputs(bits: int) -> Int[np.ndarray, "rows bits"]:
    return (np.arange(2**bits)[:, None] >> np.arange(bits)[::-1]) & 1


BUILT_IN: dict[str, Callable[..., Dataset]] = {
    task.__name__.rstrip("_"): task
    for task in (xor, xnor, and_, or_, nand, nor, parity, spirals, circles, modular_addition, sine)
}
