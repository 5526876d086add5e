import numpy as np
import pytest

from jaxnet.tabular.ensemble.learning.linear import fit_linear_models

X = np.random.default_rng(0).normal(size=(600, 200))


@pytest.fixture
def answers(fold_of):
    """Of each linear model of the first 100 rows, for the others."""

    def answer(x, y):
        fold = fold_of(x, y, 100)
        new = fold.encoder(fold.examples.cells.take(np.s_[100:]), plain=True)
        return [line(new) for line in fit_linear_models(fold).values()]

    return answer


@pytest.mark.parametrize("link", [np.positive, np.exp])
def test_an_exact_relation_is_matched(answers, link):
    y = link(X[:, :3] @ [1, -0.5, 0.2])
    assert min(abs(each[:, 0] / y[100:] - 1).max() for each in answers(X[:, :3], y)) < 1e-4


def test_the_sparse_classifier_finds_two_columns_among_many(answers):
    y = X[:, 7] > X[:, 90]
    *dense, sparse = (np.mean(each.argmax(axis=1) == y[100:]) for each in answers(X, y))
    assert sparse > 0.88 > max(dense)


def test_a_class_that_training_lacks_gets_no_probability(answers):
    y = np.where(np.arange(600) == 599, 1, 2 * (X[:, 0] > 0))
    for each in answers(X[:, :2], y):
        assert each[:, 1].max() < 1e-6
        np.testing.assert_allclose(each.sum(axis=1), 1)
