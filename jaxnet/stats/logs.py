"""Training logs: from a row for each record to each run's final score and its curves."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.stats.labels import count_of
from jaxnet.stats.tables import IdColumns, is_numeric, numbered

# If runs were logged at different steps, their curves are binned to this many shared steps.
_MOST_SHARED_STEPS = 200
# A run that ends before this share of the longest has ended early.
_WHOLE_RUN = 0.9


class Log:
    """A table with a row for each record of each run."""

    def __init__(self, table: pd.DataFrame, ids: IdColumns) -> None:
        assert ids.step is not None
        self.table = table.sort_values(ids.step, kind="stable")
        self.run_of_row = numbered(table, ids.labels)[self.table.index]
        self.steps = self.table[ids.step].to_numpy()
        others = (name for name in table.columns if name not in (*ids.labels, ids.step))
        self.metrics = [name for name in others if is_numeric(table[name])]

    def last_records(self) -> pd.DataFrame:
        """Each run's last record. For each metric, steps at which no run logged it are skipped."""
        runs = self._last(np.ones(len(self.table), bool))
        for name in self.metrics:
            if (known := self.table[name].notna().to_numpy()).any() and not known.all():
                runs[name] = self._last(np.isin(self.steps, self.steps[known]))[name]
        return runs.reset_index(drop=True)

    def curves(self) -> tuple[np.ndarray, dict[str, Float[np.ndarray, "runs steps"]]]:
        """The shared steps, and each metric's curves. Records in one bin are averaged."""
        shared, runs = np.unique(self.steps), self.run_of_row.max() + 1
        if runs * len(shared) > 4 * len(self.steps) and len(shared) > _MOST_SHARED_STEPS:
            shared = shared[np.linspace(0, len(shared) - 1, _MOST_SHARED_STEPS).round().astype(int)]
        cells = self.run_of_row * len(shared) + shared.searchsorted(self.steps)
        means = self.table[self.metrics].astype(float).groupby(cells).mean()
        means = means.reindex(range(runs * len(shared)))
        return shared, {name: means[name].to_numpy().reshape(runs, -1) for name in self.metrics}

    def _last(self, among: np.ndarray) -> pd.DataFrame:
        rows = self.table[among].set_axis(self.run_of_row[among])
        return rows[~rows.index.duplicated(keep="last")].sort_index()


def log_notes(runs: pd.DataFrame, ids: IdColumns) -> list[str]:
    """Warnings of logs that end early, or of a log whose records were taken for runs."""
    if ids.step:
        longest = runs[ids.step].max()
        early = int(np.sum(runs[ids.step] < _WHOLE_RUN * longest))
        note = f"ended well before {ids.step} {longest:,.12g}, and their last records count."
        return [f"{count_of(early, 'run')} {note}"] if early else []
    seeds = [name for name in runs if str(name).lower() == "seed" and name not in ids.labels]
    if ids.seed or not seeds or not runs.duplicated([*ids.labels, *seeds]).any():
        return []
    return [
        f"Each row counts as a run of its own, though some of one setting share a {seeds[0]}. If "
        "they are records of one run, name the columns of seeds and of steps."
    ]
