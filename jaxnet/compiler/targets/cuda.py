"""Launches a GPU kernel through XLA, and checks its first results against the CPU's."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxnet.compiler.graph import UnsupportedError
from jaxnet.compiler.indices import ceil_div
from jaxnet.compiler.program import Signature, is_key, on_host, program_of
from jaxnet.compiler.targets import cpu
from jaxnet.compiler.targets.gpu import GpuKernel, GpuSpec, kernel_for
from jaxnet.compiler.targets.sharding import Sharded

_OLDEST_CAPABILITY = 7.5
_CHECKED_RUNS = 16
# Both sides do the same operations in the same order, and so should agree to the bit.
_TOLERANCE = 1e-4
# After these errors, CUDA fails every call until the process ends, so XLA can't take over.
_FATAL = re.compile("CUDA_ERROR_(ILLEGAL_(ADDRESS|INSTRUCTION)|MISALIGNED_ADDRESS|LAUNCH_FAILED)")


class GpuError(UnsupportedError):
    """A kernel failed to launch on a GPU, or its results differed from the CPU's."""


def spec_of(devices: Sequence[Any]) -> GpuSpec | None:
    """The limits common to all the devices, or None unless they are recent NVIDIA GPUs."""
    if "cuda" not in devices[0].client.platform_version.lower():
        return None
    if min(float(device.compute_capability) for device in devices) < _OLDEST_CAPABILITY:
        return None
    # Every such GPU has 64 KB.
    shared = (getattr(device, "shared_memory_per_block_optin", 2**16) for device in devices)
    return GpuSpec(min(device.core_count for device in devices), min(shared))


class GpuLaunch(Sharded):
    """A kernel for `runs` runs on the GPUs `devices`. Its first call is checked on the CPU."""

    def __init__(
        self,
        traced: jax.stages.Traced,
        signature: Signature,
        devices: Sequence[Any],
        runs: int,
        mode: str | None = None,
    ) -> None:
        spec = spec_of(devices)
        assert spec is not None
        self.kernel = kernel_for(program_of(traced, signature, in_lanes=False), spec, mode)
        self._signature, self._runs = signature, runs
        on_cpu = program_of(traced, signature, in_lanes=True)
        self._reference: cpu.CpuKernel | None = cpu.CpuKernel(on_cpu, cpu.host())
        super().__init__(functools.partial(_on_one_gpu, self.kernel), signature, devices, runs)
        self.results = self.results[0]

    def __call__(self, *arguments: Any) -> Any:
        """If a run reaches a callback, this raises `CallbackError`."""
        if self._reference is None:
            return _checked(self.kernel, super().__call__(*arguments))
        try:
            results = _checked(self.kernel, jax.block_until_ready(super().__call__(*arguments)))
        except jax.errors.JaxRuntimeError as error:
            reason = str(error).splitlines()[0]
            if _FATAL.search(str(error)):
                raise RuntimeError(
                    f"a kernel failed, and this process can no longer use the GPU: {reason}. "
                    'Restart Python, and pass backend="xla"'
                ) from error
            raise GpuError(f"a launch that failed: {reason}") from error
        # Spread evenly, to cover every GPU.
        sample = np.linspace(0, self._runs - 1, _CHECKED_RUNS).astype(int)
        inputs = zip(jax.tree.leaves(arguments), self._signature.per_run, strict=True)
        expected = self._reference(*(on_host(a)[sample if mapped else ...] for a, mapped in inputs))
        actual = (on_host(result)[sample] for result in jax.tree.leaves(results))
        if not all(map(_agree, actual, expected)):
            raise GpuError("other results on this GPU than on the CPU")
        self._reference = None
        return results


def _agree(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    sizes = np.where(np.isfinite(expected), abs(expected), 0)
    largest = sizes.max(tuple(range(1, sizes.ndim)), keepdims=True, initial=0)
    return np.allclose(actual, expected, 0, _TOLERANCE * largest + 1e-37, equal_nan=True)


def _checked(kernel: GpuKernel, outputs: tuple[Any, list[Any]]) -> Any:
    kernel.program.checked(jax.tree.leaves(outputs))
    return outputs[0]


def _on_one_gpu(kernel: GpuKernel, *leaves: Any) -> tuple[Any, list[Any]]:
    """One GPU's part of a call: its results, and the callback flags if the program has any."""
    region, constants, per_run, results, _ = kernel.program
    arrays = [*constants, *(jax.random.key_data(a) if is_key(a) else a for a in leaves)]
    runs = next(len(array) for array, mapped in zip(arrays, per_run, strict=True) if mapped)
    blocks = ceil_div(runs, kernel.runs_per_block)
    if (padded := blocks * kernel.runs_per_block) > runs:
        # Padding threads repeat the last run.
        picks = np.minimum(np.arange(padded), runs - 1)
        arrays = [a[picks] if mapped else a for a, mapped in zip(arrays, per_run, strict=True)]
    shapes = [jax.ShapeDtypeStruct((padded, *t.shape), t.dtype) for t in region.results]
    size = kernel.spilled_bytes
    spill = [jax.ShapeDtypeStruct((padded, size), np.uint8)] if size else []
    outputs = [a[:runs] for a in launch(kernel, blocks, arrays, shapes + spill)[: len(shapes)]]
    avals, structure = jax.tree.flatten(results)
    wrapped = [
        jax.random.wrap_key_data(array, dtype=aval.dtype) if is_key(aval) else array
        for array, aval in zip(outputs, avals, strict=False)
    ]
    return jax.tree.unflatten(structure, wrapped), outputs[len(avals) :]


def launch(
    kernel: GpuKernel, blocks: int, arrays: list[Any], results: list[jax.ShapeDtypeStruct]
) -> Sequence[jax.Array]:
    """Launch the PTX on XLA's stream and buffers, by a custom call that is internal to XLA."""
    escaped = "".join(f"\\{ord(c):02X}" if c in '"\\' or c < " " else c for c in kernel.ptx())
    fields = {
        "name": '"run"',
        "kernel_type": '"ptx"',
        "kernel_data": f'"{escaped}"',
        **{"grid_x": blocks, "grid_y": 1, "grid_z": 1},
        **{"block_x": kernel.threads, "block_y": 1, "block_z": 1},
        "shared_mem_bytes": kernel.shared_bytes,
        "output_indices": list(range(len(arrays), len(arrays) + len(results))),
    }
    config = ", ".join(f"{name} = {value}" for name, value in fields.items())
    call = jax.ffi.ffi_call(
        "__gpu$xla.gpu.ptx",
        results,
        custom_call_api_version=2,
        legacy_backend_config=f"{{{config}}}",
    )
    return call(*map(jnp.asarray, arrays))
