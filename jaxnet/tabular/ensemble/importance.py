"""Which columns the members rely on."""

import numpy as np
from jaxtyping import Float

from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.features.examples import Examples
from jaxnet.tabular.features.schema import Schema

# Rows times columns for each member, which bounds the time on long or wide tables.
_BUDGET = 4000
_FEWEST_ROWS, _MOST_ROWS = 16, 256


def shuffling_costs(
    member: Member, scored: Examples, donors: Examples, schema: Schema, rng: np.random.Generator
) -> Float[np.ndarray, " columns"]:
    """How much the loss on `scored` rises when a column's cells come from random `donors`."""
    count = int(np.clip(_BUDGET // len(schema.kinds), _FEWEST_ROWS, _MOST_ROWS))
    scored = scored.take(np.resize(rng.permutation(scored.cells.rows), count))
    x = member.encoder(scored.cells)
    changes = member.encoder(donors.cells.take(rng.choice(donors.cells.rows, count))) - x
    firsts, columns = member.begin(x), member.encoder.columns(schema)
    usual = scored.loss(member.finish(firsts))
    costs = np.zeros(len(schema.kinds))
    for column in np.unique(columns):
        inputs = np.flatnonzero(columns == column)
        shuffled = firsts + member.begin(changes[:, inputs], inputs)
        costs[column] = scored.loss(member.finish(shuffled)) - usual
    return costs
