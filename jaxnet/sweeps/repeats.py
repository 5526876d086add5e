"""A trial is a run that could have come out otherwise. This finds the runs that couldn't."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.sweeps.plan import Plan


def repeats(
    plan: Plan, numbers: Int[np.ndarray, " runs"], losses: Float[np.ndarray, " runs"]
) -> Bool[np.ndarray, " runs"]:
    """Whether each run is the same for every seed. A seed decides only a start and an order."""
    settings, datasets, _, _ = np.unravel_index(numbers, plan.shape)
    fixed_start = np.array(
        [
            plan.start is not None or setting.initializer == "zeros" or setting.init_scale == 0
            for setting in plan.settings
        ]
    )[settings]
    own_initializer = np.array([callable(each.initializer) for each in plan.settings])[settings]
    if own_initializer.any():
        # It may ignore its key, as `jax.nn.initializers.ones` does. Then all seeds end alike.
        cells = numbers // len(plan.seeds)
        alike = np.isclose(losses, losses[cells.searchsorted(cells)], rtol=1e-6, atol=0)
        differing = np.unique(
            cells[~(alike & np.isfinite(losses) & (losses != 0))] // plan.shape[2]
        )
        fixed_start |= own_initializer & ~np.isin(cells // plan.shape[2], differing)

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
