"""How a table's rows depend on each other: as copies, replicates, subjects or a time series."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxnet.tabular.features.schema import Examples, RowIndices, Schema
from jaxnet.tabular.features.splitting.mixed_model import MixedModel, RandomEffect
from jaxnet.tabular.features.splitting.replicates import find_copies, propose_replicates
from jaxnet.tabular.features.splitting.subjects import Subjects, propose_subjects
from jaxnet.tabular.features.splitting.time_axes import propose_timelines
from jaxnet.tabular.features.splitting.timeline import Timeline
from jaxnet.tabular.reading.labels import quote


class Dependence(NamedTuple):
    """Rows that share a number in `groups` always share a fold.

    `copies` counts the repeated rows. `findings` are sentences on what was detected in the data.
    """

    groups: RowIndices
    copies: int
    timeline: Timeline | None = None
    subjects: tuple[Subjects, ...] = ()
    findings: tuple[str, ...] = ()


def find_dependence(
    examples: Examples,
    schema: Schema,
    groups: Any = None,
    times: Any = None,
    independent_rows: bool = False,
) -> Dependence:
    """Given `groups` or `times` replace any that the data might show."""
    if sum([groups is not None, times is not None, independent_rows]) > 1:
        raise ValueError("folds follow groups or times, not both, or take rows as independent")
    together = find_copies(examples)
    copies = len(together) - int(together.max()) - 1
    if groups is not None:
        return Dependence(join(together, _codes("groups", groups)), copies)
    if independent_rows:
        return Dependence(together, copies)

    columns, y = schema.columns(examples.cells), examples.y.astype(float)
    dates = [name for name, kind in schema.kinds.items() if kind == "date"]
    model, found = MixedModel(columns, examples, together), list[Subjects]()
    # Forward selection: each effect must matter beyond those that were found before it.
    proposed = propose_subjects(columns, dates)
    while new := next((each for each in proposed if model.confirms(each, found)), None):
        found, proposed = [*found, new], [each for each in proposed if each is not new]
    if times is None:
        sets = map(Subjects, propose_replicates(model))
        finer = (each for each in sets if all(each.size > other.size for other in found))
        found += islice((each for each in finer if model.confirms(each, found)), 1)
        # A column that is named for subjects is no time, even if they don't differ.
        named = [*found, *(each for each in proposed if each.amounts is None)]
        timelines = propose_timelines(columns, dates, [n for e in named for n in e.hidden], y)
        # The series of a panel have their own levels already.
        timeline = next((t for t in timelines if model.confirms(t, [] if t.keys else found)), None)
    else:
        timeline = _given_timeline(_codes("times", times), model)
    subjects = _without_redundant(model, found, timeline)
    if len(subjects) == 1 and not subjects[0].key:
        subjects = [subjects[0].with_key(columns)]
    findings = tuple(map(_about_groups, subjects))
    findings += (_about_time(timeline),) if timeline and times is None else ()
    together = next((each.groups for each in subjects if not each.key), together)
    return Dependence(together, copies, timeline, tuple(e for e in subjects if e.key), findings)


def _without_redundant(
    model: MixedModel, found: list[Subjects], timeline: Timeline | None
) -> list[Subjects]:
    """Backward elimination, the coarsest first: a litter's rows are alike if each pig's are."""
    found = [each for each in found if not timeline or timeline.column not in each.key]
    found.sort(key=lambda each: each.size)
    for each in found:
        others = [other for other in found if other is not each]
        # An identifier yields only to another. Other groups may be mere stretches of a series.
        given: list[RandomEffect] = [other for other in others if other.hidden or not each.hidden]
        given += [timeline] if timeline and not each.hidden else []
        found = others if given and not model.confirms(each, given) else found
    return found


def _given_timeline(codes: RowIndices, model: MixedModel) -> Timeline:
    """A timeline along the input that is in the same order as the `codes`, if there is one."""
    numbers = model.columns.select_dtypes(float)
    names = [n for n in numbers.columns if (pd.factorize(numbers[n], sort=True)[0] == codes).all()]
    times = numbers[names[0]].to_numpy() if names else codes.astype(float)
    return Timeline.along(times, names[:1], model.columns, model.examples.y.astype(float))


def _about_groups(subjects: Subjects) -> str:
    if subjects.key:
        return (
            f"Rows that share their {quote(subjects.key)} are alike in ways that the other columns "
            f"don't explain ({subjects.size:,} sets). So a score for new ones must hold each set "
            "out whole."
        )
    sizes = np.bincount(subjects.groups)
    sizes = sizes[sizes > 1]
    return (
        f"{sizes.sum():,} rows are near copies, like replicates of one sample: {len(sizes):,} sets "
        f"of about {np.median(sizes):.0f}. A model could recite one from the others, so each set "
        "stays in one fold, and the score is for new samples."
    )


def _about_time(timeline: Timeline) -> str:
    order = "in the table" if timeline.column is None else f"by {quote(timeline.column)}"
    within = f", within each {quote(timeline.keys)}" if timeline.keys else ""
    return (
        f"The target depends on the rows just before it {order}{within}. Shuffled folds would "
        "only fill in gaps, so each fold is scored on later rows than it learnt from."
    )


def join(first: RowIndices, second: RowIndices) -> RowIndices:
    """The finest grouping in which rows that share a number in either argument share one."""
    rows = len(first)
    links = coo_array((np.ones(rows), (first, rows + second)), shape=(2 * rows, 2 * rows))
    _, components = connected_components(links, directed=False)
    return np.asarray(pd.factorize(components[first])[0])


def _codes(name: str, values: Any) -> RowIndices:
    codes, _ = pd.factorize(pd.Series(values), sort=True)
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing value in row {codes.argmin()}: every row needs one")
    return codes
