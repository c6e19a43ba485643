"""NeMo manifests: JSON Lines with `audio_filepath`, `text` and, for a segment, `offset` and `duration`."""

from beam_pipeline.readers.audio.table import AudioTable, a_table_starts_with
from beam_pipeline.readers.base import Input


class Nemo(AudioTable):
    name = "nemo"

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return a_table_starts_with(input, "{", '"audio_filepath"')
