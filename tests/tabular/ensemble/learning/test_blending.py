import numpy as np

from jaxnet.tabular.ensemble.learning.blending import choose_shares
from jaxnet.tabular.ensemble.learning.lesson import Lesson
from jaxnet.tabular.features.splitting.splits import Split

RNG = np.random.default_rng(0)
Y, FIRST, SECOND = RNG.normal(size=(3, 400))


def shares_of(posed, *answers):
    rows = np.arange(len(Y))
    lesson = Lesson.of(posed(Y, Y)[0], Split(rows, rows, rows[:0]), [0])
    return choose_shares(np.array(answers)[..., None], lesson)


def test_an_exact_answer_takes_all(posed):
    assert shares_of(posed, Y + FIRST / 100, Y, Y + SECOND).tolist() == [0, 1, 0]


def test_independent_errors_are_averaged_and_a_biased_answer_is_left_out(posed):
    shares = shares_of(posed, Y + FIRST, Y + SECOND, Y + 5)
    np.testing.assert_allclose(shares, [0.5, 0.5, 0], atol=0.07)
