"""Which files of a folder are its tables, and which split each is."""

import shlex

from beam_pipeline.files import storage
from beam_pipeline.files.listing import Tree
from beam_pipeline.readers.splits import FolderSplits, arrival, subset_in
from beam_pipeline.readers.tables import is_note, table_stem
from tpuprep.errors import TpuprepError


def _is_table(name: str) -> bool:
    return bool(table_stem(name)) and not is_note(name)


def table_names(tree: Tree, folder: str) -> list[str]:
    return list(filter(_is_table, tree.visible(folder)[1]))


def has_tables(tree: Tree) -> bool:
    return bool(table_names(tree, tree.root) or _in_folders(tree))


def table_files(tree: Tree) -> dict[str, str | None]:
    """An input's tables, each with its subset: itself, a folder's only one, or those of its splits."""
    path = tree.root
    if not storage.is_folder(path):
        return {path: None}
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


def _in_folders(tree: Tree) -> dict[str, str | None]:
    """The tables below a folder that has none itself. A text file counts only if it is named for a split."""
    found, folder_splits = {}, FolderSplits(tree)
    for folder in tree.folders_with(_is_table, nested=True):
        for name in table_names(tree, folder):
            own = subset_in(table_stem(name) or "")
            if own or not name.lower().endswith(".txt"):
                found[f"{folder}/{name}"] = folder_splits.of(folder, inner=own)
    return found
