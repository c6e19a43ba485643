"""The settings of `tpuprep asr`."""

import dataclasses

from beam_pipeline.settings.audio import ClipSettings
from beam_pipeline.settings.options import COLUMN, GRAPH, READING, STORAGE, option
from beam_pipeline.settings.tables import TABLES
from beam_pipeline.settings.text import TextSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class AsrSettings(TextSettings, ClipSettings):
    """Audio with transcripts to a spectrogram and target ids."""

    job = "asr"
    formats = ("common-voice", "ljspeech", "huggingface", "librispeech", "kaldi", "nemo", "deepspeech", *TABLES)

    text_column: str | None = option(None, READING, f"A table's transcripts: {COLUMN}", metavar="COLUMN")
    ctc: bool = option(True, GRAPH, "Reject what CTC cannot align; --no-ctc adds start and end tokens instead")
    subsampling: int = option(1, STORAGE, "The factor by which your model shortens time, for that check", least=1)
