"""How each run ended, in the few kinds that a picture can tell apart."""

from typing import Literal, NamedTuple

import numpy as np

from jaxnet.analysis.pictures.drawing import BLUE, CRIMSON, GREEN, GREY, ORANGE
from jaxnet.analysis.selection import evenly
from jaxnet.stats.metrics import CLEARLY_BELOW
from jaxnet.stats.runs import RunRows, Runs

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
    """Group `rows` by outcome. Runs that can't be solved are judged against guessing."""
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
    """The error above which a run has blown up, and is ignored when scaling an axis."""
    name = result.main_curve
    if name not in result.metrics or result.metrics[name].kind != "error":
        return np.inf
    starts = result.curves[name][rows][:, result.steps == 0]
    for baselines in (result.guessing(rows[evenly(len(rows), _MOST_GUESSES)]), starts):
        usable = baselines[np.isfinite(baselines) & (baselines > 0)]
        if usable.size:
            return _BLOWN_UP * float(usable.max())
    return np.inf
