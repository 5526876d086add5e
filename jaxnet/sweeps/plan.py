"""What a sweep was asked to do, checked and in one form.

Runs are numbered by setting, then dataset, then fold, then seed. A dataset's fold is a *split*,
and a setting's split is a *cell*: the runs of a cell differ only in their seeds.
"""

import dataclasses
import functools
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Int, UInt32

from jaxnet.compiler.program import RANDOM_SETTINGS
from jaxnet.engine.groups import Group, Seeds, seeds_at
from jaxnet.engine.outcomes import Outcomes
from jaxnet.experiment.knobs import is_code, name_of
from jaxnet.experiment.numbers import solved
from jaxnet.storage.archive import Arrays, digest
from jaxnet.sweeps.functions import Encoder, name_functions
from jaxnet.sweeps.grid import S

if TYPE_CHECKING:
    from jaxnet.sweeps.result import SweepResult

# JSON, and arrays by name.
Encoded: TypeAlias = tuple[Any, Arrays]


class Source(NamedTuple):
    """The parts of the Python call that made a sweep, for its report.

    Attributes:
        constructor: The start of the line that builds the recipe or experiment from `arguments`.
        positional: The positional arguments of `sweep`, and `options` its keywords.
        facts: Descriptions of what the call only names, such as its data.
    """

    constructor: str
    arguments: list[str]
    positional: list[str]
    options: dict[str, Any]
    facts: dict[str, str]


