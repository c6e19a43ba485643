"""VoxPopuli, as its own scripts prepare it: asr_SPLIT.tsv, with each clip in the folder of its year."""

import dataclasses
import re

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.paths import Resolver
from beam_pipeline.readers.audio.table import AudioTable, starts_with
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.tables.base import Table, TableOptions
from beam_pipeline.readers.tables.quoting import BY_CELL
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError

_NAME = re.compile(r"asr_(\w+)\.tsv(\.gz)?")
_SPLITS = ("train", "dev", "test")


@dataclasses.dataclass(frozen=True)
class _ByYear(Resolver):
    def relative(self, written: str) -> str:
        return super().relative(f"{written.strip()[:4]}/{written.strip()}")


class VoxPopuli(AudioTable):
    name = "voxpopuli"
    usual_columns = {"audio": "id", "given_id": "id", "transcript": "normalized_text"}  # Many rows have no raw text.

    @classmethod
    def recognises(cls, input: Input) -> bool:
        paths = [path for path in input.files(_NAME.fullmatch, 2) if _NAME.fullmatch(storage.name_of(path))]
        return any(starts_with(input, path, "speaker_id", "is_gold_transcript") for path in paths[:1])

    def files(self) -> dict[str, str | None]:
        paths = list(self.input.files(_NAME.fullmatch))
        if not (prepared := [path for path in paths if not starts_with(self.input, path, "|vad|")]):
            raise TpuprepError(
                f"{self.input.path} has no asr_train.tsv or the like. The raw annotations of VoxPopuli list stretches "
                "that have yet to be joined: run its voxpopuli.get_asr_data, and give the folder that this writes."
            )
        return dict.fromkeys(prepared)

    def table_options(self) -> TableOptions:
        return self.with_defaults(separator="tab", quotes=BY_CELL, header="yes")

    def resolver(self, table: Table, column: int) -> Resolver:
        return _ByYear(self.input.options.audio_root or storage.parent_of(table.path), ".ogg")

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        match = _NAME.fullmatch(storage.name_of(path))
        return row | {"section_subset": match[1]} if match and match[1] in _SPLITS and path != self.input.path else row
