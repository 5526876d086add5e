"""Estimating what a traced function costs, and so how it is best run."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxnet.compiler.single_run import vector_axis
from jaxnet.system.memory import fits

# How often a `while` loop is taken to turn, and the operations in 32 random bits.
_TURNS, _RANDOM_FLOPS = 20, 100
# These touch only the part that they read or write, however large the whole is.
_UPDATES = {"dynamic_update_slice": 1, "scatter": 2, "scatter-add": 2, "scatter_add": 2}
# About how many times each goes through a matrix for each of its rows.
_FACTORIZATIONS = {"cholesky": 1, "lu": 2, "geqrf": 2, "qr": 4, "eigh": 30, "svd": 30}
# A kernel factors without LAPACK's blocks, and falls behind with more rows than this.
_MOST_FACTORED_ROWS = 40
# XLA shares out a product among the cores once its matrices have this many numbers.
LARGE_MATRIX = 20_000
# XLA is quickest on a CPU with about this much arithmetic in a turn of a loop.
_XLA_TURN_FLOPS, _LARGEST_XLA_BATCH = 600_000, 64
# The float32 numbers in the widest vectors.
WIDEST = 16
# What a turn of a kernel's loop costs to start, and its operations a second in each lane.
_TURN_SECONDS, _LANE_FLOPS = 1e-7, 8e9
# One run at a time loses this much to transposes and to the ends of its arrays. A vector of runs
# loses more once it spills from a core's cache.
_RAGGED, _SPILLING, _CORE_CACHE_BYTES = 1.1, 1.3, 2**20
# A kernel holds a run's arrays about this many times over.
_KERNEL_COPIES = 3


class Cost(NamedTuple):
    """Roughly what one run takes. It only steers the choice of a backend and of a tile's size.

    Attributes:
        step_flops: The arithmetic of a step.
        run_bytes: The memory that a step touches.
        kept_bytes: The size of what is kept of it.
        record_bytes: The size of one measurement, or as much of it as is known without a trace.
        matrix_size: How many numbers its matrix products go through again and again.
        width: How many neighbours of one run's arrays a vector can hold, on average.
        factored_rows: Of the largest matrix that it factors.
        has_while_loops: Whether runs may differ in how long a loop goes on.
        measure_steps: How many steps take as long as one measurement.
        turns: How many turns of inner loops a step takes.
        needs_xla: What it has that kernels are known not to serve.
        is_rough: Whether it may be far too low, as where a loop's length isn't known.
    """

    step_flops: int
    run_bytes: int
    kept_bytes: int
    record_bytes: int
    matrix_size: int
    width: float
    factored_rows: int = 0
    has_while_loops: bool = False
    measure_steps: int = 1
    turns: int = 1
    needs_xla: str = ""
    is_rough: bool = False

    @classmethod
    def of_step(cls, step: "Work", **fields: Any) -> "Cost":
        return cls(
            step_flops=max(step.flops, 1),
            matrix_size=step.matrix_size,
            width=min(max(step.flops / max(step.vectors, 1), 1), WIDEST),
            factored_rows=step.factored_rows,
            has_while_loops=step.while_loops > 0,
            turns=max(step.turns, 1),
            is_rough=True,
            **fields,
        )

    @classmethod
    def of_whole_run(cls, jaxpr: Any) -> "Cost":
        """As one step. A loop's state is its largest array, and a step works on a copy or so."""
        work = work_of(jaxpr)
        return cls.of_step(work, run_bytes=2 * work.array_bytes, kept_bytes=0, record_bytes=0)

    def kernel_seconds(self, at_once: int, lanes: int) -> float:
        """Of a step on a CPU's kernel, which takes one run at a time or a run in each lane."""
        if at_once == 1:
            slowness = _RAGGED / min(self.width, lanes)
        else:
            slowness = _SPILLING if lanes * self.run_bytes > _CORE_CACHE_BYTES else 1
        return _TURN_SECONDS * self.turns + slowness * self.step_flops / _LANE_FLOPS

    def runs_at_once(self, runs: int, lanes: int, cores: int) -> int:
        """Whichever of 1 and `lanes` gets through the runs sooner, and has memory enough."""

        def seconds(at_once: int) -> float:
            return -(-runs // (at_once * cores)) * self.kernel_seconds(at_once, lanes)

        is_quicker = seconds(lanes) <= seconds(1)
        return lanes if is_quicker and fits(_KERNEL_COPIES * self.run_bytes * lanes * cores) else 1

    def why_xla_is_quicker(self, runs: int, cores: int) -> str | None:
        """On a CPU, if it is."""
        if self.factored_rows > _MOST_FACTORED_ROWS:
            return "large factorizations"
        return "very few runs" if self.matrix_size > LARGE_MATRIX and runs < cores else None

    @property
    def xla_batch(self) -> int:
        """How many runs XLA should take together on a core. All of them wait for the longest."""
        wanted = min(_XLA_TURN_FLOPS * self.turns // self.step_flops, _LARGEST_XLA_BATCH)
        return 1 if self.has_while_loops or wanted < 4 else 1 << wanted.bit_length() - 1


class Work(NamedTuple):
    """What some operations come to.

    Attributes:
        vectors: How many instructions the `flops` take, on vectors along one run's arrays.
        turns: Those of loops.
        array_bytes: Of the largest array.
        matrix_size: Of the largest product's smallest matrix.
        factored_rows: Of the largest matrix that is factored.
    """

    flops: int = 0
    vectors: float = 0
    turns: int = 0
    array_bytes: int = 0
    matrix_size: int = 0
    factored_rows: int = 0
    while_loops: int = 0

    def plus(self, other: "Work", times: int = 1) -> "Work":
        return Work(
            self.flops + times * other.flops,
            self.vectors + times * other.vectors,
            self.turns + times * other.turns,
            max(self.array_bytes, other.array_bytes),
            max(self.matrix_size, other.matrix_size),
            max(self.factored_rows, other.factored_rows),
            self.while_loops + times * other.while_loops,
        )


def work_of(jaxpr: Any) -> Work:
    total = Work()
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list(inner_jaxprs(equation))
        times = {"scan": equation.params.get("length"), "while": _TURNS}.get(name)
        made = sum(bytes_of(output.aval) for output in equation.outvars)
        total = total.plus(Work(turns=times or 0, array_bytes=made, while_loops=name == "while"))
        for each in inner:
            total = total.plus(work_of(each), 1 if times is None else times)
        if not inner:
            work, shape = _work_of_primitive(equation), _shape_made_by(equation)
            axis = vector_axis(shape, WIDEST)
            width = 1 if axis is None else shape[axis] / -(-shape[axis] // WIDEST)
            total = total.plus(work._replace(vectors=work.vectors or work.flops / width))
    return total


def inner_jaxprs(equation: Any) -> Iterator[Any]:
    """A loop's body, the branches of a `cond`, and the like."""
    for parameter in equation.params.values():
        for inner in parameter if isinstance(parameter, tuple | list) else [parameter]:
            if hasattr(inner, "eqns"):
                yield inner


def bytes_of(array: Any) -> int:
    return _size(array) * int(array.dtype.itemsize) if hasattr(array, "dtype") else 0


def _work_of_primitive(equation: Any) -> Work:
    name = equation.primitive.name
    inputs, outputs = (
        [_size(v.aval) for v in side] for side in (equation.invars, equation.outvars)
    )
    if name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
        return Work(2 * outputs[0] * depth, matrix_size=min(*inputs, *outputs))
    if name == "conv_general_dilated":
        filters = equation.invars[1].aval.shape[equation.params["dimension_numbers"].rhs_spec[0]]
        return Work(2 * outputs[0] * inputs[1] // max(filters, 1))
    if name in _FACTORIZATIONS:
        rows = min(equation.invars[0].aval.shape[-2:])
        flops = inputs[0] * rows * _FACTORIZATIONS[name]
        # They go along columns as well as rows, so vectors within a run gain little.
        return Work(flops, vectors=flops / 2, factored_rows=rows)
    if name in _UPDATES:
        return Work(inputs[_UPDATES[name]])
    if name.startswith(("reduce", "arg")):
        return Work(sum(inputs))
    return Work(sum(outputs) * (_RANDOM_FLOPS if name.startswith("random") else 1))


def _shape_made_by(equation: Any) -> tuple[int, ...]:
    return max((getattr(each.aval, "shape", ()) for each in equation.outvars), key=len, default=())


def _size(array: Any) -> int:
    return math.prod(getattr(array, "shape", ()))
