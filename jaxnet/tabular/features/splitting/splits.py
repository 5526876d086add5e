"""Cross-validation: the folds for each kind of new row, and how such rows are recognized."""

import hashlib
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from jaxnet.tabular.features.schema import Cells, Examples, Outputs, PerRow, RowIndices, Schema
from jaxnet.tabular.features.splitting.dependence import Dependence, join
from jaxnet.tabular.features.splitting.timeline import Timeline
from jaxnet.tabular.reading.labels import quote

_FEWEST_SUBJECTS = 10


class Split(NamedTuple):
    """A fold's training rows, its validation set (`stop`) and its test set (`score`)."""

    train: Int[np.ndarray, " train"]
    stop: Int[np.ndarray, " stop"]
    score: Int[np.ndarray, " score"]


@dataclass(frozen=True, eq=False)
class LaterTimes:
    """Rows from their series' last training time on, which for most is the table's `end`.

    `number` is the time's index in `Cells.numbers`. The `series` that have earlier `ends` are kept
    as digests of their `key` columns.
    """

    number: int
    end: float
    key: list[str]
    series: Int[np.ndarray, " series"]
    ends: Float[np.ndarray, " series"]

    @classmethod
    def after(cls, cells: Cells, schema: Schema, number: int, key: list[str]) -> "LaterTimes":
        """A series has ended early if it has been silent for longer than ever before."""
        times = pd.Series(cells.numbers[:, number], _digests(cells, schema, key)).sort_values()
        ends, steps = times.groupby(level=0).max(), times.groupby(level=0).diff().fillna(0)
        early = ends[times.max() - ends > steps.groupby(level=0).max()]
        return cls(number, float(times.max()), key, early.index.to_numpy(), early.to_numpy())

    def last_times(self, cells: Cells, schema: Schema) -> PerRow:
        """The last training time of each row's series."""
        digests = _digests(cells, schema, self.key) if len(self.series) else np.zeros(cells.rows)
        return pd.Series(self.ends, self.series).reindex(digests, fill_value=self.end).to_numpy()

    def contains(self, cells: Cells, schema: Schema) -> Bool[np.ndarray, " rows"]:
        """A missing time isn't later, as the imputer draws it from the training times."""
        return np.asarray(cells.numbers[:, self.number] >= self.last_times(cells, schema))


@dataclass(frozen=True, eq=False)
class NewSubjects:
    """Rows of new subjects. The `known` ones are kept as digests of their `key` columns."""

    key: list[str]
    known: Int[np.ndarray, " subjects"]

    @classmethod
    def among(cls, cells: Cells, schema: Schema, key: list[str]) -> "NewSubjects":
        """A subject with a single row stays new, as no model can learn its label from one row."""
        digests, counts = np.unique_counts(_digests(cells, schema, key))
        return cls(key, digests[(counts > 1) & (digests != 0)])

    def contains(self, cells: Cells, schema: Schema) -> Bool[np.ndarray, " rows"]:
        return ~np.isin(_digests(cells, schema, self.key), self.known)


class CrossValidation(NamedTuple):
    """Folds whose test rows are as new to the model as one kind of future row will be.

    Attributes:
        examples: The rows, without the columns that say nothing about such a row.
        splits: With a `timeline`, the last split has no test rows, and trains the final model.
        groups: Rows that share a number here share a fold.
        title: The kind of row, such as "a new 'Pig'". It is empty if there is only one kind.
        scope: Recognizes rows of that kind. None takes all rows that no earlier scope took.
    """

    examples: Examples
    splits: list[Split]
    groups: RowIndices
    timeline: Timeline | None = None
    title: str = ""
    scope: LaterTimes | NewSubjects | None = None

    @property
    def can_headline(self) -> bool:
        """The first score is that of the hardest scheme with enough subjects not to be noisy."""
        return not isinstance(self.scope, NewSubjects) or len({*self.groups}) >= _FEWEST_SUBJECTS

    @property
    def scored_splits(self) -> list[Split]:
        return [split for split in self.splits if len(split.score)]

    @property
    def test_rows(self) -> RowIndices:
        return np.concatenate([split.score for split in self.splits])

    @property
    def test(self) -> Examples:
        return self.examples.take(self.test_rows)

    @property
    def test_folds(self) -> RowIndices:
        """The fold of each of the `test_rows`."""
        return np.repeat(np.arange(len(self.splits)), [len(split.score) for split in self.splits])

    def predict(self, members: Iterable[Callable[[Cells], Outputs]]) -> Outputs:
        """The outputs for the `test_rows`, each from its own fold's member."""
        parts = (self.examples.cells.take(split.score) for split in self.scored_splits)
        return np.concatenate([member(part) for member, part in zip(members, parts, strict=False)])


