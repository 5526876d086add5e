import numpy as np
import pytest

from jaxnet.tabular.ensemble.learning.blending import blend_weights

Y, FIRST, SECOND = np.random.default_rng(0).normal(size=(3, 400))


@pytest.fixture
def shares_of(fold_of):
    """Of a constant 0 and then the answers, whose first rows are the validation set."""

    def shares(*answers, rows=400):
        y = np.concatenate([Y, Y[:rows]])
        outputs = np.array([0 * Y, *answers])[:, :rows, None]
        return blend_weights(outputs, fold_of(y, y, 400), linear=1)

    return shares


def test_an_exact_answer_takes_all(shares_of):
    assert shares_of(Y + FIRST / 100, Y, Y + SECOND).tolist() == [0, 0, 1, 0]


def test_independent_errors_are_averaged_and_a_biased_answer_is_left_out(shares_of):
    shares = shares_of(Y + FIRST / 4, Y + SECOND / 4, Y + 5)
    np.testing.assert_allclose(shares, [0, 0.5, 0.5, 0], atol=0.07)


def test_a_small_lead_over_guessing_is_believed_only_on_many_rows(shares_of):
    weak = (Y + 3 * FIRST) / 10
    assert shares_of(weak, rows=6)[0] > 0.7
    assert shares_of(weak)[0] < 0.3


def test_a_few_right_answers_do_not_buy_certainty(fold_of):
    y = np.resize([0, 1], 110)
    answers = np.stack([np.full((10, 2), 0.5), np.eye(2)[y[100:]]])
    assert 0.004 < blend_weights(answers, fold_of(y, y, 100), linear=1)[0] < 0.2


@pytest.mark.parametrize(("rows", "least", "most"), [(10, 0.2, 0.4), (2000, 0, 0.05)])
def test_few_rows_do_not_favour_the_most_confident_network(fold_of, rows, least, most):
    y = np.resize([0, 1], 100 + rows)
    sureness = (0, 0.5, 0.9, 0.99, 0.9)
    answers = np.array([0.5 + (np.eye(2)[y[100:]] - 0.5) * sure for sure in sureness])
    _, timid_line, line, _, network = blend_weights(answers, fold_of(y, y, 100), linear=3)
    assert timid_line == 0
    assert least <= min(line, network) <= max(line, network) < most
