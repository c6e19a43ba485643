"""A corpus in the archive that it ships in. Members are copied out one by one, and only ordinary files."""

import hashlib
import io
import lzma
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from beam_pipeline.files import listing, storage
from beam_pipeline.files.ahead import batched
from tpuprep.errors import TpuprepError, size_text

# An archive may unpack to 1 GB, or to this many times its own size if that is more.
LEAST_LIMIT = 1_000_000_000
MOST_RATIO = 100
MOST_MEMBERS = 20_000_000
_SMALL = 1 << 20
_ARCHIVE = re.compile(r"\.(tar\.gz|tgz|tar\.bz2|tar\.xz|tar|zip)(?=/|$)", re.I)

Member = tuple[str, int, IO[bytes]]


def archive_in(path: str) -> storage.Entry | None:
    """The archive that a path is, or leads into as in corpus.tgz/train.en."""
    return next((entry for match in _ARCHIVE.finditer(path) if (entry := storage.stat(path[: match.end()]))), None)


def folder_name(archive: storage.Entry) -> str:
    """Named by the archive's version, so that a resumed run finds it and a changed archive does not."""
    return hashlib.sha256(repr(tuple(archive)).encode()).hexdigest()[:16]


def is_unpacked(folder: str) -> bool:
    return storage.stat(f"{folder}.done") is not None


def unpacked_path(path: str, archive: storage.Entry, folder: str, has_meaning: Callable[[str], object]) -> str:
    """What stands for `path` once it is unpacked.

    A single folder that wraps everything is stepped into, unless its name `has_meaning`.
    """
    folders, files = listing.visible(folder)
    wrapper = f"{folder}/{folders[0]}" if len(folders) == 1 and not files else folder
    if not (inner := path.removeprefix(archive.path)):
        return folder if len(folders) == 1 and has_meaning(folders[0]) else wrapper
    for candidate in (folder + inner, wrapper + inner):
        if storage.stat(candidate) or storage.is_folder(candidate):
            return candidate
    raise TpuprepError(f"{archive.path} holds no {inner[1:]}. It starts with: {', '.join((folders + files)[:8])}.")


def unpack(archive: storage.Entry, folder: str, report: Callable[[int], None]) -> None:
    def small_files() -> Iterator[tuple[str, bytes]]:
        for name, size, content in _checked(archive):
            if size <= _SMALL:
                yield name, content.read()
            else:
                with storage.creating(f"{folder}/{name}") as file:
                    shutil.copyfileobj(content, file, _SMALL)
                report(1)

    try:
        for batch in batched(small_files(), 64):
            files = {f"{folder}/{name}": content for name, content in batch}
            storage.each(lambda item: storage.write(*item), files.items(), storage.is_remote(folder))
            report(len(batch))
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError, RuntimeError) as error:
        if isinstance(error, InterruptedError):
            raise
        raise TpuprepError(
            f"{archive.path} cannot be unpacked ({error}). Download it again, or unpack it yourself."
        ) from None
    storage.write(f"{folder}.done", b"")


def _checked(archive: storage.Entry) -> Iterator[Member]:
    limit, total = max(LEAST_LIMIT, MOST_RATIO * archive.size), 0
    for count, (written, size, content) in enumerate(_members(archive), 1):
        name = posixpath.normpath(written.replace("\\", "/"))
        if name.startswith("/") or ".." in name.split("/") or "\0" in name:
            raise TpuprepError(f"{archive.path} has the member {written!r}, which leads out of it. Unpack it yourself.")
        total += size
        if total > limit or count > MOST_MEMBERS:
            raise TpuprepError(
                f"{archive.path} unpacks past its limit of {size_text(limit)} and {MOST_MEMBERS:,} files. "
                "If you trust it, unpack it yourself and give the folder."
            )
        if not listing.is_litter(name):
            yield name, size, content


def _members(archive: storage.Entry) -> Iterator[Member]:
    with storage.reading(archive.path, archive.size) as raw:
        zipped = raw.read(2) == b"PK"
        raw.seek(0)
        if zipped:
            with zipfile.ZipFile(raw) as files:
                for info in files.infolist():
                    if (info.external_attr >> 28) == 0o12:
                        raise _link(archive, info.filename)
                    if not info.filename.endswith(("/", "\\")):
                        with files.open(info) as content:
                            yield info.filename, info.file_size, content
            return
        with tarfile.open(fileobj=raw, mode="r:*") as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                if member.isfile():
                    yield member.name, member.size, tar.extractfile(member) or io.BytesIO()
                elif not member.isdir():
                    raise _link(archive, member.name)
            while tar.fileobj and tar.fileobj.read(_SMALL):  # gzip checks its CRC only at the very end.
                pass


def _link(archive: storage.Entry, name: str) -> TpuprepError:
    return TpuprepError(
        f"{archive.path} holds {name!r}, a link or device, which is never unpacked. Unpack it yourself."
    )
