"""Which files of a folder are its tables, and which split each is."""

import collections
import json
import re
import shlex

from beam_pipeline.files import storage
from beam_pipeline.files.listing import Tree
from beam_pipeline.readers.card import Card
from beam_pipeline.readers.splits import FolderSplits, arrival, subset_in, subsets_of_shards
from beam_pipeline.readers.tables import is_manifest, is_note, table_stem
from tpuprep.errors import TpuprepError

SAVED_SPLITS, SAVED_STATE = "dataset_dict.json", "state.json"
_NUMBERED = re.compile(r"-\d+-of-\d+|(^|[._-])\d{4,}$")


def _is_table(name: str) -> bool:
    return bool(table_stem(name)) and not is_note(name)


def is_columnar(name: str) -> bool:
    return name.lower().endswith((".parquet", ".arrow"))


def table_names(tree: Tree, folder: str) -> list[str]:
    return list(filter(_is_table, tree.visible(folder)[1]))


def has_tables(tree: Tree, card: Card | None) -> bool:
    return bool(table_names(tree, tree.root) or _in_folders(tree) or _on_card(tree, card))


def table_files(tree: Tree, card: Card | None) -> dict[str, str | None]:
    """An input's tables, each with its subset: itself, a folder's only one, or those of its splits."""
    path = tree.root
    if not storage.is_folder(path):
        return {path: None}
    if sharded := _on_card(tree, card) or _saved_dataset(tree) or _shards(tree):
        return sharded
    names = table_names(tree, path)
    found: dict[str, str | None] = {f"{path}/{name}": subset_in(table_stem(name) or "") for name in names}
    if not names:
        found = _in_folders(tree)
    elif all(found.values()):  # A split may lie in a folder beside the others' tables.
        present = set(map(arrival, found.values()))
        for folder in tree.visible(path)[0]:
            inner = table_names(tree, f"{path}/{folder}") if subset_in(folder) else []
            if len(inner) == 1 and arrival(subset_in(folder)) not in present:
                found[f"{path}/{folder}/{inner[0]}"] = subset_in(folder)
    if len(found) == 1 or (found and all(found.values())):
        return found
    shown = [file.removeprefix(f"{path}/") for file in found]
    cause = f"it has {', '.join(shown[:8])}{', ...' if shown[8:] else ''}" if found else "it has no table"
    raise TpuprepError(
        f"{path}: cannot tell which files to read; {cause}. Give each with --input [SPLIT=]{shlex.quote(path)}/FILE."
    )


def _on_card(tree: Tree, card: Card | None) -> dict[str, str | None]:
    if card is None:
        return {}
    paths = [path for path in sorted(set(card.files())) if _is_table(storage.name_of(path))]
    stems = {path: table_stem(storage.name_of(path)) or "" for path in paths if not _is_saved_state(path)}
    _refuse_gaps(stems)
    by_name, splits = subsets_of_shards(stems), FolderSplits(tree)
    return {path: card.subset_of(path) or splits.of(storage.parent_of(path), by_name[path]) for path in stems}


def _is_saved_state(path: str) -> bool:
    return storage.name_of(path) in (SAVED_SPLITS, SAVED_STATE)


def _saved_dataset(tree: Tree) -> dict[str, str | None]:
    """What Hugging Face's `save_to_disk` writes. Other Arrow files in its folders are caches."""
    folders, files = tree.visible(tree.root)
    splits: list[str | None] = [*folders] if SAVED_SPLITS in files else [None] * (SAVED_STATE in files)
    found: dict[str, str | None] = {}
    for split in splits:
        folder = f"{tree.root}/{split}" if split else tree.root
        if SAVED_STATE in tree.visible(folder)[1] and any(map(is_columnar, tree.visible(folder)[1])):
            try:
                listed = json.loads(storage.read(f"{folder}/{SAVED_STATE}"))["_data_files"]
                found |= {f"{folder}/{storage.name_of(entry['filename'])}": split for entry in listed}
            except (ValueError, KeyError, TypeError):
                raise TpuprepError(f"{folder}/{SAVED_STATE} is damaged. Save the dataset again.") from None
    for path in (path for path in found if not storage.stat(path)):
        raise TpuprepError(f"{path} is missing from its dataset. Download or copy it again.")
    return found


def _shards(tree: Tree) -> dict[str, str | None]:
    """A folder whose tables are all numbered Parquet files, as in data/train-00000-of-00002.parquet."""
    folders = tree.folders_with(_is_table, nested=True)
    stems = {}
    for path in (f"{folder}/{name}" for folder in folders for name in table_names(tree, folder)):
        if storage.parent_of(path) == tree.root and not is_manifest(storage.name_of(path)):
            continue  # Such as the requirements.txt of a repository on the hub.
        if not (is_columnar(path) and _NUMBERED.search(stem := table_stem(storage.name_of(path)) or "")):
            return {}
        stems[path] = stem
    if not all("-of-" in stem for stem in stems.values()) and not all(map(is_columnar, table_names(tree, tree.root))):
        return {}
    _refuse_gaps(stems)
    of_shards, splits = subsets_of_shards(stems), FolderSplits(tree)
    return {path: splits.of(storage.parent_of(path), of_shards[path]) for path in stems}


def _refuse_gaps(stems: dict[str, str]) -> None:
    """Of a set that says how many it has, the first few may have been downloaded on purpose. A gap is not."""
    numbers = collections.defaultdict[tuple[str, int], set[int]](set)
    for match in filter(None, (re.fullmatch(r"(.*-)(\d+)-of-(\d+)[^/]*", path) for path in stems)):
        numbers[match[1], int(match[3])].add(int(match[2]))
    for (start, total), found in numbers.items():
        first = int(total in found)  # Some sets count from 1.
        if missing := sorted(set(range(first, min(max(found), first + len(found) + 1))) - found):
            raise TpuprepError(
                f"{start}{missing[0]:05}-of-... is missing among its neighbours. Download it, or give the others "
                "an --input each."
            )


def _in_folders(tree: Tree) -> dict[str, str | None]:
    """The tables below a folder that has none itself. A text file counts only if it is named for a split."""
    found, folder_splits = {}, FolderSplits(tree)
    for folder in tree.folders_with(_is_table, nested=True):
        for name in table_names(tree, folder):
            named_subset = subset_in(table_stem(name) or "")
            if named_subset or not name.lower().endswith(".txt"):
                found[f"{folder}/{name}"] = folder_splits.of(folder, inner=named_subset)
    return found
