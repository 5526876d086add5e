import shlex

import pytest

from jaxnet.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives a command's status, output and errors."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())
