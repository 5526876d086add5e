"""Every test that takes `target` runs in both of the CPU's modes, and both of a GPU's.

Kernels run between guard pages, with their spare memory poisoned.
"""

import itertools

import emulator
import jax
import numpy as np
import pytest
from helpers import real_gpus

import jaxnet as jn
from jaxnet.compiler import fuse
from jaxnet.compiler.cost import Cost
from jaxnet.compiler.program import Signature, on_host, program_of, trace
from jaxnet.compiler.targets import cpu, cuda, gpu


class Target:
    """Runs a function as a kernel twice, with the guard pages after its arrays and before them."""

    name, at_end = "cpu", True

    def __init__(self, monkeypatch, in_lanes):
        laid_out = cpu._laid_out
        monkeypatch.setattr(Cost, "runs_at_once", lambda _, runs, lanes, cores: lanes**in_lanes)
        monkeypatch.setattr(cpu, "_allocate", lambda *kind: emulator.guarded(*kind, self.at_end))
        monkeypatch.setattr(
            cpu, "_laid_out", lambda *given: emulator.guarded_copy(laid_out(*given), self.at_end)
        )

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


class Emulated(Target):
    """Runs the kernel in the emulator, without the check against the CPU that a launch has."""

    def __init__(self, mode):
        emulator.skip_unless_linux()
        self.name = mode

    def kernel(self, program):
        # So few threads that most arrays take several iterations, unevenly split. So little shared
        # memory that larger programs spill to global memory too.
        if self.name == "block":
            return gpu.block_kernel(program, threads=5, capacity=1024)
        return gpu.kernel_for(program, emulator.H100, "thread")

    def fuse(self, function, in_axes):
        kernels = []

        def many(*arguments):
            signature, leaves = Signature.of(arguments, in_axes), jax.tree.leaves(arguments)
            if not kernels:
                kernels.append(
                    self.kernel(program_of(trace(function, signature), signature, False))
                )
                assert ".extern .func" not in kernels[0].ptx(), "a GPU has no library to call"
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(cuda, "launch", lambda *call: emulator.emulate(*call, self.at_end))
                arrays = (on_host(jax.device_put(leaf)) for leaf in leaves)
                return cuda._checked(kernels[0], cuda._on_one_gpu(kernels[0], *arrays))

        return many


class RealGpu(Target):
    def __init__(self, monkeypatch, mode):
        self.name, self.device = mode, real_gpus()[0]
        monkeypatch.setattr(cuda, "kernel_for", lambda *given: gpu.kernel_for(*given[:2], mode))
        # XLA would take over at a callback.
        monkeypatch.setattr(fuse, "on_backend", lambda name, kernel, _: (kernel(), name))

    def fuse(self, function, in_axes):
        def many(*arguments):
            with jax.default_device(self.device):
                return jn.fuse(function, in_axes)(*arguments)

        return many


_OTHERS = [f"{mode}, {place}" for place in ("emulated", "on a GPU") for mode in gpu.MODES]
_OTHERS.append("one run at a time")


@pytest.fixture(params=["cpu", *(pytest.param(each, marks=pytest.mark.slow) for each in _OTHERS)])
def target(request, monkeypatch):
    mode, _, place = request.param.partition(", ")
    with jax.numpy_rank_promotion("allow"):
        if place == "emulated":
            yield Emulated(mode)
        elif place:
            yield RealGpu(monkeypatch, mode)
        else:
            yield Target(monkeypatch, in_lanes=mode == "cpu")
