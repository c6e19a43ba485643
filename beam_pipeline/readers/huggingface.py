"""Hugging Face audio folders: a metadata table with `file_name`, at the top or in each split's folder."""

from beam_pipeline import storage
from beam_pipeline.readers import listing
from beam_pipeline.readers.audio_table import AudioTable
from beam_pipeline.readers.base import Source
from beam_pipeline.readers.paths import below
from beam_pipeline.rows import Row
from beam_pipeline.splits import is_usual
from tpuprep.errors import TpuprepError

_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def _tables(root: str) -> list[str]:
    folders = listing.folders_with(root, lambda names: any(name in names for name in _NAMES), 2, 8)
    return [next(path for name in _NAMES if storage.stat(path := f"{folder}/{name}")) for folder in folders]


class HuggingFace(AudioTable):
    name = "huggingface"

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return bool(_tables(source.path))

    def files(self) -> dict[str, str | None]:
        if not (tables := _tables(self.source.path)):
            raise TpuprepError(f"{self.source.path} has no {' or '.join(_NAMES)}. Give the folder that holds one.")
        return {path: self._subset(path) for path in tables}

    def finish(self, row: Row, cells: Row) -> Row:
        """One table at the top may cover clips in train/ and test/."""
        return row if row["subset"] or not row.get("audio") else row | {"subset": self._subset(row["audio"])}

    def _subset(self, path: str) -> str | None:
        relative = below(path, self.source.path)
        return next((name for name in relative.split("/")[:-1] if relative != path and is_usual(name)), None)
