"""Which columns the members rely on."""

import numpy as np
from jaxtyping import Float

from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Schema

# Rows times columns for each member, which bounds the time on long or wide tables.
_BUDGET = 2000
_FEWEST_ROWS, _MOST_ROWS = 8, 256
_VALUES_AT_ONCE = 2_000_000


def shuffling_costs(
    member: Member, scored: Examples, donors: Examples, schema: Schema, rng: np.random.Generator
) -> Float[np.ndarray, " columns"]:
    """How much the loss on `scored` rises when a column's cells come from random `donors`."""
    count = int(np.clip(_BUDGET // len(schema.kinds), _FEWEST_ROWS, _MOST_ROWS))
    scored = scored.take(np.resize(rng.permutation(scored.cells.rows), count))
    others = donors.cells.take(rng.choice(donors.cells.rows, count))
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
