"""Multilingual LibriSpeech: SPLIT/transcripts.txt, and SPLIT/audio/speaker/book/ with FLAC or Opus."""

from collections.abc import Iterator

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.base import Input, Reader, Section, rejected
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.errors import TpuprepError
from tpuprep.manifest import TRAIN

_TRANSCRIPTS = "transcripts.txt"
_LIMITED = "limited_supervision"


def _folders(input: Input, depth: int = 100) -> Iterator[str]:
    return input.tree.folders_with(_TRANSCRIPTS.__eq__, depth)


class Mls(Reader):
    """The clips of limited_supervision/9hr and 1hr are the subsets train-9hr and train-1hr."""

    name = "mls"
    rows_have_subsets = True

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self._suffixes = {folder: self._suffix(folder) for folder in _folders(input)}
        if not self._suffixes:
            raise TpuprepError(f"{input.path} has no {_TRANSCRIPTS}. Give the folder of one language of MLS.")

    @classmethod
    def recognises(cls, input: Input) -> bool:
        heads = (input.text_file(f"{folder}/{_TRANSCRIPTS}").head for folder in _folders(input, 2))
        name = next(heads, "").partition("\t")[0]
        return name.count("_") == 2 and name.replace("_", "").isdecimal()

    def _suffix(self, folder: str) -> str:
        names = storage.names_below(f"{folder}/audio")
        return next((suffix for suffix in map(listing.suffix_of, names) if suffix in (".flac", ".opus")), ".flac")

    def uses(self, path: str) -> bool:
        return storage.name_of(path) in (_TRANSCRIPTS, "segments.txt", "handles.txt", "metainfo.txt")

    def sections(self) -> Iterator[Section]:
        splits = FolderSplits(self.input.tree)
        for folder in self._suffixes:
            file = self.input.text_file(f"{folder}/{_TRANSCRIPTS}").with_old_line_ends()
            yield from (Section(file.path, splits.of(folder), part) for part in file.ranges())

    def read(self, section: Section) -> Iterator[Row]:
        path, folder = section.path, storage.parent_of(section.path)
        limited = {
            text.strip(): f"{TRAIN}-{listed.removeprefix(f'{folder}/{_LIMITED}/').partition('/')[0]}"
            for listed in storage.names_below(f"{folder}/{_LIMITED}")
            if storage.name_of(listed) == "handles.txt"
            for _, text in self.input.text_file(listed).with_old_line_ends().numbered()
        }
        corpus = storage.name_of(storage.parent_of(folder))
        language = corpus.removeprefix("mls_").removesuffix("_opus") if corpus.startswith("mls_") else None
        for line, text in self.input.text_file(path).with_old_line_ends().numbered(section.part):
            if not text.strip():
                continue
            name, *said = text.strip().split(None, 1)
            row = {"id": name, "location": f"{path}:{line}", "line": line, "subset": limited.get(name)}
            if len(parts := name.split("_")) != 3 or "/" in name or ".." in name or "\t" in "".join(said):
                yield rejected(row, "malformed_row", "it is not speaker_book_number, a tab and a text")
                continue
            audio = f"{folder}/audio/{parts[0]}/{parts[1]}/{name}{self._suffixes[folder]}"
            yield row | {
                "transcript": "".join(said),
                "speaker": parts[0],
                "audio": audio,
                OTHER_COLUMN + "language": language,
            }
