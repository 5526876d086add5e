"""Checking the numbers that users' functions report, and asking `until` about them."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxnet.checks import type_name
from jaxnet.compiler.program import is_key
from jaxnet.experiment.knobs import Knobs, name_of
from jaxnet.experiment.loop import Measurements
from jaxnet.experiment.skeleton import is_array

# The engine acts on these.
FLAGS = ("solved", "diverged")


def as_numbers(who: str, reported: Any) -> Measurements:
    """A dict of real arrays. A lone array gets the name `value`."""
    numbers = {}
    for name, value in entries_of(reported).items():
        if not isinstance(name, str):
            raise TypeError(f"{who} must name its numbers with text, unlike {name!r}")
        if not is_real(value):
            what = f"an array of {value.dtype}" if is_array(value) else type_name(value)
            raise TypeError(
                f"{who} gave {what} as {name!r}, which must be a real number, a bool or an array "
                "of those. It may give one of them, or a dict of them"
            )
        numbers[name] = array = jnp.asarray(value)
        if name in FLAGS and (array.dtype != bool or array.shape):
            raise TypeError(
                f"{who} must give one bool as {name!r}, not {array.dtype} of shape {array.shape}"
            )
    return numbers


def entries_of(reported: Any) -> Mapping[Any, Any]:
    """What a function reported, by name. An inner dict of scalars gives names such as `a/b`."""
    if hasattr(reported, "_asdict"):
        reported = reported._asdict()
    if not isinstance(reported, Mapping):
        return {"value": reported}
    entries: dict[Any, Any] = {}
    for name, value in reported.items():
        inner = entries_of(value) if isinstance(value, Mapping) else {}
        if inner and all(is_real(each) and not jnp.ndim(each) for each in inner.values()):
            entries |= {f"{name}/{part}": each for part, each in inner.items()}
        else:
            entries[name] = value
    return entries


def is_real(value: Any) -> bool:
    if not is_array(value):
        return isinstance(value, int | float)
    return not is_key(value) and (
        value.dtype.kind in "biu" or bool(jnp.issubdtype(value.dtype, jnp.floating))
    )


def solved(scores: Measurements) -> Array:
    """What `until="solved"` stands for."""
    return scores["solved"]


class Scores(dict[str, Array]):
    """The dict that `until` receives. `read` collects the names that it looks up."""

    def __init__(self, measurements: Measurements, hint: str) -> None:
        super().__init__(measurements)
        self.read: set[str] = set()
        self._hint = hint

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            hint = f" ({self._hint})" * (name == "solved")
            raise LookupError(f"this sweep has no score {name!r}{hint}, only {', '.join(self)}")
        self.read.add(name)
        return super().__getitem__(name)

    def satisfy(self, until: Callable[..., Any], knobs: Knobs) -> Bool[Array, ""]:
        verdict = knobs.give("the until function", until)(self)
        is_one = isinstance(verdict, jax.Array) and verdict.size == 1 and verdict.dtype == bool
        if not (is_one or isinstance(verdict, bool)):
            raise TypeError(
                f"the until function {name_of(until)!r} must give one bool, as in "
                f"scores['error'] < 0.01, not {verdict!r}"
            )
        return jnp.reshape(verdict, ())
