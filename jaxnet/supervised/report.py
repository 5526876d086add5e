"""What the report of a recipe's sweep has beyond that of any other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxnet.analysis.page import Block, Picture
from jaxnet.analysis.pictures.figures import LINE_OF_TEXT, report_panels
from jaxnet.analysis.report import MOST_LINES, ranked_lines
from jaxnet.analysis.selection import evenly
from jaxnet.stats.labels import as_written, describe
from jaxnet.supervised.boundaries import plot_boundaries
from jaxnet.supervised.diagnosis.diagnose import diagnose_with, typical_failure
from jaxnet.supervised.diagnosis.trials import Trials
from jaxnet.supervised.result import RecipeResult

_MOST_RUNS_DIAGNOSED = 1000


def boundaries(result: RecipeResult) -> Iterator[Block]:
    _, rows = np.unique(result.datasets, return_index=True)
    if result.plan.keep_nets and all(result.architecture(row).sizes[0] == 2 for row in rows):
        figure, panels = report_panels(min(4, len(result)), 2.3 + LINE_OF_TEXT * len(result.keys))
        plot_boundaries(result, axes=panels)
        yield Picture(figure, "What some of the networks learnt, over the training rows.")


def causes(result: RecipeResult) -> Iterator[Block]:
    if not result.plan.keep_nets:
        yield "A diagnosis needs the networks, and this sweep didn't keep them."
        return
    lines = ranked_lines(result)
    if len(lines) > MOST_LINES:
        yield f"These are {MOST_LINES} of the {len(lines):,} lines, from the best to the worst."
        lines = lines[evenly(len(lines), MOST_LINES)]
    by_line = [np.flatnonzero(result.lines == line) for line in lines]
    if (step := -(-max(map(len, by_line)) // _MOST_RUNS_DIAGNOSED)) > 1:
        yield f"One run in {step:,} was examined."
    entries, remedies = [], []
    examined = diagnose_with(
        result,
        np.concatenate([rows[::step] for rows in by_line]),
        Trials(result, capped_by_sweep=True),
    )
    for rows in by_line:
        diagnosis = examined.loc[rows[::step]]
        setting = {key: as_written(result.runs[key].iloc[rows[0]]) for key in result.keys}
        counts = diagnosis["cause"].fillna("levelled off").str.replace("_", " ").value_counts()
        entries.append(setting | {"runs": ", ".join(f"{n:,} {c}" for c, n in counts.items())})
        if (typical := typical_failure(diagnosis)) is not None:
            where = f" where {describe(setting)}" * bool(setting)
            cause = typical["cause"].replace("_", " ")
            remedies.append(f"The usual cause{where} is {cause}. To mend it:\n{typical['remedy']}")
    yield pd.DataFrame(entries)
    yield from remedies
