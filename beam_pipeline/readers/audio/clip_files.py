"""The clips in a tree of folders."""

import functools
from collections.abc import Iterator, Sequence

from beam_pipeline.files import listing, storage
from beam_pipeline.files.ahead import batched
from beam_pipeline.files.storage import Entry
from beam_pipeline.readers.base import Section, rejected
from beam_pipeline.rows.table import Row
from tpuprep.audio.containers import HEAD_BYTES, SUFFIXES, container

DOCUMENTS = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".pdf", ".png", ".jpg", ".lab", ".textgrid", ".npy"}


def folder_sections(roots: Sequence[str]) -> Iterator[Section]:
    """Sections that cover these like-shaped trees. A section's path is relative: '' or '/yes'."""
    return (Section(branch.path, deep=branch.deep, small=True) for branch in listing.branches(roots))


def clips(root: str, section: Section) -> Iterator[tuple[str, Entry]]:
    """Each audio file of a section, with its path below the root. An unusual suffix is settled by the content."""
    entries = ((entry.path[len(root) + 1 :], entry) for entry in storage.walk(root + section.path, section.deep))
    for batch in batched(entries, 1000):
        batch = [item for item in batch if not listing.is_litter(item[0])]
        unusual = [entry for _, entry in batch if listing.suffix_of(entry.path) not in SUFFIXES]
        sniffed = storage.each(_holds_audio, unusual, storage.is_remote(root))
        others = {entry for entry, audio in zip(unusual, sniffed, strict=True) if not audio}
        yield from (item for item in batch if item[1] not in others)


def _holds_audio(entry: Entry) -> bool:
    if entry.size <= 0 or listing.suffix_of(entry.path) in DOCUMENTS:
        return False
    try:
        return container(storage.read(entry.path, 0, HEAD_BYTES)) is not None
    except PermissionError:
        return True  # It will be rejected as unreadable, which is better than not being counted.


@functools.cache
def _file_columns(prefix: str) -> tuple[str, ...]:
    return f"{prefix}audio", f"{prefix}bytes", f"{prefix}version"


def file_row(relative: str, entry: Entry, prefix: str = "") -> Row:
    """A row for a listed file, named by its path."""
    path, size, version = _file_columns(prefix)
    row = {"id": relative, "location": entry.path, path: entry.path, size: entry.size, version: entry.version}
    if not relative.isascii() and listing.printable(relative) != relative:
        row |= {"id": listing.printable(relative), "location": listing.printable(entry.path), path: None}
        return rejected(row, "bad_name", "the file's name is not valid UTF-8; rename it")
    return row
