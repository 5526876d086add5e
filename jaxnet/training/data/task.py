"""Data that each seed draws for itself."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray, Shaped

from jaxnet.checks import Numbers, type_name, whole_number
from jaxnet.network.examples import encode_targets
from jaxnet.network.initializers import check_key
from jaxnet.network.losses import get_loss
from jaxnet.network.pytree import pytree
from jaxnet.training.architecture import in_full_precision
from jaxnet.training.data.batches import Pool, Rows, Subsets
from jaxnet.training.data.dataset import Dataset, check_dataset
from jaxnet.training.data.randomness import Salt, Stream, salt_of, stream_key
from jaxnet.training.knobs import Knobs, name_of
from jaxnet.training.recipe import Recipe

Drawn: TypeAlias = tuple[Shaped[Array, "rows inputs"], Shaped[Array, "rows *outputs"]]


@dataclasses.dataclass(frozen=True, repr=False)
class Task:
    """Stands wherever a `Dataset` can, and gives each seed rows of its own.

    Attributes:
        draw: `draw(key, rows)` gives x and y, shaped as for a `Dataset`.
        rows: How many to draw.
        fresh: Whether each epoch has new rows. Scores are then on a draw that no step sees.
        setup: `setup(key)` is drawn once for each seed, and is `draw`'s third argument.
        classes: How many there are, where y holds their indices.

    >>> def draw(key, rows):
    ...     x = jax.random.normal(key, (rows, 2))
    ...     return x, x[:, 0] > x[:, 1]
    >>> Task(draw, rows=30).dataset(jax.random.key(0))
    Dataset(x=(30, 2), y=(30,))
    """

    draw: Callable[..., Any]
    rows: int
    _: dataclasses.KW_ONLY
    fresh: bool = False
    setup: Callable[..., Any] | None = None
    classes: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.draw) or not (self.setup is None or callable(self.setup)):
            raise TypeError("a Task takes functions: draw(key, rows), and optionally setup(key)")
        classes = None if self.classes is None else whole_number("classes", self.classes, 2)
        rows = whole_number("rows", self.rows)
        vars(self).update(rows=rows, fresh=bool(self.fresh), classes=classes)

    def __len__(self) -> int:
        return self.rows

    def __repr__(self) -> str:
        return f"Task({name_of(self.draw)}, rows={self.rows}{', fresh=True' * self.fresh})"

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return [self.draw] if self.setup is None else [self.draw, self.setup]

    def dataset(self, key: PRNGKeyArray, knobs: Mapping[str, Any] | None = None) -> Dataset:
        """The training rows of the run with this key; if `fresh`, those that it is scored on."""
        check_key(key)
        x, y = self.scored(Knobs(knobs or {}), salt_of(key))
        return Dataset(x, y, classes=self.classes)

    def setup_of(self, knobs: Knobs, salt: Salt) -> Any:
        if self.setup is None:
            raise ValueError(f"{self!r} has no setup")
        with in_full_precision(), jax.numpy_rank_promotion("allow"):
            return knobs.give("the task's setup", self.setup)(stream_key(salt, Stream.SETUP))

    def scored(self, knobs: Knobs, salt: Salt, stream: Stream = Stream.ROWS) -> Drawn:
        return self.drawer(knobs, salt)(stream_key(salt, stream))

    def drawer(self, knobs: Knobs, salt: Salt) -> Callable[[PRNGKeyArray], Drawn]:
        """From a key to rows, under one seed's setup."""
        setup = [self.setup_of(knobs, salt)] if self.setup else []

        def draw(key: PRNGKeyArray) -> Drawn:
            with in_full_precision(), jax.numpy_rank_promotion("allow"):
                return self._checked(
                    knobs.give("the task's draw", self.draw)(key, self.rows, *setup)
                )

        return draw

    def as_test_of(self, data: "Data") -> "Task":
        """With the setup of the training task, if it has none and its `draw` takes one."""
        if self.setup or not isinstance(data, Task):
            return self
        try:
            inspect.signature(self.draw).bind_partial("key", "rows", "setup")
        except TypeError:
            return self
        return dataclasses.replace(self, setup=data.setup)

    def _checked(self, drawn: Any) -> Drawn:
        is_pair = isinstance(drawn, tuple | list) and len(drawn) == 2
        if is_pair and all(isinstance(table, Numbers) for table in drawn):
            x, y = map(jnp.asarray, drawn)
            if x.ndim == 2 and y.ndim in (1, 2) and len(x) == len(y) == self.rows:
                return x, y
        raise ValueError(
            f"the task's draw {name_of(self.draw)!r} must give x of shape ({self.rows}, inputs) "
            f"and y of shape ({self.rows},) or ({self.rows}, outputs), not a {type_name(drawn)} "
            f"of shapes {jax.tree.map(jnp.shape, drawn)}"
        )


Data: TypeAlias = Dataset | Task


@pytree("subsets")
@dataclasses.dataclass(frozen=True)
class Draws:
    """To a program, a task is a pool that each run fills for itself."""

    task: Task
    stream: Stream
    outputs: int
    subsets: Subsets | None = None

    @property
    def most_rows(self) -> int:
        return self.task.rows if self.subsets is None else self.subsets.members.shape[1]

    def pool(self, recipe: Recipe, drawn: Drawn) -> Pool:
        x, y = (table.astype(recipe.dtype) for table in drawn)
        targets = encode_targets(y, get_loss(recipe.loss), self.outputs)
        return Pool(x, targets.astype(recipe.dtype), None, self.subsets)


Source: TypeAlias = Pool | Draws
RowsOfEpoch: TypeAlias = Callable[[Int[Array, ""]], Rows]


def rows_of(source: Source, recipe: Recipe, salt: Salt, subset: Int[Numbers, ""] | None) -> Rows:
    """Those that a run is scored on."""
    if isinstance(source, Draws):
        source = source.pool(recipe, source.task.scored(recipe.knobs, salt, source.stream))
    return Rows(source, subset)


def fresh_rows(source: Source, recipe: Recipe, salt: Salt) -> RowsOfEpoch | None:
    """None where a run learns from the rows that it is scored on."""
    if not (isinstance(source, Draws) and source.task.fresh):
        return None
    draw, key = source.task.drawer(recipe.knobs, salt), stream_key(salt, Stream.FRESH_ROWS)
    return lambda epoch: Rows(source.pool(recipe, draw(jax.random.fold_in(key, epoch))))


def check_data(data: object, name: str = "data") -> None:
    if not isinstance(data, Task):
        check_dataset(data, name)


def tasks_among(data: Any) -> tuple[Task, ...]:
    return tuple(each for each in data if isinstance(each, Task))
