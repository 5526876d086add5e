"""Making room for a sweep's results, or refusing at once if there is none."""

from typing import Any

import numpy as np

from jaxnet.engine.groups import Group
from jaxnet.engine.outcomes import Outcomes, bytes_per_run, common_types
from jaxnet.storage.archive import Arrays
from jaxnet.sweeps.plan import Plan
from jaxnet.system.memory import check_memory

# The table of runs, with the copies made while building and summarizing it.
_TABLE_BYTES_PER_RUN = 200


def check_results_fit(plan: Plan[Any], groups: list[Group], curve_bytes: int = 0) -> None:
    """Refuse a sweep that won't fit. Without `curve_bytes`, a run's curves are estimated."""
    guessed = max(group.cost.record_bytes for group in groups) * len(plan.all_recorded)
    kept = sum(group.size * group.cost.kept_bytes for group in groups)
    needs = {
        "for the table (use fewer seeds or settings)": plan.size * _TABLE_BYTES_PER_RUN,
        "for what is kept of each run (keep_nets=False drops it)": kept * plan.keep_nets,
        "for the curves (record_at=[] drops them)": plan.size * (curve_bytes or guessed),
        "to train (make a run's arrays smaller)": 2 * max(group.cost.run_bytes for group in groups),
    }
    check_memory(f"{plan.size:,} runs", needs)


def allocate(
    plan: Plan[Any], groups: list[Group], empty_outcomes: list[tuple[Arrays, np.ndarray]]
) -> Outcomes:
    """Arrays for all results, with the types and shapes of each group's `empty_outcomes`."""
    schema = common_types(columns for columns, _ in empty_outcomes)
    check_results_fit(plan, groups, bytes_per_run(schema))
    lengths = np.zeros(len(plan.settings) * plan.splits, int)
    for group, (_, kept) in zip(groups, empty_outcomes, strict=True):
        lengths[group.firsts // len(plan.seeds)] = kept.shape[1] * plan.keep_nets
    dtype = np.result_type(*{kept.dtype for _, kept in empty_outcomes})
    return Outcomes.empty(schema, lengths, len(plan.seeds), dtype)
