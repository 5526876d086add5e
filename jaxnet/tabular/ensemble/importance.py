"""Permutation importance."""

import numpy as np
from jaxtyping import Float

from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.features.schema import Examples, Schema
from jaxnet.tabular.features.splitting.splits import CrossValidation

# Rows times columns for each member, which bounds the time on long or wide tables.
_BUDGET = 2000
_FEWEST_ROWS, _MOST_ROWS = 8, 256
_VALUES_AT_ONCE = 2_000_000


def permutation_importances(
    members: list[Member], examples: Examples, cv: CrossValidation, schema: Schema, seed: int
) -> Float[np.ndarray, " columns"]:
    """How much the test loss rises when a column's cells are taken from other rows.

    Those are never training rows, whose labels the member may have memorized.
    """
    rng, columns, rises = np.random.default_rng(seed), len(schema.kinds), []
    count = int(np.clip(_BUDGET // columns, _FEWEST_ROWS, _MOST_ROWS))
    for member, split in zip(members, cv.scored_splits, strict=False):
        test = examples.take(np.resize(rng.permutation(split.score), count))
        others = examples.cells.take(rng.choice(np.union1d(split.stop, split.score), count))
        own, given, losses = member.inputs(test.cells), member.inputs(others), list[float]()
        batches = min(columns, 1 + columns * count * member.encoder.width // _VALUES_AT_ONCE)
        for batch in np.array_split(np.arange(columns), batches):
            shuffled = {}
            for plain, x in own.items():
                moves = member.encoder.columns(schema, plain=plain) == batch[:, None, None]
                shuffled[plain] = np.concatenate(np.where(moves, given[plain], x))
            losses += map(test.loss, np.split(member.blend(shuffled), len(batch)))
        rises.append(np.subtract(losses, test.loss(member.blend(own))))
    return np.asarray(np.average(rises, 0, np.bincount(cv.test_folds)))
