"""The pipeline, from Python: run a job from a settings object, or use its stages in a pipeline of your own.

beam_pipeline.run(beam_pipeline.KeywordsSettings(input="clips", output="out"))
"""

import importlib
from typing import TYPE_CHECKING, Any

from beam_pipeline.settings import (
    ArraysSettings,
    AsrSettings,
    AudioSettings,
    KeywordsSettings,
    SpeechPairsSettings,
    TranslationSettings,
)

if TYPE_CHECKING:
    from beam_pipeline.driver import run
    from beam_pipeline.readers.base import Input, Reader, Section
    from beam_pipeline.stages.public import IndexExamples, ReadCorpus, WriteDataset
    from beam_pipeline.testing import check_reader

__all__ = [
    "ArraysSettings",
    "AsrSettings",
    "AudioSettings",
    "IndexExamples",
    "Input",
    "KeywordsSettings",
    "ReadCorpus",
    "Reader",
    "Section",
    "SpeechPairsSettings",
    "TranslationSettings",
    "WriteDataset",
    "check_reader",
    "run",
]
_HOMES = {
    **dict.fromkeys(("IndexExamples", "ReadCorpus", "WriteDataset"), "stages.public"),
    **dict.fromkeys(("Input", "Reader", "Section"), "readers.base"),
    "check_reader": "testing",
    "run": "driver",
}


def __getattr__(name: str) -> Any:
    """Imports Beam and TensorFlow on first use, so that `tpuprep --help` waits for neither."""
    if name not in _HOMES:
        raise AttributeError(f"module 'beam_pipeline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"beam_pipeline.{_HOMES[name]}"), name)
