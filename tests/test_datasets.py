import numpy as np
import pytest

from jaxnet import datasets


@pytest.mark.parametrize(
    ("name", "rule"),
    [("and", np.logical_and), ("or", np.logical_or), ("xor", np.logical_xor)],
)
def test_gates_and_their_opposites(name, rule):
    data = datasets.BUILT_IN[name]()
    opposite = datasets.BUILT_IN["xnor" if name == "xor" else f"n{name}"]()
    assert data.x.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert data.y.tolist() == rule(*data.x.T).tolist() == (1 - opposite.y).tolist()


def test_parity():
    data = datasets.parity(5)
    assert data.y.tolist() == [number.bit_count() % 2 for number in range(32)]
    with pytest.raises(ValueError, match="at most 20"):
        datasets.parity(64)


def test_modular_addition():
    data = datasets.modular_addition(7)
    a, b = data.x[:, :7].argmax(axis=1), data.x[:, 7:].argmax(axis=1)
    assert (data.classes, len(np.unique(data.x, axis=0))) == (7, 49)
    assert data.y.tolist() == ((a + b) % 7).tolist()


def test_the_shapes_are_what_their_names_say():
    spirals, circles = datasets.spirals(), datasets.circles(noise=0)
    np.testing.assert_allclose(spirals.x[spirals.y == 0], -spirals.x[spirals.y == 1], atol=1e-12)
    np.testing.assert_allclose(np.hypot(*circles.x.T), np.where(circles.y, 0.5, 1))
    sine = datasets.sine(2000, noise=0.2)
    assert np.std(sine.y - np.sin(sine.x[:, 0])) == pytest.approx(0.2, rel=0.1)


def test_a_split_shares_out_all_rows_and_keeps_the_classes():
    train, test = datasets.modular_addition(5).split(0.08)
    assert (len(train), len(test), test.classes) == (23, 2, 5)
    assert len(np.unique(np.vstack([train.x, test.x]), axis=0)) == 25
