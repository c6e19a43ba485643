"""Walking folders: what is litter, finding folders by what they hold, and sharing a listing out."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from beam_pipeline.files import storage

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "lost+found"}
_ENOUGH_BRANCHES = 16


class Branch(NamedTuple):
    """A folder below a root, as '' or '/yes', and whether the folders below it belong to it."""

    path: str
    deep: bool


def is_litter(relative: str) -> bool:
    """Whether a path has a hidden or system file or folder in it."""
    return "/." in f"/{relative}" or not _LITTER.isdisjoint(relative.lower().split("/"))


def visible(folder: str) -> tuple[list[str], list[str]]:
    """All the folders and files in a folder, without litter."""
    folders, files = storage.children(folder)
    return [name for name in folders if not is_litter(name)], [name for name in files if not is_litter(name)]


def suffix_of(path: str) -> str:
    stem, dot, suffix = storage.name_of(path).rpartition(".")
    return f".{suffix.lower()}" if dot and stem else ""


def printable(name: str) -> str:
    """A name that is not valid UTF-8, with its odd bytes spelt out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


class Tree:
    """The folders below a root. Each is listed at most once, however many questions are asked about it."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.visible = functools.cache(visible)

    def __reduce__(self) -> tuple[type["Tree"], tuple[str]]:
        return Tree, (self.root,)  # The listings do not travel to the workers.

    def folders_with(self, test: Callable[[str], object], depth: int = 100, nested: bool = False) -> Iterator[str]:
        """Every folder, down to `depth`, that has a file whose name passes the test. The highest come first.

        The folders below one that passes are searched only if `nested`.
        """
        level = [self.root]
        for _ in range(depth + 1):
            below: list[str] = []
            for folder, (folders, files) in self._listed(level):
                if found := any(map(test, files)):
                    yield folder
                if nested or not found:
                    below += (f"{folder}/{name}" for name in folders)
            level = below

    def _listed(self, folders: list[str]) -> Iterator[tuple[str, tuple[list[str], list[str]]]]:
        for first in range(0, len(folders), 64):
            some = folders[first : first + 64]
            yield from zip(some, storage.each(self.visible, some, storage.is_remote(self.root)), strict=True)


def branches(roots: Sequence[str]) -> Iterator[Branch]:
    """Branches that together cover these like-shaped trees, and that several workers can list at once."""
    level = [""]
    for _ in range(3):
        if len(level) >= _ENOUGH_BRANCHES:
            break
        yield from (Branch(path, deep=False) for path in level)
        level = sorted({f"{path}/{name}" for path in level for root in roots for name in visible(root + path)[0]})
    yield from (Branch(path, deep=True) for path in level)
