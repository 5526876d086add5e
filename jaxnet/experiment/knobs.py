"""Users' own settings, and calling their functions with those that they name."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxnet.checks import is_traced, type_name
from jaxnet.compiler.diagnostics import innermost_line, is_library

_REMEDIES: dict[type, str] = {
    jax.errors.TracerBoolConversionError: "write `if` as jnp.where, `and` as &, and `or` as |",
    jax.errors.TracerArrayConversionError: "use jax.numpy for NumPy, and jnp.asarray on your data",
}


class MissingFunctionError(ValueError):
    """Something needed a user's function that wasn't given to `load`."""


class Named:
    """A base for users' functions that are bundled under a name, by which they are saved."""

    name: str


@jax.tree_util.register_pytree_node_class
class Knobs(Mapping[str, Any]):
    """A frozen mapping. Its floats are a pytree's leaves, and its other values are static."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
            raise TypeError(f"knobs must map names to values, as in {{'noise': 0.1}}: {values!r}")
        self._values = {name: normalize_knob(name, values[name]) for name in sorted(values)}
        self._floats = tuple(
            name for name, v in self._values.items() if isinstance(v, float) or is_traced(v)
        )
        self._static = tuple(
            (name, None if name in self._floats else (type(value), value))
            for name, value in self._values.items()
        )

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def __hash__(self) -> int:
        return hash(tuple(self._values.items()))

    def __eq__(self, other: object) -> bool:
        # 1, 1.0 and True are equal, but would be different programs.
        if isinstance(other, Knobs):
            return self.tree_flatten() == other.tree_flatten()
        return self._values == other

    def replace(self, changes: Mapping[str, Any]) -> "Knobs":
        """A changed copy. An int given for a float knob becomes a float, so it is still traced."""
        values = {name: normalize_knob(name, value) for name, value in changes.items()}
        floats = {n: float(v) for n, v in values.items() if n in self._floats and type(v) is int}
        return Knobs(self._values | values | floats)

    def with_floats(self, values: dict[str, float]) -> "Knobs":
        """As `replace`, but quick, for knobs that are floats already."""
        copy = object.__new__(Knobs)
        vars(copy).update(vars(self), _values=self._values | values)
        return copy

    def give(self, role: str, function: Callable[..., Any], *also: str) -> Callable[..., Any]:
        """`function` with the knobs that it names. Its errors will say whose they are.

        `also` has the names of any other keywords that are on offer.
        """
        who, wanted = f"{role} {name_of(function)!r}", keywords_of(function)
        values = {name: self._values[name] for name in wanted if name in self._values}

        def call(*arguments: Any, **more: Any) -> Any:
            for name in _positional_names(function, len(arguments)) & {*self._values, *also}:
                raise TypeError(f"{who} would never get {name!r}: put a * before that parameter")
            return call_as(who, function, wanted.values(), *arguments, **values, **more)

        return call

    def tree_flatten(self) -> tuple[list[Any], Any]:
        return [self._values[name] for name in self._floats], self._static

    @classmethod
    def tree_unflatten(cls, static: Any, floats: Iterable[Any]) -> "Knobs":
        knobs, leaves = object.__new__(cls), iter(floats)
        knobs._values = {name: typed[1] if typed else next(leaves) for name, typed in static}
        knobs._floats = tuple(name for name, typed in static if not typed)
        knobs._static = static
        return knobs


def call_as(
    who: str,
    function: Callable[..., Any],
    wanted: Iterable[inspect.Parameter],
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """Call a user's function, which names the `wanted` keywords. Any error says `who` it is."""
    for parameter in wanted:
        if parameter.default is parameter.empty and parameter.name not in keywords:
            remedy = (
                "give it as the sweep's second argument"
                if parameter.name == "data"
                else "give it a default, or a value as a knob, under a name that nothing else has"
            )
            raise TypeError(f"{who} needs {parameter.name!r}: {remedy}")
    try:
        return function(*arguments, **keywords)
    except MissingFunctionError:
        raise
    except Exception as error:
        raise _error_naming(who, error) from error


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Some functions that are written in C have no signature.
        return {}


