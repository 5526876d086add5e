"""What is worked out about a program before it is translated."""

from dataclasses import replace

from jaxnet.compiler.graph import Operation, Region, Tensor, keep_state


def analyse(program: Region) -> Region:
    """Its arguments must already say whether they vary."""
    program = _pruned(program, program.results)
    while _spread_variation(program):
        pass
    for region in program.walk():
        _count_uses(region)
    for region in program.walk():
        _fuse_multiply_adds(region)
        _fuse_transposes(region)
        _read_before_updating(region)
        _start_scalars_early(region)
    return program


def _pruned(region: Region, results: list[Tensor]) -> Region:
    """A copy with only what `results` need."""
    needed, kept = set(results), []
    for op in reversed(region.operations):
        if needed.intersection(op.results):
            if op.name == "while":
                op = _pruned_loop(op, needed)
            elif op.regions:
                op = replace(op, regions=[_pruned(inner, inner.results) for inner in op.regions])
            needed.update(op.operands, op.captured)
            kept.append(op)
    return Region(list(region.arguments), kept[::-1], list(results))


def _pruned_loop(loop: Operation, needed: set[Tensor]) -> Operation:
    """A part of the state is live if it is wanted afterwards, or feeds the test or a live part."""
    test, body = loop.regions
    test = _pruned(test, test.results)
    live = {k for k, result in enumerate(loop.results) if result in needed} | _arguments_used(test)
    while True:
        step = _pruned(body, [body.results[k] for k in live])
        if (used := _arguments_used(step)) <= live:
            break
        live |= used
    step.results = list(body.results)
    loop = Operation("while", list(loop.operands), list(loop.results), {}, [test, step])
    keep_state(loop, sorted(live))
    return loop


def _arguments_used(region: Region) -> set[int]:
    used = set(Region([], region.operations, region.results).captured)
    return {k for k, argument in enumerate(region.arguments) if argument in used}


def _spread_variation(region: Region) -> bool:
    """Mark what depends on a varying tensor. Says whether anything new was marked."""
    changed = False

    def mark(targets: list[Tensor], sources: list[Tensor]) -> None:
        nonlocal changed
        if any(source.varies for source in sources):
            changed |= not all(target.varies for target in targets)
            for target in targets:
                target.varies = True

    for op in region.operations:
        if op.name == "while":
            test, body = op.regions
            for k, first in enumerate(op.operands):
                state = [test.arguments[k], body.arguments[k], op.results[k]]
                mark(state, [first, body.results[k], *test.results])
        else:
            inner = [argument for each in op.regions for argument in each.arguments]
            mark(op.results + inner, op.operands + op.captured)
        changed |= sum(map(_spread_variation, op.regions)) > 0
    return changed


def _count_uses(region: Region) -> None:
    """A tensor with one use may be overwritten by that use."""
    for op in region.operations:
        # An inner region may run many times, so what it captures counts once more.
        reused = op.captured
        if op.name == "while":
            # The body reads the state after the test.
            reused += op.regions[0].arguments
        for tensor in op.operands + reused:
            tensor.uses += 1
            tensor.is_factor |= op.name in ("dot_general", "convolution")
    for tensor in region.results:
        tensor.uses += 1


def _fuse_multiply_adds(region: Region) -> None:
    """Decided here rather than by LLVM, so that every processor rounds in the same places.

    Differences are left alone, as two equal products must cancel exactly.
    """
    products = {
        op.results[0]: op
        for op in region.operations
        if op.name == "multiply" and op.results[0].uses == 1 and op.results[0].dtype.kind == "f"
    }
    fused = set()
    for op in region.operations:
        sides = [k for k, operand in enumerate(op.operands) if operand in products]
        if op.name == "add" and sides:
            product, other = products[op.operands[sides[0]]], op.operands[1 - sides[0]]
            op.name, op.operands = "fma", [*product.operands, other]
            fused.add(product)
    region.operations = [op for op in region.operations if op not in fused]


def _fuse_transposes(region: Region) -> None:
    """A product can be written in any order. JAX transposes the one that is a weight's gradient."""
    products = {op.results[0]: op for op in region.operations if op.name == "dot_general"}
    for op in [op for op in region.operations if op.name == "transpose"]:
        if op.operands[0] in products and op.operands[0].uses == 1:
            product = products[op.operands[0]]
            product.results, product.attributes = op.results, product.attributes | op.attributes
            region.operations.remove(op)


def _read_before_updating(region: Region) -> None:
    """Put off an update until the old array has been read, so that it needn't make a copy."""
    ops = region.operations
    last_readers = {t: ops[turn] for t, turn in region.last_uses().items() if turn < len(ops)}
    for update, tensor in [(op, tensor) for op in ops for tensor in op.updated]:
        reader = last_readers.get(tensor, update)
        if reader is update or tensor.size == 1:
            continue
        start, stop = ops.index(update), ops.index(reader) + 1
        independent, waiting, unready = [], [], set[Tensor]()
        for op in ops[start:stop]:
            if op is update or unready.intersection(op.operands + op.captured):
                waiting.append(op)
                unready.update(op.results)
            else:
                independent.append(op)
        if reader in independent:
            ops[start:stop] = independent + waiting


def _start_scalars_early(region: Region) -> None:
    """A chain of single numbers is slow to come, and a core can run loops meanwhile."""
    ready: dict[Tensor, int] = {}
    turns = {}
    for turn, op in enumerate(region.operations, 1):
        if not op.regions and all(result.size == 1 for result in op.results):
            turn = max((ready.get(operand, 0) for operand in op.operands), default=0)
        turns[op] = turn
        ready |= dict.fromkeys(op.results, turn)
    region.operations.sort(key=turns.__getitem__)
