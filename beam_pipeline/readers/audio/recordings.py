"""Finding the recording that a file of timed text names, where it gives no path."""

import collections
import functools
from collections.abc import Callable, Iterator

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio.paths import Resolver
from beam_pipeline.readers.base import Input, rejected
from beam_pipeline.readers.splits import FolderSplits, subset_in
from beam_pipeline.readers.tables import is_manifest
from beam_pipeline.rows.table import Row
from tpuprep.audio.containers import SUFFIXES

_FOLDERS_BESIDE = ("sph", "wav", "audio")


def timed_texts(input: Input, is_one: Callable[[str], bool], depth: int = 100) -> Iterator[str]:
    """The input itself, or the files below it, whose names pass the test."""
    return filter(is_one, input.files(is_one, depth, nested=True))


def has_manifest(input: Input) -> bool:
    """A manifest says more than the files beside it do, so it is what is read."""
    return any(input.tree.folders_with(is_manifest, depth=1))


class Recordings:
    def __init__(self, input: Input) -> None:
        self._input, self._splits = input, FolderSplits(input.tree)
        self._root = input.options.audio_root or (
            input.path if storage.is_folder(input.path) else storage.parent_of(input.path)
        )

    def near(self, folder: str, name: str) -> list[str]:
        """Those of this name, with or without its suffix: in the folder or in a usual one beside it."""
        usual = [folder, *(f"{storage.parent_of(folder)}/{name}" for name in _FOLDERS_BESIDE)]
        for place in [self._root] if self._input.options.audio_root else usual:
            if found := self._by_name(place).get(name):
                return found
        return []

    def row(self, folder: str, name: str) -> Row:
        """A row's `audio`, or why it has none. One that is not near is looked for anywhere in the input."""
        found = self.near(folder, name) or list(filter(None, [self._anywhere.search(name)]))
        if len(found) > 1:
            return rejected({}, "ambiguous_partner", f"{' and '.join(found[:2])} could both be its recording; keep one")
        if not found:
            return rejected({}, "missing", f"there is no recording {name}; say where they are with --audio-root")
        subset = self._splits.of(storage.parent_of(found[0]))  # Where the texts all lie together, this tells the split.
        return {"audio": found[0], "subset": subset if subset and subset_in(subset) else None}

    def __reduce__(self) -> tuple[type["Recordings"], tuple[Input]]:
        return Recordings, (self._input,)

    @functools.cached_property
    def _anywhere(self) -> Resolver:
        return Resolver(self._root, by_name=True)

    @functools.cached_property
    def _by_name(self) -> Callable[[str], dict[str, list[str]]]:
        @functools.cache
        def listed(folder: str) -> dict[str, list[str]]:
            found = collections.defaultdict(list)
            for name in self._input.tree.visible(folder)[1]:
                if (suffix := listing.suffix_of(name)) in SUFFIXES:
                    for key in (name, name[: -len(suffix)]):
                        found[key].append(f"{folder}/{name}")
            return found

        return listed
