"""Which new rows an ensemble answers for."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxnet.tabular.features.schema import Cells, Schema


@dataclass(frozen=True, eq=False)
class Later:
    """Rows from the last training time on. `number` is the time's place in `Cells.numbers`."""

    number: int
    end: float

    def holds(self, cells: Cells, schema: Schema) -> Bool[np.ndarray, " rows"]:
        """An unknown time is no later one, as the imputer draws it from those of training."""
        return np.asarray(cells.numbers[:, self.number] >= self.end)


@dataclass(frozen=True, eq=False)
class Unseen:
    """Rows of new subjects. The `known` ones are kept as digests of their `key` columns."""

    key: list[str]
    known: Int[np.ndarray, " subjects"]

    @classmethod
    def among(cls, cells: Cells, schema: Schema, key: list[str]) -> "Unseen":
        """A subject with one row is not known, as no member learns a name from that."""
        digests, counts = np.unique_counts(_digests(cells, schema, key))
        return cls(key, digests[(counts > 1) & (digests != 0)])

    def holds(self, cells: Cells, schema: Schema) -> Bool[np.ndarray, " rows"]:
        return ~np.isin(_digests(cells, schema, self.key), self.known)


def _digests(cells: Cells, schema: Schema, key: list[str]) -> Int[np.ndarray, " rows"]:
    """0 where the whole key is empty."""
    values: pd.DataFrame = schema.columns(cells)[key]
    texts = ("\0".join(map(str, row)).encode() for row in values.to_numpy(object).tolist())
    digests = np.array([int.from_bytes(hashlib.sha256(text).digest()[:7]) for text in texts], int)
    return np.where(values.isna().all(axis=1), 0, digests)
