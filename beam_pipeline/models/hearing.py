"""What recognisers take and give."""

from typing import NamedTuple

import numpy as np

RATE = 16_000
_STEP = RATE // 5


class Heard(NamedTuple):
    """Only Whisper gives the mean log probability of its tokens, and the odds that nothing is said."""

    text: str
    language: str
    confidence: float = 0.0
    silence: float = 0.0


class Sound(NamedTuple):
    """A letter, a space or a word, with its times in seconds."""

    text: str
    start: float
    end: float


def in_parts(clip: np.ndarray, most_seconds: int) -> list[np.ndarray]:
    """A longer clip is cut at its quietest moment in the second half of what would fit."""
    parts, most = [], most_seconds * RATE
    while len(clip) > most:
        end = min(most, len(clip) - 2 * RATE) // _STEP
        levels = np.square(clip[: end * _STEP].reshape(end, _STEP)).sum(1)
        cut = (end // 2 + int(levels[end // 2 :].argmin())) * _STEP + _STEP // 2
        parts.append(clip[:cut])
        clip = clip[cut:]
    return [*parts, clip]
