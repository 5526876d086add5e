"""`jaxnet search`."""

import inspect
import sys
from typing import Annotated, Any

from typer import Exit, Option

import jaxnet as jn
from jaxnet.cli.outputs import try_each
from jaxnet.cli.recipe_flags import Range
from jaxnet.cli.subject import Call, is_first_host, opened
from jaxnet.cli.sweep import sweep
from jaxnet.cli.table_flags import with_table_flags
from jaxnet.system.interrupts import ctrl_c_deferred


def _search(
    *,
    runs: Annotated[int, Option(help="The whole budget.")] = 10_000,
    seed: Annotated[int, Option(help="Picks the settings and the seeds.")] = 0,
    metric: Annotated[str | None, Option(help="What to go by, such as loss.")] = None,
    **flags: Any,
) -> None:
    """Find the best settings, and score them fairly. Give a flag a range, or repeat it.

    \b
    Examples:
      jaxnet search parity:4 --learning-rate 1e-4..1 --init-scale 0.1..10 --hidden 4 --hidden 8
      jaxnet search study.py:run --set rate=1e-3..1.0 --maximize reward --runs 2000
    """
    with opened(flags, ranges=True) as call:
        space = {name: _choices(call, name, values) for name, values in call.varied.items()}
        if not space:
            raise ValueError("say what to search, as in --learning-rate 1e-4..1")
        data, options = _on_one_copy(call) if flags["target"] else (call.data, call.options)
        try:
            found = jn.search(
                call.subject, data, space=space, runs=runs, seed=seed, metric=metric, **options
            )
        except jn.SearchInterrupted as stopped:
            print(stopped.result, flush=True)
            advice = "--checkpoint lets a search go on later."
            print(
                "Repeat the command to go on." if flags["checkpoint"] else advice, file=sys.stderr
            )
            raise Exit(130) from None
        if is_first_host():
            assert found.result is not None
            found.result.environment["command"] = flags["context"].obj
            try_each(
                lambda: _save(found, flags),
                lambda: print(found, flush=True),
                lambda: jn.report(found, flags["report"]) if flags["report"] else None,
            )


def _choices(call: Call, name: str, values: list[Any]) -> Any:
    """A range of positive floats that spans a factor of 10 is drawn from on a log scale."""
    from scipy import stats

    from jaxnet.sweeping import as_setting

    if not any(isinstance(each, Range) for each in values):
        return values
    if len(values) > 1:
        raise ValueError(f"give {name} one range, or several values, and not both")
    ((low, high),), base = values, as_setting(call.subject)
    now = base.value_of(name) if name in base.grid_keys else None
    if type(low) is type(high) is int and not isinstance(now, float) and name != "clip_norm":
        return stats.randint(low, high + 1)
    return stats.loguniform(low, high) if 0 < 10 * low <= high else stats.uniform(low, high - low)


def _on_one_copy(call: Call) -> tuple[Any, dict[str, Any]]:
    """A table has a copy for each fold. Only the last is encoded without the rows that score."""
    if not (folds := call.options["folds"]):
        return call.data, call.options
    rows = len(call.data) // len(folds)
    folds = [(train % rows, test % rows) for train, test in folds]
    return call.data.take(slice(-rows, None)), call.options | {"folds": folds}


def _save(found: "jn.SearchResult", flags: dict[str, Any]) -> None:
    with ctrl_c_deferred():
        from jaxnet.storage.spreadsheet import write_csv

        try_each(
            lambda: jn.save(flags["out"], found.result) if flags["out"] else None,
            lambda: write_csv(flags["csv"], found.runs) if flags["csv"] else None,
        )


def _with_the_flags_of_sweep(command: Any) -> Any:
    shared = inspect.signature(sweep.__wrapped__).parameters.values()  # type: ignore[attr-defined]
    *own, _ = inspect.signature(command).parameters.values()
    context, data, *rest = (each for each in shared if each.name != "seeds")
    command.__signature__ = inspect.Signature([context, data, *own, *rest])
    command.__name__ = "search"
    return with_table_flags(command)


search = _with_the_flags_of_sweep(_search)
