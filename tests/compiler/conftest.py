"""Every kernel in these tests runs between guard pages, with its spare memory poisoned."""

import ctypes
import itertools
import math
import mmap

import jax
import numpy as np
import pytest

import jaxnet as jn
from jaxnet.compiler.targets import cpu

PAGE = mmap.PAGESIZE


def guarded(shape, dtype, at_end):
    """An array of 0xFF bytes that touches a forbidden page: a stray access kills the process."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    pages = -(-size // PAGE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * PAGE), np.uint8)
    memory[:] = 0xFF
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * PAGE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    start = (pages + 1) * PAGE - size if at_end else PAGE
    return memory[start : start + size].view(dtype).reshape(shape)


class Target:
    """Runs a function as a kernel twice, with the guard pages after its arrays and before them."""

    def __init__(self, monkeypatch):
        self.at_end, laid_out = True, cpu._laid_out
        monkeypatch.setattr(cpu, "_allocate", lambda *kind: guarded(*kind, self.at_end))
        monkeypatch.setattr(cpu, "_laid_out", lambda *given: self.copy(laid_out(*given)))

    def copy(self, array):
        copied = guarded(array.shape, array.dtype, self.at_end)
        copied[...] = array
        return copied

    def fuse(self, function, in_axes):
        return jn.fuse(function, in_axes)

    def __call__(self, function, *arguments, in_axes=0):
        many, results = self.fuse(function, in_axes), []
        for self.at_end in (True, False):
            results.append(jax.device_get(many(*arguments)))
        jax.tree.map(np.testing.assert_array_equal, *results)
        return results[0]

    def check(self, function, *arguments, in_axes=0, tolerance=0):
        """It must give what XLA gives: the same structure, types and values."""
        actual = self(function, *arguments, in_axes=in_axes)
        expected = jax.device_get(jax.jit(jax.vmap(function, in_axes))(*arguments))
        assert jax.tree.structure(actual) == jax.tree.structure(expected)
        for (path, a), b in zip(
            jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
        ):
            if tolerance and b.dtype.kind == "f":
                np.testing.assert_allclose(
                    a, b, tolerance, tolerance, err_msg=f"{path}", strict=True
                )
            else:
                np.testing.assert_array_equal(a, b, err_msg=f"{path}", strict=True)

    def check_sharing(self, function, *arguments, **options):
        """With every choice of arguments that all runs share."""
        for in_axes in list(itertools.product((0, None), repeat=len(arguments)))[:-1]:
            given = [a if axis == 0 else a[-1] for a, axis in zip(arguments, in_axes, strict=True)]
            self.check(function, *given, in_axes=in_axes, **options)


@pytest.fixture(params=["cpu"])
def target(request, monkeypatch):
    with jax.numpy_rank_promotion("allow"):
        yield Target(monkeypatch)
