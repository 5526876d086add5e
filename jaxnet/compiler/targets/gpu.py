"""Kernels for an NVIDIA GPU, in one of two modes.

    thread  a run gets one thread. Its loops are unrolled, and so its arrays are in registers.
    block   a run gets a block, whose threads share out each array. Arrays are in shared memory,
            and the least used of them in global memory if they don't all fit.

In both, every value is a scalar, and a loop may have another length in every run.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer, strides_of
from jaxnet.compiler.code import Code, Index, Memory, Position, unflatten
from jaxnet.compiler.graph import UnsupportedError
from jaxnet.compiler.operations import RULES
from jaxnet.compiler.program import Program
from jaxnet.compiler.targets.llvm import Processor, assembly
from jaxnet.compiler.targets.packing import pack
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value

MODES = ("thread", "block")

_WARP = 32
# With no more threads than this, a block may have all 255 registers in each.
_MOST_THREADS = 256
# What thread mode can hold without spilling, beside the numbers that aren't in arrays.
_REGISTER_BYTES, _LARGEST_IN_THREAD = 4 * 190, 256
# A run that spills more than this is left to XLA, which can give it more than one block.
_MOST_SPILLED_BYTES = 2**22
# How many turns a loop is taken to have, if that is known only when it runs.
_TURNS = 16
# A kernel's parameters may take 4 KB.
_MOST_ARRAYS = 500
# The driver compiles this further, for any later GPU.
_PTX = Processor("nvptx64-nvidia-cuda", "sm_75", "+ptx70", lanes=1, registers=255)


class GpuSpec(NamedTuple):
    """`shared_bytes` is the most shared memory that a block may have."""

    multiprocessors: int
    shared_bytes: int


class GpuKernel(NamedTuple):
    """Its parameters are the program's arguments and then its results, with the runs first.

    If it has `spilled_bytes`, a last parameter has that much global memory for each run.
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
    """By default in thread mode if its arrays fit in registers, and otherwise in block mode."""
    made = [t for region in program.region.walk() for op in region.operations for t in op.results]
    largest = max((tensor.size for tensor in made), default=1)
    if mode == "thread" or (mode is None and largest <= _LARGEST_IN_THREAD):
        kernel, register_bytes = _in_threads(program)
        if mode or register_bytes <= _REGISTER_BYTES:
            return kernel
    # About four elements of the largest array for each thread.
    threads = min(_WARP * -(-largest // (4 * _WARP)) or _WARP, _MOST_THREADS)
    kernel = in_blocks(program, threads, spec.shared_bytes)
    if kernel.spilled_bytes > _MOST_SPILLED_BYTES:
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
        # These can't be registers, which have no addresses. They go to the thread's local memory.
        self.addressed: set[Memory] = set()

    def unrolls(self, length: int, step: int) -> bool:
        return length <= _WARP * step

    def each(self, shape: Sequence[int], ways: int = 1) -> Iterator[Index]:
        if math.prod(shape) <= _LARGEST_IN_THREAD:
            return self.nest(shape)
        return (unflatten(flat, shape) for flat in self.range(0, math.prod(shape)))

    def tile_for(self, lengths: Sequence[int], terms: int) -> tuple[int, ...]:
        return (1,) * len(lengths)

    def touch(self, buffer: Memory, is_fixed: bool) -> None:
        super().touch(buffer, is_fixed)
        if not is_fixed:
            self.addressed.add(buffer)


class _BlockCode(_GpuCode):
    """Outside `each`, all threads compute the same single numbers, and so branch alike."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        # Whether some thread may still be reading, outside `each`, what the next `each` writes.
        self._is_reading = self._is_sharing_out = False
        self.workers = self.turns_at_once = threads
        # Roughly how often each buffer is used, and how often a thread comes to the present line.
        self.traffic: dict[Memory, float] = collections.defaultdict(float)
        self._turns = [1.0]

    def each(self, shape: Sequence[int], ways: int = 1) -> Iterator[Index]:
        if self._is_sharing_out:
            raise UnsupportedError("arrays inside the function of a reduction or a scatter")
        if not (count := math.prod(shape)):
            return
        if self._is_reading:
            self._barrier()
        self._is_sharing_out = True
        with self.when(self.thread < count):
            turns = self.range(self.thread, count, self.threads)
            for flat in turns if count > self.threads else [self.thread]:
                yield unflatten(flat, shape)
        self._is_reading = self._is_sharing_out = False
        self._barrier()

    def tile_for(self, lengths: Sequence[int], terms: int) -> tuple[int, ...]:
        def cycles(tile: tuple[int, ...]) -> float:
            count = math.prod(-(-n // size) for n, size in zip(lengths, tile, strict=True))
            # Neighbouring threads meet in a bank of shared memory, unless the tile's width is odd.
            loads = sum(tile[:-1]) + sum(size * math.gcd(size, _WARP) for size in tile[-1:])
            return -(-count // self.threads) * (loads + math.prod(tile) / 4 + 1)

        return min(itertools.product(*(range(1, min(n or 1, 5) + 1) for n in lengths)), key=cycles)

    def touch(self, buffer: Memory, is_fixed: bool) -> None:
        super().touch(buffer, is_fixed)
        self._is_reading |= buffer in self.lifetimes
        self.traffic[buffer] += math.prod(self._turns)

    def range(self, start: Position, stop: Position, step: int = 1) -> Iterator[Position]:
        depth = len(self._turns)
        for position in super().range(start, stop, step):
            if isinstance(stop, int) and len(self._turns) > depth:
                self._turns[-1] = (stop - (start if isinstance(start, int) else 0)) / step
            yield position

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        # The turn before, or the path that left the loop, may have read.
        self._is_reading = True
        self._turns.append(_TURNS)
        with super().loop() as go_on_if:
            yield go_on_if
        self._turns.pop()
        self._is_reading = True

    @contextmanager
    def when(self, test: Value) -> Iterator[None]:
        was_reading = self._is_reading
        with super().when(test):
            yield
        self._is_reading |= was_reading

    def _barrier(self) -> None:
        self.declare("declare void @llvm.nvvm.barrier0()")
        self.write("call void @llvm.nvvm.barrier0()")


def _in_threads(program: Program) -> tuple[GpuKernel, int]:
    """Also gives how many bytes of arrays must be in registers at once."""
    code = _ThreadCode(_WARP)
    parameters = _translate(code, program, code.block * _WARP + code.thread)
    code.entry += [f"{b.pointer} = alloca [{b.bytes} x i8], align 8" for b in code.lifetimes]
    in_registers = [buffer for buffer in code.lifetimes if buffer not in code.addressed]
    kernel = GpuKernel(program, "thread", _WARP, 0, _text(code, parameters))
    return kernel, pack(code, in_registers, alignment=4).bytes


def in_blocks(program: Program, threads: int, room: float = math.inf) -> GpuKernel:
    """`room` is how many bytes of shared memory it may have."""
    code = _BlockCode(threads)
    parameters = _translate(code, program, code.block)
    code.declare("@shared = external addrspace(3) global [0 x i8], align 16")
    code.entry.append("%scratch = addrspacecast ptr addrspace(3) @shared to ptr")
    shared = pack(code, code.lifetimes, alignment=8)
    if shared.bytes > room:
        busiest = sorted(code.lifetimes, key=lambda b: -code.traffic[b] / max(b.bytes, 1))
        shared = pack(code, busiest, 8, room)
    code.entry += shared.instructions("%scratch")
    spilled = pack(code, shared.left_out, alignment=128)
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
    region, outside = program.region, []
    tensors = region.arguments + region.results
    if len(tensors) > _MOST_ARRAYS:
        raise UnsupportedError(f"over {_MOST_ARRAYS} arguments and results, on a GPU")
    parameters = [f"%array{number}" for number in range(len(tensors))]
    per_run = program.per_run + [True] * len(region.results)
    for pointer, tensor, own in zip(parameters, tensors, per_run, strict=True):
        if own:
            offset = run.astype(np.int64) * (tensor.size * tensor.dtype.itemsize)
            pointer = code.assign(f"getelementptr i8, ptr {pointer}, {offset}")
        outside.append(Buffer(code, tensor, pointer, strides_of(tensor.shape)))
    arguments = [LazyArray.of(buffer) for buffer in outside[: len(region.arguments)]]
    Translator(code, RULES).run_into(region, arguments, outside[len(arguments) :])
    return [f"ptr noalias {name}" for name in parameters]


def _text(code: Code, parameters: list[str]) -> str:
    # Subnormal numbers are flushed to zero, as on a CPU.
    flush = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
    return code.function(f"define ptx_kernel void @run({', '.join(parameters)}) convergent {flush}")
