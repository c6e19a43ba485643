"""LJSpeech: `id|text|normalised text` in metadata.csv, with no header or quoting, beside wavs/."""

import difflib
import re

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import Table, TableOptions, has_audio_suffix
from beam_pipeline.rows.table import Row

_METADATA = "metadata.csv"
_WRITTEN, _SPOKEN = 1, 2


class LjSpeech(AudioTable):
    name = "ljspeech"

    @classmethod
    def recognises(cls, input: Input) -> bool:
        path = next(input.files(_METADATA.__eq__, 2), None)
        if not (path and storage.is_folder(f"{storage.parent_of(path)}/wavs")) or storage.read(path, 0, 4) == b"PAR1":
            return False
        first = re.match(r"\s*([^\s|,;]+)\|", input.text_file(path).head)
        return bool(first and not has_audio_suffix(first[1]) and re.search(r"\d", first[1]))

    def files(self) -> dict[str, str | None]:
        splits = FolderSplits(self.input.tree)
        paths = list(self.input.files(_METADATA.__eq__)) or [f"{self.input.path}/{_METADATA}"]
        return {path: splits.of(storage.parent_of(path)) for path in paths}

    def table_options(self) -> TableOptions:
        return self.with_defaults(separator="pipe", quotes="text", header="no")

    def choose_columns(self, table: Table, given: dict[str, int]) -> dict[str, int]:
        picked = {"audio": 0} | given
        if "id" not in self.input.options.columns:
            picked["given_id"] = picked["audio"]
        if "transcript" not in picked:
            picked |= _text_columns(table)
        return super().choose_columns(table, picked)

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        return row if row.get("transcript") or "written" not in cells else row | {"transcript": cells["written"]}


def _text_columns(table: Table) -> dict[str, int]:
    """The normalised text is what was said: it spells numbers out. Other corpora put other things in its place."""
    if table.width <= _SPOKEN:
        return {"transcript": _WRITTEN}
    written, spoken = (table.cells(column) for column in (_WRITTEN, _SPOKEN))
    pairs = [
        (first[:300].lower(), second[:300].lower()) for _, first, second, *_ in table.sample[:30] if first and second
    ]
    alike = [difflib.SequenceMatcher(None, *pair, autojunk=False).ratio() > 0.5 for pair in pairs]
    if not spoken or (not columns.is_numeric(table, _SPOKEN) and 2 * sum(alike) > len(alike)):
        return {"transcript": _SPOKEN, "written": _WRITTEN}
    texts = [n for n in range(1, table.width) if not columns.is_numeric(table, n) and not columns.holds_tags(table, n)]
    if len(texts) > 1:  # Single words beside sentences are names or labels, and so is one value all the way down.
        texts = [n for n in texts if len(set(table.cells(n))) > 1 or len(table.sample) == 1] or texts
        texts = [n for n in texts if any(" " in cell for cell in table.cells(n))] or texts
    if len(texts) == 1:
        return {"transcript": texts[0]}
    if _SPOKEN in texts and (len(pairs) < 5 or any(re.search(r"\d", cell) for cell in written)):
        return {"transcript": _SPOKEN, "written": _WRITTEN}
    raise columns.undecided(table, "the transcripts", "--text-column")
