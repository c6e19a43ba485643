"""Kaldi data directories: wav.scp and text, with segments and utt2spk where they exist."""

import itertools
import re
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.readers import listing
from beam_pipeline.readers.audio_table import span_columns
from beam_pipeline.readers.base import Part, Reader, Source, rejected
from beam_pipeline.readers.kaldi_commands import converted_file
from beam_pipeline.readers.paths import Resolver
from beam_pipeline.rows import Row
from beam_pipeline.settings import AsrSettings
from beam_pipeline.splits import subset_in
from beam_pipeline.tables.lines import TextFile
from tpuprep.errors import TpuprepError

_REFUSAL = (
    "is a shell command, and tpuprep never runs one; it only reads the file that a plain flac, sox or ffmpeg "
    "conversion names. Run the commands yourself, and list the files that they write"
)


def _directories(path: str) -> list[str]:
    if storage.name_of(path) == "wav.scp":
        return [storage.parent_of(path)]
    return list(listing.folders_with(path, lambda names: "wav.scp" in names, 3, 32))


def _file_in(entry: str) -> str | None:
    return converted_file(entry) if entry.endswith("|") else entry


class Kaldi(Reader):
    name = "kaldi"

    def __init__(self, source: Source, settings: AsrSettings) -> None:
        super().__init__(source, settings)
        self._resolvers = {}
        self._sample: list[str] = []
        if not (directories := _directories(source.path)):
            raise TpuprepError(
                f"{source.path} has no wav.scp. Give a Kaldi data directory, or the folder above several."
            )
        for folder in directories:
            if not storage.stat(f"{folder}/text"):
                raise TpuprepError(
                    f"{folder} has wav.scp but no file named text. Add it, with `utterance words` lines."
                )
            sample = list(itertools.islice(self._lines(f"{folder}/wav.scp"), 100))
            files = [file for _, _, entry in sample if (file := _file_in(entry))]
            if sample and not files:
                line, _, entry = sample[0]
                raise TpuprepError(f"{folder}/wav.scp:{line}: {' '.join(entry.split())[:200]!r} {_REFUSAL}.")
            self._resolvers[folder] = Resolver.find(f"{folder}/wav.scp", files)
            self._sample += map(self._resolvers[folder], files)

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return bool(_directories(source.path))

    def sample_files(self) -> list[str]:
        return self._sample

    def parts(self) -> Iterator[Part]:
        for folder in self._resolvers:
            name = storage.name_of(folder)
            named = folder.startswith(f"{self.source.path}/") and (subset_in(name) or len(self._resolvers) > 1)
            yield Part(folder, name if named else None)

    def read(self, part: Part) -> Iterator[Row]:
        folder = part.path
        recordings, speakers = self._keyed(f"{folder}/wav.scp"), self._keyed(f"{folder}/utt2spk")
        listed = "segments" if storage.stat(f"{folder}/segments") else "wav.scp"
        utterances = self._keyed(f"{folder}/segments") if listed == "segments" else recordings
        unused = dict(utterances)
        for line, name, transcript in self._lines(f"{folder}/text"):
            row: Row = {"id": name, "location": f"{folder}/text:{line}", "line": line, "transcript": transcript}
            row["speaker"] = speakers[name][1] if name in speakers else None
            unused.pop(name, None)
            if name not in utterances:
                yield rejected(row, "missing", f"{listed} has no line for it")
                continue
            recording = name
            if listed == "segments":
                recording, start, end, *channel = [*utterances[name][1].split(), "", "", ""]
                row |= span_columns(start, None, end)
                if any(channel):
                    row = rejected(row, "bad_segment", "the segment picks a channel, and tpuprep averages them")
            yield self._with_audio(row, folder, recording, recordings)
        for name, (line, _) in unused.items():
            row = {"id": name, "location": f"{folder}/{listed}:{line}", "line": line}
            yield rejected(row, "no_transcript", "text has no line for it")

    def _with_audio(self, row: Row, folder: str, recording: str, recordings: dict[str, tuple[int, str]]) -> Row:
        if recording not in recordings:
            return rejected(row, "missing", f"wav.scp has no line for the recording {recording}")
        line, entry = recordings[recording]
        if not entry or re.search(r"\.ark:\d+$", entry):
            return rejected(row, "missing", f"wav.scp:{line} names no audio file; extract archives with wav-copy")
        if (file := _file_in(entry)) is None:
            return rejected(row, "shell_command", f"wav.scp:{line} {_REFUSAL}")
        return row | {"audio": self._resolvers[folder](file)}

    def _lines(self, path: str) -> Iterator[tuple[int, str, str]]:
        for line, text in TextFile.open(path, self.settings.encoding).numbered():
            if fields := text.split(None, 1):
                yield line, fields[0], "".join(fields[1:]).rstrip()

    def _keyed(self, path: str) -> dict[str, tuple[int, str]]:
        entries: dict[str, tuple[int, str]] = {}
        for line, key, value in self._lines(path) if storage.stat(path) else ():
            if (first := entries.setdefault(key, (line, value)))[1] != value:
                raise TpuprepError(f"{path}:{line} gives {key} another value than line {first[0]} does. Remove one.")
        return entries
