"""Corpora that ship as a folder of paired files: IWSLT, WMT's test sets before 2021, FLORES-200, and OPUS."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from beam_pipeline.files import storage
from beam_pipeline.readers.base import Input, Section
from beam_pipeline.readers.splits import FolderSplits, subset_in
from beam_pipeline.readers.tables import is_manifest
from beam_pipeline.readers.tables.languages import matching_codes
from beam_pipeline.readers.text.base import Sides, TextReader
from beam_pipeline.readers.text.line_pairs import LinePairs
from beam_pipeline.readers.text.sgm import Sgm
from beam_pipeline.rows.table import Row, RowBatch
from tpuprep.errors import TpuprepError

_SIDES = ("source", "target")


class _File(NamedTuple):
    path: str
    group: tuple[str, str, str]  # Its folder, its subset, and its pair of languages as its name has that.
    language: str
    is_reference: bool


class FilePairs(TextReader):
    """`--source-column` and `--target-column` name the languages.

    Attributes:
        names: Patterns for its files' names, with the groups `subset` and `language`, and where they have them
            `pair` and `reference`.
    """

    names: ClassVar[tuple[str, ...]]
    obeys = ("source_column", "target_column")

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        files = list(self._files(input))
        self._languages = source, target = self._chosen(files)
        self._readers: dict[str, tuple[TextReader, str]] = {}
        # Where there are references, a language's own sources may be other sentences.
        has_references = any(file.is_reference for file in files)
        targets = [file for file in files if file.language == target and file.is_reference == has_references]
        for first in (file for file in files if file.language == source and not file.is_reference):
            for second in (file for file in targets if file.group == first.group):
                folder = storage.parent_of(first.path).removeprefix(input.path).lstrip("/")
                prefix = f"{input.prefix}{folder}/" if folder else input.prefix
                pair_input = dataclasses.replace(input, path=first.path, target=second.path, prefix=prefix)
                self._readers[first.path] = (
                    (Sgm if Sgm.recognises(pair_input) else LinePairs)(pair_input),
                    first.group[1],
                )
        paired = {path for reader, _ in self._readers.values() for path in (reader.input.path, reader.input.target)}
        for file in [*targets, *(file for file in files if file.language == source and not file.is_reference)]:
            if file.path not in paired and all(code in (file.group[2] or code) for code in self._languages):
                self.warnings.append(f"{file.path} has no partner in the other language, and is not read.")
        if not self._readers:
            raise TpuprepError(f"{input.path} has no files that pair {source} with {target}. Choose other languages.")

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return not input.target and any(cls._files(input, 2))

    @classmethod
    def _files(cls, input: Input, depth: int = 100) -> Iterator[_File]:
        def match(name: str) -> re.Match[str] | None:
            return next(filter(None, (re.fullmatch(pattern, name) for pattern in cls.names)), None)

        for folder in input.tree.folders_with(match, depth, nested=True):
            for found in filter(None, map(match, input.tree.visible(folder)[1])):
                parts = found.groupdict()
                group = folder, parts["subset"], parts.get("pair") or ""
                yield _File(f"{folder}/{found[0]}", group, parts["language"], bool(parts.get("reference")))

    def _chosen(self, files: list[_File]) -> tuple[str, str]:
        """Where the files are for one direction, such as de-en, that needs no flag."""
        codes, given = list(dict.fromkeys(file.language for file in files)), self.input.options.columns
        chosen = {}
        for side in (side for side in _SIDES if side in given):
            if len(found := matching_codes(given[side], codes)) != 1:
                raise TpuprepError(
                    f"--{side}-column {given[side]} is not one language of {self.input.path}. "
                    f"Give one of: {', '.join((found or codes)[:30])}."
                )
            chosen[side] = found[0]
        pairs = {file.group[2] for file in files}
        if len(codes) == 2 and not chosen and len(pairs) == 1:
            chosen = dict(zip(_SIDES, filter(min(pairs).startswith, codes), strict=False))
        if len(codes) == 2 and len(chosen) == 1:
            chosen = dict.fromkeys(_SIDES, next(code for code in codes if code not in chosen.values())) | chosen
        if len(set(chosen.values())) < 2:
            raise TpuprepError(
                f"{self.input.path} has the languages {', '.join(codes[:12])}{', ...' * (len(codes) > 12)}. "
                "Name two with --source-column and --target-column."
            )
        return chosen["source"], chosen["target"]

    def describe(self) -> str:
        return f"{self.name}, from {self._languages[0]} to {self._languages[1]}"

    def sides(self) -> Iterable[Sides]:
        return [
            sides._replace(languages=self._languages)
            for reader, _ in self._readers.values()
            for sides in reader.sides()
        ]

    def uses(self, path: str) -> bool:
        """The files of other languages are not meant to be read."""
        return any(re.fullmatch(pattern, storage.name_of(path)) for pattern in self.names)

    def sections(self) -> Iterator[Section]:
        for reader, subset in self._readers.values():
            yield from (section._replace(subset=subset) for section in reader.sections())

    def read(self, section: Section) -> Iterable[Row | RowBatch]:
        return self._readers[section.path][0].read(section)


class Iwslt(FilePairs):
    name = "iwslt"
    names = (
        r"(?P<subset>train)\.tags\.(?P<pair>\w+-\w+)\.(?P<language>\w+)",
        r"IWSLT\d+\.(?:TED\.)?(?P<subset>(?:\w+\.)?(?:dev|tst)\d+)\.(?P<pair>\w+-\w+)\.(?P<language>\w+)\.xml",
    )


class WmtFolder(FilePairs):
    name = "wmt-sgm"
    names = (
        r"(?P<subset>[\w-]*?(?:test|dev)\w*)(?:-(?P<pair>[a-z]{4}))?-(?:src|(?P<reference>ref))\.(?P<language>\w+)\.sgm",
    )


class Flores(FilePairs):
    name = "flores"
    names = (r"(?P<language>[a-z]{3}_[A-Z][a-z]{3})\.(?P<subset>dev|devtest)",)

    def uses(self, path: str) -> bool:
        return super().uses(path) or storage.name_of(path).startswith("metadata_")


class Moses(FilePairs):
    """As OPUS and Europarl ship: Books.de-en.de beside Books.de-en.en."""

    name = "moses"
    names = (
        r"(?P<subset>.+)\.(?P<pair>(?P<first>[a-z]{2,3}(?:_\w+)?)-(?P<second>[a-z]{2,3}(?:_\w+)?))"
        r"\.(?P<language>(?P=first)|(?P=second))",
    )

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self._splits = FolderSplits(input.tree)
        if not input.options.columns.keys() & set(_SIDES):
            self.warnings.append(
                f"{input.path} is read from {' to '.join(self._languages)}, which is only the order of its files' "
                f"names: --source-column {self._languages[1]} turns it round."
            )

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return super().recognises(input) and not any(input.tree.folders_with(is_manifest, depth=1))

    def sections(self) -> Iterator[Section]:
        """What stands before the languages is the corpus's name, which may speak of a split."""
        for section in super().sections():
            yield section._replace(
                subset=self._splits.of(storage.parent_of(section.path), subset_in(section.subset or ""))
            )
