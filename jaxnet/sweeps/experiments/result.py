"""The result of an experiment's sweep."""

import dataclasses
import functools
import math
from contextlib import suppress
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from jaxnet.compiler.program import is_key
from jaxnet.experiment.experiment import BareFunction, Experiment
from jaxnet.experiment.knobs import Knobs, MissingFunctionError
from jaxnet.experiment.loop_maker import LoopMaker
from jaxnet.experiment.numbers import solved
from jaxnet.experiment.skeleton import Skeleton, on_device
from jaxnet.experiment.stepping import from_bits
from jaxnet.stats.metrics import DIVERGED, SOLVED, SOLVED_AT, STOPPED_AT, Metric
from jaxnet.stats.runs import RunRows
from jaxnet.storage.archive import Archive, Arrays
from jaxnet.sweeps.experiments.inputs import split_data
from jaxnet.sweeps.experiments.plan import ExperimentPlan, Layout
from jaxnet.sweeps.functions import Finder, Functions, Missing, only
from jaxnet.sweeps.plan import Encoded
from jaxnet.sweeps.result import SomeRows, SweepResult, as_bools, is_one_row
from jaxnet.sweeps.trees import rebuild_tree


class ExperimentResult(SweepResult):
    """Its columns are the numbers that the user's functions gave."""

    plan: ExperimentPlan
    kind: ClassVar[str] = "experiment"

    def _measured(self, columns: Arrays) -> tuple[dict[str, Any], list[Metric]]:
        numbers = self.plan.numbers
        self.curves = {name: self.curves[name] for name in numbers if name in self.curves}
        if self.plan.is_bare:
            self.steps = np.arange(max((each.shape[1] for each in self.curves.values()), default=0))
        measured, metrics = {}, []
        for name, letter in numbers.items():
            if (
                values := columns.get("solved" if name == "solved" else f"last/{name}")
            ) is not None:
                measured[name] = _as_reported(values, letter)
                metric = Metric(name, kind="rate" if letter == "b" else "number")
                metrics.append(SOLVED if name == "solved" else metric)
        own = ("solved_at", "diverged", "best_step", "stopped_at")
        measured |= {name: columns[name] for name in own if name in columns}
        return measured, [*metrics, SOLVED_AT, DIVERGED, STOPPED_AT]

    @functools.cached_property
    def _layout_of(self) -> Int[np.ndarray, " settings"]:
        places = np.zeros(len(self.plan.settings), int)
        for place, layout in enumerate(self.plan.layouts):
            places[layout.settings] = place
        return places

    @functools.cached_property
    def is_repeat(self) -> Bool[np.ndarray, " runs"]:
        is_random = np.array([layout.is_random for layout in self.plan.layouts])
        return np.asarray(~is_random[self._layout_of[self.settings]] & (len(self.plan.seeds) > 1))

    def curve(
        self, name: str, rows: RunRows
    ) -> tuple[Int[np.ndarray, " steps"], Float[np.ndarray, "rows steps elements"]]:
        if not self.plan.is_bare:
            return super().curve(name, rows)
        values = self.curves[name][rows, :, None]
        return np.arange(values.shape[1]), values

    def state(self, rows: SomeRows) -> PyTree:
        picked = self._rows(rows)
        layouts = [self._layout(k) for k in np.unique(self._layout_of[self.settings[picked]])]
        if not all(_are_alike(layouts[0], other) for other in layouts[1:]):
            raise ValueError(
                "a stack needs states of one shape, and these rows' differ; choose the rows of "
                "one setting with where()"
            )
        data, end = self._kept(picked).reshape(len(picked), -1), 0
        arrays = []

        def take(kind: jax.ShapeDtypeStruct) -> Any:
            nonlocal end
            stored = jax.eval_shape(jax.random.key_data, kind) if is_key(kind) else kind
            start, end = end, end + math.prod(stored.shape) * stored.dtype.itemsize
            stack = data[:, start:end].copy().view(stored.dtype).reshape(len(picked), *stored.shape)
            arrays.append(from_bits(on_device(stack[0] if is_one_row(rows) else stack), kind))
            return arrays[-1]

        stand_in, skeleton = rebuild_tree(layouts[0].kept, take), layouts[0].skeleton
        return skeleton.whole(arrays) if skeleton else stand_in

    def _layout(self, place: int) -> Layout:
        """A loaded result gets the user's own types back from their functions, if it has those."""
        plan, layout = self.plan, self.plan.layouts[place]
        if layout.skeleton is None:
            with suppress(MissingFunctionError):
                setting = plan.settings[layout.settings[0]]
                maker = LoopMaker(plan.data, plan.arrays, None)
                functions = (maker.shared_loop(setting) or maker.loop(setting, False)).functions
                now = [(kind.shape, kind.dtype) for kind in functions.keep.results]
                if now != [(kind.shape, kind.dtype) for kind in _arrays_in(layout.kept)]:
                    raise ValueError(
                        f"{setting.name!r} now keeps other arrays than those that were saved: "
                        "load the result without it"
                    )
                plan.layouts[place] = layout._replace(skeleton=functions.kept)
        return plan.layouts[place]

    def _saved_parts(self) -> dict[str, Encoded]:
        layouts = [layout._replace(skeleton=None)._asdict() for layout in self.plan.layouts]
        own: dict[str, Encoded] = {"numbers": (self.plan.numbers, {}), "layouts": (layouts, {})}
        return super()._saved_parts() | own

    @classmethod
    def from_archive(cls, archive: Archive, functions: Functions) -> "ExperimentResult":
        saved, finder = archive.metadata, Finder(functions)
        grid, options = saved["settings"], saved["options"]
        base, fields = _find_experiment(grid, finder), tuple(grid["fields"])

        def setting(values: list[Any]) -> Experiment:
            own = finder.value(grid["knobs"]) | dict(zip(fields, finder.value(values), strict=True))
            steps = grid["steps"] if grid["is_bare"] else own.pop("steps", grid["steps"])
            return dataclasses.replace(base, steps=steps, knobs=Knobs(own))

        data, arrays = split_data(saved["data"] and rebuild_tree(saved["data"], lambda kind: kind))
        until = options.get("until")
        plan = ExperimentPlan(
            fields=fields,
            settings=tuple(map(setting, grid["values"])),
            seeds=archive.arrays["seeds/values"],
            until=solved if until == "solved" else finder.value(until),
            keep_best=options["keep_best"],
            keep_nets=options["keep_nets"],
            record_at=finder.value(options["record_at"]),
            directions=saved["directions"],
            data=data,
            arrays=arrays,
            start={} if saved["start"] else None,
            defaults=finder.value(grid["defaults"]),
            numbers=saved["numbers"],
            layouts=[Layout(**layout) for layout in saved["layouts"]],
        )
        return cls._from_archive(plan, archive)


def _as_reported(values: Float[np.ndarray, " runs"], letter: str) -> Any:
    if letter == "b":
        return as_bools(values)
    return values.astype(int) if letter == "i" and not np.isnan(values).any() else values


def _find_experiment(saved: dict[str, Any], finder: Finder) -> Experiment:
    name, is_bare = saved["name"], saved["is_bare"]
    given = [each for each in finder.given[name] if isinstance(each, Experiment) != is_bare]
    found, missing = only(name, given), Missing(name)
    if is_bare:
        return dataclasses.replace(BareFunction.of(found or missing), name=name)
    return dataclasses.replace(found or Experiment(missing, missing, steps=0), name=name)


def _arrays_in(described: Any) -> list[jax.ShapeDtypeStruct]:
    kinds: list[jax.ShapeDtypeStruct] = []
    rebuild_tree(described, kinds.append)
    return kinds


def _are_alike(first: Layout, second: Layout) -> bool:
    """Whether states can be stacked: equal in their shapes, and in leaves that aren't arrays."""
    skeletons: list[Skeleton | None] = [first.skeleton, second.skeleton]
    rest = [each and (each.structure, each.others) for each in skeletons]
    return bool(first.kept == second.kept and rest[0] == rest[1])
