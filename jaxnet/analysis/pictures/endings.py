"""How each run ended, in the few kinds that a picture can tell apart."""

import contextlib
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.analysis.guessing import examples_of_each, guessing_loss
from jaxnet.analysis.pictures.drawing import BLUE, CRIMSON, GREEN, GREY, ORANGE
from jaxnet.analysis.selection import RunRows, evenly
from jaxnet.sweeps.results.result import SweepResult
from jaxnet.training.knobs import MissingFunctionError

_CLEARLY_BELOW = 0.95
_BLOWN_UP = 10
_MOST_GUESSES = 256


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


def rows_by_ending(result: SweepResult, rows: RunRows) -> dict[Ending, RunRows]:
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


def guessing_levels(result: SweepResult, rows: RunRows) -> Float[np.ndarray, " rows"]:
    """The loss of guessing for each run's rows and loss, or NaN where it isn't known."""
    levels, datasets = np.full(len(rows), np.nan), result.lines[rows] % result.plan.shape[1]
    kinds = result.plan.kinds[result.settings[rows]]
    alike: Any
    for alike in pd.Series(rows).groupby([kinds, datasets]).indices.values():
        # A loaded result may lack the user's functions, and its curves are still worth drawing.
        with contextlib.suppress(MissingFunctionError):
            loss, each = result.recipe(rows[alike[0]]).loss, examples_of_each(result, rows[alike])
            levels[alike] = [guessing_loss(examples, loss) for examples in each]
    return levels


def loss_ceiling(result: SweepResult, rows: RunRows) -> float:
    """A loss above this has blown up, even if it is finite, and shouldn't set a scale."""
    starts = result.curves["loss"][rows][:, result.epochs == 0]
    for yardsticks in (guessing_levels(result, rows[evenly(len(rows), _MOST_GUESSES)]), starts):
        usable = yardsticks[np.isfinite(yardsticks) & (yardsticks > 0)]
        if usable.size:
            return _BLOWN_UP * float(usable.max())
    return np.inf
