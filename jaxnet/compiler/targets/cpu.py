"""CPU kernels. A vector holds either one element of several runs, or several of one run."""

import ctypes
import functools
import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code
from jaxnet.compiler.graph import Region, Tensor, UnsupportedError
from jaxnet.compiler.indices import strides_of
from jaxnet.compiler.operations.table import RULES
from jaxnet.compiler.program import Program
from jaxnet.compiler.single_run import SingleRunCode
from jaxnet.compiler.targets.llvm import Processor, load, machine_code
from jaxnet.compiler.targets.packing import pack
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value
from jaxnet.system.cores import count_cores
from jaxnet.system.memory import fits

_CACHE_LINE = 64

# `run` flushes subnormal numbers to zero while it calls `body`, as XLA does. Some cores would
# otherwise slow down many times over, once gradients fade.
_FLUSH_X86 = """
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define void @run(ptr %arrays, ptr %scratch, i64 %runs) {
  %old = alloca i32
  %new = alloca i32
  store i32 u0x9FC0, ptr %new
  call void @llvm.x86.sse.stmxcsr(ptr %old)
  call void @llvm.x86.sse.ldmxcsr(ptr %new)
  call void @body(ptr %arrays, ptr %scratch, i64 %runs)
  call void @llvm.x86.sse.ldmxcsr(ptr %old)
  ret void
}"""
_FLUSH_ARM = """
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)
define void @run(ptr %arrays, ptr %scratch, i64 %runs) {
  %old = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 u0x1000000)
  call void @body(ptr %arrays, ptr %scratch, i64 %runs)
  call void @llvm.aarch64.set.fpcr(i64 %old)
  ret void
}"""


@functools.cache
def host() -> Processor:
    """This machine's processor. `--xla_cpu_max_isa=AVX2` in XLA_FLAGS limits kernels too."""
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    name, is_x86 = llvm.get_host_cpu_name(), triple.startswith("x86_64")
    if triple.startswith(("aarch64", "arm64")):
        # Two of NEON's short vectors at once hide the latency of one.
        return Processor(triple, name, features.flatten(), lanes=8, registers=16)
    if not (is_x86 and features.get("avx2") and features.get("fma")):
        raise UnsupportedError("a processor with neither AVX2 nor NEON")
    if features.get("avx512dq") and "xla_cpu_max_isa=AVX2" not in os.environ.get("XLA_FLAGS", ""):
        return Processor(triple, name, features.flatten(), lanes=16, registers=32)
    return Processor(triple, name, f"{features.flatten()},-avx512f", lanes=8, registers=16)


class CpuKernel:
    """A program translated on construction and compiled on first use. It owns its machine code.

    It does `at_once` runs together. If that is more than one, the run axis comes last in memory.
    Either way, results can be passed back in as arguments with no copy.
    """

    def __init__(self, program: Program, processor: Processor) -> None:
        # Drop the operations, which keep megabytes of MLIR alive.
        interface = Region(program.region.arguments, [], program.region.results)
        self.program, self.processor = program._replace(region=interface), processor
        self.at_once = processor.lanes if program.in_lanes else 1
        self.text, self.scratch_bytes = _translate(program, processor)
        if not fits(self.scratch_bytes * count_cores()):
            size = f"{self.scratch_bytes / 2**30:,.1f} GiB"
            raise UnsupportedError(f"{size} of arrays for each core, in the memory that is free")
        self._lock, self._engine = threading.Lock(), None

    @property
    def is_compiled(self) -> bool:
        return self._engine is not None

    def compile(self) -> Callable[[int, int, int], None]:
        with self._lock:
            if self._engine is None:
                engine = load(machine_code(self.text, self.processor), self.processor)
                signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
                self._run, self._engine = signature(engine.get_function_address("run")), engine
        return self._run

    def __call__(self, *arguments: Any) -> list[NDArray[Any]]:
        """Run with the GIL released. Per-run arguments and all results have the run axis first.

        If a run reaches a callback, this raises `CallbackError`.
        """
        region, constants, per_run, *_ = self.program
        given = list(zip(region.arguments, [*constants, *arguments], per_run, strict=True))
        runs = next(len(array) for _, array, mapped in given if mapped)
        padded, axis = runs + -runs % self.at_once, -self.program.in_lanes
        inputs = [_laid_out(*each, runs, padded, axis) for each in given]
        outputs = [
            _allocate((*t.shape, padded) if axis else (padded, *t.shape), t.dtype)
            for t in region.results
        ]
        scratch = _allocate((self.scratch_bytes,), np.dtype(np.uint8))
        addresses = np.array([array.ctypes.data for array in inputs + outputs], np.uintp)
        if runs:
            self.compile()(addresses.ctypes.data, scratch.ctypes.data, padded)
        return self.program.checked([_runs_first(a)[:runs] if axis else a for a in outputs])