def keywords_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that were written after a `*`. A `partial` makes others look like those."""
    now = parameters_of(function)
    written = now if (source := _source_of(function)) is function else parameters_of(source)
    return {
        name: parameter
        for name, parameter in now.items()
        if parameter.kind is parameter.KEYWORD_ONLY
        and written.get(name, parameter).kind is parameter.KEYWORD_ONLY
    }


def _source_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """What is inside any decorators and `partial`s."""
    inner: Callable[..., Any] = inspect.unwrap(function)
    return _source_of(inner.func) if isinstance(inner, functools.partial) else inner


def _positional_names(function: Callable[..., Any], given: int) -> set[str]:
    """Unfilled parameters without a `*`, which a user (but no library) may have meant as knobs."""
    code = getattr(_source_of(function), "__code__", None)
    if code and is_library(Path(code.co_filename)):
        return set()
    plain = [p.name for p in parameters_of(function).values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    return set(plain[given:])


def check_read(knobs: Iterable[str], functions: Iterable[Callable[..., Any]]) -> None:
    read = {name for function in functions for name in keywords_of(function)} if knobs else set()
    for name in knobs:
        if name not in read:
            raise ValueError(
                f"nothing reads the knob {name!r}: a function of yours must name it as a "
                f"keyword-only parameter, after a star, as in def f(..., *, {name})"
            )


def stack_floats(settings: Sequence[PyTree], like: PyTree, dtype: Any) -> PyTree:
    """Stack settings that differ only in their floats into one pytree, whose floats are arrays."""
    # A value too large for the precision is infinite, and its runs diverge.
    with np.errstate(over="ignore"):
        columns = np.array([jax.tree.leaves(setting) for setting in settings], dtype).T
    return jax.tree.unflatten(jax.tree.structure(like), columns)


def is_code(value: object) -> bool:
    return callable(value) or isinstance(value, Named)


def name_of(code: Any) -> str:
    if isinstance(code, Named):
        return code.name
    if isinstance(code, functools.partial):
        given = [f"{k}={name_of(v) if is_code(v) else v}" for k, v in code.keywords.items()]
        return f"{name_of(code.func)}({', '.join(given)})"
    return str(getattr(code, "__name__", type(code).__name__))


def _error_naming(who: str, error: Exception) -> Exception:
    """`error` in one line, with the user's own line of source and, for tracing, the remedy."""
    cause = str(error).split("\n")[0].rstrip(".")
    stack = traceback.extract_tb(error.__traceback__)[::-1]
    frames = [(f.filename, f.lineno or 0) for f in stack if not is_library(Path(f.filename))]
    where = f" (at {innermost_line(frames)})" if frames else ""
    is_tracing = isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError)
    if not (is_tracing or "Tracer.__format__" in cause):
        kind = TypeError if isinstance(error, TypeError) else ValueError
        return kind(f"{who} raised {type(error).__name__}: {cause}{where}")
    remedy = _REMEDIES.get(type(error), "leave out float(), int(), .item() and print")
    return TypeError(
        f"{who} can't be traced by JAX: {cause}{where}. Its arrays and float knobs have no values "
        f"yet, so {remedy}"
    )


def normalize_knob(name: str, value: Any) -> Any:
    """A knob's value as a hashable Python value that a file can hold."""
    if is_traced(value) and not value.shape:
        return value
    if isinstance(value, np.generic | np.ndarray | jax.Array) and not value.shape:
        value = value.item()
    if isinstance(value, list | tuple):
        return tuple(normalize_knob(name, item) for item in value)
    if not (isinstance(value, str | int | float | None) or is_code(value)):
        raise TypeError(
            f"the knob {name!r} must be a number, text, None, a function or a tuple of those, "
            f"not {type_name(value)}"
        )
    if value != value:
        raise ValueError(f"the knob {name!r} is NaN")
    return value
