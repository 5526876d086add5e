"""A cost model of traced functions, which guides the choice of backend and vectorization."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxnet.compiler.indices import ceil_div
from jaxnet.compiler.single_run import vector_axis
from jaxnet.system.memory import fits

# The trip count assumed for a `while` loop, and the operations that 32 random bits cost.
_ASSUMED_TRIP_COUNT, _RANDOM_FLOPS = 20, 100
# An update costs only the size of its new part, which is the operand at this position.
_UPDATES = {"dynamic_update_slice": 1, "scatter": 2, "scatter-add": 2, "scatter_add": 2}
# Roughly how many passes over a matrix each factorization makes for each of its rows.
_FACTORIZATIONS = {"cholesky": 1, "lu": 2, "geqrf": 2, "qr": 4, "eigh": 30, "svd": 30}
# A kernel lacks LAPACK's blocking, and is the slower on matrices with more rows than this.
_MAX_FACTORED_ROWS = 40
# XLA splits a product among the cores once its matrices have this many elements.
LARGE_MATRIX = 20_000
# XLA is quickest on a CPU with about this much arithmetic in each iteration of a loop.
_XLA_ITERATION_FLOPS, _MAX_XLA_BATCH = 600_000, 64
# The float32 lanes of the widest vectors, which are AVX-512's.
MAX_LANES = 16
# The overhead of an iteration of a kernel's loop, and the operations a second of one lane.
_ITERATION_SECONDS, _LANE_FLOPS = 1e-7, 8e9
# The slowdown of one run at a time, from transposes and partly filled vectors, and that of a run
# in each lane, once the arrays overflow L2.
_RAGGED_PENALTY, _CACHE_MISS_PENALTY, _L2_CACHE_BYTES = 1.1, 1.3, 2**20
# A kernel's memory is about this many times `run_bytes` for each run.
_KERNEL_COPIES = 3


class Cost(NamedTuple):
    """A rough cost of one run. It only steers the choice of a backend and of a tile's size.

    Attributes:
        step_flops: The arithmetic operations in a step.
        run_bytes: The memory that a step touches.
        kept_bytes: The size of what a sweep keeps of a finished run.
        record_bytes: The size of one measurement, as far as it is known without a trace.
        matrix_size: The elements of the matrix that its largest product reads repeatedly.
        width: The average number of lanes that vectorizing within one run would fill.
        factored_rows: The rows of the largest matrix that it factors.
        has_while_loops: Whether a loop's trip count may differ among runs.
        measure_steps: How many steps take as long as one measurement.
        iterations: The iterations of inner loops in a step.
        needs_xla: A feature of the run that kernels are known to lack, or "".
        is_rough: Whether the estimate may be far too low, as where a trip count is unknown.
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
    iterations: int = 1
    needs_xla: str = ""
    is_rough: bool = False

    @classmethod
    def of_step(cls, step: "Work", **fields: Any) -> "Cost":
        return cls(
            step_flops=max(step.flops, 1),
            matrix_size=step.matrix_size,
            width=min(max(step.flops / max(step.vectors, 1), 1), MAX_LANES),
            factored_rows=step.factored_rows,
            has_while_loops=step.while_loops > 0,
            iterations=max(step.iterations, 1),
            is_rough=True,
            **fields,
        )

    @classmethod
    def of_whole_run(cls, jaxpr: Any) -> "Cost":
        """Treat the whole run as one step, which touches two copies of its largest array."""
        work = work_of(jaxpr)
        return cls.of_step(work, run_bytes=2 * work.array_bytes, kept_bytes=0, record_bytes=0)

    def kernel_seconds(self, at_once: int, lanes: int) -> float:
        """The time of a step in a CPU kernel that does `at_once` runs together: 1 or `lanes`."""
        if at_once == 1:
            penalty = _RAGGED_PENALTY / min(self.width, lanes)
        else:
            penalty = _CACHE_MISS_PENALTY if lanes * self.run_bytes > _L2_CACHE_BYTES else 1
        return _ITERATION_SECONDS * self.iterations + penalty * self.step_flops / _LANE_FLOPS

    def runs_at_once(self, runs: int, lanes: int, cores: int) -> int:
        """`lanes` if a run in each lane is the quicker way and fits in memory, and otherwise 1."""

        def seconds(at_once: int) -> float:
            return ceil_div(runs, at_once * cores) * self.kernel_seconds(at_once, lanes)

        is_quicker = seconds(lanes) <= seconds(1)
        return lanes if is_quicker and fits(_KERNEL_COPIES * self.run_bytes * lanes * cores) else 1

    def why_xla_is_quicker(self, runs: int, cores: int) -> str | None:
        """The reason why XLA would beat a CPU kernel, or None if it wouldn't."""
        if self.factored_rows > _MAX_FACTORED_ROWS:
            return "large factorizations"
        return "very few runs" if self.matrix_size > LARGE_MATRIX and runs < cores else None

    @property
    def xla_batch(self) -> int:
        """How many runs XLA should `vmap` on one core. A batch waits for its longest run."""
        wanted = min(_XLA_ITERATION_FLOPS * self.iterations // self.step_flops, _MAX_XLA_BATCH)
        return 1 if self.has_while_loops or wanted < 4 else 1 << wanted.bit_length() - 1


class Work(NamedTuple):
    """The totals over a jaxpr's equations.

    Attributes:
        vectors: The instructions that the `flops` take, when vectorized within one run.
        iterations: The iterations of all loops.
        array_bytes: The size of the largest result of an equation.
        matrix_size: The largest, over all products, of a product's smallest matrix.
        factored_rows: The rows of the largest matrix that is factored.
    """

    flops: int = 0
    vectors: float = 0
    iterations: int = 0
    array_bytes: int = 0
    matrix_size: int = 0
    factored_rows: int = 0
    while_loops: int = 0

    def plus(self, other: "Work", times: int = 1) -> "Work":
        return Work(
            self.flops + times * other.flops,
            self.vectors + times * other.vectors,
            self.iterations + times * other.iterations,
            max(self.array_bytes, other.array_bytes),
            max(self.matrix_size, other.matrix_size),
            max(self.factored_rows, other.factored_rows),
            self.while_loops + times * other.while_loops,
        )


def work_of(jaxpr: Any) -> Work:
    total = Work()
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list(inner_jaxprs(equation))
        times = {"scan": equation.params.get("length"), "while": _ASSUMED_TRIP_COUNT}.get(name)
        size, is_while = sum(bytes_of(output.aval) for output in equation.outvars), name == "while"
        total = total.plus(Work(iterations=times or 0, array_bytes=size, while_loops=is_while))
        for each in inner:
            total = total.plus(work_of(each), 1 if times is None else times)
        if not inner:
            work, shape = _work_of_primitive(equation), _output_shape(equation)
            axis = vector_axis(shape, MAX_LANES)
            width = 1 if axis is None else shape[axis] / ceil_div(shape[axis], MAX_LANES)
            total = total.plus(work._replace(vectors=work.vectors or work.flops / width))
    return total


def inner_jaxprs(equation: Any) -> Iterator[Any]:
    """The jaxprs nested in an equation, such as a loop's body or the branches of a `cond`."""
    for parameter in equation.params.values():
        for inner in parameter if isinstance(parameter, tuple | list) else [parameter]:
            if hasattr(inner, "eqns"):
                yield inner


def bytes_of(array: Any) -> int:
    return _size(array) * int(array.dtype.itemsize) if hasattr(array, "dtype") else 0


def _work_of_primitive(equation: Any) -> Work:
    name = equation.primitive.name
    inputs = [_size(variable.aval) for variable in equation.invars]
    outputs = [_size(variable.aval) for variable in equation.outvars]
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
        # Factorizations walk columns as well as rows, so vectors within a run gain little.
        return Work(flops, vectors=flops / 2, factored_rows=rows)
    if name in _UPDATES:
        return Work(inputs[_UPDATES[name]])
    if name.startswith(("reduce", "arg")):
        return Work(sum(inputs))
    return Work(sum(outputs) * (_RANDOM_FLOPS if name.startswith("random") else 1))


def _output_shape(equation: Any) -> tuple[int, ...]:
    return max((getattr(each.aval, "shape", ()) for each in equation.outvars), key=len, default=())


def _size(array: Any) -> int:
    return math.prod(getattr(array, "shape", ()))
