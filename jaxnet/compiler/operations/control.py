"""Loops and branches. Where runs disagree, all go every way, and each keeps its own answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Index, Variable
from jaxnet.compiler.graph import Operation, Tensor
from jaxnet.compiler.translator import Translator
from jaxnet.compiler.values import Value, literal, where

# What holds an array across turns or branches.
Slot: TypeAlias = Buffer | Variable


def while_(t: Translator, op: Operation, *firsts: LazyArray) -> list[LazyArray]:
    test, body = op.regions
    slots: list[Slot] = [
        Variable(t.code, like.dtype, t.code.varies(like), first[_origin(like)])
        if like.size == 1
        else first.taken(like)
        for first, like in zip(firsts, op.results, strict=True)
    ]
    with t.code.loop() as go_on_if:
        active = _among_active(t, t.run(test, _read(t, slots, test.arguments))[0][()])
        go_on_if(t.code.any(active))
        with _masked(t, slots, active):
            _write(t, slots, t.run(body, _read(t, slots, body.arguments), body.arguments), active)
    return _read(t, slots, op.results)


def case(t: Translator, op: Operation, index: LazyArray) -> list[LazyArray]:
    """An index out of range takes the last branch."""
    last, chosen = len(op.regions) - 1, index[()]
    chosen = where((chosen < 0) | (chosen > last), last, chosen)
    taken = {
        like: t.arrays[tensor].taken(like)
        for tensor, like in op.updated.items()
        if t.arrays[tensor].is_released
    }
    slots: list[Slot] = [
        Variable(t.code, like.dtype, t.code.varies(like), 0)
        if like.size == 1
        else taken.get(like) or Buffer.scratch(t.code, like)
        for like in op.results
    ]
    owned = [tensor for tensor in op.updated if t.arrays[tensor].buffer in slots]
    for number, branch in enumerate(op.regions):
        active = _among_active(t, chosen.equals(number))
        with t.code.when(t.code.any(active)), _masked(t, slots, active):
            _write(t, slots, t.run(branch, [], owned), active)
    return _read(t, slots, op.results)


def callback(t: Translator, op: Operation, *_: LazyArray) -> list[LazyArray]:
    """A kernel can't call Python, so it sets its last result and returns at once.

    A branch is entered only if some active run takes it. Going on without the callback's answer
    might never end.
    """
    for index in t.code.each(()):
        t.outs[-1][index] = literal(t.code, True, bool)
    t.code.leave()
    return [t.scalar(like, literal(t.code, 0, like.dtype)) for like in op.results]


def _among_active(t: Translator, test: Value) -> Value:
    return test & t.active if test.varies else test


@contextmanager
def _masked(t: Translator, slots: Sequence[Slot], active: Value) -> Iterator[None]:
    """The other runs keep what they have in these slots, even if one is updated in place."""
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
    """Give the active runs their new state.

    Arrays of one shape are written in one loop, and in place if each element needs only the old
    ones at its own index. So Adam updates a layer's weights and both averages in a single pass.
    """
    changed: dict[Buffer, LazyArray] = {}
    for slot, array in zip(slots, arrays, strict=True):
        if isinstance(slot, Variable):
            new = array[_origin(array.tensor)]
            slot.set(where(active, new, slot.get()) if active.varies else new)
        elif array.buffer is not slot:
            changed[slot] = array
    by_shape: dict[tuple[int, ...], dict[Buffer, LazyArray]] = defaultdict(dict)
    for slot, array in changed.items():
        if any(old in changed and not in_place for old, in_place in array.reads()):
            array = LazyArray.of(array.copy(array.tensor))
        by_shape[array.shape][slot] = array
    for shape, group in by_shape.items():
        for index in t.code.each(shape):
            for slot, new in [(slot, array[index]) for slot, array in group.items()]:
                slot[index] = new


def _origin(tensor: Tensor) -> Index:
    return (0,) * len(tensor.shape)
