import numpy as np
import pytest
from jaxtyping import Float
from shapes import checked

from jaxnet.network.examples import Batch
from jaxnet.network.forward import matmul


def test_the_package_is_checked():
    assert matmul(np.ones((2, 3)), np.ones((3, 4))).shape == (2, 4)
    with pytest.raises(AssertionError, match="matmul: left is not"):
        matmul(np.ones((5, 2, 3)), np.ones((3, 4)))


def test_results_dtypes_and_the_fields_of_records_count():
    @checked
    def head(
        x: Float[np.ndarray, " rows"], batch: Batch | None = None
    ) -> Float[np.ndarray, " rows"]:
        return x[:2]

    assert len(head(np.ones(2))) == 2
    for arguments, culprit in [
        ([np.ones(3)], "return"),
        ([np.ones(2, int)], "x"),
        ([np.ones(2), Batch(np.ones((4, 1)), np.ones((5, 1)), np.ones((4, 1)))], "y"),
    ]:
        with pytest.raises(AssertionError, match=f": {culprit} is not"):
            head(*arguments)
