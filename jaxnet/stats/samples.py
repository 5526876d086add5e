"""Arranging runs into arrays of scores, on the tasks and seeds that all settings share."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.stats.intervals import Design, nanmean
from jaxnet.stats.labels import count_of, listing
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import RunRows, Runs

# Fewer seeds may all land in one mode, which would make a verdict overconfident.
FEWEST_SEEDS = 5
# The stand-in for failed runs flatters a mean, so with this share of them it can't win.
UNRELIABLE = 0.5
_MOST_CELLS = 200_000_000


class Side(NamedTuple):
    """One side of a comparison: its runs, and the columns that selected them."""

    rows: RunRows
    picked: Collection[str] = ()


class Samples(NamedTuple):
    """The scores of a side's settings. A seed's folds have been averaged.

    Attributes:
        seeds: The seed of each score, or NaN. It is None if runs have no seeds.
        halves: Scores on halves of the held-out rows: (to select or to score by, half, ...).
    """

    settings: Int[np.ndarray, " settings"]
    values: Float[np.ndarray, "settings tasks seeds"]
    seeds: Float[np.ndarray, "settings tasks seeds"] | None
    halves: Float[np.ndarray, "2 2 settings tasks seeds"] | None

    def of_seeds(self, places: Any) -> "Samples":
        arrays: list[Any] = [a if a is None else a[..., places] for a in self[1:]]
        return Samples(self.settings, *arrays)

    def means(self) -> Float[np.ndarray, " settings"]:
        return nanmean(nanmean(self.values))

    def cross_fit(
        self, chooser: "Samples", sign: int
    ) -> tuple[Float[np.ndarray, "tasks seeds"], list[int]]:
        """The scores of the setting that is best in `chooser`, and that setting's index.

        Each half of the held-out data selects for the other half, so two settings may be picked.
        """
        if self.halves is None or chooser.halves is None:
            best = int(np.argmax(sign * chooser.means()))
            return self.values[best], [best]
        picks = np.argmax(sign * nanmean(nanmean(chooser.halves[0])), -1).tolist()
        if picks[0] == picks[1]:
            return self.values[picks[0]], picks
        return (self.halves[1, 1, picks[0]] + self.halves[1, 0, picks[1]]) / 2, picks


class Sampled(NamedTuple):
    """Each side's scores. `span` is how far from the rest an unseen run may plausibly land."""

    sides: list[Samples]
    tasks: list[str]
    span: float
    notes: list[str]


def sample(result: Runs, metric: Metric, sides: Sequence[Side]) -> Sampled:
    """Each side's scores on the tasks (in a sweep, seeds and folds too) that settings share."""
    involved = np.concatenate([side.rows for side in sides])
    values, notes = finite_values(result, metric, involved)
    layers = [values, *_halves(result, metric, values)]
    if result.seeds is not None and not result.is_crossed:
        layers.append(np.where(np.isnan(values), np.nan, result.seeds))
    settings = [np.flatnonzero(np.bincount(result.settings[side.rows])) for side in sides]
    cubes = [_cube(result, layers, *each) for each in zip(sides, settings, strict=True)]

    tasks = result.task_names()
    for axis, column in ((-3, result.data_column), (-2, "fold")):
        picks = [column in side.picked for side in sides]
        if all(picks) or (any(picks) and result.is_crossed):
            # Such sides are on different data on purpose.
            cubes = [nanmean(cube, axis, keepdims=True) for cube in cubes]
            tasks = tasks[:1] if axis == -3 else tasks
    if result.is_crossed:
        is_shared = np.all([~np.isnan(cube[0]).any(0) for cube in cubes], 0)
        if not is_shared.all() and len(result) < result.planned:
            notes.append(
                "The sweep was interrupted, so only what every setting finished is counted."
            )
        if not is_shared.all():
            cubes = [
                np.where(is_shared, cube, np.nan)[..., is_shared.any((0, 1))] for cube in cubes
            ]
    cubes = [nanmean(cube, -2) for cube in cubes]
    has_runs = np.concatenate([~np.isnan(cube[0]).all(-1) for cube in cubes])
    if not has_runs.all():
        lacking = [tasks[k] for k in np.flatnonzero(has_runs.any(0) & ~has_runs.all(0))]
        if lacking and not any(result.data_column in side.picked for side in sides):
            notes.append(f"Not every setting has runs on {listing(lacking)}, so that is left out.")
        tasks = [tasks[k] for k in np.flatnonzero(has_runs.all(0))]
        cubes = [cube[:, :, has_runs.all(0)] for cube in cubes]

    def samples(numbers: RunRows, cube: np.ndarray) -> Samples:
        halves = None
        if len(cube) >= 5:
            halves = np.where(np.isnan(cube[1:5]), cube[0], cube[1:5]).reshape(2, 2, *cube[0].shape)
        return Samples(numbers, cube[0], cube[-1] if len(cube) % 4 == 2 else None, halves)

    is_binary = metric.is_rate or (
        metric.kind == "number" and np.isin(values[involved], (0, 1)).all()
    )
    span = 1 if is_binary else result.span_of_failing(metric, involved)
    return Sampled(list(map(samples, settings, cubes)), tasks, span, notes)


