"""Trying remedies on a few of the failed runs, within a budget."""

import dataclasses
import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnet.experiment.knobs import MissingFunctionError
from jaxnet.experiment.skeleton import NamedArrays
from jaxnet.stats.runs import RunRows
from jaxnet.supervised.diagnosis.remedies import Remedy
from jaxnet.supervised.diagnosis.scales import Scales
from jaxnet.supervised.guessing import examples_of, guessing_loss
from jaxnet.supervised.plan import RecipePlan
from jaxnet.supervised.result import RecipeResult
from jaxnet.sweeps.running import SweepInterrupted, run_plan
from jaxnet.training.data.task import tasks_among
from jaxnet.training.recipe import Recipe

_RUNS = 16
# Work is counted in weights times rows times epochs, and not timed, so that answers repeat.
_BUDGET = 600_000_000
_COMPILATION_COST = 50_000_000
_SWEEP_OVERHEAD = 5_000_000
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

    def __init__(self, result: RecipeResult, capped_by_sweep: bool = False) -> None:
        """With `capped_by_sweep`, the budget is at most what the sweep itself cost."""
        self._result, plan = result, result.plan
        self._compiled: set[Hashable] = set()
        # A sweep on several hosts waits for all of them, and the others may not be diagnosing.
        self._left = _BUDGET if jax.process_count() == 1 else 0
        if capped_by_sweep:
            spent = _SWEEP_OVERHEAD
            for kind, runs in zip(
                *np.unique(plan.kinds[result.settings], return_counts=True), strict=True
            ):
                program, work = _work(plan, kind, 0)
                spent += work * math.ceil(runs / _RUNS) + self._compile_cost(plan, program)
                self._compiled.add(program)
            self._left = min(self._left, spent)

    def best(
        self, remedies: Iterable[Remedy], rows: RunRows, scales: Scales, held_out: bool
    ) -> tuple[Trial | None, list[bool]]:
        """The best of the remedies that work, if any does; and whether each could be tried.

        The rows are of one setting and dataset. With `held_out`, the goal is a lower test loss.
        """
        if self._left < _SWEEP_OVERHEAD:
            return None, [False]
        folds = self._result.folds[rows]
        rows = rows[folds == np.bincount(folds).argmax()][:_RUNS]
        working, tried = [], []
        for remedy in remedies:
            trial = self._try(remedy, rows, scales, held_out)
            tried.append(trial is not None)
            if trial and trial.works:
                working.append(trial)
                judged = self._result.runs["solved"].notna().iloc[rows[0]] and not held_out
                if (trial.solved if judged else trial.helped) >= 0.9 * trial.runs:
                    break
        return max(working, key=lambda each: (each.solved, each.helped), default=None), tried

    def _try(self, remedy: Remedy, rows: RunRows, scales: Scales, held_out: bool) -> Trial | None:
        result = self._result
        recipe = result.recipe(rows[0]).replace(**remedy.changes)
        if jax.dtypes.canonicalize_dtype(recipe.dtype) != recipe.dtype:
            return None
        try:
            plan = _plan_again(result, rows, recipe, scales)
            if not self._afford(plan):
                return None
            after = run_plan(plan, "auto", None, None, progress=False).runs
        except MissingFunctionError:
            return None
        except SweepInterrupted:
            # It holds the trial's runs, which a caller would mistake for its own sweep's.
            raise KeyboardInterrupt from None

        metric = "test_loss" if held_out else "loss"
        old = result.runs[metric].to_numpy(float)[rows]
        new = after[metric].to_numpy(float) * scales.target_divisor**2
        solved = after["solved"].to_numpy(bool, na_value=False) & (not held_out)
        guessing = guessing_loss(examples_of(result, rows[0]), recipe.loss)
        helped = solved | (new < 0.9 * old if held_out else new < np.fmin(old, guessing) / 2)
        if np.isnan(guessing) and not held_out and after["solved"].notna().all():
            # Without a baseline a lower loss proves nothing: the perceptron's scales with weights.
            helped = solved
        if result.plan.holds_out and not held_out:
            # A closer fit to the training rows is no help if the held-out rows pay for it.
            metric = "test_accuracy" if "test_accuracy" in after else "test_loss"
            scale = 1 if metric == "test_accuracy" else scales.target_divisor**2
            now, before = scale * after[metric].to_numpy(), result.runs[metric].to_numpy()[rows]
            helped &= now >= before if metric == "test_accuracy" else now <= before
            solved = solved & helped
        # Any change acts like a new seed, so a remedy must beat the setting's own solved rate.
        peers = result.runs["solved"][result.lines == result.lines[rows[0]]]
        by_luck = 0 if held_out else peers.to_numpy(bool, na_value=False).mean()
        works = helped.mean() >= 0.5 and helped.mean() > by_luck
        return Trial(remedy, len(rows), int(solved.sum()), int(helped.sum()), bool(works))

    def _afford(self, plan: RecipePlan) -> bool:
        """Take a trial's cost from the budget, if that much is left."""
        # A refused trial costs a little too, or a huge grid would plan one for every setting.
        self._left -= _SWEEP_OVERHEAD
        program, work = _work(plan, 0, 0)
        if (cost := work + self._compile_cost(plan, program)) > self._left:
            return False
        self._left -= cost
        self._compiled.add(program)
        return True

    def _compile_cost(self, plan: RecipePlan, program: Hashable) -> int:
        # Users' functions are traced in every sweep, and their programs are longer.
        has_user_code = plan.settings[0].model or tasks_among(plan.datasets)
        return _COMPILATION_COST * ((program not in self._compiled) + bool(has_user_code))


def _work(plan: RecipePlan, setting: int, dataset: int) -> tuple[Hashable, int]:
    """A key for the setting's compiled program, and the work of training a few of its runs."""
    recipe, architecture = plan.settings[setting], plan.architecture(setting, dataset)
    rows = len(plan.folds[dataset][0].train if plan.folds else plan.datasets[dataset])
    program = jax.tree.structure(recipe.replace(epochs=0)), rows, architecture.sizes
    return program, (architecture.skeleton.size + _LEAST_PER_ROW) * rows * recipe.epochs


def _plan_again(result: RecipeResult, rows: RunRows, recipe: Recipe, scales: Scales) -> RecipePlan:
    """The runs of one setting, dataset and fold, with another recipe and on rescaled data."""
    plan, numbers = result.plan, result.numbers(rows)
    _, (index, *_), (fold, *_), places = np.unravel_index(numbers, plan.shape)
    shapes = result.architecture(rows[0]).skeleton.shapes

    def for_these_seeds(given: Any) -> Any:
        if given is None or NamedArrays.of(given)[shapes[0][0]].shape == shapes[0][1]:
            return given
        if isinstance(given, NamedArrays):
            return NamedArrays({path: array[places] for path, array in given.items()})
        return jax.tree.map(lambda array: array[places], given)

    return dataclasses.replace(
        plan,
        fields=(),
        settings=(recipe,),
        names=None,
        datasets=(scales.apply(plan.datasets[index]),),
        tests=plan.tests and (scales.apply(plan.tests[index]),),
        folds=plan.folds and ([plan.folds[index][fold]],),
        seeds=plan.seeds_of(numbers),
        start=for_these_seeds(plan.start),
        mask=for_these_seeds(plan.mask),
        tolerance=plan.tolerance and plan.tolerance / scales.target_divisor,
        keep_nets=False,
        record={},
        record_at=None,
        until=None,
        directions={},
        keep_best=plan.keep_best and plan.holds_out,
    )
