"""Common Voice: train.tsv, dev.tsv and test.tsv beside clips/. The other tables repeat or disown those rows."""

import dataclasses
from typing import Any

from beam_pipeline import storage
from beam_pipeline.readers import listing
from beam_pipeline.readers.audio_table import AudioTable, header_has
from beam_pipeline.readers.base import Source
from tpuprep.errors import TpuprepError

_SPLITS = ("train", "dev", "test")


def _languages(root: str) -> list[str]:
    found = listing.folders_with(root, lambda names: "train.tsv" in names or "validated.tsv" in names, 2, 8)
    return [folder for folder in found if storage.is_folder(f"{folder}/clips")]


class CommonVoice(AudioTable):
    name = "common-voice"

    @classmethod
    def recognises(cls, source: Source) -> bool:
        tables = [f"{folder}/{name}.tsv" for folder in _languages(source.path) for name in ("train", "validated")]
        return any(header_has(path, "client_id\t", "up_votes") for path in tables or [source.path])

    def files(self) -> dict[str, str | None]:
        root = self.source.path
        if not storage.is_folder(root):
            return {root: None}
        found: dict[str, str | None] = {}
        for folder in _languages(root) or [root]:
            present = [name for name in _SPLITS if storage.stat(f"{folder}/{name}.tsv")]
            found |= {f"{folder}/{name}.tsv": name if present else None for name in present or ["validated"]}
        if not all(map(storage.stat, found)):
            raise TpuprepError(f"{root} has no train.tsv or validated.tsv. Give one language's folder of Common Voice.")
        return found

    def table_settings(self) -> Any:
        quotes = "text" if self.settings.quotes == "auto" else self.settings.quotes
        return dataclasses.replace(self.settings, quotes=quotes)
