import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.features.encoding import Encoder, check_size
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.training_range import TrainingRange


def cells_of(**columns):
    frame = pd.DataFrame(columns)
    return Schema.of(frame).cells(frame)


def encoded(**columns):
    cells = cells_of(**columns)
    return Encoder.fit(cells)(cells)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-12), (0, 1e60)])
def test_the_offset_and_scale_of_a_column_make_no_difference(offset, scale):
    x = np.arange(100.0) ** 3
    np.testing.assert_allclose(encoded(x=offset + scale * x), encoded(x=x), atol=1e-9)


def test_constant_empty_and_never_repeating_columns_give_no_input():
    rounding = np.resize([0.3, 0.1 + 0.2], 20)
    ids = [f"n{i}" for i in range(20)]
    assert encoded(a=5.0, b=np.nan, c=rounding, d="same", e=ids).shape == (20, 0)


@pytest.mark.parametrize("usual", [np.arange(100.0), np.repeat([0.0, 1.0], [90, 10])])
def test_one_wild_value_neither_flattens_a_column_nor_swamps_the_network(usual):
    x = encoded(x=[*usual, 1e9])[:, 0]
    assert np.ptp(x[:-1]) > 0.9
    assert x[-1] < 100


def test_a_gap_becomes_the_median_and_a_mark():
    assert encoded(x=[1, 2, 3, np.nan])[[1, 3]].tolist() == [[0, 0], [0, 1]]


def test_each_input_is_traced_to_its_column():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "word": rng.choice(["a", "b", "c"], 60),
            "skewed": np.where(rng.random(60) < 0.2, np.nan, rng.lognormal(0, 2, 60)),
            "day": pd.date_range("2024-01-01", periods=60),
        }
    )
    schema = Schema.of(frame)
    encoder = Encoder.fit(schema.cells(frame))
    assert list(np.bincount(encoder.columns(schema))) == [3, 4, 5]
    assert encoder.width == 12
    for index, name in enumerate(frame):
        moved = frame.assign(**{name: np.roll(frame[name], 1)})
        changed = (encoder(schema.cells(moved)) != encoder(schema.cells(frame))).any(axis=0)
        assert (changed == (encoder.columns(schema) == index)).all()


def test_surprises_are_far_values_new_gaps_and_new_categories():
    known = pd.DataFrame({"x": [0.0, 10, 5], "c": ["a", "a", "b"], "id": ["p", "q", "r"]})
    new = pd.DataFrame({"x": [12, 16, np.nan, -6], "c": ["A ", "z", "b", None], "id": "s"})
    schema = Schema.of(known)
    found = TrainingRange.of(schema.cells(known), schema).warnings(schema.cells(new), schema, new)
    assert [(s.kind, s.column, list(s.rows)) for s in found] == [
        ("far", "x", [1, 3]),
        ("gap", "x", [2]),
        ("unseen", "c", [1]),
        ("gap", "c", [3]),
    ]


def test_a_table_beyond_the_limit_is_refused():
    with pytest.raises(ValueError, match="limit of 20,000,000"):
        check_size(50_000, 401)
