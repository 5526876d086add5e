"""Choosing a remedy for the runs that share a setting and a cause, and putting it in words."""

import itertools
from typing import NamedTuple

from jaxnet.analysis.selection import RunRows
from jaxnet.supervised.diagnosis.causes import FORECASTS
from jaxnet.supervised.diagnosis.remedies import (
    RESCALE,
    Changes,
    Patient,
    Remedy,
    is_cramped,
    other_remedies,
    remedies_for,
)
from jaxnet.supervised.diagnosis.scales import Scales
from jaxnet.supervised.diagnosis.trials import Trial, Trials

_NOTHING_HELPED = "No change that was tried helped."
_NOT_ENOUGH = "In a trial, that was not enough."
_NEW_START = "start=None: the fault is in the network that the runs start from."
_NEW_INIT = "Have your model's init draw random weights: from zeros, no gradient gets through."
_SAFE_INPUT = (
    "Look in your functions for sqrt, log, a norm, a power or a division at 0. jnp.where doesn't "
    "keep a NaN out of a gradient, so make the input safe first: jnp.sqrt(jnp.where(z > 0, z, 1))."
)
_NO_REMEDY = "No change to the recipe is known to help."


class Advice(NamedTuple):
    """`helped` is the share of a trial's runs that the remedy helped; NaN if it wasn't tried."""

    cause: str
    remedy: str
    changes: Changes
    helped: float = float("nan")


def advise(
    cause: str,
    patient: Patient,
    rows: RunRows,
    scales: Scales,
    has_tolerance: bool,
    trials: Trials | None,
) -> Advice:
    """The cause's best remedy in trials; failing that, any that works; without trials, its first.

    Data of an unusual scale is rescaled in every remedy, as the usual rates presume that.
    """
    if cause == "bad_gradient":
        return Advice(cause, _SAFE_INPUT, {})
    code = scales.code(has_tolerance)
    own = remedies_for(cause, patient)
    first = next(own, None)
    if first is None and patient.has_start and cause not in (*FORECASTS, "overfitting"):
        return Advice(cause, _NEW_START, {})
    if cause == "symmetric" and patient.recipe.model:
        return Advice(cause, _NEW_INIT, {})
    if trials:
        held_out = cause == "overfitting"
        trial, tried = trials.best(
            itertools.chain([first] if first else [], own), rows, scales, held_out
        )
        # A forecast that failed its trial is refuted, even if the budget allowed only that one.
        if not trial and (all(tried) or (any(tried) and cause in FORECASTS)):
            trial, _ = trials.best(other_remedies(cause, patient), rows, scales, held_out)
            cause = "unknown" if cause in FORECASTS else cause
            if not trial:
                words = f"{_written(Remedy({}, RESCALE), code)} {_NOT_ENOUGH}"
                return Advice(cause, words if code else _NOTHING_HELPED, {}, 0.0)
        if trial:
            words = f"{_written(trial.remedy, code)} {_outcome(trial)}"
            return Advice(cause, words, trial.remedy.changes, trial.helped / trial.runs)
    if cause == "still_learning" and is_cramped(patient):
        cause, first = "unknown", next(remedies_for("unknown", patient), None)
    if first is None:
        return Advice(cause, _NO_REMEDY, {})
    return Advice(cause, _written(first, code), first.changes)


def _written(remedy: Remedy, code: list[str]) -> str:
    fields = ", ".join(f"{name}={value!r}" for name, value in remedy.changes.items())
    parts = [*code, fields.replace("'", '"')] if fields else code
    is_said = not code or remedy.reason.startswith(RESCALE)
    reason = remedy.reason if is_said else f"{RESCALE}, and {remedy.reason}"
    return f"{'; '.join(parts)}: {reason}."


def _outcome(trial: Trial) -> str:
    verb, count = ("solved", trial.solved) if 2 * trial.solved >= trial.runs else ("", trial.helped)
    which = "this run" if trial.runs == 1 else f"{count} of {trial.runs} such runs"
    return f"In a trial, that {verb or 'improved'} {which}."
