import numpy as np

from jaxnet.tabular.ensemble.embedding import Bins, Embedding


def test_an_embedding_joins_its_values_at_the_edges_by_straight_lines():
    x = np.column_stack([np.resize([0.0, 1], 9), np.resize([0.0, 1, 5], 9)])
    bins = Bins.fit(x, x, count=4)
    assert bins.inputs.tolist() == [1]
    embedding = Embedding(bins, np.array([2.0, 8, 99, 99]).reshape(1, 4, 1))
    new = np.column_stack([np.zeros(6), [-9, 0, 0.5, 1, 3, 9]])
    np.testing.assert_allclose(embedding(new)[:, 0], [-5, -5, -4, -3, 1, 5])


def test_a_threshold_gets_a_narrow_bin_of_its_own():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(1000, 2))
    bins = Bins.fit(x, (x[:, :1] > 0.337) + rng.normal(0, 0.1, (1000, 1)), count=16)
    steepest = bins.slopes[0].argmax()
    assert abs(bins.centers[0, steepest] - 0.337) < 0.003
    assert bins.slopes[0, steepest] > 200 > 5 * bins.slopes[1].max()


def test_of_many_numbers_those_that_tell_most_are_binned():
    x = np.random.default_rng(0).normal(size=(300, 60))
    bins = Bins.fit(x, x[:, [41]] ** 2 + (x[:, [57]] > 0), count=8)
    assert {*bins.inputs[:2]} == {41, 57}
    assert len(bins.inputs) < 60
