"""Finding deterministic runs, which every seed repeats, so that they count as one trial."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.network.mlp import MLP, is_stack
from jaxnet.supervised.plan import RecipePlan
from jaxnet.training.data.task import tasks_among


def repeats(
    plan: RecipePlan, numbers: Int[np.ndarray, " runs"], known: list[Float[np.ndarray, "..."]]
) -> Bool[np.ndarray, " runs"]:
    """Whether each run is the same for every seed. `known` has all the losses of each."""
    settings, datasets, _, _ = np.unravel_index(numbers, plan.shape)
    fixed_start = np.array(
        [
            plan.start is not None or setting.initializer == "zeros" or setting.init_scale == 0
            for setting in plan.settings
        ]
    )[settings]
    # Users' functions may use their keys or ignore them, and a stack may hold copies.
    has_stack = isinstance(plan.start, MLP) and is_stack(plan.start)
    has_tasks = bool(tasks_among((*plan.datasets, *(plan.tests or ()))))
    in_doubt = np.array([bool(s.model) or callable(s.initializer) for s in plan.settings])[settings]
    in_doubt |= has_stack or has_tasks or plan.mask is not None
    if in_doubt.any():
        losses, cells = np.column_stack(known), numbers // len(plan.seeds)
        firsts = losses[cells.searchsorted(cells)]
        alike = np.isclose(losses, firsts, rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
        alike &= np.isfinite(losses[:, 0]) & (losses[:, 0] != 0) & (len(plan.seeds) > 1)
        lines = cells // plan.shape[2]
        fixed_start = np.where(in_doubt, ~np.isin(lines, lines[~alike]), fixed_start)

    rows = np.array(
        [max(len(fold.train) for fold in folds) for folds in plan.folds]
        if plan.folds
        else [len(data) for data in plan.datasets]
    )
    batches = np.array(
        [
            setting.batch_size
            if setting.batch_size and setting.shuffle and setting.epochs and setting.learning_rate
            else np.inf
            for setting in plan.settings
        ]
    )
    return np.asarray(fixed_start & (batches[settings] >= rows[datasets]))
