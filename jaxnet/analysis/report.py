"""A sweep as one page."""

import textwrap
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxnet.analysis.boundaries import plot_boundaries
from jaxnet.analysis.diagnose import REMEDIES, diagnose
from jaxnet.analysis.page import Block, Code, Picture, Section, write_page
from jaxnet.analysis.plots import plot_curves, plot_heatmap, plot_solved
from jaxnet.storage.archive import digest
from jaxnet.storage.atomic import PathLike, check_writable
from jaxnet.sweeps.codec import MissingFunctionError, encode_plan
from jaxnet.sweeps.folds import make_folds
from jaxnet.sweeps.grid import is_code
from jaxnet.sweeps.plan import Plan
from jaxnet.sweeps.result import SweepResult

_MOST_LINES = 200


def report(result: SweepResult, path: PathLike, title: str = "A sweep by jaxnet") -> None:
    """Write one self-contained HTML page: the table, pictures, causes, and how to repeat it."""
    check_writable(path)
    if not len(result):
        raise ValueError("this result has no finished runs to report")
    sections = [
        Section("Results", [f"{result.headline}.", *_shortened(result.overview())]),
        Section("Pictures", _unless_missing(_pictures, result)),
        Section("How the runs ended", _unless_missing(_causes, result)),
        Section("To repeat it", list(_provenance(result))),
    ]
    write_page(path, title, sections)


def _unless_missing(blocks: Callable[[SweepResult], Iterator[Block]], result: SweepResult) -> Any:
    """A loaded result may lack the user's functions. The rest of the page is still worth having."""
    made = []
    try:
        for block in blocks(result):
            made.append(block)
    except MissingFunctionError as error:
        made.append(f"{error}.")
    return made


def _shortened(table: pd.DataFrame) -> list[Block]:
    more = len(table) - _MOST_LINES
    return [table.head(_MOST_LINES), *([f"{more:,} more lines are left out."] if more > 0 else [])]


def _pictures(result: SweepResult) -> Iterator[Block]:
    def draw(caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> Picture:
        figure = Figure((7.5, 3.6), layout="constrained")
        plot(result, *arguments, ax=figure.subplots(), **options)
        return Picture(figure, caption)

    for name, curve in result.curves.items():
        if curve.ndim == 2 and curve.size and name != "accuracy":
            yield draw(f"{name}: the median, and the middle 80% of runs.", plot_curves, name)
    if result.keys and result.runs["solved"].notna().any():
        yield draw("The solved rate, with 95% intervals over seeds.", plot_solved)
    if len(result.keys) > 1:
        fixed: dict[str, Any] = {key: result.runs.at[0, key] for key in result.keys[2:]}
        caption = "".join(f", at {key}={value}" for key, value in fixed.items())
        yield draw(f"Two fields together{caption}.", plot_heatmap, *result.keys[:2], where=fixed)
    if result.plan.keep_nets and all(data.x.shape[1] == 2 for data in result.plan.datasets):
        figure = Figure((7.5, 2.3 + 0.15 * len(result.keys)), layout="constrained")
        plot_boundaries(result, axes=list(figure.subplots(1, 4)))
        yield Picture(figure, "What some of the networks learnt, over the training rows.")


def _causes(result: SweepResult) -> Iterator[Block]:
    if not result.plan.keep_nets:
        yield "A diagnosis needs the networks, and this sweep didn't keep them."
        return
    causes = diagnose(result)["cause"]
    counts = pd.crosstab(result.lines, causes.astype(object).fillna("levelled off"))
    _, first = np.unique(result.lines, return_index=True)
    labels = result.runs[result.keys].iloc[first].map(str).reset_index(drop=True)
    yield from _shortened(labels.join(counts.reset_index(drop=True)))
    remedies = [(cause, REMEDIES[cause]) for cause in counts.columns if REMEDIES.get(cause)]
    if remedies:
        yield pd.DataFrame(remedies, columns=["cause", "remedy"])


def _provenance(result: SweepResult) -> Iterator[Block]:
    plan, facts = result.plan, dict(result.environment)
    if command := facts.pop("command", None):
        yield Code(command)
    yield Code(_call(plan))
    data = plan.datasets[0]
    facts["data"] = f"{len(plan.datasets):,} x {data!r}" if plan.names else repr(data)
    facts["data's SHA-256"] = digest("", encode_plan(plan)["data"][1])
    yield pd.DataFrame(facts.items(), columns=["made with", ""])


def _call(plan: Plan) -> str:
    """The sweep as Python. Arrays and users' own functions appear by name."""

    def source(value: Any) -> str:
        return str(plan.label(value)) if is_code(value) else repr(value)

    def wrap(name: str, items: list[str]) -> str:
        text = f"{name}({', '.join(items)})"
        return textwrap.fill(text, 88, subsequent_indent="    ", break_on_hyphens=False)

    def mapping(values: dict[str, Any]) -> str:
        lists = (f"{name!r}: [{', '.join(map(source, each))}]" for name, each in values.items())
        return f"{{{', '.join(lists)}}}"

    levels = {f: dict.fromkeys(getattr(s, f) for s in plan.settings) for f in plan.fields}
    grid = mapping(levels)
    if np.prod([len(values) for values in levels.values()]) != len(plan.settings):
        each = (mapping({f: [getattr(s, f)] for f in plan.fields}) for s in plan.settings)
        grid = f"[{', '.join(each)}]"
    seeds = plan.seeds_of(np.arange(len(plan.seeds)))
    options = {
        "seeds": len(seeds) if np.array_equal(seeds, np.arange(len(seeds))) else seeds.tolist(),
        "grid": plan.fields and grid,
        "test": plan.tests and "test",
        "folds": plan.folds and (plan.shape[2] if _has_default_folds(plan) else "folds"),
        "start": plan.start and "start",
        "keep_best": plan.keep_best,
        "record": plan.record and "record",
        "record_at": None if plan.record_at is None else str(list(plan.record_at)),
        "tolerance": None if plan.tolerance is None else str(plan.tolerance),
    }
    fields = [f"{name}={source(value)}" for name, value in vars(plan.settings[0]).items()]
    given = [f"{name}={value}" for name, value in options.items() if value]
    return f"{wrap('recipe = jn.Recipe', fields)}\n{wrap('jn.sweep', ['recipe', 'data', *given])}"


def _has_default_folds(plan: Plan) -> bool:
    count = plan.shape[2]
    return all(
        2 <= count <= len(data)
        and all(map(np.array_equal, chain(*folds), chain(*make_folds(data, count))))
        for data, folds in zip(plan.datasets, plan.folds or (), strict=True)
    )
