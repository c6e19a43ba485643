"""A corpus in the archive that it ships in. Members are copied out one by one, and nothing leads out of it."""

import hashlib
import os
import posixpath
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from typing import IO

from beam_pipeline.files import listing, storage, tars
from beam_pipeline.files.ahead import batched
from tpuprep.errors import TpuprepError, size_text

# An archive may unpack to 1 GB, or to this many times its own size if that is more.
LEAST_LIMIT = 1_000_000_000
MOST_RATIO = 100
MOST_MEMBERS = 20_000_000
_SMALL = 1 << 20
_ARCHIVE = re.compile(r"\.(tar\.gz|tgz|tar\.bz2|tar\.xz|tar|zip)(?=/|$)", re.I)

_MOST_LINKS_IN_A_ROW = 40

Member = tuple[str, int, IO[bytes]]
# The name that each link leads to, from the top of the archive.
Links = dict[str, str]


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
    links: Links = {}

    def small_files() -> Iterator[tuple[str, bytes]]:
        for name, size, content in _checked(archive, links):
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
        _follow(links, archive, folder)
    except (*tars.DAMAGE, zipfile.BadZipFile, RuntimeError) as error:
        if isinstance(error, InterruptedError):
            raise
        raise TpuprepError(
            f"{archive.path} cannot be unpacked ({error}). Download it again, or unpack it yourself."
        ) from None
    storage.write(f"{folder}.done", b"")


def _checked(archive: storage.Entry, links: Links) -> Iterator[Member]:
    limit, total = max(LEAST_LIMIT, MOST_RATIO * archive.size), 0
    for count, (written, size, content) in enumerate(_members(archive, links), 1):
        name, total = _inside(archive, written), total + size
        if total > limit or count > MOST_MEMBERS:
            raise TpuprepError(
                f"{archive.path} unpacks past its limit of {size_text(limit)} and {MOST_MEMBERS:,} files. "
                "If you trust it, unpack it yourself and give the folder."
            )
        if not listing.is_litter(name):
            yield name, size, content


def _inside(archive: storage.Entry, written: str, link: str | None = None) -> str:
    name = posixpath.normpath(written.replace("\\", "/"))
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        kind = "member" if link is None else "link"
        raise TpuprepError(
            f"{archive.path} has the {kind} {link or written!r}, which leads out of it. Unpack it yourself."
        )
    return name


def _members(archive: storage.Entry, links: Links) -> Iterator[Member]:
    """The ordinary files. Links are only noted, so that nothing is ever written through one."""

    def note(name: str, target: str) -> None:
        links[_inside(archive, name)] = _inside(archive, target, name)
        if len(links) > MOST_MEMBERS:
            raise TpuprepError(f"{archive.path} has more than {MOST_MEMBERS:,} links. Unpack it yourself.")

    with storage.reading(archive.path, archive.size) as raw:
        zipped = raw.read(2) == b"PK"
        raw.seek(0)
        if zipped:
            with zipfile.ZipFile(raw) as files:
                for info in (info for info in files.infolist() if not info.filename.endswith(("/", "\\"))):
                    with files.open(info) as content:
                        if (info.external_attr >> 28) == 0o12:
                            target = os.fsdecode(content.read(4096))
                            note(info.filename, posixpath.join(posixpath.dirname(info.filename), target))
                        else:
                            yield info.filename, info.file_size, content
            return
        for tar, member in tars.headers(raw):
            if member.isfile():
                yield member.name, member.size, tars.content_of(tar, member)
            elif member.issym() or member.islnk():
                note(member.name, posixpath.join(posixpath.dirname(member.name) * member.issym(), member.linkname))
            elif not member.isdir():
                raise TpuprepError(
                    f"{archive.path} holds {member.name!r}, a device, which is never unpacked. Remove it."
                )


def _follow(links: Links, archive: storage.Entry, folder: str) -> None:
    """Each link becomes one to the file or folder that it ends at. A bucket has no links, and gets copies."""
    for name in (name for name in links if not listing.is_litter(name)):
        end = _end_of(links[name], links)
        if end is None or _end_of(posixpath.dirname(name), links) != posixpath.dirname(name):
            raise TpuprepError(
                f"{archive.path} has the link {name!r}, which is in a loop or in a link. Unpack it yourself."
            )
        path, target = f"{folder}/{name}", f"{folder}/{end}"
        if not storage.is_remote(folder):
            os.makedirs(storage.parent_of(path), exist_ok=True)
            storage.remove(path)
            os.symlink(os.path.relpath(target, storage.parent_of(path)), path)
        elif not f"{name}/".startswith(f"{end}/") and end != ".":
            sources = [target] if storage.stat(target) else list(storage.names_below(target))
            storage.each(
                lambda pair: storage.copy(*pair), [(source, path + source[len(target) :]) for source in sources], True
            )


def _end_of(name: str, links: Links) -> str | None:
    """The name with no link left in it, or None if they go round."""
    for _ in range(_MOST_LINKS_IN_A_ROW):
        parts = name.split("/")
        if (count := next((n for n in range(1, len(parts) + 1) if "/".join(parts[:n]) in links), None)) is None:
            return name
        name = posixpath.normpath("/".join([links["/".join(parts[:count])], *parts[count:]]))
    return None
