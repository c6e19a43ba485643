"""Common Voice: train.tsv, dev.tsv and test.tsv beside clips/, for one language or many.

Its other tables repeat or disown those rows.
"""

from collections.abc import Iterator

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.table import AudioTable, starts_with
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.tables.base import TableOptions
from beam_pipeline.readers.tables.quoting import BY_CELL
from tpuprep.errors import TpuprepError

_SPLITS = ("train", "dev", "test")
_TABLES = [f"{name}.tsv" for name in (*_SPLITS, "validated")]


def _languages(input: Input, depth: int = 100) -> Iterator[str]:
    folders = input.tree.folders_with(_TABLES.__contains__, depth)
    return (folder for folder in folders if storage.is_folder(f"{folder}/clips"))


class CommonVoice(AudioTable):
    name = "common-voice"

    @classmethod
    def recognises(cls, input: Input) -> bool:
        tables = (f"{folder}/{name}" for folder in _languages(input, 2) for name in _TABLES)
        paths = tables if storage.is_folder(input.path) else [input.path]
        return any(starts_with(input, path, "client_id\t", "up_votes") for path in paths)

    def files(self) -> dict[str, str | None]:
        root = self.input.path
        if not storage.is_folder(root):
            return {root: None}
        found: dict[str, str | None] = {}
        for folder in list(_languages(self.input)) or [root]:
            present = [name for name in _SPLITS if storage.stat(f"{folder}/{name}.tsv")]
            found |= {f"{folder}/{name}.tsv": name if present else None for name in present or ["validated"]}
        if not all(map(storage.stat, found)):
            raise TpuprepError(f"{root} has no train.tsv or validated.tsv. Give one language's folder of Common Voice.")
        return found

    def table_options(self) -> TableOptions:
        return self.with_defaults(quotes=BY_CELL)
