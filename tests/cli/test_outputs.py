import os
import stat
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from jaxnet.cli.outputs import claim_outputs
from jaxnet.storage.atomic import replacing

NULL_DEVICES = ["nul", "NUL", "NUL:"] if os.name == "nt" else [os.devnull]


@pytest.mark.parametrize("device", NULL_DEVICES)
def test_the_null_device_takes_an_output(run, tmp_path, device):
    status, _, errors = run(f"sweep xor --seeds 2 --epochs 2 --csv {device}")
    assert (status, list(tmp_path.iterdir())) == (0, []), errors
    assert Path(device).is_char_device()


@pytest.mark.parametrize("standard_output", [stat.S_IFCHR, stat.S_IFIFO])
def test_a_windows_device_is_written_to_and_not_taken_for_standard_output(
    tmp_path, monkeypatch, standard_output
):
    """On Windows, the status of a device or a pipe is all zeros but for its type."""
    device, context = tmp_path / "device", Mock()
    device.touch()
    inode = device.stat().st_ino

    def fake(name, target, mode):
        real, status = getattr(os, name), os.stat_result((mode, *[0] * 9))
        patch.setattr(os, name, lambda it, **kw: status if it == target else real(it, **kw))

    with monkeypatch.context() as patch:
        fake("stat", device, stat.S_IFCHR)
        fake("fstat", 1, standard_output)
        patch.setattr(os, "access", lambda path, mode: path != device)
        patch.setattr(sys, "platform", "win32")
        claim_outputs(context, {"--csv": device})
        with replacing(device) as scratch:
            scratch.write_text("runs")
    assert (device.read_text("utf-8"), device.stat().st_ino) == ("runs", inode)
    context.with_resource.assert_not_called()


def test_the_null_device_takes_several_outputs(run):
    status, _, errors = run(f"sweep xor --seeds 2 --epochs 2 --csv {os.devnull} --out {os.devnull}")
    assert status == 0, errors
