"""NeMo manifests: JSON Lines with `audio_filepath`, `text` and, for a segment, `offset` and `duration`."""

from beam_pipeline.readers.audio_table import AudioTable, first_table_has
from beam_pipeline.readers.base import Source


class Nemo(AudioTable):
    name = "nemo"

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return first_table_has(source, "{", '"audio_filepath"')
