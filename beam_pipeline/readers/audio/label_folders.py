"""Clips that are labelled by their folder, or by their name through `--label-pattern`.

[train/]anything/yes/0a7c2a8d_nohash_0.wav   ->   label yes, speaker 0a7c2a8d
"""

from collections.abc import Iterator

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio import clip_files
from beam_pipeline.readers.audio.label_pattern import label_in_name
from beam_pipeline.readers.audio.label_tables import refuse_other_labels
from beam_pipeline.readers.base import EXCLUDED, Input, Reader, Section, rejected
from beam_pipeline.readers.splits import FolderSplits, is_train, starts_with_split, subset_in
from beam_pipeline.readers.tables.base import has_audio_suffix
from beam_pipeline.rows.table import Row
from tpuprep.audio.containers import SUFFIXES
from tpuprep.entry import Entry
from tpuprep.errors import TpuprepError
from transforms.labels import SILENCE

NOISE = "_background_noise_"


class LabelFolders(Reader):
    name = "folders"
    obeys = ("label_pattern", "hub_config")

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        root, self._pattern = input.path, input.options.label_pattern
        self._splits = FolderSplits(input.tree, needs_folders=not self._pattern)
        self._places: dict[str, tuple[str | None, str | None]] = {}
        self._holds_splits: dict[str, bool] = {}
        self._card = input.card if input.card and any(map(has_audio_suffix, input.card.files())) else None
        self.check_layout()
        folders = input.tree.visible(root)[0]
        if not self._pattern and len(folders) > 1 and not any(map(starts_with_split, folders)):
            for inner in input.tree.visible(f"{root}/{folders[-1]}")[0][:1]:
                if not subset_in(inner):
                    self.warnings.append(
                        f"Labels are the folders that hold the clips, such as the last one in {folders[-1]}/{inner}. "
                        "If an outer folder is meant, pass --label-pattern '^([^/]+)/'."
                    )

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return storage.is_folder(input.path)

    def check_layout(self) -> None:
        """Stops where the folders cannot be the labels, or need not be."""
        root, pattern, tree = self.input.path, self._pattern, self.input.tree
        if not pattern and self.input.options.layout is None:
            refuse_other_labels(self.input)
        folders, files = tree.visible(root)
        loose = [name for name in files if listing.suffix_of(name) in SUFFIXES]
        if loose and not folders:
            if not pattern:
                raise TpuprepError(
                    f"{root} has clips, such as {loose[0]}, but no label folders. "
                    "Take labels from the names as with --label-pattern '^([^_]+)_', or give a "
                    "table of paths and labels."
                )
            if not any("label" in label_in_name(pattern, name) for name in loose):
                raise TpuprepError(f"--label-pattern {pattern} matches no clip in {root}, such as {loose[0]}. Mend it.")
        if (
            not pattern
            and self._only_splits_in(root)
            and not any(tree.visible(f"{root}/{name}")[0] for name in folders)
        ):
            raise TpuprepError(
                f"{root} has the split folders {', '.join(folders)}, but no label folders in them. "
                "Take labels from the clips' names with --label-pattern."
            )

    def describe(self) -> str:
        return f"{self.name}, labelled by {'name' if self._pattern else 'folder'}"

    def sections(self) -> Iterator[Section]:
        return clip_files.folder_sections([self.input.path])

    def noise_files(self) -> list[Entry]:
        """The background noise that lies beside the label folders, or beside the split folders that hold them."""
        tree, root = self.input.tree, self.input.path
        outer = tree.visible(root)[0]
        parents = [root, *(f"{root}/{name}" for name in outer if len(outer) == 1 or is_train(name))]
        found = (storage.walk(f"{parent}/{NOISE}") for parent in parents if NOISE in tree.visible(parent)[0])
        clips = (file for files in found for file in files if listing.suffix_of(file.path) in SUFFIXES)
        return sorted(file for file in clips if not storage.name_of(file.path).startswith("."))

    def listed_subset(self, relative: str) -> str | None:
        """The subset that a list of clips puts this one in."""
        return None

    def read(self, section: Section) -> Iterator[Row]:
        card = self._card
        for relative, entry in clip_files.clips(self.input.path, section):
            row = clip_files.file_row(relative, entry)
            folder, _, name = row["id"].rpartition("/")
            if NOISE in folder and NOISE in folder.split("/"):
                if self.input.options.silence:
                    yield row | {"label": SILENCE, "noise": True}
                continue
            if folder not in self._places:
                self._places[folder] = self._subset_and_label(folder)
            subset, label = self._places[folder]
            row["subset"] = (card and card.subset_of(entry.path)) or self.listed_subset(row["id"]) or subset
            if card and not card.has(entry.path):
                row = rejected(row, EXCLUDED, f"README.md does not list it for {card.name}")
            if "_nohash_" in name:
                row["speaker"] = name.partition("_nohash_")[0]
            if self._pattern:
                yield row | label_in_name(self._pattern, row["id"])
            elif label:
                row["label"] = label
                yield row
            else:
                yield rejected(row, "no_label", "it is in no label folder; move it, or pass --label-pattern")

    def _subset_and_label(self, relative: str) -> tuple[str | None, str | None]:
        """What a folder of clips says of them: 'test/yes' and 'yes/test' both give ('test', 'yes')."""
        root = self.input.path
        folder = f"{root}/{relative}"
        if self._pattern or not relative:
            return self._splits.of(folder), None
        parent, _, name = folder.rpartition("/")
        if subset := self._splits.of(parent):
            return subset, name
        if self._only_splits_in(parent):
            return subset_in(name), storage.name_of(parent) if parent != root else None
        # A folder of clips beside a train folder that has label folders is a split that lacks them.
        if self._splits.lies_beside_train(folder):
            return subset_in(name) or name, None
        return None, name

    def _only_splits_in(self, folder: str) -> bool:
        if folder not in self._holds_splits:
            names = [name for name in self.input.tree.visible(folder)[0] if name != NOISE]
            several = len(names) > 1 or folder == self.input.path
            self._holds_splits[folder] = several and all(map(starts_with_split, names)) and any(map(is_train, names))
        return self._holds_splits[folder]
