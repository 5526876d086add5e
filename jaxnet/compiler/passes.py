"""The analyses and optimizations that run on the graph before it is translated."""

from dataclasses import replace

from jaxnet.compiler.graph import Operation, Region, Tensor, filter_carry


def analyse(program: Region) -> Region:
    """Run every pass. The program's arguments must already have `varies` set."""
    program = _pruned(program, program.results)
    while _propagate_varying(program):
        pass
    for region in program.walk():
        _count_uses(region)
    for region in program.walk():
        _fuse_multiply_adds(region)
        _fuse_transposes(region)
        _sink_updates(region)
        _hoist_scalars(region)
    return program


def _pruned(region: Region, results: list[Tensor]) -> Region:
    """Dead code elimination: a copy of the region with only what `results` need."""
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
    """Drop dead carry. An entry is live if it is `needed`, or feeds the condition or a live one."""
    cond, body = loop.regions
    cond = _pruned(cond, cond.results)
    live = {k for k, result in enumerate(loop.results) if result in needed} | _arguments_used(cond)
    while True:
        step = _pruned(body, [body.results[k] for k in live])
        if (used := _arguments_used(step)) <= live:
            break
        live |= used
    step.results = list(body.results)
    loop = Operation("while", list(loop.operands), list(loop.results), {}, [cond, step])
    filter_carry(loop, sorted(live))
    return loop


def _arguments_used(region: Region) -> set[int]:
    used = set(Region([], region.operations, region.results).captured)
    return {k for k, argument in enumerate(region.arguments) if argument in used}


def _propagate_varying(region: Region) -> bool:
    """Mark every tensor that depends on a varying one. Returns whether anything changed."""
    changed = False

    def mark(targets: list[Tensor], sources: list[Tensor]) -> None:
        nonlocal changed
        if any(source.varies for source in sources):
            changed |= not all(target.varies for target in targets)
            for target in targets:
                target.varies = True

    for op in region.operations:
        if op.name == "while":
            cond, body = op.regions
            for k, init in enumerate(op.operands):
                carry = [cond.arguments[k], body.arguments[k], op.results[k]]
                mark(carry, [init, body.results[k], *cond.results])
        else:
            inner = [argument for each in op.regions for argument in each.arguments]
            mark(op.results + inner, op.operands + op.captured)
        changed |= sum(map(_propagate_varying, op.regions)) > 0
    return changed


def _count_uses(region: Region) -> None:
    """Set `uses` and `feeds_dot`. A tensor with one use may be overwritten by that use."""
    for op in region.operations:
        # An inner region may run many times, so a captured tensor counts as one more use.
        reused = op.captured
        if op.name == "while":
            # The body reads the carry after the condition has.
            reused += op.regions[0].arguments
        for tensor in op.operands + reused:
            tensor.uses += 1
            tensor.feeds_dot |= op.name in ("dot_general", "convolution")
    for tensor in region.results:
        tensor.uses += 1


def _fuse_multiply_adds(region: Region) -> None:
    """Turn `a * b + c` into an FMA here, not in LLVM, so that every target rounds alike.

    Subtractions are left alone, as two equal products must cancel exactly.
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
    """Fold a transpose into the dot that feeds it. JAX emits one for each weight's gradient."""
    products = {op.results[0]: op for op in region.operations if op.name == "dot_general"}
    for op in [op for op in region.operations if op.name == "transpose"]:
        if op.operands[0] in products and op.operands[0].uses == 1:
            product = products[op.operands[0]]
            product.results, product.attributes = op.results, product.attributes | op.attributes
            region.operations.remove(op)


def _sink_updates(region: Region) -> None:
    """Move each update below the last read of the old array, so that it can be done in place."""
    ops = region.operations
    last_readers = {t: ops[k] for t, k in region.last_uses().items() if k < len(ops)}
    for update, tensor in [(op, tensor) for op in ops for tensor in op.aliases]:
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


def _hoist_scalars(region: Region) -> None:
    """Schedule scalar operations early, so that their latency overlaps the loops after them."""
    ready: dict[Tensor, int] = {}
    positions = {}
    for k, op in enumerate(region.operations, 1):
        if not op.regions and all(result.size == 1 for result in op.results):
            k = max((ready.get(operand, 0) for operand in op.operands), default=0)
        positions[op] = k
        ready |= dict.fromkeys(op.results, k)
    region.operations.sort(key=positions.__getitem__)
