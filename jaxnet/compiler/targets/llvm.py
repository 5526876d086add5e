"""Compiles LLVM IR to machine code with llvmlite, and loads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import llvmlite.binding as llvm

# In LLVM 22, this check can take minutes on a GPU's unrolled draws. Our arithmetic wraps, so
# it has no poison to guard against. A version that lacks the option ignores it.
llvm.set_option("", "-enable-poison-reuse-guard=false")


class Processor(NamedTuple):
    """An LLVM target, whose register file holds `registers` vectors of `lanes` float32s."""

    triple: str
    name: str
    features: str
    lanes: int
    registers: int


def machine_code(text: str, processor: Processor) -> bytes:
    with _optimized(text, processor) as (module, machine):
        return bytes(machine.emit_object(module))


def assembly(text: str, processor: Processor) -> str:
    with _optimized(text, processor) as (module, machine):
        return str(machine.emit_assembly(module))


def load(code: bytes, processor: Processor) -> Any:
    """A JIT engine with the object code loaded. The code is freed with the engine."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(processor))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


@contextmanager
def _optimized(text: str, processor: Processor) -> Iterator[tuple[Any, Any]]:
    # A fresh context, as a context keeps every constant that it has ever seen.
    with (
        _machine(processor) as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = processor.triple, str(machine.target_data)
        module.verify()
        # The loops are already tiled and vectorized. LLVM's usual passes would double the wait.
        with (
            llvm.create_pipeline_tuning_options(speed_level=1) as options,
            llvm.create_pass_builder(machine, options) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        yield module, machine


def _machine(processor: Processor) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, jit=True)
