"""Recordings or videos with SRT or WebVTT beside them: talk.mp4 with talk.srt, or with talk.en.vtt."""

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio.captions import spoken_cues
from beam_pipeline.readers.audio.paths import below
from beam_pipeline.readers.audio.recordings import Recordings, has_manifest, timed_texts
from beam_pipeline.readers.audio.times import recording, segment
from beam_pipeline.readers.base import MARKUP, Input, Reader, Section, rejected
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.readers.tables.languages import matching_codes, spellings
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.audio.decoder import several_tracks
from tpuprep.errors import TpuprepError

_NO_SPEECH = re.compile(r"(\s*(\[[^\[\]]*\]|\([^()]*\)|[\u266a\u266b-]))*\s*")
_LANGUAGE = re.compile(r"[a-z]{2,3}([-_]\w+)*", re.I)


class _File(NamedTuple):
    """`language` is what its name has between its recording's and its suffix."""

    recording: str
    language: str


def _is_subtitles(name: str) -> bool:
    return listing.suffix_of(name) in (".srt", ".vtt")


class Subtitles(Reader):
    """`--text-column` picks among the files of one recording, by their language or their suffix."""

    name = "subtitles"
    obeys = ("audio_root", "text_column")
    rows_have_subsets = True

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self._recordings, wanted = Recordings(input), input.options.columns.get("text")
        every = {path: self._named(path) for path in timed_texts(input, _is_subtitles)}
        self._files = {
            path: subtitle_files
            for path, subtitle_files in every.items()
            if wanted in (None, listing.suffix_of(path)[1:]) or matching_codes(wanted or "", [subtitle_files.language])
        }
        if not self._files:
            cause = f"none of its subtitles is {wanted}" if every else "it has no .srt or .vtt files"
            raise TpuprepError(f"{input.path}: {cause}. Check the path and any --text-column.")
        by_recording = collections.defaultdict(list)
        for path, subtitle_files in self._files.items():
            by_recording[storage.parent_of(path), subtitle_files.recording].append(path)
        for first, second, *_ in (paths for paths in by_recording.values() if len(paths) > 1):
            names = [self._files[path].language for path in (first, second)]
            names = names if len(set(names)) > 1 else [listing.suffix_of(path)[1:] for path in (first, second)]
            raise TpuprepError(
                f"{first} and {second} go with one recording. Say which is spoken with "
                f"{' or '.join(f'--text-column {name}' for name in names if name)}, or remove the other."
            )

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return any(timed_texts(input, _is_subtitles, 3)) and not has_manifest(input)

    def _named(self, path: str) -> _File:
        stem = storage.name_of(path).rpartition(".")[0]
        shorter, _, language = stem.rpartition(".")
        has_language = shorter and _LANGUAGE.fullmatch(language)
        if has_language and not self._recordings.near(storage.parent_of(path), stem):
            return _File(shorter, language)
        return _File(stem, "")

    def uses(self, path: str) -> bool:
        return path in self._files

    def sections(self) -> Iterator[Section]:
        splits = FolderSplits(self.input.tree)
        return (Section(path, splits.of(storage.parent_of(path)), small=True) for path in self._files)

    def read(self, section: Section) -> Iterator[Row]:
        path, file = section.path, self._files[section.path]
        name = storage.name_of(path) if path == self.input.path else below(path, self.input.path)
        audio = self._recordings.row(storage.parent_of(path), file.recording)
        audio |= self._track(audio["audio"], file.language) if "audio" in audio else {}
        lines = [text for _, text in self.input.text_file(path).with_old_line_ends().numbered()]
        is_webvtt = listing.suffix_of(path) == ".vtt" or "".join(lines[:1]).startswith("WEBVTT")
        if not (cues := spoken_cues(lines, is_webvtt)):
            yield rejected({"id": name, "location": path}, "no_transcript", "the file has no cues")
        for cue in cues:
            row: Row = {"id": f"{name}:{cue.line}", "location": f"{path}:{cue.line}", "line": cue.line}
            # A speaker who is not named may go on in the next cue, so a holdout takes whole recordings.
            row |= {"holdout_key": name}
            if cue.problem:
                yield audio | rejected(row, "malformed_row", cue.problem)
                continue
            row |= {"transcript": cue.text, "speaker": cue.voice, OTHER_COLUMN + "language": file.language or None}
            if _NO_SPEECH.fullmatch(cue.text):
                row = rejected(row, MARKUP, "the cue has no words")
            yield audio | segment(start=cue.start, end=cue.end) | row

    def _track(self, path: str, language: str) -> Row:
        """The track in the subtitles' language. Where that says nothing, the decoder takes the default one."""
        if self.input.options.track or not language or len(tracks := recording(path).tracks) < 2:
            return {}
        spoken = re.split("[-_]", language)[0]
        found = [n for n, track in enumerate(tracks, 1) if matching_codes(spoken, [track.language.partition("-")[0]])]
        found = [number for number in found if tracks[number - 1].is_default] or found
        if len(found) == 1:
            return {"track": found[0]}
        if found or all(spellings(track.language) for track in tracks):
            error = several_tracks(tracks, f"not just one in {language}")
            return rejected({}, error.reason, f"{path}: {error}")
        return {}
