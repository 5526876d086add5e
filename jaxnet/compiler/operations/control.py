"""Loops and branches. Where runs diverge, every path is executed under a mask."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Variable
from jaxnet.compiler.graph import Operation, Tensor
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, literal, where

# Where a loop's carry or a branch's result lives.
Slot: TypeAlias = Buffer | Variable


def while_(t: Translator, op: Operation, *inits: LazyArray) -> list[LazyArray]:
    cond, body = op.regions
    slots: list[Slot] = [
        Variable(t.code, like.dtype, t.code.varies(like), init[like.origin])
        if like.size == 1
        else init.donate(like)
        for init, like in zip(inits, op.results, strict=True)
    ]
    with t.code.loop() as break_unless:
        active = _among_active(t, t.run(cond, _read(t, slots, cond.arguments))[0][()])
        break_unless(t.code.any(active))
        with _masked(t, slots, active):
            _write(t, slots, t.run(body, _read(t, slots, body.arguments), body.arguments), active)
    return _read(t, slots, op.results)


def case(t: Translator, op: Operation, index: LazyArray) -> list[LazyArray]:
    """An index out of range takes the last branch."""
    last, chosen = len(op.regions) - 1, index[()]
    chosen = where((chosen < 0) | (chosen > last), last, chosen)
    donated = {
        like: t.arrays[tensor].donate(like)
        for tensor, like in op.aliases.items()
        if t.arrays[tensor].is_donatable
    }
    slots: list[Slot] = [
        Variable(t.code, like.dtype, t.code.varies(like), 0)
        if like.size == 1
        else donated.get(like) or Buffer.scratch(t.code, like)
        for like in op.results
    ]
    owned = [tensor for tensor in op.aliases if t.arrays[tensor].buffer in slots]
    for number, branch in enumerate(op.regions):
        active = _among_active(t, chosen.equals(number))
        with t.code.when(t.code.any(active)), _masked(t, slots, active):
            _write(t, slots, t.run(branch, [], owned), active)
    return _read(t, slots, op.results)


def callback(t: Translator, op: Operation, *_: LazyArray) -> list[LazyArray]:
    """A kernel can't call Python, so set the callback flag, its last result, and return at once.

    Only an active run gets here, and continuing without the callback's result might loop forever.
    """
    for index in t.code.parallel_for(()):
        t.outs[-1][index] = literal(t.code, True, bool)
    t.code.early_return()
    return [t.scalar(like, literal(t.code, 0, like.dtype)) for like in op.results]


def _among_active(t: Translator, cond: Value) -> Value:
    return cond & t.active if cond.varies else cond


@contextmanager
def _masked(t: Translator, slots: Sequence[Slot], active: Value) -> Iterator[None]:
    """Mask the stores to `slots`, so that inactive runs keep their values even in place."""
    outer, masks = t.active, {slot: slot.mask for slot in slots if isinstance(slot, Buffer)}
    if active.varies:
        t.active = active
        for buffer in masks:
            buffer.mask = active
    yield
    t.active = outer
    for buffer, mask in masks.items():
        buffer.mask = mask


def _read(t: Translator, slots: Sequence[Slot], tensors: Sequence[Tensor]) -> list[LazyArray]:
    return [
        t.scalar(tensor, slot.get()) if isinstance(slot, Variable) else LazyArray.of(slot, tensor)
        for slot, tensor in zip(slots, tensors, strict=True)
    ]


def _write(t: Translator, slots: Sequence[Slot], arrays: list[LazyArray], active: Value) -> None:
    """Store `arrays` in `slots`, for the active runs.

    Arrays of one shape are written in one loop, and in place if each element needs only the old
    ones at its own index. So Adam updates a layer's weights and both moments in a single pass.
    """
    changed: dict[Buffer, LazyArray] = {}
    for slot, array in zip(slots, arrays, strict=True):
        if isinstance(slot, Variable):
            new = array[array.tensor.origin]
            slot.set(where(active, new, slot.get()) if active.varies else new)
        elif array.buffer is not slot:
            changed[slot] = array
    by_shape: dict[tuple[int, ...], dict[Buffer, LazyArray]] = defaultdict(dict)
    for slot, array in changed.items():
        if any(old in changed and not in_place for old, in_place in array.reads()):
            array = LazyArray.of(array.copy(array.tensor))
        by_shape[array.shape][slot] = array
    for shape, group in by_shape.items():
        for index in t.code.parallel_for(shape):
            for slot, new in [(slot, array[index]) for slot, array in group.items()]:
                slot[index] = new
