"""Hugging Face audio folders: a metadata table with `file_name`, at the top or in any of the folders below."""

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.base import EXCLUDED, Input, Section
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError

_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


class HuggingFace(AudioTable):
    """A row's subset comes from the folder of its clip, so one table at the top may cover train/ and test/."""

    name = "huggingface"
    rows_have_subsets = True

    def __init__(self, input: Input) -> None:
        self._folder_splits = FolderSplits(input.tree)
        self._clip_folders: dict[str, set[str]] = {}
        super().__init__(input)

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return any(input.tree.folders_with(_NAMES.__contains__, depth=2))

    def files(self) -> dict[str, str | None]:
        tree = self.input.tree
        if not (folders := list(tree.folders_with(_NAMES.__contains__, nested=True))):
            raise TpuprepError(f"{tree.root} has no {' or '.join(_NAMES)}. Give the folder that holds one.")
        return {f"{f}/{next(name for name in _NAMES if name in tree.visible(f)[1])}": None for f in folders}

    def open(self, path: str, subset: str | None) -> None:
        """A table is left unused if one in a folder above it lists the clips there."""
        folder = storage.parent_of(path)
        above = [f"{folder[:end]}/{name}" for end, letter in enumerate(folder) if letter == "/" for name in _NAMES]
        if not any(folder in self._folders_of(other) for other in above if other in self.tables):
            super().open(path, subset)

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        if card := self.input.card:
            # Its patterns may name the clips or the tables.
            on_card = next(filter(card.has, (str(row.get("audio")), path)), None)
            if not on_card:
                return row | {"reason": EXCLUDED, "detail": f"README.md does not list it for {card.name}"}
            if subset := card.subset_of(on_card):
                return row | {"section_subset": subset}
        if (cells.get("subset") or "").strip():
            folder = storage.parent_of(path)  # Only the table's own folder can overrule its split column.
        else:
            inside = (row.get("audio") or "").startswith(f"{self.input.path}/")
            folder = storage.parent_of(row["audio"] if inside else path)
        if storage.name_of(folder) == (row.get("label") or "").strip():  # It may well be the sound of a train.
            folder = storage.parent_of(folder)
        subset = self._folder_splits.of(folder)
        return row | {"section_subset": subset} if subset else row

    def _folders_of(self, table: str) -> set[str]:
        """The folders that a table's clips lie in, at any depth."""
        if table not in self._clip_folders:
            folders = {storage.parent_of(row.get("audio") or "") for row in self.read(Section(table))}
            self._clip_folders[table] = {
                f[:end] for f in folders for end, letter in enumerate(f"{f}/") if letter == "/"
            }
        return self._clip_folders[table]
