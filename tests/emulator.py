"""Runs a GPU kernel's LLVM text on the CPU: one thread at a time, from one barrier to the next.

The threads are shuffled after each barrier, and shared memory starts as NaN. So a race, or a read
of what was never written, gives a wrong answer. Each thread is a ucontext of Linux.
"""

import ctypes
import functools
import math
import mmap
import random
import re
import sys
import threading

import jax
import numpy as np
import pytest

from jaxnet.compiler.targets import cpu, cuda, gpu, llvm

H100 = gpu.GpuSpec(multiprocessors=132, shared_bytes=227 * 1024)
_STACK_BYTES, _CONTEXT_BYTES = 2**18, 2**13
_one_at_a_time = threading.Lock()
_libc = functools.cache(lambda: ctypes.CDLL(None))

# What stands in for a GPU's own instructions. `@state` holds the numbers named in `_State`.
_RUNTIME = """
@state = global [7 x i64] zeroinitializer
define internal i64 @get(i64 %index) noinline {
  %place = getelementptr i64, ptr @state, i64 %index
  %value = load volatile i64, ptr %place
  ret i64 %value
}
define internal ptr @pointer(i64 %index) {
  %value = call i64 @get(i64 %index)
  %pointer = inttoptr i64 %value to ptr
  ret ptr %pointer
}
define internal i32 @tid() {
  %value = call i64 @get(i64 0)
  %short = trunc i64 %value to i32
  ret i32 %short
}
define internal i32 @ctaid() {
  %value = call i64 @get(i64 1)
  %short = trunc i64 %value to i32
  ret i32 %short
}
define internal void @barrier() noinline {
  store volatile i64 1, ptr getelementptr (i64, ptr @state, i64 2)
  %swap = call ptr @pointer(i64 3)
  %own = call ptr @pointer(i64 4)
  %scheduler = call ptr @pointer(i64 5)
  call i32 %swap(ptr %own, ptr %scheduler)
  ret void
}
"""


class _State(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("thread", "block", "is_waiting", "swap", "own", "scheduler", "shared")
    ]


def guarded(shape, dtype, at_end):
    """An array of 0xFF bytes that touches a forbidden page: a stray access kills the process."""
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    pages = -(-size // page)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), np.uint8)
    memory[:] = 0xFF
    # Windows has no `mprotect`, so there the pages are only poisoned.
    for number in () if sys.platform == "win32" else (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + number * page)
        assert _libc().mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = (pages + 1) * page - size if at_end else page
    return memory[start : start + size].view(dtype).reshape(shape)


def guarded_copy(array, at_end):
    copy = guarded(array.shape, array.dtype, at_end)
    copy[...] = array
    return copy


@functools.lru_cache(maxsize=8)
def _compiled(text, arrays):
    loads = "".join(
        f"%slot{n} = getelementptr ptr, ptr %arrays, i64 {n}\n%array{n} = load ptr, ptr %slot{n}\n"
        for n in range(arrays)
    )
    head = "define void @body(ptr %arrays, ptr %unused, i64 %spare) noinline {"
    for pattern, replacement in {
        r"(?m)^(declare .*nvvm|@shared =).*": "",
        r"llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x": r"\1",
        r"llvm\.nvvm\.barrier0": "barrier",
        r"%scratch = addrspacecast.*": "%scratch = call ptr @pointer(i64 6)",
        r"define ptx_kernel.*": f"{head}\n{loads}",
    }.items():
        text = re.sub(pattern, replacement, text)
    host = cpu.host()
    return llvm.load(llvm.machine_code(text + _RUNTIME + cpu.entry_for(host), host), host)


def emulate(kernel, blocks, arrays, shapes, seed):
    """Odd and even seeds put the guard pages on opposite sides, and start in opposite orders."""
    at_end, rng, libc = seed % 2, random.Random(seed), _libc()
    inputs = [guarded_copy(np.asarray(array), at_end) for array in arrays]
    outputs = [guarded(shape.shape, shape.dtype, at_end) for shape in shapes]
    addresses = np.array([array.ctypes.data for array in inputs + outputs], np.uintp)
    shared = guarded((kernel.shared_bytes,), np.uint8, at_end)
    engine = _compiled(kernel.text, len(addresses))
    state = _State.from_address(engine.get_global_value_address("state"))
    entry = ctypes.c_void_p(engine.get_function_address("run"))

    contexts = np.zeros((kernel.threads + 1, _CONTEXT_BYTES // 8), np.int64)
    stacks = np.empty((kernel.threads, _STACK_BYTES), np.uint8)
    *places, scheduler = (ctypes.c_void_p(context.ctypes.data) for context in contexts)
    state.swap = ctypes.cast(libc.swapcontext, ctypes.c_void_p).value
    state.scheduler, state.shared = scheduler.value, shared.ctypes.data
    for state.block in range(blocks):
        shared[:] = 0xFF
        for place, context, stack in zip(places, contexts, stacks, strict=False):
            libc.getcontext(place)
            # uc_link, and then uc_stack's address, flags and size.
            context[1:5] = scheduler.value, stack.ctypes.data, 0, _STACK_BYTES
            libc.makecontext(place, entry, 1, ctypes.c_void_p(addresses.ctypes.data))
        order, waiting = list(range(kernel.threads))[:: 1 if at_end else -1], kernel.threads
        while waiting:
            waiting = 0
            for thread in order:
                state.thread, state.own, state.is_waiting = thread, places[thread].value, 0
                libc.swapcontext(scheduler, places[thread])
                waiting += state.is_waiting
            assert waiting in (0, kernel.threads), "some threads never reached a barrier"
            rng.shuffle(order)
    return [array.copy() for array in outputs]


def skip_unless_linux():
    if sys.platform != "linux":
        pytest.skip("the emulator needs Linux")


def pretend_to_have_a_gpu(monkeypatch, spec=H100):
    """Make JAX's CPU devices pass for GPUs. Returns a log of the emulated launches."""
    skip_unless_linux()
    launches = []

    def launch(kernel, blocks, arrays, shapes):
        def run(*arrays):
            with _one_at_a_time:
                launches.append(kernel)
                return emulate(kernel, blocks, arrays, shapes, seed=len(launches))

        return jax.pure_callback(run, shapes, *arrays)

    monkeypatch.setattr(cuda, "spec_of", lambda devices: spec)
    monkeypatch.setattr(cuda, "launch", launch)
    return launches
