"""DeepSpeech's CSV: `wav_filename,wav_filesize,transcript`, with ordinary quoting."""

from beam_pipeline.readers.audio_table import AudioTable, first_table_has
from beam_pipeline.readers.base import Source


class DeepSpeech(AudioTable):
    name = "deepspeech"

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return first_table_has(source, "wav_filename", "transcript")
