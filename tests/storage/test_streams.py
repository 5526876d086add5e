import os
import socket
from pathlib import Path

import pytest
from helpers import KEY

import jaxnet as jn
from jaxnet.storage.atomic import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="POSIX pipes and terminals")


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    pipe, net = tmp_path / "pipe", jn.init(KEY, (2, 1))
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        jn.save(pipe, net)
        (tmp_path / "copy").write_bytes(reader.read())
    assert pipe.is_fifo()
    assert jn.load(tmp_path / "copy").sizes == net.sizes


def test_a_device_is_written_to_but_never_handed_to_the_writer():
    reader, terminal = os.openpty()
    with replacing(os.ttyname(terminal)) as scratch:
        assert not scratch.is_char_device()
        scratch.write_text("runs")
    assert os.read(reader, 4) == b"runs"
    os.close(reader), os.close(terminal)


def test_a_socket_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        with pytest.raises(OSError, match="not a file or a pipe"):
            jn.save("socket", jn.init(KEY, (2, 1)))
    assert Path("socket").is_socket()
