"""How each run ended, in the few kinds that a picture can tell apart."""

from typing import Literal, NamedTuple

import numpy as np

from jaxnet.analysis.pictures.drawing import BLUE, CRIMSON, GREEN, GREY, ORANGE
from jaxnet.analysis.selection import RunRows, evenly
from jaxnet.stats.metrics import CLEARLY_BELOW
from jaxnet.stats.runs import Runs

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


def rows_by_ending(result: Runs, rows: RunRows) -> dict[Ending, RunRows]:
    """Where no run of the sweep can be solved, as on noisy data, guessing is the yardstick."""
    judged = np.zeros(len(rows), bool)
    if result.can_be_solved:
        judged = result.runs["solved"].iloc[rows].notna().to_numpy()
    guessing = result.guessing(rows)
    errors = result.runs[result.main_curve].to_numpy()[rows] if np.isfinite(guessing).any() else 0
    tests = {
        SOLVED: result.solved[rows],
        FAILED: judged,
        BEAT_GUESSING: errors < CLEARLY_BELOW * guessing,
        GUESSED: np.isfinite(guessing),
        FINISHED: np.ones(len(rows), bool),
    }
    first_passed = np.argmax(list(tests.values()), axis=0)
    first_passed[result.failed[rows]] = len(tests)
    endings = [*tests, DIVERGED]
    return {endings[kind]: rows[first_passed == kind] for kind in np.unique(first_passed)}


def error_ceiling(result: Runs, rows: RunRows) -> float:
    """A main curve of errors has blown up above this, even if it is finite, and sets no scale."""
    name = result.main_curve
    if name not in result.metrics or result.metrics[name].kind != "error":
        return np.inf
    starts = result.curves[name][rows][:, result.steps == 0]
    for yardsticks in (result.guessing(rows[evenly(len(rows), _MOST_GUESSES)]), starts):
        usable = yardsticks[np.isfinite(yardsticks) & (yardsticks > 0)]
        if usable.size:
            return _BLOWN_UP * float(usable.max())
    return np.inf
