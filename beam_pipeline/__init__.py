"""The pipeline, from Python: run a job from a settings object, or use its stages in a pipeline of your own.

beam_pipeline.run(beam_pipeline.KeywordsSettings(input="clips", output="out"))
"""

import importlib
from typing import TYPE_CHECKING, Any

from beam_pipeline.settings import (
    ArraysSettings,
    AsrSettings,
    KeywordsSettings,
    SpeechPairsSettings,
    TranslationSettings,
)

if TYPE_CHECKING:
    from beam_pipeline.composites import IndexExamples, ReadCorpus, WriteDataset
    from beam_pipeline.driver import run

__all__ = [
    "ArraysSettings",
    "AsrSettings",
    "IndexExamples",
    "KeywordsSettings",
    "ReadCorpus",
    "SpeechPairsSettings",
    "TranslationSettings",
    "WriteDataset",
    "run",
]


def __getattr__(name: str) -> Any:
    """Imports Beam and TensorFlow on first use, so that `tpuprep --help` waits for neither."""
    if name not in __all__:
        raise AttributeError(f"module 'beam_pipeline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"beam_pipeline.{'driver' if name == 'run' else 'composites'}"), name)
