"""Choosing a remedy for the runs that share a setting and a cause, and putting it in words."""

import itertools
from typing import NamedTuple

from jaxnet.stats.runs import RunRows
from jaxnet.supervised.diagnosis.causes import HYPOTHESES
from jaxnet.supervised.diagnosis.remedies import (
    RESCALE,
    Changes,
    FailedSetting,
    Remedy,
    is_too_narrow,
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
    setting: FailedSetting,
    rows: RunRows,
    scales: Scales,
    has_tolerance: bool,
    trials: Trials | None,
) -> Advice:
    """The best of the cause's remedies in trials, or else any that works; untried, the first.

    Every remedy also rescales data of an unusual scale, as the usual learning rates presume that.
    """
    if cause == "bad_gradient":
        return Advice(cause, _SAFE_INPUT, {})
    code = scales.code(has_tolerance)
    suited = remedies_for(cause, setting)
    first = next(suited, None)
    if first is None and setting.has_start and cause not in (*HYPOTHESES, "overfitting"):
        return Advice(cause, _NEW_START, {})
    if cause == "symmetric" and setting.recipe.model:
        return Advice(cause, _NEW_INIT, {})
    if trials:
        held_out = cause == "overfitting"
        trial, tried = trials.best(
            itertools.chain([first] if first else [], suited), rows, scales, held_out
        )
        # One failed trial refutes a hypothesis, even if the budget allowed no others.
        if not trial and (all(tried) or (any(tried) and cause in HYPOTHESES)):
            trial, _ = trials.best(other_remedies(cause, setting), rows, scales, held_out)
            cause = "unknown" if cause in HYPOTHESES else cause
            if not trial:
                words = f"{_remedy_text(Remedy({}, RESCALE), code)} {_NOT_ENOUGH}"
                return Advice(cause, words if code else _NOTHING_HELPED, {}, 0.0)
        if trial:
            words = f"{_remedy_text(trial.remedy, code)} {_outcome(trial)}"
            return Advice(cause, words, trial.remedy.changes, trial.helped / trial.runs)
    if cause == "still_learning" and is_too_narrow(setting):
        cause, first = "unknown", next(remedies_for("unknown", setting), None)
    if first is None:
        return Advice(cause, _NO_REMEDY, {})
    return Advice(cause, _remedy_text(first, code), first.changes)


def _remedy_text(remedy: Remedy, code: list[str]) -> str:
    fields = ", ".join(f"{name}={value!r}" for name, value in remedy.changes.items())
    parts = [*code, fields.replace("'", '"')] if fields else code
    is_said = not code or remedy.reason.startswith(RESCALE)
    reason = remedy.reason if is_said else f"{RESCALE}, and {remedy.reason}"
    return f"{'; '.join(parts)}: {reason}."


def _outcome(trial: Trial) -> str:
    verb, count = ("solved", trial.solved) if 2 * trial.solved >= trial.runs else ("", trial.helped)
    which = "this run" if trial.runs == 1 else f"{count} of {trial.runs} such runs"
    return f"In a trial, that {verb or 'improved'} {which}."
