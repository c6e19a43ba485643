"""Speech Commands: label folders, with two files that list the validation and test clips."""

import unicodedata

from beam_pipeline import storage
from beam_pipeline.readers.base import Source
from beam_pipeline.readers.label_folders import LabelFolders
from beam_pipeline.settings import KeywordsSettings
from beam_pipeline.tables.lines import TextFile

_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}


class SpeechCommands(LabelFolders):
    name = "speech-commands"

    def __init__(self, source: Source, settings: KeywordsSettings) -> None:
        super().__init__(source, settings)
        self._listed = {
            _comparable(line): subset
            for name, subset in _LISTS.items()
            if storage.stat(f"{source.path}/{name}")
            for _, line in TextFile.open(f"{source.path}/{name}", settings.encoding).numbered()
        }

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return any(storage.stat(f"{source.path}/{name}") for name in _LISTS)

    def subset(self, relative: str) -> str | None:
        return self._listed.get(_comparable(relative)) or super().subset(relative)


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFC", path.strip().replace("\\", "/").removeprefix("./"))
