"""A bug, or bad luck? Why each run ended as it did, and what to change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.stats.runs import RunRows
from jaxnet.supervised.diagnosis.advice import advise
from jaxnet.supervised.diagnosis.causes import NO_FAULT, causes_of, evidence_of, has_stopped
from jaxnet.supervised.diagnosis.remedies import FailedSetting
from jaxnet.supervised.diagnosis.scales import Scales, scales_of
from jaxnet.supervised.diagnosis.symptoms import SYMPTOMS, began_with_bad_gradient, measure
from jaxnet.supervised.diagnosis.trials import Trials
from jaxnet.supervised.result import RecipeResult, check_is_of_recipe
from jaxnet.training.data.batches import batch_layout

_NO_TOLERANCE = "Give the sweep a tolerance, to say whether that counts as solved."
# A fit is good if its loss is below this share of the loss of guessing.
_GOOD_FIT = 0.7


def diagnose(
    result: RecipeResult,
    rows: int | Sequence[int] | np.ndarray | None = None,
    *,
    trials: bool = True,
) -> pd.DataFrame:
    """A row per run (or for each of `rows`): its `cause`, the `evidence` and a `remedy`.

    A remedy starts with what to paste, and `changes` has it as a dict for `recipe.replace`. With
    `trials`, remedies are tried on a few of the failed runs, the commonest failures first, until a
    budget of some seconds is spent. `helped` is the share of those runs that the remedy helped.

    The numbers behind the evidence are columns too, and are filled in for unsolved runs. Where
    the sweep had no tolerance, a run that levels off at a loss better than guessing has no cause.
    """
    check_is_of_recipe(result, "a diagnosis needs")
    return diagnose_with(result, rows, Trials(result) if trials else None)


def diagnose_with(result: RecipeResult, rows: Any, trials: Trials | None) -> pd.DataFrame:
    picked = np.arange(len(result))
    picked = picked if rows is None else picked[np.atleast_1d(rows) if np.size(rows) else []]
    runs = result.runs.iloc[picked]
    unsolved = ~runs["solved"].to_numpy(bool, na_value=False)
    examined = unsolved & ~runs["diverged"].to_numpy() & ~has_stopped(runs)
    if examined.any() and not result.plan.keep_nets:
        raise ValueError("a diagnosis needs the networks: sweep without keep_nets=False")
    numbers = np.full((len(runs), len(SYMPTOMS)), np.nan)
    if examined.any():
        numbers[examined] = measure(result, picked[examined])
    if (diverged := runs["diverged"].to_numpy()).any():
        bad = began_with_bad_gradient(result, picked[diverged])
        numbers[diverged, SYMPTOMS.index("bad_gradient")] = bad
    facts = runs.assign(**dict(zip(SYMPTOMS, numbers.T, strict=True)))

    advice = _advise_all(result, picked, facts, trials)
    causes = advice.pop("cause")
    words = {"cause": list(causes), "evidence": evidence_of(facts, causes), **advice}
    found = {**words, **facts[["loss", *SYMPTOMS]]}
    # A knob whose name clashes with a diagnosis column gets a prefix.
    labels = runs[result.label_columns].rename(columns={name: f"knob_{name}" for name in found})
    return labels.assign(**found)


def typical_failure(diagnosis: pd.DataFrame) -> "pd.Series[Any] | None":
    """A run with the commonest cause of failure, and the commonest remedy for that."""
    alike = diagnosis[diagnosis["cause"].notna() & ~diagnosis["cause"].isin(NO_FAULT)]
    if alike.empty:
        return None
    for column in ("cause", "remedy"):
        alike = alike[alike[column] == alike[column].mode()[0]]
    return alike.iloc[0]


def _advise_all(
    result: RecipeResult, rows: RunRows, facts: pd.DataFrame, trials: Trials | None
) -> dict[str, Any]:
    plan, causes = result.plan, causes_of(facts)
    remedies = np.where(pd.isna(causes), _NO_TOLERANCE, "").astype(object)
    changes: list[dict[str, Any]] = [{} for _ in rows]
    helped = np.full(len(rows), np.nan)
    best_epochs = facts["best_held_out_epoch"].to_numpy()
    # Regression and noisy classes are never solved, so a good fit that nothing improves is fine.
    has_no_goal = plan.tolerance is None and not result.runs["solved"].any()
    losses, guessing = facts["loss"].to_numpy(), facts["guessing_loss"].to_numpy()
    if len(result.epochs):
        guessing = np.where(guessing > 0, guessing, result.curves["loss"][rows, 0])
    known_scales: dict[Any, Scales] = {}

    failures = pd.Series(rows).groupby([result.lines[rows], causes]).indices if len(rows) else {}
    alike: Any
    for alike in sorted(failures.values(), key=len, reverse=True):
        cause, row = causes[alike[0]], rows[alike[0]]
        if cause in (*NO_FAULT, None):
            continue
        recipe = result.recipe(row)
        kind = result.datasets[row], recipe.loss, recipe.output, recipe.knobs
        if kind not in known_scales:
            known_scales[kind] = scales_of(result.data(row), recipe, result.architecture(row))
        scales = known_scales[kind]
        setting = FailedSetting(
            recipe,
            steps_per_epoch=batch_layout(scales.rows, recipe.batch_size)[1],
            rescales=scales.are_unusual,
            has_start=plan.start is not None,
            has_mask=plan.mask is not None,
            keeps_best=plan.keep_best,
            best_epoch=np.median(best_epochs[alike]) if cause == "overfitting" else np.nan,
        )
        has_tolerance = plan.tolerance is not None
        # A row that was asked for twice is still one run.
        runs = np.unique(rows[alike])
        advice = advise(cause, setting, runs, scales, has_tolerance, trials)
        is_good = has_no_goal and losses[alike].mean() < _GOOD_FIT * guessing[alike].mean()
        if is_good and advice.cause == "unknown" and advice.helped == 0:
            causes[alike], remedies[alike] = None, _NO_TOLERANCE
            continue
        causes[alike], remedies[alike], helped[alike] = advice.cause, advice.remedy, advice.helped
        for place in alike:
            changes[place] = dict(advice.changes)
    return {"cause": causes, "remedy": list(remedies), "changes": changes, "helped": helped}
