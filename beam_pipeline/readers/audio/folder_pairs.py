"""Two folders of audio, matched by relative path and stem: source/a/1.wav goes with target/a/1.flac."""

import collections
import unicodedata
from collections.abc import Iterator

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio import clip_files
from beam_pipeline.readers.base import Input, Reader, Section, rejected
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError

_SIDES = ("source", "target")


def _roots(input: Input) -> list[str]:
    return [input.path, input.target] if input.target else [f"{input.path}/{side}" for side in _SIDES]


class FolderPairs(Reader):
    name = "folders"
    obeys = ("target",)

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        for root in _roots(input):
            if not storage.is_folder(root):
                raise TpuprepError(f"{root} is not a folder. Give a folder of audio to --input and one to --target.")
        self._splits = [FolderSplits(listing.Tree(root)) for root in _roots(input)]

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return bool(input.target) or all(map(storage.is_folder, _roots(input)))

    def sections(self) -> Iterator[Section]:
        return clip_files.folder_sections(_roots(self.input))

    def read(self, section: Section) -> Iterator[Row]:
        roots = _roots(self.input)
        stems = collections.defaultdict[str, tuple[list[Row], list[Row]]](lambda: ([], []))
        for side, root in enumerate(roots):
            for relative, entry in clip_files.clips(root, section):
                stem = unicodedata.normalize("NFC", relative[: len(relative) - len(listing.suffix_of(relative))])
                row = clip_files.file_row(relative, entry, f"{_SIDES[side]}_")
                stems[stem][side].append(row | {"subset": self._splits[side].of(storage.parent_of(entry.path))})
        for stem, (sources, targets) in stems.items():
            if len(sources) == len(targets) == 1:
                yield targets[0] | sources[0]
            elif sources and targets:
                for row in sources + targets:
                    yield rejected(row, "ambiguous_partner", "several files on one side have its stem; keep one")
            else:
                for row in sources + targets:
                    other = listing.printable(f"{roots[bool(sources)]}/{stem}")
                    yield rejected(row, "no_partner", f"there is no {other}.* to go with it")
