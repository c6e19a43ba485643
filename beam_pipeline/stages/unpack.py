"""Unpacking the archives among the inputs, before anything is read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import archives, storage
from beam_pipeline.readers.splits import subset_in
from beam_pipeline.stages.base import Task
from tpuprep.errors import TpuprepError

# An archive, and the folder that it goes into.
Packed = tuple[storage.Entry, str]


def unpacked_paths(
    paths: Sequence[str], workspace: Workspace, unpack: Callable[[list[Packed]], object]
) -> dict[str, str]:
    """Has the archives that these paths lead into unpacked, and gives the path that then stands for each."""
    found = {path: archive for path in paths if (archive := archives.archive_in(path))}
    folders = {archive: f"{workspace.staging}/unpacked/{archives.folder_name(archive)}" for archive in found.values()}
    if packed := [item for item in folders.items() if not archives.is_unpacked(item[1])]:
        unpack(packed)
    workspace.archives.update({folder: archive.path for archive, folder in folders.items()})
    return {path: archives.unpacked_path(path, archive, folders[archive], subset_in) for path, archive in found.items()}


class UnpackArchives(beam.PTransform):
    """One worker unpacks each."""

    def __init__(self, packed: list[Packed], workspace: Workspace) -> None:
        super().__init__()
        self._packed, self._workspace = packed, workspace

    def expand(self, start: Any) -> beam.PCollection:
        return start | beam.Create(self._packed) | beam.ParDo(_Unpack(self._workspace))


class _Unpack(Task):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def run(self, packed: Packed) -> Iterator[str]:
        archive, folder = packed
        try:
            archives.unpack(storage.Entry(*archive), folder, lambda count: self._workspace.report("unpacked", count))
        except TpuprepError:
            storage.remove_tree(folder)
            raise
        yield folder
