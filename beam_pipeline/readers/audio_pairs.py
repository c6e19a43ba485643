"""Two folders of audio, matched by relative path and stem: source/a/1.wav goes with target/a/1.flac."""

import collections
import unicodedata
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.readers import listing
from beam_pipeline.readers.base import Part, Reader, Source, rejected
from beam_pipeline.rows import Row
from beam_pipeline.settings import SpeechPairsSettings
from beam_pipeline.splits import is_usual
from tpuprep.errors import TpuprepError

_SIDES = ("source", "target")


def _roots(source: Source) -> list[str]:
    return [source.path, source.target] if source.target else [f"{source.path}/{side}" for side in _SIDES]


class AudioPairs(Reader):
    name = "folders"

    def __init__(self, source: Source, settings: SpeechPairsSettings) -> None:
        super().__init__(source, settings)
        for root in _roots(source):
            if not storage.is_folder(root):
                raise TpuprepError(f"{root} is not a folder. Give a folder of audio to --input and one to --target.")

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return bool(source.target) or all(map(storage.is_folder, _roots(source)))

    def parts(self) -> Iterator[Part]:
        return listing.folder_parts(_roots(self.source))

    def read(self, part: Part) -> Iterator[Row]:
        roots = _roots(self.source)
        stems = collections.defaultdict[str, tuple[list[Row], list[Row]]](lambda: ([], []))
        for side, root in enumerate(roots):
            for relative, entry in listing.clips(root, part):
                stem = unicodedata.normalize("NFC", relative[: len(relative) - len(listing.suffix_of(relative))])
                top, slash, _ = relative.partition("/")
                row = listing.file_row(relative, entry, f"{_SIDES[side]}_")
                stems[stem][side].append(row | {"subset": top if slash and is_usual(top) else None})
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
