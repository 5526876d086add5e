"""From the arguments of an experiment's sweep to its plan."""

from typing import Any

from jaxtyping import PyTree

from jaxnet.experiment.knobs import check_read
from jaxnet.experiment.skeleton import named_leaves
from jaxnet.sweeps.experiments.inputs import split_data
from jaxnet.sweeps.experiments.plan import ExperimentPlan


def plan_experiment(common: dict[str, Any], data: PyTree, start: PyTree) -> ExperimentPlan:
    """Check what needs no trace, and make the plan. `common` has the fields of every plan."""
    first, (skeleton, arrays) = common["settings"][0], split_data(data)
    plan = ExperimentPlan(
        **common,
        data=skeleton,
        arrays=arrays,
        start=None if start is None else named_leaves(start),
        defaults=dict(first.defaults),
    )
    given = {"start": start, "until": plan.until, "record_at": plan.record_at}
    for name, value in (given | {"keep_best": plan.keep_best or None}).items():
        if plan.is_bare and value is not None:
            raise ValueError(
                f"{name} needs a loop that is given in parts, and {first.name!r} is one function: "
                "write it as a jaxnet.Experiment(init, step, measure)"
            )
    read = {each.name for each in first.parameters}
    check_read(first.knobs.keys() - read, filter(None, [plan.until]))
    if data is not None and "data" not in read:
        raise ValueError(
            f"nothing in {first.name!r} reads data, the sweep's second argument: name it as a "
            "parameter, as in def f(..., *, data). For a count of seeds, write seeds=..."
        )
    if plan.keep_best and not plan.directions:
        raise ValueError("keep_best needs a metric to go by: give minimize or maximize")
    plan.check_records()
    return plan
