"""Trying remedies on a few of the failed runs, within a budget."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import jax
import numpy as np

from jaxnet.analysis.diagnosis.remedies import Remedy
from jaxnet.analysis.diagnosis.scales import Scales
from jaxnet.analysis.diagnosis.symptoms import Rows, folds_of
from jaxnet.analysis.guessing import examples_of, guessing_loss
from jaxnet.sweeps.call import SweepInterrupted, sweep
from jaxnet.sweeps.codec import MissingFunctionError
from jaxnet.sweeps.result import SweepResult
from jaxnet.training.dataset import Dataset
from jaxnet.training.preparation import architecture_of
from jaxnet.training.recipe import Recipe

_RUNS = 16
# Work is counted in weights times rows times epochs, and not timed, so that answers repeat.
_BUDGET = 600_000_000
_COMPILATION = 50_000_000
_SWEEP = 5_000_000
_LEAST_PER_ROW = 30


class Trial(NamedTuple):
    """Of `runs` failed runs, how many the remedy `solved`, and `helped` (which includes those)."""

    remedy: Remedy
    runs: int
    solved: int
    helped: int
    works: bool


class Trials:
    """One diagnosis's trials, which share a budget."""

    def __init__(self, result: SweepResult) -> None:
        self._result = result
        self._compiled: set[Hashable] = set()
        # A sweep on several hosts waits for all of them, and the others may not be diagnosing.
        self._left = _BUDGET if jax.process_count() == 1 else 0

    def best(
        self, remedies: Iterable[Remedy], rows: Rows, scales: Scales, held_out: bool
    ) -> tuple[Trial | None, bool]:
        """The best of the remedies that work, if any does; and whether none was left untried.

        The rows are of one setting and dataset. With `held_out`, that loss is the one to lower.
        """
        if self._left < _SWEEP:
            return None, False
        folds = folds_of(self._result, rows)
        rows = rows[folds == np.bincount(folds).argmax()][:_RUNS]
        working, complete = [], True
        for remedy in remedies:
            trial = self._try(remedy, rows, scales, held_out)
            complete &= trial is not None
            if trial and trial.works:
                working.append(trial)
                judged = self._result.runs["solved"].notna().iloc[rows[0]] and not held_out
                if (trial.solved if judged else trial.helped) >= 0.9 * trial.runs:
                    break
        return max(working, key=lambda each: (each.solved, each.helped), default=None), complete

    def _try(self, remedy: Remedy, rows: Rows, scales: Scales, held_out: bool) -> Trial | None:
        result, plan = self._result, self._result.plan
        recipe, data = result.recipe(rows[0]).replace(**remedy.changes), result.data(rows[0])
        if jax.dtypes.canonicalize_dtype(recipe.dtype) != recipe.dtype:
            return None
        if not self._afford(recipe, data):
            return None
        test = _held_out_rows(result, rows[0]) if held_out or plan.keep_best else None
        try:
            after = sweep(
                recipe,
                scales.apply(data),
                result.runs["seed"].to_numpy()[rows],
                test=None if test is None else scales.apply(test),
                start=plan.start,
                keep_best=plan.keep_best,
                keep_nets=False,
                tolerance=plan.tolerance and plan.tolerance / scales.target_divisor,
                progress=False,
            ).runs
        except MissingFunctionError:
            return None
        except SweepInterrupted:
            # Its result is the trial's, which a caller would take for its own sweep's.
            raise KeyboardInterrupt from None

        metric = "test_loss" if held_out else "loss"
        old = result.runs[metric].to_numpy(float)[rows]
        new = after[metric].to_numpy(float) * scales.target_divisor**2
        solved = after["solved"].to_numpy(bool, na_value=False) & (not held_out)
        guessing = guessing_loss(examples_of(result, rows[0]), recipe.loss)
        helped = solved | (new < 0.9 * old if held_out else new < np.fmin(old, guessing) / 2)
        if np.isnan(guessing) and not held_out and after["solved"].notna().all():
            # With no yardstick, a fall may mean nothing: the perceptron's shrinks with the weights.
            helped = solved
        # Any change that reshuffles luck solves as many as the setting does already.
        peers = result.runs["solved"][result.lines == result.lines[rows[0]]]
        by_luck = 0 if held_out else peers.to_numpy(bool, na_value=False).mean()
        works = helped.mean() >= 0.5 and helped.mean() > by_luck
        return Trial(remedy, len(rows), int(solved.sum()), int(helped.sum()), bool(works))

    def _afford(self, recipe: Recipe, data: Dataset) -> bool:
        """Take a trial's cost from the budget, if that much is left."""
        weights = architecture_of(recipe, data, self._result.plan.start).parameters
        program = jax.tree.structure(recipe.replace(epochs=0)), data.x.shape
        # Asking costs too, or a huge grid would ask about every setting.
        self._left -= _SWEEP
        cost = (weights + _LEAST_PER_ROW) * len(data) * recipe.epochs
        cost += _COMPILATION * (program not in self._compiled)
        if cost > self._left:
            return False
        self._left -= cost
        self._compiled.add(program)
        return True


def _held_out_rows(result: SweepResult, row: int) -> Dataset:
    plan = result.plan
    index = int(result.lines[row]) % plan.shape[1]
    if plan.folds:
        _, held_out = plan.folds[index][result.runs["fold"].iloc[row]]
        return plan.datasets[index].take(held_out)
    assert plan.tests
    return plan.tests[index]
