"""A user's own loop."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxnet.checks import MAX_STEPS, check_name, type_name, whole_number
from jaxnet.experiment.knobs import (
    Knobs,
    Named,
    is_code,
    keywords_of,
    name_of,
    normalize_knob,
    parameters_of,
)

PARTS = ("init", "step", "measure", "keep")
# Keyword parameters that the sweep fills in itself.
PROVIDED = ("key", "index", "data", "steps")


@dataclass(frozen=True, repr=False)
class Experiment(Named):
    """Any JAX loop, given in parts, for `sweep`.

    Each function gets the keyword-only parameters that it names. `data` is the sweep's second
    argument, `index` is the step's number, `steps` is the count of them, and `measure` can have a
    `key`. All others are knobs.

    Attributes:
        init: From `jax.random.key(seed)` to the first state, which is any pytree of arrays.
        step: From a state and a key to the next state and a dict of numbers, or None for none.
            Each number is averaged over the steps since the last record.
        measure: From a state to a dict of numbers, which are taken at each recorded step.
        steps: How many steps a run takes.
        keep: From a state to what `result.state` gives. By default that is the whole state.
        knobs: Values for your functions' keyword-only parameters, in place of their defaults.
        name: Its name in a saved result; by default that of `step`.

    >>> import jax
    >>> def walk(place, key, *, stride=1.0):
    ...     return place + stride * jax.random.normal(key), None
    >>> Experiment(lambda key: 0.0, walk, lambda place: {"distance": abs(place)}, steps=100)
    Experiment('walk', steps=100)
    """

    init: Callable[..., Any]
    step: Callable[..., Any]
    measure: Callable[..., Any] | None = None
    _: KW_ONLY
    steps: int
    keep: Callable[..., Any] | None = None
    knobs: Any = None
    name: str = ""

    def __post_init__(self) -> None:
        for part in PARTS:
            function = getattr(self, part)
            if not callable(function) and (function is not None or part in ("init", "step")):
                raise TypeError(
                    f"an Experiment's {part} must be a function, not {type_name(function)}"
                )
        fields = vars(self)
        fields["steps"] = whole_number("steps", self.steps, least=0)
        if self.steps > MAX_STEPS:
            raise ValueError(f"steps is {self.steps:,}, and the limit is {MAX_STEPS:,}")
        fields["knobs"] = self.knobs if isinstance(self.knobs, Knobs) else Knobs(self.knobs or {})
        fields["name"] = self.name or name_of(self.step)
        for name in self.knobs.keys() & self.provided:
            raise ValueError(f"the sweep provides {name!r}, so it can't be a knob: rename it")

    def __hash__(self) -> int:
        # A function may be a module with arrays, which has no hash.
        return hash((self.steps, self.knobs))

    def __repr__(self) -> str:
        knobs = f", knobs={self.knobs}" if self.knobs else ""
        return f"Experiment({self.name!r}, steps={self.steps}{knobs})"

    def replace(self, **changes: Any) -> "Experiment":
        """A copy with some knobs, `steps` or other parts changed."""
        if changes.keys() <= self.knobs.keys():
            return dataclasses.replace(self, knobs=self.knobs.replace(changes))
        parts = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            check_name("knob or part", name, dict.fromkeys((*self.grid_keys, *parts)))
        turned = {name: changes.pop(name) for name in self.declared if name in changes}
        defaults = {name: value for name, value in self.defaults.items() if name in turned}
        knobs = Knobs({**defaults, **(changes.pop("knobs", self.knobs) or {})})
        return dataclasses.replace(self, **changes, knobs=knobs.replace(turned))

    def with_floats(self, values: dict[str, float]) -> "Experiment":
        """As `replace`, but quick, for knobs that are floats already."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), knobs=self.knobs.with_floats(values))
        return copy

    def value_of(self, name: str) -> Any:
        """The value of a knob or of `steps`, or None if it has none yet."""
        if name in self.knobs:
            return self.knobs[name]
        return self.steps if name in self.provided else self.defaults.get(name)

    @property
    def grid_keys(self) -> list[str]:
        return [*(["steps"] if "steps" in self.provided else []), *self.declared]

    @property
    def provided(self) -> tuple[str, ...]:
        return PROVIDED

    @property
    def code(self) -> tuple[Any, ...]:
        """Its functions, and any that its knobs hold."""
        values = *(getattr(self, part) for part in PARTS), *self.knobs.values()
        return tuple(filter(is_code, values))

    def parameters_of(self, part: str) -> dict[str, inspect.Parameter]:
        """The keyword-only parameters of one of its functions."""
        function = getattr(self, part)
        return {} if function is None else keywords_of(function)

    @property
    def parameters(self) -> list[inspect.Parameter]:
        return [each for part in PARTS for each in self.parameters_of(part).values()]

    @property
    def declared(self) -> list[str]:
        """The names of its knobs, with or without a value."""
        named = [each.name for each in self.parameters if each.name not in self.provided]
        return list(dict.fromkeys([*named, *self.knobs]))

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Its functions' own values for knobs, where those could stand in a grid."""
        found: dict[str, Any] = {}
        for each in self.parameters:
            if each.default is not each.empty and each.name not in (*found, *self.provided):
                try:
                    found[each.name] = normalize_knob(each.name, each.default)
                except (TypeError, ValueError):
                    continue
        return found


class BareFunction(Experiment):
    """A function of a key that does a whole run. It is the `init` of a loop with no steps."""

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "BareFunction":
        return cls(function, function, steps=0)

    def __repr__(self) -> str:
        return self.name

    @property
    def provided(self) -> tuple[str, ...]:
        return ("data",)

    def parameters_of(self, part: str) -> dict[str, inspect.Parameter]:
        """The function's parameters after the key."""
        named = list(parameters_of(self.init).values())[1:] if part == "init" else []
        return {p.name: p for p in named if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
