"""The rules that name a cause, and the words that give their evidence."""

from typing import Any

import numpy as np
import pandas as pd

from jaxnet.supervised.diagnosis.scales import is_unusual
from jaxnet.supervised.diagnosis.symptoms import SYMPTOMS

# Causes that predict what would help, so a trial can refute them. The others are observed facts.
HYPOTHESES = ("too_much_decay", "clipped", "unstable", "still_learning", "stuck")
NO_FAULT = ("solved", "stopped")
_EVIDENCE = {
    "solved": "Every output is within the tolerance, from epoch {solved_at:.0f} on.",
    "stopped": "The sweep's until held, at a loss of {loss:.3g}.",
    "bad_gradient": "The loss is finite and its gradient is not, from the first step.",
    "diverged": "The weights, the loss or the optimizer's state became infinite or NaN.",
    "underpowered": "The network is linear, and a line explains {linear_share:.0%} of the targets.",
    "unscaled": "The {unscaled} have a scale of {scale:.2g}, where a network expects about 1.",
    "too_much_decay": (
        "Weight decay holds every weight below about {decay_limit:.2g}, and the largest is "
        "{largest_weight:.2g}."
    ),
    "symmetric": "All the units of a hidden layer have the same weights.",
    "dead_units": "{dead_share:.0%} of a layer's units are off for every row.",
    "saturated": (
        "{saturated_share:.0%} of a layer's activations and {pinned_outputs:.0%} of the wrong "
        "outputs are pinned at a limit."
    ),
    "overfitting": "The held-out loss rose {held_out_rise:.0%} from its best, as the loss fell.",
    "unstable": (
        "The loss is {loss:.3g}, and the steps overshoot. Its largest rise in the last half: "
        "{rebound:.0%}."
    ),
    "clipped": "Clipping cuts each step to {clip_factor:.2g} of its length.",
    "still_learning": (
        "The loss is {loss:.3g}. Its drop in the last half: {recent_drop:.2%}. Slow runs of this "
        "setting that went on to solve: {late_solvers:.0%}."
    ),
    "stuck": "The loss is {loss:.3g}, and the unsolved rows are no longer getting better.",
    "unknown": "The loss is {loss:.3g}, and no rule explains why.",
    None: "The loss levelled off at {loss:.3g}.",
}


def has_stopped(runs: pd.DataFrame) -> np.ndarray:
    return (
        runs["stopped_at"].notna().to_numpy() if "stopped_at" in runs else np.zeros(len(runs), bool)
    )


def causes_of(facts: pd.DataFrame) -> np.ndarray:
    """Each run's cause: the first rule that matches. A rule on a NaN symptom doesn't match."""
    f = {name: facts[name].to_numpy(float) for name in (*SYMPTOMS, "loss", "grad_norm")}
    near_guessing = f["loss"] > 0.8 * f["guessing_loss"]
    at_guessing = f["loss"] > 0.95 * f["guessing_loss"]
    # Without a tolerance, nothing says that a fit this close is a failure.
    has_failed = facts["solved"].notna().to_numpy() | ~(f["loss"] < 0.05 * f["guessing_loss"])
    moving = f["grad_norm"] > 0.003 * f["loss"]
    # A loss can also fall just because the solved rows gain confidence, so check the `pull` too.
    gaining = ~(f["recent_drop"] <= 0.01) & (f["pull"] > 0.25) & moving
    leaving_plateau = ~(f["recent_drop"] <= -0.001) & near_guessing & moving
    # Adam can escape a plateau long after the gradient has faded, as other seeds may show.
    like_late_solvers = ~moving & (f["late_solvers"] > np.where(f["pull"] > 0.25, 0.02, 0.2))
    unscaled = is_unusual(f["input_scale"]) | is_unusual(f["target_scale"])
    held_down = (f["largest_weight"] > 0.5 * f["decay_limit"]) | near_guessing
    overshooting = (f["overshoot"] > 1.5) & moving | (f["rebound"] > 0.1)
    # With keep_best, any rise means that the later epochs were thrown away.
    overfitting = f["held_out_rise"] > (0.01 if "best_epoch" in facts else 0.2)
    rules = [
        ("bad_gradient", facts["diverged"].to_numpy() & (f["bad_gradient"] == 1)),
        ("diverged", facts["diverged"].to_numpy()),
        ("solved", facts["solved"].to_numpy(bool, na_value=False)),
        ("stopped", has_stopped(facts)),
        (None, ~has_failed & ~overfitting & (f["loss"] < 1e-6 * f["guessing_loss"])),
        ("underpowered", f["linear_share"] < 0.01),
        ("unscaled", unscaled & has_failed & ~overfitting),
        ("too_much_decay", (f["total_decay"] > 1) & held_down & has_failed & ~overfitting),
        ("symmetric", f["symmetric"] == 1),
        ("dead_units", f["live_units"] <= 1),
        ("saturated", (f["saturated_share"] >= 0.8) | (f["pinned_outputs"] > 0.5) & ~gaining),
        ("overfitting", overfitting),
        ("unstable", overshooting & has_failed),
        ("clipped", f["clip_factor"] < 0.2),
        ("still_learning", gaining | leaving_plateau | like_late_solvers),
        ("underpowered", (f["linear_share"] >= 0) & at_guessing),
        ("dead_units", f["dead_share"] >= 1 / 3),
        ("stuck", facts["solved"].notna().to_numpy() | at_guessing),
    ]
    names = np.array([*(name for name, _ in rules), None], object)
    first = np.select([where for _, where in rules], range(len(rules)), default=len(rules))
    return names.take(first)


def evidence_of(facts: pd.DataFrame, causes: np.ndarray) -> list[str]:
    of_inputs = is_unusual(facts["input_scale"].to_numpy())
    needed: list[Any] = (
        facts[["solved_at", "loss", *SYMPTOMS]]
        .assign(
            unscaled=np.where(of_inputs, "inputs", "targets"),
            scale=np.where(of_inputs, facts["input_scale"], facts["target_scale"]),
        )
        .to_dict("records")
    )
    return [
        _EVIDENCE[cause].format_map(values).replace("nan%", "unknown")
        for cause, values in zip(causes, needed, strict=True)
    ]
