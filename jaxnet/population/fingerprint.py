"""Telling whether two sweeps are the same, for checkpoints and between hosts."""

import json

import jax
import numpy as np

from jaxnet.population.codec import encode_plan
from jaxnet.population.groups import Runs
from jaxnet.population.jobs import Job
from jaxnet.population.kernel import Shared
from jaxnet.population.layouts import UnitsLast
from jaxnet.population.plan import Plan
from jaxnet.population.tiling import Tiling
from jaxnet.storage.archive import digest

_PARTS = {
    "settings": "its recipe or grid",
    "data": "its data, test rows or folds",
    "seeds": "its seeds",
    "start": "its starting network",
    "options": "what it records or keeps",
}


def fingerprint(plan: Plan, jobs: list[Job]) -> dict[str, str]:
    """A digest for each part of a sweep, under the words that a message would use for it."""
    digests = {
        _PARTS[part]: digest(json.dumps(metadata), arrays)
        for part, (metadata, arrays) in encode_plan(plan).items()
    }
    has_code = plan.function_names or plan.record
    behaviour = "".join(_behaviour(job) for job in jobs) if has_code else ""
    return digests | {"what your own functions compute": digest(behaviour, {})}


def _behaviour(job: Job) -> str:
    """One run as JAX's compiler sees it, since a function can be edited and keep its name."""
    kernel = job.kernel._replace(tiling=Tiling(UnitsLast(), size=1, chunk=1))

    def run(shared: Shared, runs: Runs, legs: jax.Array) -> object:
        return kernel.advance(shared, runs, kernel.begin(shared, runs), legs)

    arguments = (job.shared, job.group.runs(np.zeros(1, int)), np.zeros((1, 2), np.int32))
    shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments)
    with jax.numpy_rank_promotion("allow"):
        return str(jax.jit(run).trace(*shapes).lower(lowering_platforms=("cpu",)).as_text())
