"""Kernels for an NVIDIA GPU, in one of two modes.

    thread  a run gets one thread. Its loops are unrolled, and so its arrays are in registers.
    block   a run gets a block, whose threads split each array. Arrays are in shared memory,
            and the least used of them spill to global memory if they don't all fit.

In both, every value is a scalar, and a loop's trip count may differ among runs.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code, Storage
from jaxnet.compiler.graph import UnsupportedError
from jaxnet.compiler.indices import Index, Position, ceil_div, strides_of, unflatten
from jaxnet.compiler.operations.table import RULES
from jaxnet.compiler.program import Program
from jaxnet.compiler.targets.llvm import Processor, assembly
from jaxnet.compiler.targets.packing import pack
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value

MODES = ("thread", "block")

_WARP = 32
# Up to this block size, every thread may use all 255 registers.
_MAX_THREADS = 256
# Thread mode's limits: the bytes of arrays that stay in registers, and the elements it unrolls.
_REGISTER_BYTES, _MAX_UNROLLED = 4 * 190, 256
# Longer unrolled code takes many seconds to compile.
_MAX_LINES = 10_000
# A run that spills more than this is left to XLA, which can give it more than one block.
_MAX_SPILLED_BYTES = 2**22
# The trip count assumed for a loop whose bounds are known only at run time.
_ASSUMED_TRIP_COUNT = 16
# A kernel's parameters may take 4 KB.
_MAX_ARRAYS = 500
# The driver compiles this PTX for the actual GPU, which may be any later one.
_PTX = Processor("nvptx64-nvidia-cuda", "sm_75", "+ptx70", lanes=1, registers=255)


class GpuSpec(NamedTuple):
    """`shared_bytes` is the most shared memory that a block may have."""

    multiprocessors: int
    shared_bytes: int


class GpuKernel(NamedTuple):
    """A kernel whose parameters are the program's arguments and then its results, run axis first.

    If it has `spilled_bytes`, a last parameter points to that much global memory for each run.
    """

    program: Program
    mode: str
    threads: int
    shared_bytes: int
    text: str
    spilled_bytes: int = 0

    @property
    def runs_per_block(self) -> int:
        return self.threads if self.mode == "thread" else 1

    def ptx(self) -> str:
        return assembly(self.text, _PTX)


def kernel_for(program: Program, spec: GpuSpec, mode: str | None = None) -> GpuKernel:
    """Translate a program: by default in thread mode if it is small enough, else block mode."""
    largest = max((t.size for op in program.region.all_operations() for t in op.results), default=1)
    if mode == "thread" or (mode is None and largest <= _MAX_UNROLLED):
        kernel, register_bytes = _thread_kernel(program)
        if mode or (register_bytes <= _REGISTER_BYTES and kernel.text.count("\n") <= _MAX_LINES):
            return kernel
    # About four elements of the largest array for each thread.
    threads = min(_WARP * ceil_div(largest, 4 * _WARP) or _WARP, _MAX_THREADS)
    kernel = block_kernel(program, threads, spec.shared_bytes)
    if kernel.spilled_bytes > _MAX_SPILLED_BYTES:
        needs, has = (kernel.shared_bytes + kernel.spilled_bytes) // 1024, spec.shared_bytes // 1024
        raise UnsupportedError(f"{needs:,} KB of shared memory, on a GPU with {has} KB")
    return kernel


class _GpuCode(Code):
    index_type = np.dtype(np.int32)

    def __init__(self, threads: int) -> None:
        super().__init__(lanes=1, registers=_PTX.registers)
        self.threads = threads
        self.thread, self.block = (
            self.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", [], self.index_type, False)
            for name in ("tid", "ctaid")
        )


class _ThreadCode(_GpuCode):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        # Registers can't be indexed, so these buffers go to the thread's local memory.
        self.dynamically_indexed: set[Storage] = set()

    def unrolls(self, length: int, step: int) -> bool:
        return length <= _WARP * step

    def parallel_for(self, shape: Sequence[int], interleave: int = 1) -> Iterator[Index]:
        if math.prod(shape) <= _MAX_UNROLLED:
            return self.serial_for(shape)
        return (unflatten(flat, shape) for flat in self.range(0, math.prod(shape)))

    def tile_for(self, lengths: Sequence[int], terms: int) -> tuple[int, ...]:
        return (1,) * len(lengths)

    def record_access(self, buffer: Storage, is_static: bool) -> None:
        super().record_access(buffer, is_static)
        if not is_static:
            self.dynamically_indexed.add(buffer)


class _BlockCode(_GpuCode):
    """Outside `parallel_for`, all threads compute the same scalars, and so never diverge."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        # Whether a thread may still be reading what the next `parallel_for` overwrites.
        self._has_pending_reads = self._in_parallel_for = False
        self.workers = self.parallelism = threads
        # Estimates of each buffer's accesses, and of the enclosing loops' trip counts.
        self.access_counts: dict[Storage, float] = collections.defaultdict(float)
        self._trip_counts = [1.0]

    def parallel_for(self, shape: Sequence[int], interleave: int = 1) -> Iterator[Index]:
        if self._in_parallel_for:
            raise UnsupportedError("arrays inside the function of a reduction or a scatter")
        if not (count := math.prod(shape)):
            return
        if self._has_pending_reads:
            self._barrier()
        self._in_parallel_for = True
        with self.when(self.thread < count):
            strided = self.range(self.thread, count, self.threads)
            for flat in strided if count > self.threads else [self.thread]:
                yield unflatten(flat, shape)
        self._has_pending_reads = self._in_parallel_for = False
        self._barrier()

    def tile_for(self, lengths: Sequence[int], terms: int) -> tuple[int, ...]:
        def cycles(tile: tuple[int, ...]) -> float:
            count = math.prod(ceil_div(n, size) for n, size in zip(lengths, tile, strict=True))
            # Neighbouring threads have bank conflicts, unless the tile's width is odd.
            loads = sum(tile[:-1]) + sum(size * math.gcd(size, _WARP) for size in tile[-1:])
            return ceil_div(count, self.threads) * (loads + math.prod(tile) / 4 + 1)

        return min(itertools.product(*(range(1, min(n or 1, 5) + 1) for n in lengths)), key=cycles)

    def record_access(self, buffer: Storage, is_static: bool) -> None:
        super().record_access(buffer, is_static)
        self._has_pending_reads |= buffer in self.live_ranges
        self.access_counts[buffer] += math.prod(self._trip_counts)

    def range(self, start: Position, stop: Position, step: int = 1) -> Iterator[Position]:
        depth = len(self._trip_counts)
        for position in super().range(start, stop, step):
            if isinstance(stop, int) and len(self._trip_counts) > depth:
                self._trip_counts[-1] = (stop - (start if isinstance(start, int) else 0)) / step
            yield position

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        # Reads may be pending from the previous iteration, and afterwards from the loop's exit.
        self._has_pending_reads = True
        self._trip_counts.append(_ASSUMED_TRIP_COUNT)
        with super().loop() as break_unless:
            yield break_unless
        self._trip_counts.pop()
        self._has_pending_reads = True

    @contextmanager
    def when(self, cond: Value) -> Iterator[None]:
        had_pending_reads = self._has_pending_reads
        with super().when(cond):
            yield
        self._has_pending_reads |= had_pending_reads

    def _barrier(self) -> None:
        self.declare("declare void @llvm.nvvm.barrier0()")
        self.write("call void @llvm.nvvm.barrier0()")


