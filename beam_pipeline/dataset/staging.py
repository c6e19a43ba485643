"""Clearing DIR/.staging. Only what has one of our own names goes, so a file that a user has put there stays."""

import re
from collections.abc import Iterator

from beam_pipeline.files import storage
from tpuprep.manifest import MANIFEST, REJECTS, STAGING

COMMIT_PLAN = "commit.json"
_PARTIAL = r"\.[0-9a-f]{32}\.partial"
# Each folder of ours, with the form of the names that we give to what it holds.
_FOLDERS = {
    "builds": r"\d[\w.+]*-[0-9a-f]{24}(-\d+)?",
    "scratch": r"[0-9a-f]{12}|own",
    "probes": r"[0-9a-f]{24,32}",
    "results": r"[0-9a-f]{32}",
    "copied": r"[0-9a-f]{32}",
    "unpacked": r"[0-9a-f]{16}(\.done)?",
}


def ours_in(output: str, folder: str) -> list[str]:
    """The paths of what we have made in one of our folders."""
    path = f"{output}/{STAGING}/{folder}"
    names = (name for found in storage.children(path) for name in found)
    return [f"{path}/{name}" for name in names if re.fullmatch(f"{_FOLDERS[folder]}|{_PARTIAL}", name)]


def all_files(output: str) -> Iterator[str]:
    """The files in all our folders."""
    return (path for folder in _FOLDERS for entry in ours_in(output, folder) for path in storage.names_below(entry))


def clear(output: str, folder: str) -> None:
    for path in ours_in(output, folder):
        storage.remove_tree(path) if storage.is_folder(path) else storage.remove(path)
    storage.remove_if_empty(f"{output}/{STAGING}/{folder}")


def remove_if_unused(output: str) -> None:
    for folder in (*(f"{STAGING}/{name}" for name in _FOLDERS), STAGING):
        storage.remove_if_empty(f"{output}/{folder}")


def clear_all(output: str) -> None:
    """The builds go first, so that a second attempt at a commit never finds its build without its plan."""
    for folder in _FOLDERS:
        clear(output, folder)
    for name in storage.children(f"{output}/{STAGING}")[1]:
        if name in (COMMIT_PLAN, MANIFEST, REJECTS) or re.fullmatch(_PARTIAL, name):
            storage.remove(f"{output}/{STAGING}/{name}")
    remove_if_unused(output)
