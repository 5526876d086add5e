import errno
import os
import stat

import pytest

from jaxnet.storage.atomic import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only POSIX syncs folders")


def test_the_file_is_synced_before_the_rename_and_its_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "file", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_a_file_system_that_cannot_sync_folders_is_still_written_to(tmp_path, monkeypatch):
    def sync_files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", sync_files_only)
    with replacing(tmp_path / "file") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "file").read_text("utf-8") == "new"