def without_unfinished(result: Runs, metric: Metric, rows: RunRows) -> RunRows:
    """`rows` without settings that have few runs, which would shrink what all settings share."""
    has_value = None if metric.direction else ~np.isnan(result.values(metric)[rows])
    counts = np.bincount(result.settings[rows], has_value)
    is_kept = 2 * counts > counts.max()
    if not result.is_crossed:
        # Here the sides may differ in number, so any that can be judged stays.
        is_kept |= counts >= FEWEST_SEEDS
        if is_kept.sum() < 2:
            return rows
    return np.asarray(rows[is_kept[result.settings[rows]]])


def failure_rates(result: Runs, metric: Metric, rows: RunRows) -> Float[np.ndarray, " settings"]:
    """For each setting, the share of its `rows` that `finite_values` gives a stand-in score."""
    has_stand_ins = bool(metric.direction) and metric.kind != "wait"
    is_lost, settings = np.isinf(result.values(metric)[rows]) & has_stand_ins, result.settings[rows]
    runs = np.bincount(settings, minlength=result.shape[0])
    return np.asarray(np.bincount(settings, is_lost, len(runs)) / np.maximum(runs, 1))


def are_paired(result: Runs, first: Samples, place: int, others: Samples) -> Any:
    """For each setting in `others`, whether it has the seeds of setting `place` in `first`."""
    if result.is_crossed or first.seeds is None or others.seeds is None:
        return np.full(len(others.settings), result.is_crossed)
    own, theirs = np.nan_to_num(first.seeds[place], nan=-1), np.nan_to_num(others.seeds, nan=-1)
    return (own == theirs).all((-2, -1))


def count_seeds(
    values: Float[np.ndarray, "*settings tasks seeds"],
) -> Int[np.ndarray, "*settings tasks"]:
    return np.asarray(np.sum(~np.isnan(values), -1))


def has_enough_seeds(values: Float[np.ndarray, "*settings tasks seeds"], design: Design) -> bool:
    """Whether an interval is possible. Independent tasks pool their seeds, if each has two."""
    counts = count_seeds(nanmean(values, -2, keepdims=True) if design.crossed else values)
    return bool(counts.size and counts.min() > 1 and (counts - 1).sum(-1).min() >= FEWEST_SEEDS - 1)


def best_first(result: Runs, scores: Any, labels: RunRows, owners: RunRows) -> RunRows:
    """Argsort `scores`, highest first. To break ties, `owners` maps each run to its label."""
    order = np.argsort(-scores, kind="stable")
    if not (scores[order[1:]] == scores[order[:-1]]).any():
        return order
    medians = pd.Series(result.tie_breaker()).groupby(owners).median()[labels]
    return np.lexsort([medians, -scores])


def _cube(
    result: Runs, layers: list[np.ndarray], side: Side, settings: RunRows
) -> Float[np.ndarray, "layers settings tasks folds seeds"]:
    shape, rows = (len(layers), len(settings), *result.shape[1:]), side.rows
    if np.prod(shape[1:], dtype=float) > max(_MOST_CELLS, 2 * len(rows)):
        raise ValueError(
            f"these {len(settings):,} settings differ too much in their tasks and numbers of runs "
            "to be judged together: keep a part of the table"
        )
    cube = np.full((len(layers), np.prod(shape[1:])), np.nan)
    places = result.datasets[rows], result.folds[rows], result.places[rows]
    cells = np.ravel_multi_index((settings.searchsorted(result.settings[rows]), *places), shape[1:])
    for layer, values in zip(cube, layers, strict=True):
        layer[cells] = values[rows]
    return cube.reshape(shape)


def _halves(result: Runs, metric: Metric, values: Float[np.ndarray, " runs"]) -> list[np.ndarray]:
    if (halves := result.halves(metric)) is None:
        return []
    is_whole = result.failed | ~np.isfinite(result.values(metric))
    return [np.where(is_whole, values, half) for half in halves.reshape(len(values), 4).T]


def finite_values(
    result: Runs, metric: Metric, rows: RunRows
) -> tuple[Float[np.ndarray, " runs"], list[str]]:
    """Each run's score, with a finite stand-in where it has none, and notes that say so."""
    values, name = result.values(metric), metric.name
    if metric.kind == "wait":
        # The restricted mean of survival analysis: time spent waiting, up to a common horizon.
        horizon = result.horizon(metric, rows)
        late = np.sum(values[rows] > horizon)
        state = "unsolved" if name == "solved_at" else "still going"
        note = f"{late:,} runs {state} at {result.unit} {horizon:,} count as taking that long."
        return np.minimum(values, horizon), [note] if late else []
    finite = np.isfinite(values)
    if finite[rows].all():
        missing = 0 if result.is_crossed else result.runs[name].iloc[rows].isna().sum()
        note = f"{count_of(missing, 'run')} without {name} counted as failed."
        return values, [note] if missing else []
    if not finite[rows].any():
        raise ValueError(
            f"every run on both sides {result.failure}, so there is no {name} to compare"
        )
    lost = count_of(int(np.sum(~finite[rows])), f"{result.failure} run")
    if not metric.direction:
        left_out = "their seeds are" if result.is_crossed else "they are"
        note = f"There is no finite {name} in {lost}, and no direction, so {left_out} left out."
        return np.where(finite, values, np.nan), [note]
    seen = metric.direction * values[rows][finite[rows]]
    # Just beyond the worst, so that they lose to it.
    low, high = np.nextafter(seen.min(), -np.inf), seen.max()
    ranked = np.nan_to_num(metric.direction * values, nan=low).clip(low, high)
    worst = f"{metric.direction * seen.min():.3g}"
    return metric.direction * ranked, [f"The worst finite {name}, {worst}, stands in for {lost}."]
