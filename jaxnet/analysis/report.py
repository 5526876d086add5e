"""The HTML report of a sweep, a search or any table of runs."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxnet.analysis.page import Block, Listing, Picture, Section, write_page
from jaxnet.analysis.pictures.figures import pictures, report_panels
from jaxnet.analysis.pictures.search import plot_search
from jaxnet.analysis.selection import varying_keys
from jaxnet.experiment.knobs import MissingFunctionError, is_code
from jaxnet.experiment.numbers import solved
from jaxnet.stats.findings import findings
from jaxnet.stats.runs import Runs, check_runs
from jaxnet.stats.samples import best_first
from jaxnet.storage.atomic import PathLike, check_writable
from jaxnet.sweeps.plan import Plan
from jaxnet.sweeps.result import SweepResult
from jaxnet.sweeps.search.result import SearchResult

MOST_LINES, _LONGEST_CALL = 24, 4000


def report(result: Runs, path: PathLike, title: str | None = None) -> None:
    """Write one self-contained HTML page: findings, table, pictures, causes, and a sweep's call."""
    check_runs(result)
    check_writable(path)
    if not len(result):
        raise ValueError("this result has no finished runs to report")
    if isinstance(result, SearchResult):
        write_page(path, title or "A search by jaxnet", _search_sections(result))
        return
    found, more = findings(result), result.more_for_report()
    sections = {
        "Findings": found.paragraphs,
        "Results": _table(result),
        "Pictures": chain(pictures(result), more.pop("Pictures", ())),
        **more,
        "To repeat it": _provenance(result) if isinstance(result, SweepResult) else (),
    }
    built = [Section(heading, _unless_missing(blocks)) for heading, blocks in sections.items()]
    title = title or ("A sweep by jaxnet" if result.is_crossed else "Runs judged by jaxnet")
    write_page(path, title, [section for section in built if section.blocks])


def _search_sections(found: SearchResult) -> list[Section]:
    figure, panels = report_panels(
        len(varying_keys(found, found.runs) or found.keys), 2.6, sharey=True
    )
    plot_search(found, axes=panels)
    shares = [(name, f"{share:.0%}") for name, share in found.importance.items()]
    what_matters: list[Block] = [
        "A setting's share is of the differences between random draws that it explains alone.",
        pd.DataFrame(shares, columns=["setting", "share"]),
        Picture(
            figure, f"{found.metric_name} against each field. A dot is a setting that was tried."
        ),
    ]
    sections = [Section("Findings", [*found.paragraphs]), Section("What matters", what_matters)]
    if (result := found.result) is not None:
        scored = [*_table(result), *pictures(result)]
        sections.append(Section("The best settings, beside your own", scored))
        sections.append(Section("To measure them again", [*_provenance(result)]))
    return sections


def _unless_missing(blocks: Iterable[Block]) -> list[Block]:
    """The blocks, up to the first that needs a user's function which a loaded result lacks."""
    built = []
    try:
        for block in blocks:
            built.append(block)
    except MissingFunctionError as error:
        built.append(f"Some of this is missing, as {error}.")
    return built


def ranked_lines(result: Runs) -> Int[np.ndarray, " lines"]:
    """The summary's lines: in their own order, or best first if they are too many to show."""
    metric = result.metric()
    means = pd.Series(metric.sign * result.values(metric)).groupby(result.lines)
    if means.ngroups <= MOST_LINES:
        return np.unique(result.lines)
    scores = means.mean().fillna(-np.inf)
    return np.asarray(
        scores.index[best_first(result, scores.to_numpy(), scores.index.to_numpy(), result.lines)]
    )


def _table(result: Runs) -> Iterator[Block]:
    lines = ranked_lines(result)
    cut = f" These are the {result.metric().words[0]} {MOST_LINES} of {len(lines):,} lines." * (
        len(lines) > MOST_LINES
    )
    yield f"{result.headline}.{cut}"
    yield result.overview().iloc[np.unique(result.lines).searchsorted(lines[:MOST_LINES])]


def _provenance(result: SweepResult) -> Iterator[Block]:
    facts = dict(result.environment)
    if command := facts.pop("command", None):
        yield Listing(command)
    call, more_facts = _as_python(result.plan)
    yield Listing(call)
    yield pd.DataFrame((facts | more_facts).items(), columns=["made with", ""])


def _as_python(plan: Plan[Any]) -> tuple[str, dict[str, str]]:
    """The sweep as Python source, and descriptions of the arrays and functions that it names."""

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

    levels = {f: dict.fromkeys(plan.value_of(s, f) for s in plan.settings) for f in plan.fields}
    grid = mapping(levels)
    if np.prod([len(values) for values in levels.values()]) != len(plan.settings):
        each = (
            mapping({f: [plan.value_of(s, f)] for f in plan.fields_of(s)}) for s in plan.settings
        )
        grid = f"[{', '.join(each)}]"
    seeds, own = plan.seeds_of(np.arange(len(plan.seeds))), plan.as_source(source)
    options: dict[str, Any] = {
        "seeds": len(seeds) if np.array_equal(seeds, np.arange(len(seeds))) else seeds.tolist(),
        "grid": plan.fields and grid,
        **own.options,
        "until": plan.until and ("'solved'" if plan.until is solved else "until"),
        "keep_best": plan.keep_best,
        "record_at": None if plan.record_at is None else str(list(plan.record_at)),
    }
    for name, direction in plan.directions.items():
        options.setdefault("maximize" if direction > 0 else "minimize", []).append(name)
    given = [f"{k}={k if len(str(v)) > _LONGEST_CALL else v}" for k, v in options.items() if v]
    lines = [wrap(own.constructor, own.arguments)] if own.constructor else []
    return "\n".join([*lines, wrap("jn.sweep", [*own.positional, *given])]), own.facts
