import errno
import fcntl
import os
import random
import resource

import pytest

from beam_pipeline import storage, uncached
from beam_pipeline.uncached import BLOCK_BYTES, UncachedFile
from tpuprep.errors import TpuprepError

DIRECT = getattr(os, "O_DIRECT", 0)


def write(path, *sizes):
    pieces = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    with storage.creating(str(path), UncachedFile) as file:
        for piece in pieces:
            file.write(piece)
    return b"".join(pieces)


@pytest.mark.parametrize(
    "sizes", [[], [0, 5], [BLOCK_BYTES], [BLOCK_BYTES - 1, 2], [7, 6 * BLOCK_BYTES, 0, 3 * BLOCK_BYTES // 2]]
)
def test_the_file_holds_what_was_written(tmp_path, sizes):
    assert write(tmp_path / "file", *sizes) == (tmp_path / "file").read_bytes()


def test_whole_blocks_go_past_the_cache(tmp_path, monkeypatch):
    with open(tmp_path / "probe", "wb") as probe:
        try:
            fcntl.fcntl(probe, fcntl.F_SETFL, DIRECT)
        except OSError:
            pytest.skip("this file system has no O_DIRECT")
    real, flags = os.write, []

    def watched(descriptor, content):
        count = real(descriptor, content)
        flags.append(fcntl.fcntl(descriptor, fcntl.F_GETFL) & DIRECT)
        return count

    monkeypatch.setattr(os, "write", watched)
    write(tmp_path / "file", 7 * BLOCK_BYTES + 1)
    assert flags[:3] == [DIRECT] * 3 and flags[-1] == 0


@pytest.mark.parametrize("refused", ["the flag", "the alignment", "whole writes"])
def test_a_file_system_with_other_rules_gets_the_same_bytes(tmp_path, monkeypatch, refused):
    set_flags, real_write = fcntl.fcntl, os.write

    def without_direct(file, command, flags):
        if flags:
            raise OSError(errno.EINVAL, "Invalid argument")
        return set_flags(file, command, flags)

    if refused == "the flag":
        monkeypatch.setattr(fcntl, "fcntl", without_direct)
    elif refused == "the alignment":
        monkeypatch.setattr(uncached, "BLOCK_BYTES", 1_000_001)
    else:
        monkeypatch.setattr(os, "write", lambda descriptor, content: real_write(descriptor, content[: 1 << 20]))
    assert write(tmp_path / "file", 6 * BLOCK_BYTES + 9) == (tmp_path / "file").read_bytes()


@pytest.mark.parametrize("failing", [0, 5, 6])
def test_one_failed_block_fails_the_file_though_the_others_are_written(tmp_path, monkeypatch, failing):
    real, calls = os.write, iter(range(99))

    def once_full(descriptor, content):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, content)

    monkeypatch.setattr(os, "write", once_full)
    with pytest.raises(TpuprepError, match="No space left on device"):
        write(tmp_path / "file", 6 * BLOCK_BYTES + 9)
    assert not list(tmp_path.iterdir())


def test_a_limit_in_the_middle_of_a_block_is_named_as_such(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (BLOCK_BYTES + 1001, limits[1]))
    try:
        with pytest.raises(TpuprepError, match="File too large"):
            write(tmp_path / "file", 8 * BLOCK_BYTES)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
