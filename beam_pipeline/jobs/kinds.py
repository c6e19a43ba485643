"""The jobs, by the name of their command."""

from typing import Any

from beam_pipeline.jobs import arrays, asr, audio, keywords, speech_pairs, translation
from beam_pipeline.jobs.setup import JobKind

KINDS: dict[str, JobKind[Any]] = {
    "keywords": keywords.KIND,
    "translation": translation.KIND,
    "asr": asr.KIND,
    "speech-pairs": speech_pairs.KIND,
    "audio": audio.KIND,
    "arrays": arrays.KIND,
}
