"""WebDataset's and WeNet's shards: one, a folder of them, or a list of their paths such as WeNet's data.list."""

import os
import re

from beam_pipeline.files import storage
from beam_pipeline.files.listing import Tree
from beam_pipeline.files.tars import tar_stem
from beam_pipeline.readers.audio.paths import find_resolver
from beam_pipeline.readers.audio.recordings import has_manifest
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.splits import FolderSplits, arrival, subsets_of_shards
from beam_pipeline.readers.tables.base import Hints, Table, has_audio_suffix
from beam_pipeline.readers.tables.shard import SampleShard, is_shard, subset_of_key
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError
from tpuprep.manifest import TRAIN

_LIST = re.compile(r"(\s*[^\t\n{]+\.(tar|tar\.gz|tgz)[ \t\r]*(\n|$)){1,5}")


def _is_list(input: Input) -> bool:
    return input.path.endswith((".list", ".lst", ".txt")) and bool(_LIST.match(input.text_file(input.path).head))


class WebDataset(AudioTable):
    """The first shard settles the columns of all."""

    name = "webdataset"
    rows_have_subsets = True

    @classmethod
    def recognises(cls, input: Input) -> bool:
        if not storage.is_folder(input.path):
            return bool(tar_stem(input.path)) or _is_list(input)
        first = next(input.files(tar_stem, 2), None)
        if first is None or (has_manifest(input) and any(input.files(has_audio_suffix, 2))):
            return False
        return is_shard(first, "label" in input.options.row_keys)

    def files(self) -> dict[str, str | None]:
        root, tree, card = self.input.path, self.input.tree, self.input.card
        if storage.is_folder(root):
            paths = [path for path in self.input.files(tar_stem, nested=True) if not card or card.has(path)]
        elif tar_stem(root):
            return {root: None}
        else:
            paths = self._listed()
            tree = Tree(storage.parent_of(os.path.commonprefix(paths)))
        if not paths:
            raise TpuprepError(f"{root} has no .tar files. Give the folder that holds the shards.")
        subsets = subsets_of_shards({path: tar_stem(storage.name_of(path)) or "" for path in paths}, digits=3)
        splits = FolderSplits(tree)
        return {
            path: (card and card.subset_of(path)) or splits.of(storage.parent_of(path), subsets[path]) for path in paths
        }

    def _listed(self) -> list[str]:
        lines = {line: text.strip() for line, text in self.input.text_file(self.input.path).numbered() if text.strip()}
        for line, text in lines.items():
            if not tar_stem(text) or ("://" in text and not storage.is_remote(text)) or text.startswith("pipe:"):
                raise TpuprepError(
                    f"{self.input.path}:{line} is no path of a tar. tpuprep fetches no URL and runs no command: "
                    "download the shards, and give their folder."
                )
        paths = list(map(find_resolver(self.input.path, self.input, list(lines.values())), lines.values()))
        for line, path in zip(lines, paths, strict=True):
            if not storage.stat(path):
                raise TpuprepError(f"{self.input.path}:{line}: {path} does not exist. Mend the line, or remove it.")
        return paths

    def open_table(self, path: str, hints: Hints) -> Table:
        return SampleShard(
            path, self.input.options.tables.encodings, sum(name.endswith("audio") for name in self.fields)
        )

    def open(self, path: str, subset: str | None) -> None:
        first = next(iter(self.tables.values()), None)
        if isinstance(first, SampleShard):
            self.add_alike(first.like(path), subset, first)
        else:
            super().open(path, subset)

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        """A folder in a key may name the sample's split, unless it is one that the whole first shard lies in."""
        if not (key := cells.get(f"name of {self.fields[0]}")):
            return row
        first, subset = next(iter(self.tables.values())), subset_of_key(key)
        assert isinstance(first, SampleShard)
        row = row | {"location": f"{path}/{key}"}
        if not subset or "subset" in row or "split" in self.input.options.columns:
            return row
        shared = next(iter(first.subsets)) if len(first.subsets) == 1 else None
        if shared and arrival(shared) != TRAIN and arrival(subset) == TRAIN and not self._subsets[first.path]:
            raise TpuprepError(
                f"The keys of {first.path} lie in {shared}/, and those of {path} in {subset}/. Put each split's shards "
                "in a folder of its name or, if those are no splits, pass --split-column none."
            )
        return row if subset == shared else row | {"subset": subset}
