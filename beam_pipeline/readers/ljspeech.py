"""LJSpeech: `id|text|normalised text` in metadata.csv, with no header or quoting, beside wavs/."""

import dataclasses
import re
from typing import Any

from beam_pipeline import storage
from beam_pipeline.readers.audio_table import AudioTable
from beam_pipeline.readers.base import Source
from beam_pipeline.rows import Row
from beam_pipeline.tables import columns
from beam_pipeline.tables.base import Table, names_audio
from beam_pipeline.tables.lines import TextFile


def _metadata(path: str) -> str:
    return f"{path}/metadata.csv" if storage.is_folder(path) else path


class LjSpeech(AudioTable):
    name = "ljspeech"

    @classmethod
    def recognises(cls, source: Source) -> bool:
        path = _metadata(source.path)
        if not (storage.stat(path) and storage.is_folder(f"{storage.parent_of(path)}/wavs")):
            return False
        first = re.match(r"\s*([^\s|,;]+)\|", TextFile.open(path, "latin-1").head)
        return bool(first and not names_audio(first[1]) and re.search(r"\d", first[1]))

    def files(self) -> dict[str, str | None]:
        return {_metadata(self.source.path): None}

    def table_settings(self) -> Any:
        return dataclasses.replace(self.settings, separator="pipe", quotes="text", header="no")

    def pick(self, table: Table) -> dict[str, int]:
        """The normalised text is what was said: it spells numbers out."""
        given = self.settings.text_column
        spoken = columns.chosen(table, "--text-column", given) if given else min(table.width - 1, 2)
        return {"audio": 0, "own_id": 0, "transcript": spoken, "written": 1}

    def finish(self, row: Row, cells: Row) -> Row:
        return row if row.get("transcript") else row | {"transcript": cells["written"]}
