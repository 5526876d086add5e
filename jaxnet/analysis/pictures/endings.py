"""How each run ended, in the few kinds that a picture can tell apart."""

import contextlib
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.analysis.guessing import examples_of, guessing_loss
from jaxnet.analysis.pictures.drawing import BLUE, CRIMSON, GREEN, GREY, ORANGE
from jaxnet.analysis.pictures.selection import Rows
from jaxnet.sweeps.codec import MissingFunctionError
from jaxnet.sweeps.result import SweepResult

_CLEARLY_BELOW = 0.95
_BLOWN_UP = 10


class Ending(NamedTuple):
    name: str
    colour: str
    dashes: Literal["-", "--", "-."]


SOLVED = Ending("solved", BLUE, "-")
FAILED = Ending("failed", ORANGE, "--")
BEAT_GUESSING = Ending("beat guessing", GREEN, "-")
GUESSED = Ending("didn't beat guessing", ORANGE, "--")
FINISHED = Ending("finished", GREY, "-")
DIVERGED = Ending("diverged", CRIMSON, "-.")


def rows_by_ending(result: SweepResult, rows: Rows) -> dict[Ending, Rows]:
    """Where no run of the sweep is solved, as on noisy data, guessing is the yardstick."""
    solved = result.runs["solved"]
    is_fair_test = bool(solved.any()) or result.plan.tolerance is not None
    judged = solved.iloc[rows].notna().to_numpy() & is_fair_test
    loss, guessing = result.runs["loss"].to_numpy()[rows], guessing_levels(result, rows)
    tests = {
        SOLVED: solved.iloc[rows].to_numpy(bool, na_value=False),
        FAILED: judged,
        BEAT_GUESSING: loss < _CLEARLY_BELOW * guessing,
        GUESSED: np.isfinite(guessing),
        FINISHED: np.ones(len(rows), bool),
    }
    first_passed = np.argmax(list(tests.values()), axis=0)
    first_passed[result.runs["diverged"].to_numpy(bool)[rows]] = len(tests)
    endings = [*tests, DIVERGED]
    return {endings[kind]: rows[first_passed == kind] for kind in np.unique(first_passed)}


def guessing_levels(result: SweepResult, rows: Rows) -> Float[np.ndarray, " rows"]:
    """The loss of guessing for each run's dataset and loss, or NaN where it isn't known."""
    levels = np.full(len(rows), np.nan)
    tasks = np.zeros(len(rows), int)
    for key in {"data", "loss_function"} & set(result.keys):
        codes, names = pd.factorize(result.runs[key].iloc[rows], use_na_sentinel=False)
        tasks = tasks * len(names) + codes
    for task, row in zip(*np.unique(tasks, return_index=True), strict=True):
        # A loaded result may lack the user's loss, and its curves are still worth drawing.
        with contextlib.suppress(MissingFunctionError):
            examples, recipe = examples_of(result, rows[row]), result.recipe(rows[row])
            levels[tasks == task] = guessing_loss(examples, recipe.loss)
    return levels


def loss_ceiling(result: SweepResult, rows: Rows) -> float:
    """A loss above this has blown up, even if it is finite, and shouldn't set a scale."""
    starts = result.curves["loss"][rows][:, result.epochs == 0]
    for yardsticks in (guessing_levels(result, rows), starts):
        usable = yardsticks[np.isfinite(yardsticks) & (yardsticks > 0)]
        if usable.size:
            return _BLOWN_UP * float(usable.max())
    return np.inf
