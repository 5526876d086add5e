"""The commonest cause of failure in a sweep, for its findings."""

import numpy as np

from jaxnet.analysis.selection import stratified_sample
from jaxnet.experiment.knobs import MissingFunctionError
from jaxnet.stats.failures import Failures
from jaxnet.stats.labels import count_of, describe
from jaxnet.stats.runs import RunRows
from jaxnet.supervised.diagnosis.diagnose import diagnose_with, typical_failure
from jaxnet.supervised.diagnosis.trials import Trials
from jaxnet.supervised.result import RecipeResult

_MOST_DIAGNOSED, _MOST_LINES_DIAGNOSED = 200, 12


def usual_failure(result: RecipeResult, trials: bool) -> Failures:
    runs, failed = result.runs, np.flatnonzero(~result.solved)
    said = [f"{len(failed):,} of {count_of(len(runs), 'run')} didn't solve the task."]
    said *= int(runs["solved"].notna().all())
    if not result.plan.keep_nets:
        return Failures(
            None, None, [*said, "To find why runs fail, sweep without keep_nets=False."]
        )
    try:
        diagnosis = diagnose_with(
            result,
            _sample(result, failed),
            Trials(result, capped_by_sweep=True) if trials else None,
        )
    except MissingFunctionError as error:
        return Failures(None, None, [*said, f"The runs can't be diagnosed, as {error}."])
    if (example := typical_failure(diagnosis)) is None:
        return Failures(None, None, said)
    cause, count = example["cause"], np.sum(diagnosis["cause"] == example["cause"])
    setting = describe({key: runs.at[example.name, key] for key in result.keys})
    said.append(
        f"The usual cause of failure is {cause.replace('_', ' ')}, in {count:,} of the "
        f"{len(diagnosis):,} examined. In one of them: {example['evidence']}"
    )
    said.append(f"\nTo mend it{f' where {setting}' * bool(result.keys)}:\n  {example['remedy']}")
    return Failures(cause, example["remedy"], said)


def _sample(result: RecipeResult, rows: RunRows) -> RunRows:
    """An evenly spread sample of `rows`; a small one if many settings would need examining."""
    many_lines = len(np.unique(result.lines[rows])) > _MOST_LINES_DIAGNOSED
    count = min(len(rows), _MOST_LINES_DIAGNOSED if many_lines else _MOST_DIAGNOSED)
    return stratified_sample(rows, rows, count / len(rows))
