import sys

import pytest

from jaxnet.system.threads import quick_thread_switches


def test_the_switch_interval_is_put_back_by_blocks_that_overlap():
    usual, first, second = sys.getswitchinterval(), quick_thread_switches(), quick_thread_switches()
    first.__enter__()
    second.__enter__()
    assert sys.getswitchinterval() < usual / 10
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert sys.getswitchinterval() == pytest.approx(usual, rel=0.01)