OWN_FUNCTIONS = "the code or variables of your own functions"
_MOST_RECORDS = 24


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Plan(ABC, Generic[S]):
    """What the sweeps of experiments and of recipes have in common.

    Attributes:
        fields: The grid's keys.
        directions: Metrics of which more (1) or less (-1) is better. The first is the default.
        names: The datasets' names, if there are several.
    """

    fields: tuple[str, ...]
    settings: tuple[S, ...]
    seeds: Seeds
    until: Callable[..., Any] | None
    keep_best: bool
    keep_nets: bool
    record_at: tuple[int, ...] | None
    directions: dict[str, int]
    names: tuple[Hashable, ...] | None = None

    # What a run's length is counted in, and a message's words for each part of `encode`.
    unit: ClassVar[str]
    part_words: ClassVar[dict[str, str]]

    @abstractmethod
    def length_of(self, setting: S) -> int: ...

    @abstractmethod
    def groups(self) -> list[Group]:
        """Check the plan against its functions and data, and sort its runs for the engine."""

    @abstractmethod
    def encode(self) -> dict[str, Encoded]:
        """The plan in parts, so that a message can say in which one two plans differ.

        Checkpoints hold a digest of each part, so what a plan doesn't use must leave no mark in it.
        """

    @abstractmethod
    def as_source(self, source: Callable[[Any], str]) -> Source:
        """The call that made this plan. `source` writes a value as Python code."""

    @abstractmethod
    def result(self, outcomes: Outcomes, environment: dict[str, str]) -> "SweepResult": ...

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The numbers of settings, datasets, folds and seeds."""
        return len(self.settings), 1, 1, len(self.seeds)

    @property
    def has_folds(self) -> bool:
        return False

    @property
    def splits(self) -> int:
        return self.shape[1] * self.shape[2]

    @property
    def size(self) -> int:
        return len(self.settings) * self.splits * len(self.seeds)

    def structure_of(self, setting: S) -> Hashable:
        """What decides a setting's compiled program: everything but its floats."""
        return self.length_of(setting), jax.tree.structure(setting.knobs)

    @functools.cached_property
    def kinds(self) -> Int[np.ndarray, " settings"]:
        """For each setting, the index of the first setting with the same structure."""
        firsts: dict[Any, int] = {}
        structures = map(self.structure_of, self.settings)
        return np.array([firsts.setdefault(each, place) for place, each in enumerate(structures)])

    def settings_by_kind(self) -> list[list[int]]:
        alike = defaultdict(list)
        for index, kind in enumerate(self.kinds.tolist()):
            alike[kind].append(index)
        return list(alike.values())

    @property
    def grid_keys(self) -> list[str]:
        return self.settings[0].grid_keys

    def fields_of(self, setting: S) -> Iterable[str]:
        """The grid's keys that mean something for this setting."""
        return self.fields

    def value_of(self, setting: S, name: str) -> Any:
        return setting.value_of(name)

    def column_of(self, field: str) -> str:
        """A field's column in the result."""
        return field

    def code(self) -> Iterable[Any]:
        """The settings' values that may be users' functions."""
        return [v for kind in np.unique(self.kinds) for v in self.settings[kind].knobs.values()]

    @functools.cached_property
    def function_names(self) -> dict[Any, str]:
        return name_functions(self.code())

    def label(self, value: Any) -> Any:
        """A field's value as a table shows it: a function by its name."""
        return self.function_names.get(value) or name_of(value) if is_code(value) else value

    def seeds_of(self, runs: Int[np.ndarray, " runs"]) -> UInt32[np.ndarray, " runs"]:
        return seeds_at(self.seeds, runs)

    def recorded(self, length: int) -> Int[np.ndarray, " _"]:
        """The steps or epochs at which a run of this length is recorded. 0 is its start."""
        if self.record_at is not None:
            return self._record_at[: self._record_at.searchsorted(length, "right")]
        if self.chooses_a_record and len(self.lengths) > 1:
            # Settings that were looked at at different times would differ for that alone.
            return self.all_recorded[: self.all_recorded.searchsorted(length, "right")]
        return self._usual_records(length)

    @property
    def chooses_a_record(self) -> bool:
        return bool(self.keep_best or self.until)

    def _usual_records(self, length: int) -> Int[np.ndarray, " _"]:
        # A record can cost as much as a step, so short runs take few.
        affordable = max(length // 12, min(length // 5, 4), 1)
        count = min(length if self.chooses_a_record else affordable, _MOST_RECORDS)
        if count >= length:
            return np.arange(length + 1)
        # Closer together early on, when most happens.
        return np.unique([-(-length * i**2 // count**2) for i in range(count + 1)])

    @functools.cached_property
    def _record_at(self) -> Int[np.ndarray, " _"]:
        return np.array(self.record_at, int)

    @functools.cached_property
    def lengths(self) -> set[int]:
        return {self.length_of(self.settings[kind]) for kind in np.unique(self.kinds)}

    @functools.cached_property
    def all_recorded(self) -> Int[np.ndarray, " records"]:
        """The steps or epochs at which any run is recorded: the columns of the curves."""
        if self.record_at is not None:
            return self._record_at
        return np.unique(np.concatenate([self._usual_records(each) for each in self.lengths]))

    def check_records(self) -> None:
        if self.record_at and self.record_at[-1] > max(self.lengths):
            raise ValueError(
                f"record_at has {self.unit} {self.record_at[-1]}, but training ends at "
                f"{max(self.lengths)}"
            )
        if not len(self.recorded(min(self.lengths))):
            for name in (name for name in ("keep_best", "until") if getattr(self, name)):
                raise ValueError(
                    f"{name} chooses among recorded {self.unit}s, and record_at leaves a run none"
                )

    @property
    def best_by(self) -> tuple[str, int] | None:
        """The metric that `keep_best` was told to go by, with its direction."""
        return next(iter(self.directions.items()), None) if self.keep_best else None

    def encode_seeds(self) -> Encoded:
        return None, {"values": self.seeds_of(np.arange(len(self.seeds)))}

    def encode_options(self, encoder: Encoder) -> dict[str, Any]:
        """The optional settings, left out when unused so that older checkpoints still match."""
        options: dict[str, Any] = {"record_at": self.record_at}
        if self.until:
            options["until"] = "solved" if self.until is solved else encoder.value(self.until)
        return options | ({"best_by": self.best_by} if self.best_by else {})

    def fingerprint(self, groups: list[Group]) -> dict[str, str]:
        """A digest for each part of the sweep, under the words that a message would use for it."""
        digests = {
            self.part_words[part]: digest(json.dumps(metadata), arrays)
            for part, (metadata, arrays) in self.encode().items()
        }
        random_settings = str([jax.config.values[name] for name in RANDOM_SETTINGS])
        digests["JAX's random settings"] = digest(random_settings, {})
        if traces := [trace for group in groups for trace in group.stages.loop.traces]:
            digests[OWN_FUNCTIONS] = digest("".join(each.portable_digest for each in traces), {})
        return digests
