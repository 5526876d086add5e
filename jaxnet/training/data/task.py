"""Data that each seed draws for itself."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray, Shaped

from jaxnet.checks import Numbers, type_name, whole_number
from jaxnet.compiler.cost import bytes_of
from jaxnet.experiment.knobs import Knobs, name_of
from jaxnet.experiment.tracing import fresh_traces, in_full_precision
from jaxnet.network.examples import encode_targets
from jaxnet.network.initializers import check_key
from jaxnet.network.losses import get_loss
from jaxnet.network.pytree import pytree
from jaxnet.system.memory import check_memory
from jaxnet.training.data.batches import Pool, Rows, Subsets
from jaxnet.training.data.dataset import Dataset, check_dataset
from jaxnet.training.data.randomness import KeyBits, Stream, bits_of, stream_key
from jaxnet.training.recipe import Recipe

Drawn: TypeAlias = tuple[Shaped[Array, "rows inputs"], Shaped[Array, "rows *outputs"]]

_FEW_ROWS = 10_000


@dataclasses.dataclass(frozen=True, repr=False)
class Task:
    """Random data, which each seed draws for itself. It can be used wherever a `Dataset` can.

    Attributes:
        draw: `draw(key, rows)` gives x and y, shaped as for a `Dataset`.
        rows: How many to draw.
        fresh: Whether each epoch has new rows. Scores are then on a draw that no step sees.
        setup: `setup(key)` is drawn once for each seed, and is `draw`'s third argument.
        classes: The number of classes, if y holds class indices.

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
        """The training rows of the run with this key; if `fresh`, the rows it is scored on."""
        check_key(key)
        self.check_size(Knobs(knobs or {}), runs=1)
        x, y = self.draw_scored(Knobs(knobs or {}), bits_of(key))
        return Dataset(x, y, classes=self.classes)

    def shapes(self, knobs: Knobs) -> tuple[jax.ShapeDtypeStruct, jax.ShapeDtypeStruct]:
        """The shapes and dtypes of x and y."""
        bits = jax.ShapeDtypeStruct((2,), jnp.uint32)
        with fresh_traces():
            x, y = jax.eval_shape(lambda *each: self.draw_scored(*each), knobs, bits)
        return x, y

    def check_size(self, knobs: Knobs, runs: int) -> None:
        """Refuse rows that wouldn't fit in memory, if this many runs drew theirs at once."""
        if self.rows > _FEW_ROWS:
            # Drawing needs a few temporary arrays of the same size.
            size = 4 * runs * sum(map(bytes_of, self.shapes(knobs)))
            remedy = "to draw them (draw fewer, with fresh=True for new ones in each epoch)"
            check_memory(f"the {self.rows:,} rows of {self!r}", {remedy: size})

    def draw_epoch(self, knobs: Knobs, key_bits: KeyBits, epoch: Any) -> Drawn:
        """The rows of one epoch of a `fresh` task."""
        key = jax.random.fold_in(stream_key(key_bits, Stream.FRESH_ROWS), epoch)
        return self.sampler(knobs, key_bits)(key)

    def setup_of(self, knobs: Knobs, key_bits: KeyBits) -> Any:
        if self.setup is None:
            raise ValueError(f"{self!r} has no setup")
        with in_full_precision(), jax.numpy_rank_promotion("allow"):
            return knobs.give("the task's setup", self.setup)(stream_key(key_bits, Stream.SETUP))

    def draw_scored(self, knobs: Knobs, key_bits: KeyBits, stream: Stream = Stream.ROWS) -> Drawn:
        return self.sampler(knobs, key_bits)(stream_key(key_bits, stream))

    def sampler(self, knobs: Knobs, key_bits: KeyBits) -> Callable[[PRNGKeyArray], Drawn]:
        """A function from a key to rows, with one seed's setup bound."""
        setup = [self.setup_of(knobs, key_bits)] if self.setup else []

        def draw(key: PRNGKeyArray) -> Drawn:
            with in_full_precision(), jax.numpy_rank_promotion("allow"):
                return self._checked(
                    knobs.give("the task's draw", self.draw)(key, self.rows, *setup)
                )

        return draw

    def as_test_of(self, data: "Data") -> "Task":
        """This task as test data for `data`, whose setup it borrows if `draw` needs one."""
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
    """A task as a source of rows in compiled code, where each run draws its own `Pool`."""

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


def rows_of(
    source: Source, recipe: Recipe, key_bits: KeyBits, subset: Int[Numbers, ""] | None
) -> Rows:
    """The rows that a run is scored on."""
    if isinstance(source, Draws):
        source = source.pool(recipe, source.task.draw_scored(recipe.knobs, key_bits, source.stream))
    return Rows(source, subset)


def fresh_rows(source: Source, recipe: Recipe, key_bits: KeyBits) -> RowsOfEpoch | None:
    """A function from an epoch to its newly drawn rows, or None unless the task is `fresh`."""
    if not (isinstance(source, Draws) and source.task.fresh):
        return None
    draw, key = source.task.sampler(recipe.knobs, key_bits), stream_key(key_bits, Stream.FRESH_ROWS)
    return lambda epoch: Rows(source.pool(recipe, draw(jax.random.fold_in(key, epoch))))


def are_valid(pool: Pool, recipe: Recipe) -> Bool[Array, ""]:
    """Whether drawn rows would pass a dataset's checks. Traced code can't raise an error."""
    x, y = jnp.asarray(pool.x), jnp.asarray(pool.y)
    # A class index that is out of range has become NaN.
    valid = jnp.isfinite(y)
    if recipe.loss in ("bce", "cross_entropy"):
        valid = (y >= 0) & (y <= 1)
    elif recipe.loss in ("hinge", "perceptron"):
        valid = (y == 0) | (y == 1)
    return valid.all() & jnp.isfinite(x).all()


def check_data(data: object, name: str = "data") -> None:
    if not isinstance(data, Task):
        check_dataset(data, name)


def tasks_among(data: Any) -> tuple[Task, ...]:
    return tuple(each for each in data if isinstance(each, Task))
