"""The plan of an experiment's sweep, and its groups."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import numpy as np

from jaxnet.checks import check_name
from jaxnet.compiler.program import on_host
from jaxnet.engine.groups import Group
from jaxnet.engine.outcomes import Outcomes
from jaxnet.engine.stages import Stages
from jaxnet.experiment.experiment import BareFunction, Experiment
from jaxnet.experiment.knobs import Knobs, stack_floats
from jaxnet.experiment.loop_maker import LoopMaker
from jaxnet.experiment.skeleton import Skeleton
from jaxnet.experiment.stepping import ExperimentLoop, Shared
from jaxnet.stats.metrics import summary_columns
from jaxnet.storage.archive import digest
from jaxnet.sweeps.experiments.inputs import starts_of
from jaxnet.sweeps.functions import Encoder
from jaxnet.sweeps.plan import Encoded, Plan, Source
from jaxnet.sweeps.trees import describe_tree

if TYPE_CHECKING:
    from jaxnet.sweeps.result import SweepResult

_OWN_COLUMNS = ("seed", "solved_at", "stopped_at", "best_step")


class Layout(NamedTuple):
    """The form of the state that some settings' runs keep, as `describe_tree` gives it.

    A loaded result has no skeleton. Unless `is_random`, every seed gives the same run.
    """

    settings: list[int]
    kept: Any
    is_random: bool
    skeleton: Skeleton | None = None


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ExperimentPlan(Plan[Experiment]):
    """The plan of an experiment's sweep. `groups` fills in `numbers` and `layouts`.

    Attributes:
        data: The skeleton of the data that all runs share, and `arrays` its arrays.
        start: The leaves of a state, or of a stack of them, by path.
        defaults: The values of the knobs that are left to the functions' own defaults.
        numbers: What runs report, with NumPy's letter for the kind of each.
    """

    data: Skeleton | None
    arrays: list[Any]
    start: dict[str, Any] | None
    defaults: dict[str, Any]
    numbers: dict[str, str] = dataclasses.field(default_factory=dict)
    layouts: list[Layout] = dataclasses.field(default_factory=list)

    unit: ClassVar[str] = "step"
    part_words: ClassVar[dict[str, str]] = {
        "settings": "its experiment or grid",
        "data": "its data",
        "seeds": "its seeds",
        "start": "its start",
        "options": "what it records or keeps",
    }

    @property
    def is_bare(self) -> bool:
        return isinstance(self.settings[0], BareFunction)

    def length_of(self, setting: Experiment) -> int:
        return setting.steps

    @property
    def grid_keys(self) -> list[str]:
        return list(dict.fromkeys([*super().grid_keys, *self.fields, *self.defaults]))

    def value_of(self, setting: Experiment, name: str) -> Any:
        if name in setting.knobs:
            return setting.knobs[name]
        return setting.value_of(name) if name in setting.provided else self.defaults.get(name)

    def code(self) -> Iterable[Any]:
        return [*super().code(), *self.defaults.values()]

    def groups(self) -> list[Group]:
        maker = LoopMaker(self.data, self.arrays, self.until)
        groups = []
        self.layouts.clear()
        for alike in self.settings_by_kind():
            if loop := maker.shared_loop(self.settings[alike[0]]):
                groups.append(self._group(loop, alike))
            else:
                groups += [self._group(maker.loop(self.settings[k], False), [k]) for k in alike]
        self._check_names(groups)
        return groups

    def _group(self, loop: ExperimentLoop, settings: list[int]) -> Group:
        functions, steps = loop.functions, self.settings[settings[0]].steps
        starts = starts_of(self.start, functions, len(self.seeds))
        has_stack = bool(starts and len(starts[0]) > 1)
        kept = describe_tree(functions.kept.whole(functions.keep.results))
        is_random = has_stack or loop.is_random(has_start=starts is not None)
        self.layouts.append(Layout(settings, kept, is_random, functions.kept))
        for name, kind in loop.numbers.items():
            letter = {"b": "b", "i": "i", "u": "i"}.get(kind.dtype.kind, "f")
            self.numbers[name] = letter if self.numbers.get(name, letter) == letter else "f"
        knobs = [self.settings[setting].knobs for setting in settings]
        return Group(
            stages=Stages(loop, self.best_by, stops_early=bool(self.until)),
            cost=loop.cost,
            shared=Shared(self.arrays, np.array(steps, np.int32)),
            floats=stack_floats(knobs, knobs[0], jax.dtypes.canonicalize_dtype(float)),
            given=starts,
            splits=np.zeros(1, int),
            seeds=self.seeds,
            firsts=np.array(settings)[:, None] * len(self.seeds),
            length=steps,
            recorded=self.recorded(steps),
            all_recorded=self.all_recorded,
        )

    def _check_names(self, groups: list[Group]) -> None:
        taken = {*_OWN_COLUMNS, "solved", "diverged"} | summary_columns(
            [*self.numbers, *_OWN_COLUMNS]
        )
        for name in (name for name in self.fields if name in taken):
            raise ValueError(f"the knob {name!r} would shadow a column of the result: rename it")
        loops: list[Any] = [group.stages.loop for group in groups]
        for loop in loops:
            for name in (name for name in loop.numbers if name in (*_OWN_COLUMNS, *self.fields)):
                who = loop.functions.who("step" if name in loop.functions.averaged else "measure")
                owner = "the grid's" if name in self.fields else "jaxnet's own"
                raise ValueError(
                    f"{who} gives {name!r}, which clashes with {owner} column: rename it"
                )
        scalars = [name for loop in loops for name, kind in loop.numbers.items() if not kind.shape]
        waits = ["solved_at"] * ("solved" in scalars and not self.is_bare)
        waits += ["stopped_at"] * bool(self.until)
        for name in self.directions:
            check_name("metric", name, dict.fromkeys([*scalars, *waits, "diverged"]))
        if self.best_by and not all(self.best_by[0] in loop.numbers for loop in loops):
            raise ValueError(
                f"keep_best can't go by {self.best_by[0]!r}, which a run doesn't measure"
            )

    def encode(self) -> dict[str, Encoded]:
        encoder, first = Encoder(self.function_names), self.settings[0]
        settings = {
            "name": first.name,
            "is_bare": self.is_bare,
            "steps": first.steps,
            "knobs": encoder.value(
                Knobs({k: v for k, v in first.knobs.items() if k not in self.fields})
            ),
            "defaults": encoder.value(Knobs(self.defaults)),
            "fields": self.fields,
            "values": [
                [encoder.value(self.value_of(setting, field)) for field in self.fields]
                for setting in self.settings
            ],
        }
        options = {"keep_best": self.keep_best, "keep_nets": self.keep_nets}
        return {
            "settings": (settings, {}),
            "data": (self.data and describe_tree(self.data.whole(self.arrays)), {}),
            "seeds": self.encode_seeds(),
            "start": (self.start is not None, {}),
            "options": (options | self.encode_options(encoder), {}),
        }

    def fingerprint(self, groups: list[Group]) -> dict[str, str]:
        """Also covers the arrays of the data and the start, which a saved result leaves out."""
        digests = super().fingerprint(groups)
        for part, arrays in (("data", self.arrays), ("start", groups[0].given or [])):
            words, named = self.part_words[part], {str(k): on_host(a) for k, a in enumerate(arrays)}
            digests[words] = digest(digests[words], named)
        return digests

    def as_source(self, source: Callable[[Any], str]) -> Source:
        first = self.settings[0]
        arguments = ["...", f"name={first.name!r}", f"steps={first.steps}"]
        arguments += [f"knobs={source(first.knobs)}"] * bool(first.knobs)
        return Source(
            constructor="" if self.is_bare else "experiment = jn.Experiment",
            arguments=arguments,
            positional=[first.name if self.is_bare else "experiment", *["data"] * bool(self.data)],
            options={"start": self.start is not None and "start"},
            facts={},
        )

    def result(self, outcomes: Outcomes, environment: dict[str, str]) -> "SweepResult":
        from jaxnet.sweeps.experiments.result import ExperimentResult

        return ExperimentResult(self, outcomes, environment)
