import re

from helpers import ROOT, run_python

import jaxnet as jn
from jaxnet.cli.main import main

QUIET_IMPORT = """
import os, sys, jax
before = dict(os.environ), dict(jax.config.values)
import jaxnet as jn
jn.Recipe(), jn.train, jn.backprop, jn.datasets.xor()
assert before == (dict(os.environ), dict(jax.config.values))
assert not jax._src.xla_bridge.backends_are_initialized()
print(sorted({"pandas", "matplotlib", "sklearn"} & set(sys.modules)))
"""


def test_importing_starts_nothing_and_changes_nothing():
    assert run_python("-c", QUIET_IMPORT) == "[]\n"


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in jn.__all__ if not getattr(jn, name).__doc__] == []
    assert set(jn.__all__) - set(re.findall(r"`(\w+)[`(]", reference)) == set()


def test_the_version_is_one_everywhere(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"jaxnet {jn.__version__}\n"
    assert jn.__version__ in (ROOT / "docs" / "changelog.md").read_text("utf-8")
