"""The plan of a recipe's sweep."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import numpy as np

from jaxnet.checks import check_name
from jaxnet.engine.groups import Group
from jaxnet.engine.outcomes import Outcomes
from jaxnet.experiment.knobs import keywords_of
from jaxnet.experiment.skeleton import NamedArrays
from jaxnet.experiment.tracing import shared_traces
from jaxnet.network.activations import get_activation
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP
from jaxnet.storage.archive import digest
from jaxnet.supervised.folds import Fold, make_folds
from jaxnet.supervised.loop import StartAndMask
from jaxnet.supervised.scores import SCORES, Record
from jaxnet.sweeps.plan import Encoded, Plan, Source
from jaxnet.training.architecture import Architecture
from jaxnet.training.data.task import Data, tasks_among
from jaxnet.training.preparation import architecture_of, masks_of, starts_of
from jaxnet.training.recipe import MLP_FIELDS, Recipe

if TYPE_CHECKING:
    from jaxnet.supervised.result import RecipeResult

MEASURED = (
    *("loss", "grad_norm", "accuracy", "solved", "solved_at", "diverged"),
    *("test_loss", "test_accuracy", "best_epoch", "stopped_at"),
)
# The columns of a result and of its summary, which no knob or record can have.
TAKEN = (
    *(*MEASURED, "data", "fold", "seed", "loss_function"),
    *("runs", "trials", "solved_rate", "solved_low", "solved_high"),
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RecipePlan(Plan[Recipe]):
    """The plan of a recipe's sweep. Its two caches are keyed by kind of setting and dataset.

    Attributes:
        architectures: The networks' shapes, as they were when the plan was swept.
        digests: The digests of users' functions at that time, by role.
    """

    datasets: tuple[Data, ...]
    tests: tuple[Data, ...] | None
    folds: tuple[list[Fold], ...] | None
    start: MLP | NamedArrays | None
    mask: NamedArrays | None
    tolerance: float | None
    record: dict[str, Record]
    architectures: dict[tuple[int, int], Architecture] = dataclasses.field(
        default_factory=dict, init=False
    )
    digests: dict[tuple[int, int], dict[str, str]] = dataclasses.field(
        default_factory=dict, init=False
    )
    _given: dict[Any, StartAndMask] = dataclasses.field(default_factory=dict, init=False)

    saved_loss_knobs: tuple[str, ...] = ()

    unit: ClassVar[str] = "epoch"
    part_words: ClassVar[dict[str, str]] = {
        "settings": "its recipe or grid",
        "data": "its data, test rows or folds",
        "seeds": "its seeds",
        "start": "its starting network",
        "options": "what it records or keeps",
    }

    @property
    def shape(self) -> tuple[int, int, int, int]:
        folds = 1 if self.folds is None else len(self.folds[0])
        return len(self.settings), len(self.datasets), folds, len(self.seeds)

    @property
    def has_folds(self) -> bool:
        return self.folds is not None

    @property
    def holds_out(self) -> bool:
        return self.tests is not None or self.has_folds

    def length_of(self, setting: Recipe) -> int:
        return setting.epochs

    def structure_of(self, setting: Recipe) -> Hashable:
        return jax.tree.structure(setting)

    def fields_of(self, setting: Recipe) -> Iterable[str]:
        return [name for name in self.fields if not (setting.model and name in MLP_FIELDS)]

    def column_of(self, field: str) -> str:
        """A field's column. The column `loss` already holds the loss's value."""
        return "loss_function" if field == "loss" else field

    def column_of_record(self, name: str) -> str:
        return f"recorded_{name}" if name in TAKEN or name in self.grid_keys else name

    def code(self) -> Iterable[Any]:
        kinds = [self.settings[kind] for kind in np.unique(self.kinds)]
        values = [v for each in kinds for v in (*vars(each).values(), *each.knobs.values())]
        layers = self.start.layers if isinstance(self.start, MLP) else ()
        return [*values, *(each.activation for each in layers if not each.activation.is_built_in)]

    @property
    def thresholds(self) -> dict[str, float]:
        """The class thresholds of the user's own losses, by name."""
        losses = (each for each in self.function_names if isinstance(each, Loss))
        return {self.label(loss): float(loss.threshold) for loss in losses}

    @functools.cached_property
    def loss_knobs(self) -> list[str]:
        """The knobs that a user's loss reads, which a loaded result can't ask it for."""
        losses = (each for each in self.function_names if isinstance(each, Loss))
        read = {
            *self.saved_loss_knobs,
            *(name for each in losses for name in keywords_of(each.value)),
        }
        return [name for name in self.settings[0].knobs if name in read]

    def key_of(self, setting: int, dataset: int) -> tuple[int, int]:
        return int(self.kinds[setting]), int(dataset)

    def architecture(self, setting: int, dataset: int) -> Architecture:
        """A run's architecture. It is cached, as a user's function may change after the sweep."""
        if (key := self.key_of(setting, dataset)) not in self.architectures:
            recipe, data = self.settings[setting], self.datasets[dataset]
            self.architectures[key] = architecture_of(recipe, data, self.start)
        return self.architectures[key]

    def given(self, architecture: Architecture, dtype: str) -> StartAndMask:
        """The checked starts and masks. They are cached, so that fetching one row stays quick."""
        if (key := (architecture, dtype)) not in self._given:
            starts = starts_of(self.start, architecture, dtype, len(self.seeds))
            self._given[key] = StartAndMask(
                starts, masks_of(self.mask, architecture, len(self.seeds))
            )
        return self._given[key]

    def has_own_functions(self, setting: int, dataset: int) -> bool:
        """Whether training differentiates any function of the user's."""
        recipe, activations = (
            self.settings[setting],
            self.architecture(setting, dataset).activations,
        )
        is_built_in = all(each.is_built_in for each in activations) and isinstance(recipe.loss, str)
        return bool(recipe.model or recipe.penalty or not is_built_in)

    def as_trained(self, setting: Recipe) -> Recipe:
        """The setting with the layers of `start`, which override its own."""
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

    @property
    def measurement_to_keep_by(self) -> tuple[str, int] | None:
        """The metric of `keep_best`, under its name in the loop, with its direction."""
        if self.best_by is None:
            return ("test_loss", -1) if self.keep_best else None
        records = {self.column_of_record(name): f"record/{name}" for name in self.record}
        return records.get(self.best_by[0], self.best_by[0]), self.best_by[1]

    def check_directions(self, groups: list[Group]) -> None:
        """`minimize` and `maximize` must name metrics that these groups will have."""
        loops: list[Any] = [group.stages.loop for group in groups]
        has_classes = any(loop.scorer.targets != "numbers" for loop in loops)
        scores = [
            name
            for name in SCORES
            if (self.holds_out or "test" not in name) and (has_classes or "loss" in name)
        ]
        scores += ["solved"] * (has_classes or self.tolerance is not None)
        scores += [
            self.column_of_record(name) for name in self.record if name in loops[0].scalar_records
        ]
        others = ["grad_norm", "diverged", *["solved_at"] * ("solved" in scores)]
        for name in self.directions:
            check_name("metric", name, [*scores, *others, *["stopped_at"] * bool(self.until)])
        if self.best_by and self.best_by[0] not in scores:
            raise ValueError(f"keep_best can't go by {self.best_by[0]!r}, which has no curve")

    def groups(self) -> list[Group]:
        from jaxnet.supervised.grouping import build_groups

        with shared_traces():
            return build_groups(self)

    def encode(self) -> dict[str, Encoded]:
        from jaxnet.supervised.codec import encode_plan

        return encode_plan(self)

    def result(self, outcomes: Outcomes, environment: dict[str, str]) -> "RecipeResult":
        from jaxnet.supervised.result import RecipeResult

        return RecipeResult(self, outcomes, environment)

    def fingerprint(self, groups: list[Group]) -> dict[str, str]:
        unusual = {name: at for name, at in self.thresholds.items() if at != Loss.threshold}
        own = {"the threshold of its loss": digest(str(unusual), {})} if unusual else {}
        return super().fingerprint(groups) | own

    def as_source(self, source: Callable[[Any], str]) -> Source:
        # A starting network overrides the fields that describe one.
        others, data = MLP_FIELDS if self.start else (), self.datasets[0]
        fields = self.settings[0].in_use.items()
        options = {
            "test": self.tests and "test",
            "folds": self.folds and (self.shape[2] if self._has_default_folds else "folds"),
            "start": self.start and "start",
            "mask": self.mask and "mask",
            "record": self.record and "record",
            "tolerance": None if self.tolerance is None else str(self.tolerance),
        }
        facts = {"data": f"{len(self.datasets):,} x {data!r}" if self.names else repr(data)}
        if isinstance(self.start, MLP):
            facts["start"] = repr(self.start)
        if len(tasks_among(self.datasets)) < len(self.datasets):
            facts["data's SHA-256"] = digest("", self.encode()["data"][1])
        arguments = [f"{name}={source(value)}" for name, value in fields if name not in others]
        return Source("recipe = jn.Recipe", arguments, ["recipe", "data"], options, facts)

    @property
    def _has_default_folds(self) -> bool:
        count = self.shape[2]
        return all(
            2 <= count <= len(data)
            and all(map(np.array_equal, chain(*folds), chain(*make_folds(data, count))))
            for data, folds in zip(self.datasets, self.folds or (), strict=True)
        )
