import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxnet.training.data.randomness import shuffled

SALTS = np.random.default_rng(0).integers(0, 2**32, (2, 30_000, 1), np.uint32)
shuffle = jax.jit(shuffled)


def orders(rows, over, positions=None):
    """30,000 orders: of as many runs in one epoch, or of one run in as many epochs."""
    salts, epochs = (SALTS, [[7]]) if over == "runs" else (SALTS[:, :1], np.arange(30_000)[:, None])
    positions = np.arange(rows) if positions is None else np.array(positions)
    return np.asarray(shuffle(positions[None], rows, salts, np.array(epochs)))


@settings(max_examples=50)
@given(rows=st.integers(1, 3000), epoch=st.integers(0, 2**31 - 1))
def test_every_row_comes_once(rows, epoch):
    positions = np.minimum(np.arange(3000), rows - 1)
    order = np.asarray(shuffle(positions, rows, SALTS[:, rows, 0], epoch))
    assert sorted(order[:rows]) == list(range(rows))


@pytest.mark.parametrize("over", ["runs", "epochs"])
@pytest.mark.parametrize("rows", [2, 4, 5])
def test_all_orders_are_equally_likely(rows, over):
    _, counts = np.unique(orders(rows, over), axis=0, return_counts=True)
    assert len(counts) == math.factorial(rows)
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("over", ["runs", "epochs"])
def test_neighbours_are_scattered(over):
    first, second = orders(928, over, positions=[0, 1]).T
    assert stats.chisquare(np.bincount(first, minlength=928)).pvalue > 1e-3
    assert stats.chisquare(np.bincount((first - second) % 928)[1:]).pvalue > 1e-3