def _runs_first(array: NDArray[Any]) -> NDArray[Any]:
    return array.transpose(-1, *range(array.ndim - 1))


def _allocate(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def _laid_out(
    tensor: Tensor, given: Any, mapped: bool, runs: int, padded: int, axis: int
) -> NDArray[Any]:
    """An argument in the kernel's layout. It is validated here, as the kernel checks no size."""
    array: NDArray[Any] = np.asarray(given)
    shape = (runs,) * mapped + tensor.shape
    if (array.shape, array.dtype) != (shape, tensor.dtype):
        raise TypeError(f"expected {tensor.dtype} {shape}, and got {array.dtype} {array.shape}")
    if mapped and axis:
        # Padding lanes repeat the last run, so that they keep no loop running longer.
        array = array if runs == padded else array[np.minimum(np.arange(padded), runs - 1)]
        array = array.transpose(*range(1, array.ndim), 0)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _translate(program: Program, processor: Processor) -> tuple[str, int]:
    region, per_run, in_lanes = program.region, program.per_run, program.in_lanes
    lanes = processor.lanes if in_lanes or not _combines_arrays(region) else 1
    code = (Code if in_lanes else SingleRunCode)(lanes, processor.registers)
    runs = Value(code, "%runs", code.index_type)
    for first in code.range(0, runs, lanes if in_lanes else 1):
        buffers = []
        for number, tensor in enumerate(region.arguments + region.results):
            mapped = number >= len(per_run) or per_run[number]
            slot = code.assign(f"getelementptr ptr, ptr %arrays, i64 {number}")
            pointer = code.assign(f"load ptr, ptr {slot}")
            if mapped:
                size = f"[{tensor.dtype.itemsize * (1 if in_lanes else tensor.size)} x i8]"
                pointer = code.assign(f"getelementptr {size}, ptr {pointer}, {code.index(first)}")
            varies = mapped and in_lanes
            strides = strides_of(tensor.shape, runs if varies else 1)
            buffers.append(Buffer(code, replace(tensor, varies=varies), pointer, strides))
        arguments = [LazyArray.of(*each) for each in zip(buffers, region.arguments, strict=False)]
        for argument, mapped in zip(arguments, per_run, strict=True):
            # In scratch memory a run's elements are close together, and may be written over.
            if mapped and argument.tensor.uses and argument.buffer:
                argument.materialize()
        Translator(code, RULES).run_into(region, arguments, buffers[len(arguments) :])
    scratch = pack(code, code.live_ranges, _CACHE_LINE)
    code.entry += scratch.instructions("%scratch")
    wide = f'"min-legal-vector-width"="{32 * code.lanes}" "prefer-vector-width"="{32 * code.lanes}"'
    parameters = "ptr noalias %arrays, ptr noalias %scratch, i64 %runs"
    body = code.function(f"define internal void @body({parameters}) noinline {wide}")
    return body + entry_for(processor), scratch.bytes


def _combines_arrays(program: Region) -> bool:
    """Whether a combiner, as of a reduction, makes arrays. Each lane would need its own."""
    ops = [op for op in program.all_operations() if op.name not in ("while", "case")]
    inside = [inner for op in ops for region in op.regions for inner in region.all_operations()]
    return any(tensor.size > 1 for op in inside for tensor in op.results)


def entry_for(processor: Processor) -> str:
    """The LLVM text of `run`, the entry point that wraps `body`."""
    return _FLUSH_X86 if processor.triple.startswith("x86") else _FLUSH_ARM
