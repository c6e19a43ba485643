"""MuST-C and mTEDx: en-de/data/SPLIT/ has whole talks in wav/, and in txt/ a YAML list of segments with their texts."""

import re
from collections.abc import Iterator

import yaml

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.recordings import Recordings
from beam_pipeline.readers.audio.times import segment
from beam_pipeline.readers.base import TRANSLATION, Input, Reader, Section, rejected
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.errors import TpuprepError, counted


def _lists(input: Input, depth: int = 100) -> Iterator[str]:
    for folder in input.tree.folders_with(lambda name: name.endswith(".yaml"), depth, nested=True):
        split = storage.name_of(storage.parent_of(folder))
        if storage.name_of(folder) == "txt" and f"{split}.yaml" in input.tree.visible(folder)[1]:
            yield f"{folder}/{split}.yaml"


def _languages(path: str) -> tuple[str, ...]:
    """From the name of the pair's folder."""
    pairs = re.findall(r"(?<=/)([a-z]{2,3})-([a-z]{2,3})(?=/data/)", path)
    return pairs[-1] if pairs else ()


class MustC(Reader):
    name = "must-c"
    obeys = ("audio_root",)

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self._paths, self._recordings = list(_lists(input)), Recordings(input)
        pairs = sorted(set(map(_languages, self._paths)))
        if len(pairs) != 1 or not pairs[0]:
            found = f"it has {', '.join('-'.join(pair) for pair in pairs)}" if len(pairs) > 1 else "it has no such"
            raise TpuprepError(f"{input.path}: give the folder of one pair of languages, as in en-de/data/; {found}.")
        self._spoken, self._other = pairs[0]
        self.translated_into = self._other if self._other != self._spoken else None

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return any(_lists(input, 4))

    def describe(self) -> str:
        return f"must-c, from {self._spoken} to {self._other}"

    def uses(self, path: str) -> bool:
        return f"{path.rpartition('.')[0]}.yaml" in self._paths

    def sections(self) -> Iterator[Section]:
        for path in self._paths:
            yield Section(path, None if self._is_one_split(path) else storage.name_of(path).removesuffix(".yaml"))

    def _is_one_split(self, path: str) -> bool:
        return storage.parent_of(storage.parent_of(path)) == self.input.path

    def read(self, section: Section) -> Iterator[Row]:
        path, stem = section.path, section.path.removesuffix(".yaml")
        segments = self._segments(path)
        said, translated = (
            self._lines(f"{stem}.{language}", path, len(segments)) for language in (self._spoken, self._other)
        )
        for line, entry in enumerate(segments, 1):
            row: Row = {"id": f"{storage.name_of(path)}:{line}", "location": f"{path}:{line}", "line": line}
            if not (
                isinstance(entry, dict)
                and all(isinstance(entry.get(key), str) for key in ("wav", "offset", "duration"))
            ):
                yield rejected(row, "malformed_row", "it lacks one of wav, offset and duration")
                continue
            row |= {"transcript": said[line - 1], "speaker": entry.get("speaker_id")}
            row |= {OTHER_COLUMN + TRANSLATION: translated[line - 1], OTHER_COLUMN + "language": self._spoken}
            # mTEDx may say .wav of a .flac.
            audio = self._recordings.row(storage.parent_of(path), entry["wav"].rpartition(".")[0] or entry["wav"])
            yield audio | segment(start=entry["offset"], duration=entry["duration"]) | row

    def _segments(self, path: str) -> list[dict[str, str]]:
        try:
            found = yaml.load("".join(text for text, _ in self.input.text_file(path).texts()), yaml.CBaseLoader)
        except yaml.YAMLError as error:
            raise TpuprepError(f"{path} is no YAML: {' '.join(str(error).split())[:200]}. Copy it again.") from None
        if not isinstance(found, list):
            raise TpuprepError(f"{path} is no list of segments. Copy it again.")
        return found

    def _lines(self, path: str, listed_in: str, count: int) -> list[str]:
        lines = [text.strip() for _, text in self.input.text_file(path).numbered()]
        while len(lines) > count and not lines[-1]:
            lines.pop()
        if len(lines) != count:
            raise TpuprepError(
                f"{path} has {counted(len(lines), 'line')}, and {listed_in} has {counted(count, 'segment')}. "
                "Copy them again, since each segment needs its own line."
            )
        return lines
