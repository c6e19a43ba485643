"""FLEURS: SPLIT.tsv, with no header, and the clips in audio/SPLIT/ or, as on the hub, audio/SPLIT.tar.gz."""

import collections
import itertools
import re
from collections.abc import Iterator

from beam_pipeline.files import storage, tars
from beam_pipeline.readers.audio.paths import Resolver
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.base import Input, Section, rejected
from beam_pipeline.readers.tables.base import Table, TableOptions
from beam_pipeline.readers.tables.quoting import BY_CELL
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.errors import TpuprepError

_TABLES = ("train.tsv", "dev.tsv", "test.tsv")
_ROW = re.compile(r"\d+\t\d+\.wav\t([^\t\n]*\t){3}\d+\t")
_AUDIO, _RAW_TEXT = 1, 2


def _clips_of(table: str) -> str:
    return f"{storage.parent_of(table)}/audio/{storage.name_of(table).removesuffix('.tsv')}"


class Fleurs(AudioTable):
    """The first column numbers a sentence, which many clips have, so it is no id."""

    name = "fleurs"
    extra_columns = ("language",)

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return any(
            path.endswith(".tsv") and _ROW.match(input.text_file(path).head)
            for path in itertools.islice(input.files(_TABLES.__contains__, 2), 1)
        )

    def files(self) -> dict[str, str | None]:
        if not (paths := list(self.input.files(_TABLES.__contains__))):
            raise TpuprepError(f"{self.input.path} has none of {', '.join(_TABLES)}. Give a language's folder.")
        return {path: None if path == self.input.path else storage.name_of(path).removesuffix(".tsv") for path in paths}

    def table_options(self) -> TableOptions:
        return self.with_defaults(separator="tab", quotes=BY_CELL, header="no")

    def choose_columns(self, table: Table, given: dict[str, int]) -> dict[str, int]:
        return {"audio": _AUDIO, "transcript": _RAW_TEXT} | given

    def resolver(self, table: Table, column: int) -> Resolver:
        return Resolver(_clips_of(table.path)) if self._archive(table.path) else super().resolver(table, column)

    def _archive(self, table: str) -> str | None:
        archive = f"{_clips_of(table)}.tar.gz"
        is_packed = not (self.input.options.audio_root or storage.is_folder(_clips_of(table))) and storage.stat(archive)
        return archive if is_packed else None

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        return row | {OTHER_COLUMN + "language": storage.name_of(storage.parent_of(path))}

    def sections(self) -> Iterator[Section]:
        """An archive is gone through once, so its table is not divided."""
        return iter({section.path: Section(section.path, section.subset) for section in super().sections()}.values())

    def read(self, section: Section) -> Iterator[Row]:
        if not (archive := self._archive(section.path)):
            yield from super().read(section)
            return
        waiting = collections.defaultdict(list)
        for row in super().read(section):
            waiting[storage.name_of(row.get("audio") or "")].append(row | {"done": 0.0})
        for member in tars.members(archive):
            if rows := waiting.pop(storage.name_of(member.name), None):
                clip = member.clip()
                yield from (row | {"audio": clip} for row in rows)
            else:
                place = {"id": member.name, "location": f"{archive}/{member.name}"}
                yield rejected(place, "no_transcript", f"{section.path} has no row for it")
        for name, rows in waiting.items():
            yield from (rejected(row, "missing", f"{archive} has no {name}") for row in rows)
