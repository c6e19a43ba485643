"""GigaSpeech: one JSON file of gigabytes, whose recordings each list their segments. It is read as a stream."""

import re
from collections.abc import Iterator
from typing import Any

import ijson

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.paths import Resolver
from beam_pipeline.readers.audio.times import segment
from beam_pipeline.readers.base import MARKUP, Input, Reader, Section, rejected
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError

_NAME = "GigaSpeech.json"
_SIZES = ("XS", "S", "M", "L", "XL")
_PUNCTUATION = {"COMMA": ",", "PERIOD": ".", "QUESTIONMARK": "?", "EXCLAMATIONPOINT": "!"}
_TAG = re.compile(rf"\s*<({'|'.join(_PUNCTUATION)}|SIL|MUSIC|NOISE|OTHER)>")


def _path(input: Input) -> str:
    return f"{input.path}/{_NAME}" if storage.is_folder(input.path) else input.path


class GigaSpeech(Reader):
    """A training segment lies in several sizes. It arrives in the one that `--splits` names, such as train-xs."""

    name = "gigaspeech"
    obeys = ("audio_root",)
    rows_have_subsets = True

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        if not storage.stat(_path(input)):
            raise TpuprepError(f"{input.path} has no {_NAME}. Give that file, or the folder that holds it.")
        self._resolver = Resolver(input.options.audio_root or storage.parent_of(_path(input)))

    @classmethod
    def recognises(cls, input: Input) -> bool:
        if not (_path(input).endswith(".json") and storage.stat(_path(input))):
            return False
        return bool(re.match(rb'\s*\{[^\[]*"audios"\s*:\s*\[\s*\{', storage.read(_path(input), 0, 2000)))

    def uses(self, path: str) -> bool:
        return path == _path(self.input)

    def read(self, section: Section) -> Iterator[Row]:
        path, line = _path(self.input), 0
        with storage.reading(path) as file:
            size = file.seek(0, 2)
            file.seek(0)
            try:
                for recording in ijson.items(file, "audios.item", use_float=True):
                    audio, done = self._resolver(recording["path"]), file.tell() / size
                    for entry in recording.get("segments") or ():
                        line += 1
                        yield self._row(entry) | {
                            "location": f"{path}:{line}",
                            "line": line,
                            "audio": audio,
                            "done": done,
                        }
            except (ijson.JSONError, KeyError, TypeError, AttributeError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0][:100]
                raise TpuprepError(
                    f"{path} is damaged or cut short after segment {line:,}: {cause}. Download it again."
                ) from None

    def _row(self, entry: dict[str, Any]) -> Row:
        text = _TAG.sub(lambda tag: _PUNCTUATION.get(tag[1], ""), entry.get("text_tn") or "").strip()
        row = {"id": entry["sid"], "transcript": text, "subset": self._subset(entry.get("subsets") or [])}
        row["speaker"] = None if entry.get("speaker") == "N/A" else entry.get("speaker")
        if entry.get("text_tn") and not any(map(str.isalnum, text)):
            row = rejected(row, MARKUP, "it marks a stretch without speech")
        return segment(start=entry["begin_time"], end=entry["end_time"]) | row

    def _subset(self, listed: list[str]) -> str:
        names = {name.strip("{}").upper() for name in listed}
        if others := sorted(names - set(_SIZES)):
            return others[0].lower()
        sizes = [f"train-{size.lower()}" for size in reversed(_SIZES) if size in names]
        return next((name for name in sizes if name in self.input.options.wanted), sizes[0] if sizes else "")
