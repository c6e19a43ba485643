"""Every clip in a folder, at any depth. A folder that is named for a split gives its clips that split."""

from collections.abc import Iterator

from beam_pipeline.files import storage
from beam_pipeline.readers.audio import clip_files
from beam_pipeline.readers.audio.table import AudioTable, a_table_starts_with
from beam_pipeline.readers.base import Input, Reader, Section
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.readers.tables import table_stem
from beam_pipeline.readers.tables.base import has_audio_suffix
from beam_pipeline.rows.table import Row
from tpuprep.audio.containers import SUFFIXES
from tpuprep.errors import TpuprepError


class ClipFolder(Reader):
    name = "folders"

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self._splits = FolderSplits(input.tree)

    @classmethod
    def recognises(cls, input: Input) -> bool:
        """A table that lists the clips comes first, since it may have their times, speakers and splits."""
        if not storage.is_folder(input.path):
            return has_audio_suffix(input.path)
        names = input.tree.visible(input.path)[1]
        stems = {name.partition(".")[0] for name in names if has_audio_suffix(name)}
        if stems and all(name.partition(".")[0] in stems for name in names if table_stem(name)):
            return True  # Any text files there go with the clips.
        try:
            return not (AudioTable.recognises(input) and AudioTable(input))
        except TpuprepError:  # If it names clips, its own reader will say what is wrong with it.
            names_clips = any(a_table_starts_with(input, suffix) for suffix in SUFFIXES)
            return not names_clips and any(input.tree.folders_with(has_audio_suffix))

    def sections(self) -> Iterator[Section]:
        return (
            clip_files.folder_sections([self.input.path]) if storage.is_folder(self.input.path) else iter([Section("")])
        )

    def read(self, section: Section) -> Iterator[Row]:
        if entry := storage.stat(self.input.path):
            yield clip_files.file_row(storage.name_of(entry.path), entry)
            return
        for relative, entry in clip_files.clips(self.input.path, section):
            yield clip_files.file_row(relative, entry) | {"subset": self._splits.of(storage.parent_of(entry.path))}
