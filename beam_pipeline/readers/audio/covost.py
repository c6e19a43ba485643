"""CoVoST 2: translations of Common Voice 4's clips, in a table for each split, or one beside validated.tsv."""

import re
from collections.abc import Iterator

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.paths import Resolver, find_resolver
from beam_pipeline.readers.base import TRANSLATION, Input, Reader, Section, rejected
from beam_pipeline.readers.tables import columns, open_table
from beam_pipeline.readers.tables.base import Hints, Table, TableOptions
from beam_pipeline.readers.tables.quoting import BY_CELL
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.errors import TpuprepError

_NAME = re.compile(r"covost_v2\.([a-zA-Z-]+)_([a-zA-Z-]+)(?:\.(\w+))?\.tsv")
_VALIDATED = "validated.tsv"
_ESCAPED = re.compile(r"\\(.)")


def _tables(input: Input) -> dict[str, re.Match[str]]:
    paths = [f"{input.path}/{name}" for name in input.tree.visible(input.path)[1]] or [input.path]
    return {path: match for path in paths if (match := _NAME.fullmatch(storage.name_of(path)))}


class Covost(Reader):
    """The corpus's own splits are train with train_covost, dev and test. Any other keeps its name."""

    name = "covost"
    obeys = ("audio_root",)
    rows_have_subsets = True

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        found = _tables(input)
        if len(pairs := sorted({(match[1], match[2]) for match in found.values()})) != 1:
            shown = ", ".join(map("_".join, pairs)) or "none"
            raise TpuprepError(f"{input.path}: give the covost_v2 table of one pair of languages. It has {shown}.")
        self._spoken, self.translated_into = pairs[0]
        by_split = {path: match[3] if path != input.path else None for path, match in found.items() if match[3]}
        self._subsets = by_split or dict.fromkeys(found)
        self._tables = {path: self._open(path) for path in self._subsets}
        self._all, first = set(found), next(iter(self._tables.values()))
        folder, root = storage.parent_of(first.path), input.options.audio_root
        homes = [folder, f"{folder}/{self._spoken}", *([root, storage.parent_of(root)] if root else [])]
        validated = next((path for home in homes if storage.stat(path := f"{home}/{_VALIDATED}")), None)
        if not (validated or by_split):
            raise TpuprepError(
                f"{first.path} has no transcripts, and there is no {_VALIDATED} of Common Voice beside it. "
                "Give that corpus's clips/ with --audio-root."
            )
        self._validated = self._open(validated) if validated and not by_split else None
        clips = first.cells(columns.chosen(first, "the table", "path"))
        beside = (Resolver(f"{home}/clips") for home in homes[:2] if not root and storage.is_folder(f"{home}/clips"))
        self._resolver = next(beside, None) or find_resolver(first.path, input, clips)
        self._sample = list(map(self._resolver, clips))

    @classmethod
    def recognises(cls, input: Input) -> bool:
        """A folder that has Common Voice's own splits too is that corpus, unless translations are asked for."""
        is_asked_for = TRANSLATION in input.options.other_columns
        return bool(_tables(input)) and (is_asked_for or not storage.stat(f"{input.path}/train.tsv"))

    def _open(self, path: str) -> Table:
        return open_table(path, TableOptions(None, self.input.options.tables.encodings, "tab", BY_CELL, "yes"), Hints())

    def describe(self) -> str:
        return f"covost, from {self._spoken} to {self.translated_into}"

    def sample_files(self) -> list[str]:
        return self._sample

    def uses(self, path: str) -> bool:
        return path in self._all or (self._validated is not None and path == self._validated.path)

    def sections(self) -> Iterator[Section]:
        return (Section(path, subset) for path, subset in self._subsets.items())

    def read(self, section: Section) -> Iterator[Row]:
        path, said = section.path, ("sentence", "client_id")
        rows = list(_rows(self._tables[path], "path", TRANSLATION, *(("split",) if self._validated else said)))
        wanted = {cells["path"] for cells in rows}
        others = _rows(self._validated, "path", *said) if self._validated else rows
        spoken = {cells["path"]: cells for cells in others if cells["path"] in wanted and not cells["problem"]}
        for cells in rows:
            line, clip = cells["line"], cells["path"]
            row = {"id": clip or f"{storage.name_of(path)}:{line}", "location": f"{path}:{line}", "line": line}
            row |= {"subset": cells["split"] or ""} if self._validated else {}
            if cells["problem"] or not clip:
                yield rejected(row, "malformed_row", cells["problem"] or "the row names no audio file")
            elif clip not in spoken:
                yield rejected(row, "no_transcript", f"{_VALIDATED} has no row for it; CoVoST 2 needs Common Voice 4")
            else:
                row |= {"transcript": spoken[clip]["sentence"], "speaker": spoken[clip]["client_id"] or None}
                row |= {OTHER_COLUMN + TRANSLATION: cells[TRANSLATION], OTHER_COLUMN + "language": self._spoken}
                yield row | {"audio": self._resolver(clip)}


def _rows(table: Table, *names: str) -> Iterator[Row]:
    """A backslash makes the next character text."""
    for rows, _ in table.read({name: columns.chosen(table, "the table", name) for name in names}):
        for cells in rows.to_pylist():
            yield cells | {name: _ESCAPED.sub(r"\1", cells[name]) for name in names if "\\" in (cells[name] or "")}
