"""DeepSpeech's CSV: `wav_filename,wav_filesize,transcript`, with ordinary quoting."""

from beam_pipeline.readers.audio.table import AudioTable, a_table_starts_with
from beam_pipeline.readers.base import Input


class DeepSpeech(AudioTable):
    name = "deepspeech"

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return a_table_starts_with(input, "wav_filename", "transcript")
