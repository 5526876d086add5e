"""`search`: the best settings of an experiment, a bare function or a recipe, with a fair score."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxnet.checks import whole_number
from jaxnet.engine.programs import keeping_programs
from jaxnet.experiment.experiment import Experiment
from jaxnet.experiment.loop_maker import keeping_loops
from jaxnet.experiment.tracing import shared_traces
from jaxnet.storage.atomic import PathLike
from jaxnet.supervised.final_rows import divide_held_out
from jaxnet.sweeping import as_setting, plan_sweep
from jaxnet.sweeps.grid import Expanded
from jaxnet.sweeps.plan import Plan
from jaxnet.sweeps.result import SweepResult
from jaxnet.sweeps.running import run_plan, without_runs
from jaxnet.sweeps.search.race import Race, check_direction
from jaxnet.sweeps.search.result import SearchInterrupted, SearchResult
from jaxnet.sweeps.search.space import Space
from jaxnet.training.recipe import Recipe

_FEWEST_FINAL_SEEDS, _MOST_FINAL_SEEDS, _FEWEST_TRIALS = 10, 2000, 32
_MOST_RUNS = 100_000_000


def search(
    recipe: Recipe | Experiment | Callable[..., Any],
    data: Any = None,
    *,
    space: Mapping[str, Any],
    runs: int = 10_000,
    seed: int = 0,
    metric: str | None = None,
    backend: str = "auto",
    devices: Any = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> SearchResult:
    """Race many settings on ever more seeds, and score the winner on seeds that chose nothing.

    The same call gives the same answer. Ctrl-C raises `SearchInterrupted`, whose `result` has the
    best so far. Other keywords are those of `sweep`, but for `seeds` and `grid`.

    Args:
        space: Fields and knobs to lists of values or SciPy distributions.
        runs: The whole budget, of which a small part goes to the score.
        seed: It picks the settings that are drawn, and the runs' seeds.
        metric: What to go by. The default is that of `compare`.

    >>> from scipy.stats import uniform
    >>> def aim(key, x=0.0):
    ...     return {"miss": abs(x - 0.3)}
    >>> round(search(aim, space={"x": uniform(0, 1)}, runs=1000, minimize="miss").best["x"], 2)
    0.3
    """
    for name, instead in {"seeds": "runs, its whole budget", "grid": "space"}.items():
        if name in options:
            raise TypeError(f"search takes no {name}, but {instead}")
    if whole_number("runs", runs) > _MOST_RUNS:
        raise ValueError(f"runs is {runs:,}, and the limit is {_MOST_RUNS:,}")
    base, random = as_setting(recipe), np.random.default_rng(whole_number("seed", seed, least=0))
    race = Race(Space(base, space), metric, random)
    choosing, scoring = divide_held_out(data, options.pop("test", None), options.pop("folds", None))
    choosing |= {"keep_nets": False}
    unused_seed = int(random.integers(2**31))

    def plan(settings: Expanded[Any], count: int, rows: dict[str, Any]) -> Plan[Any]:
        nonlocal unused_seed
        unused_seed += count
        return plan_sweep(
            base, data, range(unused_seed - count, unused_seed), settings, **options | rows
        )

    def run(name: str, planned: Plan[Any]) -> SweepResult:
        return run_plan(planned, backend, devices, checkpoint and Path(checkpoint) / name, progress)

    def run_round(number: int, settings: Expanded[Any], seeds: int) -> SweepResult:
        return run(f"round-{number + 1}", plan(settings, seeds, choosing))

    with shared_traces(), keeping_programs(), keeping_loops():
        probe = plan(race.space.settings_at(np.full((1, len(space)), 0.5)), 1, choosing)
        final_seeds, trials = _divide_budget(runs, probe.splits)
        check_direction(without_runs(probe, backend, devices).metric(metric))
        try:
            race.run(run_round, trials, progress)
            finalists = tuple(dict.fromkeys([race.leader, *_start(base, space)]))
            scored = run("score", plan(Expanded(tuple(space), finalists), final_seeds, scoring))
            return SearchResult(race, scored)
        except KeyboardInterrupt:
            if not race.rounds:
                raise KeyboardInterrupt from None
            raise SearchInterrupted(SearchResult(race)) from None


def _divide_budget(runs: int, splits: int) -> tuple[int, int]:
    """The seeds of the final score, and the trials of the race. A trial has a run on each split."""
    wanted = max(min(runs // splits // 12, 200), runs // splits // 40)
    final_seeds = min(max(wanted, _FEWEST_FINAL_SEEDS), _MOST_FINAL_SEEDS)
    if (trials := runs // splits - 2 * final_seeds) < _FEWEST_TRIALS:
        least = splits * (2 * _FEWEST_FINAL_SEEDS + _FEWEST_TRIALS)
        raise ValueError(
            f"runs={runs:,} is too few to choose a winner and measure it: give at least {least:,}"
        )
    return final_seeds, trials


def _start(base: Any, space: Mapping[str, Any]) -> list[Any]:
    """The user's own setting, unless a knob of it has no value."""
    if isinstance(base, Experiment) and space.keys() - {*base.knobs, *base.defaults, "steps"}:
        return []
    return [base.replace(**{name: base.value_of(name) for name in space})]
