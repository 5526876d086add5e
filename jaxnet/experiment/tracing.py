"""What users' functions compute now, whatever their names.

A function can be edited, or read a variable that has changed since. Compiled programs, checkpoints
and saved results are therefore matched to functions by a digest of their trace.
"""

import functools
import itertools
import re
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import jax
from jax.extend.core import Literal, jaxpr_as_fun

from jaxnet.checks import is_traced
from jaxnet.compiler.cost import inner_jaxprs
from jaxnet.compiler.program import on_host
from jaxnet.experiment.knobs import name_of
from jaxnet.storage.archive import digest

# JAX's caches of traces are keyed on this too.
_CACHE_KEY = jax.make_user_context()
_scopes, _shared_scope = itertools.count(1), ContextVar("shared_scope", default=0)
# JAX keeps about half a megabyte of each scope's traces, and can only drop all its caches at once.
_MOST_SCOPES, _used_scopes = 500, set[int]()
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@contextmanager
def shared_traces() -> Iterator[None]:
    """A block in which users' variables can't change, so its `fresh_traces` share one cache."""
    token = _shared_scope.set(_shared_scope.get() or next(_scopes))
    try:
        yield
    finally:
        _shared_scope.reset(token)


@contextmanager
def fresh_traces() -> Iterator[None]:
    """In this block, JAX reuses no trace from before it.

    It would otherwise take an inner `jit`, or a loop's body, as it was when it first saw it.
    """
    _used_scopes.add(scope := _shared_scope.get() or next(_scopes))
    if len(_used_scopes) > _MOST_SCOPES:
        jax.clear_caches()
        _used_scopes.clear()
    # Users' functions may broadcast, whatever JAX is set to allow.
    with _CACHE_KEY(scope), jax.numpy_rank_promotion("allow"):
        yield


def traces_of(version: Hashable) -> AbstractContextManager[Any]:
    """In this block, JAX reuses only what it traced while the functions had this digest."""
    scope: AbstractContextManager[Any] = _CACHE_KEY(version or None)
    return scope


def scalar(dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(dtype))


def in_full_precision() -> Any:
    """A block in which matrix products use float32, where a GPU would otherwise use TF32."""
    return jax.default_matmul_precision("highest")


class Trace:
    """A function's jaxpr for given shapes of argument. Calling it runs none of the user's Python.

    Attributes:
        results: The shapes of what it gives.
        digest: Equal for two traces that compute the same, under one version of JAX.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._traced = jax.jit(function).trace(*arguments)
        self.jaxpr, self.results = self._traced.jaxpr, self._traced.out_info
        constants = list(_constants(self.jaxpr))
        has_more_inputs = len(self.jaxpr.in_avals) > len(jax.tree.leaves(arguments))
        # A trace that captures a tracer of an outer transformation can't be compared.
        self.is_closed = not (has_more_inputs or any(map(is_traced, constants)))
        if self.is_closed:
            self._constants = {str(index): on_host(each) for index, each in enumerate(constants)}
            self.digest = digest(_ADDRESS.sub("", str(self.jaxpr)), self._constants)
        else:
            self.digest = uuid.uuid4().hex

    def __call__(self, *arguments: Any) -> Any:
        leaves = jaxpr_as_fun(self.jaxpr)(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(self.results), leaves)

    def matches(self, other: "Trace") -> bool:
        """Whether the two compute the same, or can't be compared as one captures a tracer."""
        return self.digest == other.digest or not (self.is_closed and other.is_closed)

    @functools.cached_property
    def portable_digest(self) -> str:
        """A digest of the StableHLO, for checkpoints. It is slower, but outlasts most upgrades."""
        # For one platform, so that every machine gets the same digest.
        return digest(self._traced.lower(lowering_platforms=("cpu",)).as_text(), self._constants)


def check_pure(functions: Iterable[Callable[..., Any]], first: Trace, second: Trace) -> None:
    """Refuse functions whose two traces differ, as they do if NumPy draws the random numbers."""
    if not first.matches(second):
        names = " or ".join(repr(name_of(each)) for each in functions)
        raise ValueError(
            f"{names} gives other values each time it is called with the same key: draw all "
            "random numbers from that key, with jax.random"
        )


def equations(jaxpr: Any) -> Iterator[Any]:
    """All the equations of a jaxpr, with those of nested ones."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in inner_jaxprs(equation):
            yield from equations(inner)


def depends_on(jaxpr: Any, inputs: Sequence[int]) -> list[bool]:
    """For each output, whether any of the inputs at these places can reach it."""
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    reached = {id(jaxpr.invars[place]) for place in inputs}
    for equation in jaxpr.eqns:
        if not reached.isdisjoint(map(id, equation.invars)):
            reached.update(map(id, equation.outvars))
    return [id(output) in reached for output in jaxpr.outvars]


def _constants(jaxpr: Any) -> Iterator[Any]:
    """All the constants of a jaxpr and its nested ones, as its text leaves out the large ones."""
    yield from getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    used = [*jaxpr.outvars, *(value for equation in jaxpr.eqns for value in equation.invars)]
    yield from (value.val for value in used if isinstance(value, Literal))
    for equation in jaxpr.eqns:
        for inner in inner_jaxprs(equation):
            yield from _constants(inner)
