"""Telling whether two sweeps are the same, for checkpoints and between hosts."""

import json

import jax

from jaxnet.compiler.program import RANDOM_SETTINGS
from jaxnet.engine.groups import Group
from jaxnet.storage.archive import digest
from jaxnet.sweeps.codec import encode_plan
from jaxnet.sweeps.plan import Plan

_PARTS = {
    "settings": "its recipe or grid",
    "data": "its data, test rows or folds",
    "seeds": "its seeds",
    "start": "its starting network",
    "options": "what it records or keeps",
}


def fingerprint(plan: Plan, groups: list[Group]) -> dict[str, str]:
    """A digest for each part of a sweep, under the words that a message would use for it."""
    digests = {
        _PARTS[part]: digest(json.dumps(metadata), arrays)
        for part, (metadata, arrays) in encode_plan(plan).items()
    }
    digests["JAX's random settings"] = digest(
        str([jax.config.values[n] for n in RANDOM_SETTINGS]), {}
    )
    if behaviour := "".join(group.stages.behaviour for group in groups):
        digests["the code or variables of your own functions"] = digest(behaviour, {})
    return digests
