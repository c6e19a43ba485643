"""The output of `tpuprep segment`: its folder, or its table."""

import contextlib
import dataclasses

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio.table import AudioTable, starts_with
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import Table
from beam_pipeline.rows.table import Row
from tpuprep.manifest import REJECTS

SEGMENTS, LEFT_OUT = "segments.csv", "left_out.jsonl"
SILENCE_BEFORE = "silence_before"  # If more than this lies between two segments, speech has been left out there.


def _table_of(input: Input) -> str:
    return f"{input.path}/{SEGMENTS}" if storage.is_folder(input.path) else input.path


class Segments(AudioTable):
    name = "segments"
    usual_columns = {"audio": "path"}

    def __init__(self, input: Input) -> None:
        super().__init__(dataclasses.replace(input, options=dataclasses.replace(input.options, first_channel=1)))

    @classmethod
    def recognises(cls, input: Input) -> bool:
        path = _table_of(input)
        is_table = listing.suffix_of(path) in (".csv", ".tsv") and bool(storage.stat(path))
        return is_table and starts_with(input, path, SILENCE_BEFORE)

    def files(self) -> dict[str, str | None]:
        return {_table_of(self.input): None}

    def uses(self, path: str) -> bool:
        return storage.name_of(path) in (LEFT_OUT, REJECTS) or super().uses(path)

    def choose_columns(self, table: Table, given: dict[str, int]) -> dict[str, int]:
        silence = dict(zip([SILENCE_BEFORE], columns.find(table, SILENCE_BEFORE), strict=False))
        return super().choose_columns(table, given | silence)

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        silence = 0.0
        with contextlib.suppress(ValueError):
            silence = float((cells.get(SILENCE_BEFORE) or "").replace(",", "."))
        return row | {"holdout_key": storage.name_of(row.get("audio") or row["id"]), SILENCE_BEFORE: silence}
