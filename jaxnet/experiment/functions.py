"""An experiment's functions, each traced once and checked, as functions of plain arrays."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from jaxnet.checks import type_name
from jaxnet.compiler.program import is_key
from jaxnet.experiment.experiment import BareFunction, Experiment
from jaxnet.experiment.knobs import Knobs, call_as, name_of, parameters_of
from jaxnet.experiment.loop import Measurements
from jaxnet.experiment.numbers import as_numbers, entries_of
from jaxnet.experiment.skeleton import Skeleton, is_array, named_leaves
from jaxnet.experiment.tracing import Trace, equations, in_full_precision, scalar


class Context(NamedTuple):
    """What any of a run's functions may need. `key` is the one that `init` gets."""

    key: PRNGKeyArray
    floats: Knobs
    data: list[Any]
    steps: Int[Any, ""]


class TracedFunctions:
    """An experiment's traced functions. Each takes a state as a list of arrays, and a `Context`.

    Attributes:
        state: The skeleton of the state, and `kept` that of what is kept of it.
        averaged: The names of the numbers that `step` gives, and `measured` those of `measure`.
        traces_floats: Whether the traces hold for all values of the float knobs.
    """

    def __init__(
        self,
        experiment: Experiment,
        data: Skeleton | None,
        data_arrays: list[Any],
        traces_floats: bool = True,
    ) -> None:
        self.experiment, self._data, self.traces_floats = experiment, data, traces_floats
        self.is_bare = isinstance(experiment, BareFunction)
        self.averaged: list[str] = []
        self.measured: list[str] = []
        self._counters: set[str] = set()
        self._key, self._index = jax.eval_shape(jax.random.key, 0), scalar("int32")
        floats = jax.tree.map(lambda _: scalar(float), experiment.knobs)
        self.context = Context(self._key, floats, data_arrays, self._index)
        self.init = Trace(self._init, self.context)

    def trace_the_rest(self) -> None:
        def trace(method: Callable[..., Any]) -> Trace:
            # A new function each time, as JAX would remember the trace of a method.
            arguments = self._key, self.init.results, self._index, self.context
            return Trace(functools.partial(method), *arguments)

        known, self.step = set(self._counters), trace(self._step)
        if self._counters != known:
            self.init = Trace(functools.partial(self._init), self.context)
            self.trace_the_rest()
            return
        self.measure, self.keep = trace(self._measure), trace(self._keep)
        for name in set(self.averaged) & set(self.measured):
            raise ValueError(
                f"{self.who('step')} and {self.who('measure')} both give {name!r}: rename one"
            )

    @property
    def scalars_carried(self) -> int:
        """How many arrays the state has, and how many single numbers `init`'s own loops carry."""
        loops = (e for e in equations(self.init.jaxpr) if e.primitive.name in ("scan", "while"))
        carried = [output for loop in loops for output in loop.outvars if not output.aval.shape]
        return len(self.init.results) + len(carried)

    def who(self, part: str) -> str:
        role = "function" if self.is_bare else f"experiment's {part}"
        return f"the {role} {name_of(getattr(self.experiment, 'init' if self.is_bare else part))!r}"

    def knobs(self, context: Context) -> Knobs:
        # Weakly typed, as Python's floats are, so that they change the precision of nothing.
        weak: Knobs = jax.tree.map(functools.partial(jnp.full_like, 1.0), context.floats)
        return weak if self.traces_floats else self.experiment.knobs

    def _call(self, part: str, context: Context, *arguments: Any, **offered: Any) -> Any:
        experiment, knobs = self.experiment, self.knobs(context)
        if self._data is not None:
            offered["data"] = self._data.whole(context.data)
        if "steps" in experiment.provided:
            offered["steps"] = context.steps
        wanted = experiment.parameters_of(part)
        given = {name: value for name, value in offered.items() if name in wanted}
        with in_full_precision():
            if not self.is_bare:
                role = f"the experiment's {part}"
                return knobs.give(role, getattr(experiment, part), *offered)(*arguments, **given)
            return call_as(
                self.who(part), experiment.init, wanted.values(), *arguments, **knobs, **given
            )

    def _init(self, context: Context) -> list[Array]:
        try:
            first = self._call("init", context, context.key)
        except (TypeError, ValueError) as error:
            name = next(iter(parameters_of(self.experiment.init)), "key")
            if error.__cause__ and not re.search("key|rng|^_$", name, re.IGNORECASE):
                error.args = (f"{error}. Note that {name!r}, its first parameter, gets a JAX key",)
            raise
        self.state = Skeleton.of(first, self._counters)
        if self.is_bare:
            self._returned(first)
        elif not self.state.shapes and not any(map(_is_number, self.state.others)):
            raise TypeError(f"{self.who('init')} must give a pytree of arrays, not {first!r}")
        return self._arrays("init", self.state, first)

    def _skeleton(self, context: Context) -> Skeleton:
        """A module may hold functions that read a knob, so each trace needs one of its own."""
        if self.is_bare or self.state.is_plain:
            return self.state
        return Skeleton.of(self._call("init", context, context.key), self._counters)

    def _step(
        self, key: PRNGKeyArray, arrays: list[Array], index: Int[Array, ""], context: Context
    ) -> tuple[list[Array], Measurements]:
        if self.is_bare:
            return arrays, {}
        who, skeleton = self.who("step"), self._skeleton(context)
        before = skeleton.whole(arrays)
        # The step may change its state in place, so it gets a copy.
        given = self._call("step", context, skeleton.whole(arrays), key, index=index)
        if type(given) not in (tuple, list) or len(given) != 2:
            raise TypeError(
                f"{who} must give a pair: the next state, and a dict of numbers or None. It gave "
                f"{type_name(given)}"
            )
        self._check_structure(before, given[0])
        after = self._arrays("step", skeleton, given[0])
        for path, old, new in zip(skeleton.paths, arrays, after, strict=True):
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                raise TypeError(
                    f"{who} must keep the state's shapes and types, but state{path} was "
                    f"{_type_of(old)} and became {_type_of(new)}. If that is meant, have "
                    f"{self.who('init')} start it so"
                )
        numbers = {} if given[1] is None else as_numbers(who, given[1])
        self.averaged = list(numbers)
        return after, numbers

    def _check_structure(self, before: PyTree, after: PyTree) -> None:
        """Refuse a changed structure. Python numbers that the step changes will become arrays."""
        old, new = named_leaves(before), named_leaves(after)
        structures: list[Any] = [jax.tree.structure(each) for each in (before, after)]
        if structures[0] != structures[1]:
            changes = [f"has no state{path}" for path in old if path not in new]
            changes += [f"adds state{path}" for path in new if path not in old]
            change = changes[0] if changes else f"makes it {structures[1]}"
            raise TypeError(
                f"{self.who('step')} must give (state, numbers), with the state's structure as "
                f"it was, but it {change}"
            )
        for path, leaf in old.items():
            if not is_array(leaf) and (is_array(new[path]) or new[path] != leaf):
                if not _is_number(leaf):
                    raise TypeError(
                        f"{self.who('step')} changes state{path}, which is {leaf!r}: only arrays "
                        "and numbers can change"
                    )
                self._counters.add(path)

    def _measure(
        self, key: PRNGKeyArray, arrays: list[Array], index: Int[Array, ""], context: Context
    ) -> Measurements:
        if not (self.is_bare or self.experiment.measure):
            return {}
        state = self._skeleton(context).whole(arrays)
        if self.is_bare:
            numbers = self._returned(state)
            return {name: numbers[name] for name in self.measured}
        given = self._call("measure", context, state, key=key, index=index)
        self.measured = list(numbers := as_numbers(self.who("measure"), given))
        return numbers

    def _returned(self, returned: PyTree) -> Measurements:
        """A bare function's scalars and 1-D arrays. The rest of its dict is only kept."""

        def is_only_kept(value: Any) -> bool:
            if is_array(value):
                return value.ndim > 1 or is_key(value)
            return isinstance(returned, Mapping) and any(map(is_array, jax.tree.leaves(value)))

        entries = entries_of(returned)
        chosen = {name: value for name, value in entries.items() if not is_only_kept(value)}
        numbers = as_numbers(self.who("init"), chosen)
        # JAX sorts a dict's names, so their order is that of the first call.
        self.measured = self.measured or list(numbers)
        return numbers

    def _keep(
        self, key: PRNGKeyArray, arrays: list[Array], index: Int[Array, ""], context: Context
    ) -> list[Array]:
        if self.experiment.keep is None:
            self.kept = self.state
            return arrays
        kept = self._call("keep", context, self._skeleton(context).whole(arrays))
        self.kept = Skeleton.of(kept)
        return self._arrays("keep", self.kept, kept)

    def _arrays(self, part: str, skeleton: Skeleton, tree: PyTree) -> list[Array]:
        """The tree's arrays without weak types, which would change in the course of a loop."""
        arrays = []
        for path, leaf in zip(skeleton.paths, skeleton.arrays(tree), strict=True):
            try:
                array = leaf if is_key(leaf) else jnp.asarray(leaf)
            except (TypeError, ValueError, OverflowError):
                raise TypeError(
                    f"{self.who(part)} gave {leaf!r} at state{path}, where an array of numbers "
                    "belongs"
                ) from None
            arrays.append(array if is_key(array) else jnp.asarray(array, array.dtype))
        return arrays


def _is_number(leaf: object) -> bool:
    return isinstance(leaf, int | float)


def _type_of(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