def _thread_kernel(program: Program) -> tuple[GpuKernel, int]:
    """The kernel in thread mode, and the most bytes of arrays that it has live in registers."""
    code = _ThreadCode(_WARP)
    parameters = _translate(code, program, code.block * _WARP + code.thread)
    code.entry += [f"{b.pointer} = alloca [{b.bytes} x i8], align 8" for b in code.live_ranges]
    in_registers = [buffer for buffer in code.live_ranges if buffer not in code.dynamically_indexed]
    kernel = GpuKernel(program, "thread", _WARP, 0, _text(code, parameters))
    return kernel, pack(code, in_registers, align=4).bytes


def block_kernel(program: Program, threads: int, capacity: float = math.inf) -> GpuKernel:
    """The kernel in block mode, with at most `capacity` bytes of shared memory."""
    code = _BlockCode(threads)
    parameters = _translate(code, program, code.block)
    code.declare("@shared = external addrspace(3) global [0 x i8], align 16")
    code.entry.append("%scratch = addrspacecast ptr addrspace(3) @shared to ptr")
    shared = pack(code, code.live_ranges, align=8)
    if shared.bytes > capacity:
        hottest = sorted(code.live_ranges, key=lambda b: -code.access_counts[b] / max(b.bytes, 1))
        shared = pack(code, hottest, 8, capacity)
    code.entry += shared.instructions("%scratch")
    spilled = pack(code, shared.spilled, align=128)
    if spilled.offsets:
        # Not `noalias`, which would let LLVM move its loads and stores past a barrier.
        parameters.append(f"ptr %array{len(parameters)}")
        code.entry += [
            "%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()",
            "%run = zext i32 %block to i64",
            f"%spilled = getelementptr [{spilled.bytes} x i8], {parameters[-1]}, i64 %run",
            *spilled.instructions("%spilled"),
        ]
    text = _text(code, parameters)
    return GpuKernel(program, "block", threads, shared.bytes, text, spilled.bytes)


def _translate(code: Code, program: Program, run: Value) -> list[str]:
    region, buffers = program.region, []
    tensors = region.arguments + region.results
    if len(tensors) > _MAX_ARRAYS:
        raise UnsupportedError(f"over {_MAX_ARRAYS} arguments and results, on a GPU")
    parameters = [f"%array{number}" for number in range(len(tensors))]
    per_run = program.per_run + [True] * len(region.results)
    for pointer, tensor, mapped in zip(parameters, tensors, per_run, strict=True):
        if mapped:
            offset = run.astype(np.int64) * (tensor.size * tensor.dtype.itemsize)
            pointer = code.assign(f"getelementptr i8, ptr {pointer}, {offset}")
        buffers.append(Buffer(code, tensor, pointer, strides_of(tensor.shape)))
    arguments = [LazyArray.of(buffer) for buffer in buffers[: len(region.arguments)]]
    Translator(code, RULES).run_into(region, arguments, buffers[len(arguments) :])
    return [f"ptr noalias {name}" for name in parameters]


def _text(code: Code, parameters: list[str]) -> str:
    # Subnormal numbers are flushed to zero, as on a CPU.
    flush = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
    return code.function(f"define ptx_kernel void @run({', '.join(parameters)}) convergent {flush}")
