"""Silero's detector of speech. It comes with its package, and runs on ONNX Runtime."""

from collections.abc import Sequence

import numpy as np

from beam_pipeline.models.hearing import RATE


class VoiceDetector:
    def __init__(self) -> None:
        import silero_vad

        self._model = silero_vad.load_silero_vad(sequence=True)

    def odds(self, samples: np.ndarray) -> np.ndarray:
        """Those of speech in each frame."""
        return self._model.audio_forward(samples, RATE)


def stretches(odds: Sequence[float], most_seconds: float) -> list[tuple[float, float]]:
    """The start and the end of each stretch of speech, by Silero's own rules. A longer one is cut at its best pause."""
    from silero_vad.utils_vad import get_speech_timestamps_from_probs

    found = get_speech_timestamps_from_probs(odds, RATE, max_speech_duration_s=most_seconds, speech_pad_ms=0)
    return [(stretch["start"] / RATE, stretch["end"] / RATE) for stretch in found]
