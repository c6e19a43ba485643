"""Walking a corpus's folders: what is litter, what is a clip, and how to share the listing out."""

import functools
from collections.abc import Callable, Iterator, Sequence

from beam_pipeline import storage
from beam_pipeline.readers.base import Part, rejected
from beam_pipeline.rows import Row, batched
from beam_pipeline.storage import Entry
from tpuprep.audio.containers import SUFFIXES, container

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "lost+found"}
_DOCUMENTS = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".pdf", ".png", ".jpg", ".lab", ".textgrid", ".npy"}
_ENOUGH_PARTS = 16
_LOOKED_AT = 2000


def is_litter(relative: str) -> bool:
    """Whether a path has a hidden or system file or folder in it."""
    return "/." in f"/{relative}" or not _LITTER.isdisjoint(relative.lower().split("/"))


def visible(folder: str, most: int | None = _LOOKED_AT) -> tuple[list[str], list[str]]:
    """The folders and files in a folder, without litter. By default, only as many as it takes to know a layout."""
    folders, files = storage.children(folder, most)
    return [name for name in folders if not is_litter(name)], [name for name in files[:most] if not is_litter(name)]


def suffix_of(path: str) -> str:
    stem, dot, suffix = storage.name_of(path).rpartition(".")
    return f".{suffix.lower()}" if dot and stem else ""


def folders_with(root: str, test: Callable[[list[str]], bool], depth: int, breadth: int) -> Iterator[str]:
    """The folders whose file names pass the test, looking `depth` levels down into `breadth` folders of each."""
    folders, files = visible(root)
    if test(files):
        yield root
    elif depth:
        for name in folders[:breadth]:
            yield from folders_with(f"{root}/{name}", test, depth - 1, breadth)


def folder_parts(roots: Sequence[str]) -> Iterator[Part]:
    """Parts that cover these like-shaped trees. A part's path is relative: '' or '/yes'."""
    level = [""]
    for _ in range(3):
        if len(level) >= _ENOUGH_PARTS:
            break
        yield from (Part(path, deep=False) for path in level)
        level = sorted({f"{path}/{name}" for path in level for root in roots for name in visible(root + path, None)[0]})
    yield from map(Part, level)


def clips(root: str, part: Part) -> Iterator[tuple[str, Entry]]:
    """Each audio file of a part, with its path below the root. An unusual suffix is settled by the content."""
    entries = ((entry.path[len(root) + 1 :], entry) for entry in storage.walk(root + part.path, part.deep))
    for batch in batched(entries, 1000):
        batch = [item for item in batch if not is_litter(item[0])]
        unusual = [entry for _, entry in batch if suffix_of(entry.path) not in SUFFIXES]
        sniffed = storage.each(_holds_audio, unusual, storage.is_remote(root))
        others = {entry for entry, audio in zip(unusual, sniffed, strict=True) if not audio}
        yield from (item for item in batch if item[1] not in others)


def _holds_audio(entry: Entry) -> bool:
    if entry.size <= 0 or suffix_of(entry.path) in _DOCUMENTS:
        return False
    try:
        return container(storage.read(entry.path, 0, 16)) is not None
    except PermissionError:
        return True  # It will be rejected as unreadable, which is better than not being counted.


@functools.cache
def _file_columns(prefix: str) -> tuple[str, ...]:
    return f"{prefix}audio", f"{prefix}bytes", f"{prefix}version"


def file_row(relative: str, entry: Entry, prefix: str = "") -> Row:
    """A row for a listed file, named by its path."""
    path, size, version = _file_columns(prefix)
    row = {"id": relative, "location": entry.path, path: entry.path, size: entry.size, version: entry.version}
    if not relative.isascii() and printable(relative) != relative:
        row |= {"id": printable(relative), "location": printable(entry.path), path: None}
        return rejected(row, "bad_name", "the file's name is not valid UTF-8; rename it")
    return row


def printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
