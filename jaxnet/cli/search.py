"""`jaxnet search`."""

import inspect
import sys
from typing import Annotated, Any

from typer import Exit, Option

import jaxnet as jn
from jaxnet.cli.arguments import Arguments, is_first_host, parsed_arguments
from jaxnet.cli.outputs import try_each
from jaxnet.cli.recipe_flags import Range
from jaxnet.cli.sweep import save_outputs, sweep
from jaxnet.cli.table_flags import with_table_flags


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
    with parsed_arguments(flags, ranges=True) as args:
        space = {name: _choices(args, name, values) for name, values in args.varied.items()}
        if not space:
            raise ValueError("say what to search, as in --learning-rate 1e-4..1")
        data, options = _last_encoding(args) if flags["target"] else (args.data, args.options)
        try:
            found = jn.search(
                args.recipe, data, space=space, runs=runs, seed=seed, metric=metric, **options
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
                lambda: save_outputs(found.result, found.runs, flags["csv"], flags["out"]),
                lambda: print(found, flush=True),
                lambda: jn.report(found, flags["report"]) if flags["report"] else None,
            )


def _choices(args: Arguments, name: str, values: list[Any]) -> Any:
    """The values, or a distribution for a range: log-uniform if it spans a factor of 10."""
    from scipy import stats

    from jaxnet.sweeping import as_setting

    if not any(isinstance(each, Range) for each in values):
        return values
    if len(values) > 1:
        raise ValueError(f"give {name} one range, or several values, and not both")
    ((low, high),), base = values, as_setting(args.recipe)
    now = base.value_of(name) if name in base.grid_keys else None
    if type(low) is type(high) is int and not isinstance(now, float) and name != "clip_norm":
        return stats.randint(low, high + 1)
    return stats.loguniform(low, high) if 0 < 10 * low <= high else stats.uniform(low, high - low)


def _last_encoding(args: Arguments) -> tuple[Any, dict[str, Any]]:
    """A table comes encoded once for each fold. Keep the last, which saw no scoring rows."""
    if not (folds := args.options["folds"]):
        return args.data, args.options
    rows = len(args.data) // len(folds)
    folds = [(train % rows, test % rows) for train, test in folds]
    return args.data.take(slice(-rows, None)), args.options | {"folds": folds}


def _with_sweep_flags(command: Any) -> Any:
    shared = inspect.signature(sweep.__wrapped__).parameters.values()  # type: ignore[attr-defined]
    *own, _ = inspect.signature(command).parameters.values()
    context, data, *rest = (each for each in shared if each.name != "seeds")
    command.__signature__ = inspect.Signature([context, data, *own, *rest])
    command.__name__ = "search"
    return with_table_flags(command)


search = _with_sweep_flags(_search)
