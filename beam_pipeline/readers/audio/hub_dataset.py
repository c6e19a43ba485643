"""A dataset of Hugging Face's with its audio inside: Parquet as on the hub, or Arrow as `save_to_disk` writes it."""

import contextlib

from beam_pipeline.files import storage
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.tables import folder, open_table
from beam_pipeline.readers.tables.base import Hints
from tpuprep.errors import TpuprepError


class HubDataset(AudioTable):
    """Any table reads such files. This tells their folders from label folders and from other tables."""

    name = "datasets"

    @classmethod
    def recognises(cls, input: Input) -> bool:
        if storage.is_folder(input.path) and not any(input.tree.folders_with(folder.is_columnar, depth=3)):
            return False
        card = input.card
        with contextlib.suppress(TpuprepError):  # What is wrong with it is for the general reader to say.
            path = next(iter(folder.table_files(input.tree, card)))
            return folder.is_columnar(path) and bool(open_table(path, input.options.tables, Hints()).clips)
        return False
