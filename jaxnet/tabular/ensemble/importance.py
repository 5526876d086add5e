"""Which columns the members rely on."""

import numpy as np
from jaxtyping import Float

from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.splits import Split

# Rows times columns for each member, which bounds the time on long or wide tables.
_BUDGET = 2000
_FEWEST_ROWS, _MOST_ROWS = 8, 256
_VALUES_AT_ONCE = 2_000_000


def shuffling_costs(
    member: Member, examples: Examples, split: Split, schema: Schema, rng: np.random.Generator
) -> Float[np.ndarray, " columns"]:
    """How much the loss on the scored rows rises when a column's cells come from other rows.

    Those are never training rows, whose labels the member may have learnt by heart.
    """
    count = int(np.clip(_BUDGET // len(schema.kinds), _FEWEST_ROWS, _MOST_ROWS))
    scored = examples.take(np.resize(rng.permutation(split.score), count))
    others = examples.cells.take(rng.choice(np.union1d(split.stop, split.score), count))
    own, given, encoder = member.inputs(scored.cells), member.inputs(others), member.encoder
    costs: list[float] = []
    groups = 1 + len(schema.kinds) * count * encoder.width // _VALUES_AT_ONCE
    for columns in np.array_split(np.arange(len(schema.kinds)), min(groups, len(schema.kinds))):
        shuffled = {}
        for plain, x in own.items():
            moves = encoder.columns(schema, plain=plain) == columns[:, None, None]
            shuffled[plain] = np.concatenate(np.where(moves, given[plain], x))
        costs += map(scored.loss, np.split(member.answer(shuffled), len(columns)))
    return np.asarray(np.subtract(costs, scored.loss(member.answer(own))))