def split_rows(
    examples: Examples, schema: Schema, found: Dependence, count: int, seed: int, fewest: int
) -> list[CrossValidation]:
    """For each kind of row, the hardest first, `count` folds or as many as the table allows."""
    groups, timeline, schemes, known = found.groups, found.timeline, [], ""

    def shuffled(groups: RowIndices, title: str) -> CrossValidation:
        _check_enough(groups, "groups or distinct rows", fewest)
        splits = _shuffled(examples, groups, count, seed)
        return CrossValidation(examples, splits, groups, title=title)

    for subjects in found.subjects:
        if (together := join(groups, subjects.groups)).max() + 1 >= fewest:
            names = [n for e in found.subjects if e.nested_in(subjects.groups) for n in e.hidden]
            nameless = examples._replace(cells=schema.emptied(examples.cells, names))
            scope = NewSubjects.among(examples.cells, schema, list(subjects.key))
            new = shuffled(together, f"a new {quote(subjects.key)}")
            schemes.append(new._replace(examples=nameless, scope=scope))
            known = f"a known {quote(subjects.key)}"
    if timeline is None:
        return [*schemes, shuffled(groups, known)]

    # A later copy of a row is nothing new, so it counts from when it first appeared.
    order = np.unique_inverse(pd.Series(timeline.times).groupby(groups).transform("min"))[1]
    _check_enough(order, "distinct times", 4)
    forward = CrossValidation(examples, _forward(order, count), groups, timeline, known)
    if timeline.column is None:
        return [*schemes, forward]
    number, time = schema.value_indices[timeline.column], quote(timeline.column)
    later = LaterTimes.after(examples.cells, schema, number, list(timeline.keys))
    known = known and f"{known} at "
    # Rows of one time share a fold, as a time that is asked about may have had no rows.
    past = shuffled(pd.factorize(order)[0], f"{known}a past {time}")
    return [*schemes, forward._replace(title=f"{known}a later {time}", scope=later), past]


def _shuffled(examples: Examples, groups: RowIndices, count: int, seed: int) -> list[Split]:
    """Grouped K-fold splits, stratified by class, with another fold as each validation set."""
    _, firsts = np.unique(groups, return_index=True)
    count, strata = min(count, len(firsts)), examples.y[firsts]
    stratify = examples.classes and np.bincount(strata).max() >= count
    splitter = (StratifiedKFold if stratify else KFold)(count, shuffle=True, random_state=seed)
    part = np.empty(len(firsts), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for index, (_, held_out) in enumerate(splitter.split(firsts, strata)):
            part[held_out] = index
    # A rare class lies in adjacent folds, so validating on the opposite fold leaves it training
    # rows. For intervals, the two members that hold a row out must differ in their training rows.
    apart = count // 2 if examples.classes else min(count - 1, max(2, (count - 1) // 2))
    tests = [part[groups] == index for index in range(count)]
    pairs = zip(tests[apart:] + tests[:apart], tests, strict=True)
    return [Split(*map(np.flatnonzero, (~stop & ~score, stop, score))) for stop, score in pairs]


def _forward(order: RowIndices, count: int) -> list[Split]:
    """Expanding-window splits: training rows, then validation rows, then test rows."""
    total = int(order.max()) + 1
    # The first half is never tested: a model with so little past is unlike the final one.
    count = min(count, total // 2)
    splitter = TimeSeriesSplit(count, test_size=total // 2 // count)
    spans = [(future[0], future[-1] + 1) for _, future in splitter.split(np.arange(total))]
    ends = ([now - max(1, now // 10), now, end] for now, end in [*spans, (total, total)])
    stages = (np.digitize(order, each) for each in ends)
    return [Split(*(np.flatnonzero(stage == index) for index in range(3))) for stage in stages]


def _check_enough(groups: RowIndices, what: str, least: int) -> None:
    if (count := groups.max() + 1) < least:
        raise ValueError(f"the folds need at least {least} {what}, and there are {count}")


def _digests(cells: Cells, schema: Schema, key: list[str]) -> Int[np.ndarray, " rows"]:
    """A hash of each row's `key` columns, or 0 where they are all empty."""
    values: pd.DataFrame = schema.columns(cells)[key]
    texts = ("\0".join(map(str, row)).encode() for row in values.to_numpy(object).tolist())
    digests = np.array([int.from_bytes(hashlib.sha256(text).digest()[:7]) for text in texts], int)
    return np.where(values.isna().all(axis=1), 0, digests)
