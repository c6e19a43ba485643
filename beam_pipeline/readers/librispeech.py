"""LibriSpeech: [subset/]speaker/chapter/, with a .trans.txt beside each chapter's clips."""

import itertools
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.readers import listing
from beam_pipeline.readers.base import Part, Reader, Source, rejected
from beam_pipeline.rows import Row
from beam_pipeline.splits import subset_in
from beam_pipeline.storage import Entry
from beam_pipeline.tables.lines import TextFile
from tpuprep.audio.containers import SUFFIXES

_TRANSCRIPTS = ".trans.txt"


class LibriSpeech(Reader):
    name = "librispeech"

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return any(listing.folders_with(source.path, lambda names: any(n.endswith(_TRANSCRIPTS) for n in names), 4, 3))

    def parts(self) -> Iterator[Part]:
        return listing.folder_parts([self.source.path])

    def read(self, part: Part) -> Iterator[Row]:
        root = self.source.path
        entries = [
            e for e in storage.walk(root + part.path, part.deep) if not listing.is_litter(e.path[len(root) + 1 :])
        ]
        entries.sort(key=lambda entry: entry.path.rpartition("/"))
        chapters = [list(files) for _, files in itertools.groupby(entries, lambda entry: storage.parent_of(entry.path))]
        for rows in storage.each(lambda files: list(self._chapter(files)), chapters, storage.is_remote(root)):
            yield from rows

    def _chapter(self, files: list[Entry]) -> Iterator[Row]:
        folders = files[0].path[len(self.source.path) + 1 :].split("/")[:-1]
        subset = folders[-3] if len(folders) > 2 and subset_in(folders[-3]) else None
        clips = {
            listing.printable(storage.name_of(entry.path)).rpartition(".")[0]: entry
            for entry in files
            if listing.suffix_of(entry.path) in SUFFIXES
        }
        unused = dict(clips)
        for path in (entry.path for entry in files if entry.path.endswith(_TRANSCRIPTS) and entry.size > 0):
            for line, text in TextFile.open(path, self.settings.encoding).numbered():
                if not text.strip():
                    continue
                name, *transcript = text.split(None, 1)
                row = {"id": name, "location": f"{path}:{line}", "line": line, "subset": subset}
                row |= {"speaker": name.partition("-")[0], "transcript": "".join(transcript)}
                unused.pop(name, None)
                if name in clips:
                    yield row | listing.file_row(name, clips[name])
                else:
                    yield rejected(row, "missing", f"its folder has no {name}.flac")
        for name, entry in unused.items():
            row = listing.file_row(name, entry) | {"subset": subset}
            yield rejected(row, "no_transcript", f"no {_TRANSCRIPTS} file in its folder has a line for it")
