"""Telling whether two sweeps are the same, for checkpoints and between hosts."""

import json

import jax

from jaxnet.population.codec import encode_plan
from jaxnet.population.jobs import Job
from jaxnet.population.plan import Plan
from jaxnet.population.programs import RANDOM_SETTINGS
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
    digests["JAX's random settings"] = digest(
        str([jax.config.values[n] for n in RANDOM_SETTINGS]), {}
    )
    if behaviour := "".join(job.kernel.behaviour for job in jobs):
        digests["the code or variables of your own functions"] = digest(behaviour, {})
    return digests
