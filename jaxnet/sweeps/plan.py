"""What a sweep was asked to do, checked and in one form.

Runs are numbered by setting, then dataset, then fold, then seed. A dataset's fold is a *split*,
and a setting's split is a *cell*: the runs of a cell differ only in their seeds.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Int, UInt32

from jaxnet.checks import whole_number
from jaxnet.engine.groups import Seeds, seeds_at
from jaxnet.engine.measures import Metric
from jaxnet.network.activations import get_activation
from jaxnet.network.losses import get_loss
from jaxnet.network.mlp import MLP
from jaxnet.sweeps.folds import Fold, as_folds, make_folds
from jaxnet.sweeps.functions import name_functions
from jaxnet.training.architecture import Architecture
from jaxnet.training.data.task import Data, Task, check_data
from jaxnet.training.knobs import is_code, name_of
from jaxnet.training.preparation import architecture_of
from jaxnet.training.recipe import Recipe
from jaxnet.training.skeleton import NamedArrays

NamedData: TypeAlias = Data | Mapping[Any, Data]

# A stuck network sits at 0.5 plus rounding, so a class counts as learnt only well clear of that.
CLASS_TOLERANCE = 0.4
_MOST_RECORDS = 24


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """`architectures` has those that are known so far, by kind of setting and dataset."""

    fields: tuple[str, ...]
    settings: tuple[Recipe, ...]
    names: tuple[Hashable, ...] | None
    datasets: tuple[Data, ...]
    tests: tuple[Data, ...] | None
    folds: tuple[list[Fold], ...] | None
    seeds: Seeds
    start: MLP | NamedArrays | None
    mask: NamedArrays | None
    tolerance: float | None
    keep_best: bool
    keep_nets: bool
    record: dict[str, Metric]
    record_at: tuple[int, ...] | None
    until: Callable[..., Any] | None
    architectures: dict[tuple[int, int], Architecture] = dataclasses.field(
        default_factory=dict, init=False
    )

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The numbers of settings, datasets, folds and seeds."""
        folds = 1 if self.folds is None else len(self.folds[0])
        return len(self.settings), len(self.datasets), folds, len(self.seeds)

    @property
    def splits(self) -> int:
        return self.shape[1] * self.shape[2]

    @property
    def size(self) -> int:
        return len(self.settings) * self.splits * len(self.seeds)

    @property
    def holds_out(self) -> bool:
        return self.tests is not None or self.folds is not None

    @functools.cached_property
    def kinds(self) -> Int[np.ndarray, " settings"]:
        """For each setting, the first that differs from it at most in floats."""
        firsts: dict[Any, int] = {}
        structures = map(jax.tree.structure, self.settings)
        return np.array([firsts.setdefault(each, place) for place, each in enumerate(structures)])

    def architecture(self, setting: int, dataset: int) -> Architecture:
        """It is kept, as a user's function may give another once the sweep is over."""
        key = int(self.kinds[setting]), int(dataset)
        if key not in self.architectures:
            recipe, data = self.settings[setting], self.datasets[dataset]
            self.architectures[key] = architecture_of(recipe, data, self.start)
        return self.architectures[key]

    @functools.cached_property
    def function_names(self) -> dict[Any, str]:
        kinds = [self.settings[kind] for kind in np.unique(self.kinds)]
        values = [v for each in kinds for v in (*vars(each).values(), *each.knobs.values())]
        layers = self.start.layers if isinstance(self.start, MLP) else ()
        own = [layer.activation for layer in layers if not layer.activation.is_built_in]
        return name_functions([*values, *own])

    def label(self, value: Any) -> Any:
        """How a field's value stands in a table."""
        return self.function_names.get(value) or name_of(value) if is_code(value) else value

    def as_trained(self, setting: Recipe) -> Recipe:
        """With the layers of `start`, which override the setting's own."""
        if setting.model or not isinstance(self.start, MLP):
            return setting
        *hidden, output = (
            layer.activation.name if layer.activation.is_built_in else layer.activation
            for layer in self.start.layers
        )
        implied = get_activation(get_loss(setting.loss, setting.output).output)
        return setting.replace(
            hidden=self.start.sizes[1:-1],
            activation=hidden[0] if hidden else setting.activation,
            output=setting.output if implied == self.start.output else output,
        )

    def seeds_of(self, runs: Int[np.ndarray, " runs"]) -> UInt32[np.ndarray, " runs"]:
        return seeds_at(self.seeds, runs)

    def recorded_epochs(self, epochs: int) -> list[int]:
        """When the curves of a run of this length are taken. Epoch 0 is before any training."""
        if self.record_at is not None:
            return [epoch for epoch in self.record_at if epoch <= epochs]
        # A record costs up to a whole epoch, so short runs take few.
        affordable = max(epochs // 12, min(epochs // 5, 4), 1)
        count = min(epochs if self.keep_best or self.until else affordable, _MOST_RECORDS)
        if count >= epochs:
            return list(range(epochs + 1))
        # Closer together early on, when most happens.
        return sorted({-(-epochs * i**2 // count**2) for i in range(count + 1)})

    @functools.cached_property
    def epochs(self) -> Int[np.ndarray, " records"]:
        """The epochs at which any run is recorded: the columns of the curves."""
        lengths = {setting.epochs for setting in self.settings}
        return np.array(sorted({e for n in lengths for e in self.recorded_epochs(n)}), int)


def as_seeds(seeds: int | Iterable[int]) -> Seeds:
    """A count stays a range, so that an impossible one can be refused without being built."""
    if not isinstance(seeds, Iterable):
        seeds = range(whole_number("seeds", seeds))
    if isinstance(seeds, range) and seeds:
        _check_seed_range(*sorted((seeds[0], seeds[-1])))
        return seeds
    listed = np.asarray(seeds if isinstance(seeds, Sequence | np.ndarray | Array) else list(seeds))
    if listed.size == 0:
        raise ValueError("seeds is empty")
    if listed.ndim != 1 or listed.dtype.kind not in "iu":
        raise TypeError("seeds must be a count, or a sequence of whole numbers in [0, 2^32)")
    _check_seed_range(int(listed.min()), int(listed.max()))
    values, counts = np.unique(listed, return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"seed {values[counts.argmax()]} is repeated, and would count twice")
    return listed.astype(np.uint32)


def _check_seed_range(lowest: int, highest: int) -> None:
    if lowest < 0 or highest >= 2**32:
        raise ValueError(f"seeds must be in [0, 2^32), and these go from {lowest} to {highest}")


def as_datasets(data: NamedData) -> tuple[tuple[Hashable, ...] | None, tuple[Data, ...]]:
    """The names, if there are any, and the datasets."""
    if not isinstance(data, Mapping):
        check_data(data)
        return None, (data,)
    if not data:
        raise ValueError("data is an empty mapping")
    for name, dataset in data.items():
        check_data(dataset, f"data[{name!r}]")
    return tuple(data), tuple(data.values())


def as_tests(
    test: NamedData | None, names: tuple[Hashable, ...] | None, datasets: Sequence[Data]
) -> tuple[Data, ...] | None:
    if test is None:
        return None
    if not isinstance(test, Mapping):
        check_data(test, "test")
        tests = [test] * len(datasets)
    elif names is None or set(test) != set(names):
        odd = next(iter(set(test) ^ set(names or ())), None)
        raise ValueError(f"test must be one Dataset or have data's names; only one has {odd!r}")
    else:
        tests = [test[name] for name in names]
        for name in names:
            check_data(test[name], f"test[{name!r}]")
    pairs = zip(tests, datasets, strict=True)
    return tuple(each.as_test_of(data) if isinstance(each, Task) else each for each, data in pairs)


def folds_for(
    folds: int | Iterable[Any] | None, datasets: Sequence[Data]
) -> tuple[list[Fold], ...] | None:
    if folds is None:
        return None
    if any(isinstance(data, Task) and data.fresh for data in datasets):
        raise ValueError(
            "a fresh task has no rows to divide into folds, and needs none: it is scored on rows "
            "that no step sees"
        )
    if isinstance(folds, Iterable):
        return (as_folds(folds, min(map(len, datasets))),) * len(datasets)
    return tuple(make_folds(dataset, folds) for dataset in datasets)


def as_record_at(record_at: Iterable[int] | None, longest: int) -> tuple[int, ...] | None:
    if record_at is None:
        return None
    if not isinstance(record_at, Iterable):
        raise TypeError(f"record_at must list epochs, such as range(0, {longest + 1}, 10)")
    epochs = tuple(sorted({whole_number("an epoch in record_at", e, 0) for e in record_at}))
    if epochs and epochs[-1] > longest:
        raise ValueError(f"record_at has epoch {epochs[-1]}, but training ends at {longest}")
    return epochs
