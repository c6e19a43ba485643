"""Kaldi data directories: wav.scp and text, with segments and utt2spk where they exist."""

import functools
import itertools
import re
from collections.abc import Iterator

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.kaldi_commands import Conversion, conversion_in
from beam_pipeline.readers.audio.paths import find_resolver
from beam_pipeline.readers.audio.times import segment
from beam_pipeline.readers.base import Input, Reader, Section, rejected
from beam_pipeline.readers.splits import FolderSplits, arrival, subset_in
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError
from tpuprep.manifest import TRAIN

_SCP = "wav.scp"
_SMALL_BYTES = 100_000
_REFUSAL = (
    "is a shell command, and tpuprep never runs one; it only reads the file that a plain flac, sox, ffmpeg or "
    "sph2pipe conversion names. Run the commands yourself, and list the files that they write"
)


def _directories(input: Input, depth: int = 100) -> Iterator[str]:
    """Those below another are the pieces that Kaldi splits it into, and are left alone."""
    if storage.name_of(input.path) == _SCP:
        return iter([storage.parent_of(input.path)])
    return input.tree.folders_with(_SCP.__eq__, depth)


def _file_in(entry: str) -> Conversion | None:
    return conversion_in(entry) if entry.endswith("|") else Conversion(entry)


class Kaldi(Reader):
    name = "kaldi"
    obeys = ("audio_root",)

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self._resolvers = {}
        self._sample: list[str] = []
        if not (directories := list(_directories(input))):
            raise TpuprepError(
                f"{input.path} has no wav.scp. Give a Kaldi data directory, or the folder above several."
            )
        for folder in directories:
            if not storage.stat(f"{folder}/text"):
                raise TpuprepError(
                    f"{folder} has wav.scp but no file named text. Add it, with `utterance words` lines."
                )
            files = list(itertools.islice(self._files(folder), 100))
            for line, _, entry in itertools.islice(self._lines(f"{folder}/{_SCP}"), 0 if files else 1):
                raise TpuprepError(f"{folder}/{_SCP}:{line}: {' '.join(entry.split())[:200]!r} {_REFUSAL}.")
            resolver = find_resolver(f"{folder}/{_SCP}", input, files, functools.partial(self._files, folder))
            self._resolvers[folder] = resolver
            self._sample = (self._sample + list(map(resolver, files)))[:1000]

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return any(_directories(input, 3))

    def sample_files(self) -> list[str]:
        return self._sample

    def uses(self, path: str) -> bool:
        return storage.name_of(path) == _SCP and storage.parent_of(path) in self._resolvers

    def sections(self) -> Iterator[Section]:
        splits, several = FolderSplits(self.input.tree), len(self._resolvers) > 1
        for folder in self._resolvers:
            name = storage.name_of(folder)
            of_folder = subset_in(name) if folder.startswith(f"{self.input.path}/") else None
            subset = splits.of(folder) if several else of_folder
            # Among several, a directory is a split even if its name does not say so. One that is held out keeps it.
            if (several and not subset) or (of_folder and subset == of_folder and arrival(of_folder) != TRAIN):
                subset = name
            size = entry.size if (entry := storage.stat(f"{folder}/text")) else 0
            yield Section(folder, subset, small=size < _SMALL_BYTES)

    def _files(self, folder: str) -> Iterator[str]:
        return (found.path for _, _, entry in self._lines(f"{folder}/{_SCP}") if (found := _file_in(entry)))

    def read(self, section: Section) -> Iterator[Row]:
        folder = section.path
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
                row |= segment(start=start, end=end)
                if channel[0].isdecimal() and len(channel[0]) < 4:
                    row["channel"] = int(channel[0]) + 1  # Kaldi counts them from 0.
                elif channel[0]:
                    row = rejected(row, "bad_segment", f"its channel, {channel[0]}, is no number")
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
        if (found := _file_in(entry)) is None:
            return rejected(row, "shell_command", f"wav.scp:{line} {_REFUSAL}")
        return row | {
            "audio": self._resolvers[folder].locate(found.path),
            "channel": found.channel or row.get("channel"),
        }

    def _lines(self, path: str) -> Iterator[tuple[int, str, str]]:
        for line, text in self.input.text_file(path).with_old_line_ends().numbered():
            if fields := text.split(None, 1):
                yield line, fields[0], "".join(fields[1:]).rstrip()

    def _keyed(self, path: str) -> dict[str, tuple[int, str]]:
        entries: dict[str, tuple[int, str]] = {}
        if storage.stat(path):
            for line, key, value in self._lines(path):
                if (first := entries.setdefault(key, (line, value)))[1] != value:
                    raise TpuprepError(
                        f"{path}:{line} gives {key} another value than line {first[0]} does. Remove one."
                    )
        return entries
