"""Speech Commands: label folders, with two files that list the validation and test clips."""

import collections
import unicodedata

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio.label_folders import LabelFolders
from beam_pipeline.readers.base import Input
from tpuprep.audio.containers import SUFFIXES

_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}


class SpeechCommands(LabelFolders):
    """A line names a clip by the end of its path, so the lists still hold for clips that are moved or converted."""

    name = "speech-commands"

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        folders = input.tree.folders_with(_LISTS.__contains__)
        self._lists = [path for folder in folders for name in _LISTS if storage.stat(path := f"{folder}/{name}")]
        # By a clip's name: the end of its path, and its subset.
        self._listed = collections.defaultdict[str, list[tuple[str, str]]](list)
        for path in self._lists:
            for ending in (_comparable(line) for _, line in input.text_file(path).numbered() if line.strip()):
                self._listed[storage.name_of(ending)].append((ending, _LISTS[storage.name_of(path)]))

    @classmethod
    def recognises(cls, input: Input) -> bool:
        at_the_top = any(storage.stat(f"{input.path}/{name}") for name in _LISTS)
        return at_the_top or any(input.tree.folders_with(_LISTS.__contains__, depth=2))

    def check_layout(self) -> None:
        """By its rules the folders are the labels, whatever else lies there."""

    def uses(self, path: str) -> bool:
        return path in self._lists

    def listed_subset(self, relative: str) -> str | None:
        comparable = _comparable(relative)
        listed = reversed(self._listed.get(storage.name_of(comparable), ()))
        return next(
            (subset for ending, subset in listed if comparable.endswith(ending) or ending.endswith(comparable)), None
        )


def _comparable(path: str) -> str:
    """'.\\yes\\a.wav' -> '/yes/a'."""
    path = unicodedata.normalize("NFC", path.strip().replace("\\", "/").removeprefix("./"))
    suffix = listing.suffix_of(path)
    return "/" + (path[: -len(suffix)] if suffix in SUFFIXES else path).lstrip("/")
