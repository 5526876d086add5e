"""A sweep as one page."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxnet.analysis.compare import describe
from jaxnet.analysis.diagnosis.diagnose import diagnose, typical_failure
from jaxnet.analysis.findings import findings
from jaxnet.analysis.page import Block, Listing, Section, write_page
from jaxnet.analysis.pairing import DIRECTIONS, best_first, default_metric
from jaxnet.analysis.pictures.figures import pictures
from jaxnet.analysis.selection import evenly
from jaxnet.engine.measures import solved
from jaxnet.network.mlp import MLP
from jaxnet.storage.archive import digest
from jaxnet.storage.atomic import PathLike, check_writable
from jaxnet.sweeps.codec import encode_plan
from jaxnet.sweeps.folds import make_folds
from jaxnet.sweeps.grid import as_written
from jaxnet.sweeps.plan import Plan
from jaxnet.sweeps.results.result import SweepResult
from jaxnet.sweeps.results.summary import metric_values
from jaxnet.training.data.task import tasks_among
from jaxnet.training.knobs import MissingFunctionError, is_code
from jaxnet.training.recipe import MLP_FIELDS

_MOST_LINES, _MOST_RUNS_DIAGNOSED, _LONGEST_CALL = 24, 1000, 4000


def report(result: SweepResult, path: PathLike, title: str = "A sweep by jaxnet") -> None:
    """Write one self-contained HTML page: findings, table, pictures, causes, and the call."""
    check_writable(path)
    if not len(result):
        raise ValueError("this result has no finished runs to report")
    sections = [
        Section("Findings", findings(result).paragraphs),
        Section("Results", list(_table(result))),
        Section("Pictures", _unless_missing(pictures, result)),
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
        made.append(f"Some of this is missing, as {error}.")
    return made


def _ranked_lines(result: SweepResult) -> Int[np.ndarray, " lines"]:
    """All the lines of the summary in their own order, or if there are many, the best first."""
    metric = default_metric(result)
    means = pd.Series(DIRECTIONS[metric] * metric_values(result.runs, metric)).groupby(result.lines)
    if means.ngroups <= _MOST_LINES:
        return np.unique(result.lines)
    return best_first(result, means.mean(), result.lines)


def _table(result: SweepResult) -> Iterator[Block]:
    lines = _ranked_lines(result)
    cut = f" These are the best {_MOST_LINES} of {len(lines):,} lines." * (len(lines) > _MOST_LINES)
    yield f"{result.headline}.{cut}"
    yield result.overview().iloc[np.unique(result.lines).searchsorted(lines[:_MOST_LINES])]


def _causes(result: SweepResult) -> Iterator[Block]:
    if not result.plan.keep_nets:
        yield "A diagnosis needs the networks, and this sweep didn't keep them."
        return
    lines = _ranked_lines(result)
    if len(lines) > _MOST_LINES:
        yield f"These are {_MOST_LINES} of the {len(lines):,} lines, from the best to the worst."
        lines = lines[evenly(len(lines), _MOST_LINES)]
    by_line = [np.flatnonzero(result.lines == line) for line in lines]
    if (step := -(-max(map(len, by_line)) // _MOST_RUNS_DIAGNOSED)) > 1:
        yield f"One run in {step:,} was examined."
    entries, remedies = [], []
    examined = diagnose(result, np.concatenate([rows[::step] for rows in by_line]).tolist())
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


def _provenance(result: SweepResult) -> Iterator[Block]:
    plan, facts = result.plan, dict(result.environment)
    if command := facts.pop("command", None):
        yield Listing(command)
    yield Listing(_call(plan))
    data = plan.datasets[0]
    facts["data"] = f"{len(plan.datasets):,} x {data!r}" if plan.names else repr(data)
    if isinstance(plan.start, MLP):
        facts["start"] = repr(plan.start)
    if len(tasks_among(plan.datasets)) < len(plan.datasets):
        facts["data's SHA-256"] = digest("", encode_plan(plan)["data"][1])
    yield pd.DataFrame(facts.items(), columns=["made with", ""])


def _call(plan: Plan) -> str:
    """The sweep as Python. Arrays, users' own functions and very long lists appear by name."""

    def source(value: Any) -> str:
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{name!r}: {source(each)}' for name, each in value.items())}}}"
        return str(plan.label(value)) if is_code(value) else repr(value)

    def wrap(name: str, items: list[str]) -> str:
        text = f"{name}({', '.join(items)})"
        return textwrap.fill(text, 88, subsequent_indent="    ", break_on_hyphens=False)

    def mapping(values: dict[str, Any]) -> str:
        lists = (f"{name!r}: [{', '.join(map(source, each))}]" for name, each in values.items())
        return f"{{{', '.join(lists)}}}"

    levels = {f: dict.fromkeys(s.value_of(f) for s in plan.settings) for f in plan.fields}
    grid = mapping(levels)
    if np.prod([len(values) for values in levels.values()]) != len(plan.settings):
        each = (
            mapping({f: [s.value_of(f)] for f in plan.fields if not (s.model and f in MLP_FIELDS)})
            for s in plan.settings
        )
        grid = f"[{', '.join(each)}]"
    seeds = plan.seeds_of(np.arange(len(plan.seeds)))
    options = {
        "seeds": len(seeds) if np.array_equal(seeds, np.arange(len(seeds))) else seeds.tolist(),
        "grid": plan.fields and grid,
        "test": plan.tests and "test",
        "folds": plan.folds and (plan.shape[2] if _has_default_folds(plan) else "folds"),
        "start": plan.start and "start",
        "mask": plan.mask and "mask",
        "until": plan.until and ("'solved'" if plan.until is solved else "until"),
        "keep_best": plan.keep_best,
        "record": plan.record and "record",
        "record_at": None if plan.record_at is None else str(list(plan.record_at)),
        "tolerance": None if plan.tolerance is None else str(plan.tolerance),
    }
    options = {name: name if len(str(v)) > _LONGEST_CALL else v for name, v in options.items()}
    # A starting network overrides the fields that describe one.
    others = MLP_FIELDS if plan.start else ()
    fields = [
        f"{name}={source(v)}" for name, v in plan.settings[0].in_use.items() if name not in others
    ]
    given = [f"{name}={value}" for name, value in options.items() if value]
    return f"{wrap('recipe = jn.Recipe', fields)}\n{wrap('jn.sweep', ['recipe', 'data', *given])}"


def _has_default_folds(plan: Plan) -> bool:
    count = plan.shape[2]
    return all(
        2 <= count <= len(data)
        and all(map(np.array_equal, chain(*folds), chain(*make_folds(data, count))))
        for data, folds in zip(plan.datasets, plan.folds or (), strict=True)
    )
