"""Clips that are labelled by their folder, or by their name through `--label-pattern`.

[train/]anything/yes/0a7c2a8d_nohash_0.wav   ->   label yes, speaker 0a7c2a8d
"""

import re
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.readers import listing
from beam_pipeline.readers.base import Part, Reader, Source, rejected
from beam_pipeline.rows import Row
from beam_pipeline.settings import KeywordsSettings
from beam_pipeline.splits import arrival, is_usual
from tpuprep.audio.containers import SUFFIXES
from tpuprep.errors import TpuprepError
from tpuprep.manifest import TRAIN
from transforms.labels import SILENCE

NOISE = "_background_noise_"


def label_in_name(pattern: str, relative: str) -> Row:
    """The label, and the speaker if there is one, that the pattern finds; else the reason for a reject."""
    match = re.search(pattern, relative if "/" in pattern.replace("[^/]", "") else storage.name_of(relative))
    if match is None:
        return {"reason": "no_label", "detail": f"its name does not match --label-pattern {pattern}"}
    groups = match.groupdict()
    others = [number for number in range(1, match.re.groups + 1) if number != match.re.groupindex.get("speaker")]
    label = groups["label"] if "label" in groups else match[others[0] if others else 0]
    return {"label": label} | ({"speaker": groups["speaker"]} if "speaker" in groups else {})


class LabelFolders(Reader):
    name = "folders"

    def __init__(self, source: Source, settings: KeywordsSettings) -> None:
        super().__init__(source, settings)
        root, pattern = source.path, settings.label_pattern
        folders, files = listing.visible(root)
        usual = [name for name in folders if is_usual(name)]
        # A folder named train that holds clips, among others that do, is the sound of a train.
        nested = bool(pattern) or all(listing.visible(f"{root}/{name}")[0] for name in usual)
        self._split_folders = usual if nested else []
        loose = [name for name in files if listing.suffix_of(name) in SUFFIXES]
        if loose and not folders:
            if not pattern:
                raise TpuprepError(
                    f"{root} has clips, such as {loose[0]}, but no label folders. "
                    "Take labels from the names with --label-pattern, as in '^([^_]+)_', or give a "
                    "table of paths and labels."
                )
            if not any("label" in label_in_name(pattern, name) for name in loose):
                raise TpuprepError(f"--label-pattern {pattern} matches no clip in {root}, such as {loose[0]}. Mend it.")
        if usual and not nested and set(folders) == set(usual) and TRAIN in map(arrival, usual):
            raise TpuprepError(
                f"{root} has the split folders {', '.join(usual)}, but no label folders in them. "
                "Take labels from the clips' names with --label-pattern."
            )
        # Folders beside a train folder are further splits.
        if TRAIN in map(arrival, self._split_folders):
            self._split_folders = [name for name in folders if name != NOISE]
        self._deep = None if pattern else self._deep_folder(folders)

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return storage.is_folder(source.path)

    def describe(self) -> str:
        return f"{self.name}, labelled by {'name' if self.settings.label_pattern else 'folder'}"

    def warnings(self) -> list[str]:
        if not self._deep:
            return []
        return [
            f"Labels are the folders that hold the clips, such as the last one in {self._deep}. "
            "If an outer folder is meant, pass --label-pattern '^([^/]+)/'."
        ]

    def _deep_folder(self, folders: list[str]) -> str | None:
        """A folder of clips inside one of several that could as well be the labels."""
        if len(folders) > 1 and not self._split_folders:
            for inner in listing.visible(f"{self.source.path}/{folders[-1]}")[0]:
                return f"{folders[-1]}/{inner}"
        return None

    def parts(self) -> Iterator[Part]:
        return listing.folder_parts([self.source.path])

    def subset(self, relative: str) -> str | None:
        top = relative.partition("/")[0]
        return top if top in self._split_folders else None

    def read(self, part: Part) -> Iterator[Row]:
        pattern = self.settings.label_pattern
        for relative, entry in listing.clips(self.source.path, part):
            row = listing.file_row(relative, entry)
            *folders, name = row["id"].split("/")
            if NOISE in folders:
                if self.settings.silence:
                    yield row | {"label": SILENCE, "noise": True}
                continue
            row["subset"] = self.subset(row["id"])
            if "_nohash_" in name:
                row["speaker"] = name.partition("_nohash_")[0]
            if pattern:
                yield row | label_in_name(pattern, row["id"])
            elif len(folders) > (row["id"].partition("/")[0] in self._split_folders):
                row["label"] = folders[-1]
                yield row
            else:
                yield rejected(row, "no_label", "it is in no label folder; move it, or pass --label-pattern")
