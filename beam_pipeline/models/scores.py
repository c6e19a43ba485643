"""An example's score, and those that it would have if its label were wrong in two ways."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_pipeline.models.hearing import Heard
from beam_pipeline.models.spelling import agreement, letters_of

_NEIGHBOURS = (-2, -1, 1, 2)
_WEIGHT_OF_A_RIVAL = 0.5


class Scores(NamedTuple):
    """`unrelated` is with the label of an example from far away, and `near_miss` with one that is harder to tell.

    Either is None where there is no such label to try.
    """

    own: float
    unrelated: float | None
    near_miss: float | None


def of_transcripts(transcripts: Sequence[str], heard: Sequence[Heard]) -> list[Scores]:
    """A near miss is the transcript without its last third."""
    scores, letters = [], list(map(letters_of, transcripts))
    for number, (transcript, found) in enumerate(zip(transcripts, heard, strict=True)):
        others = (n % len(letters) for n in range(number + len(letters) // 2, number + len(letters) * 3 // 2))
        other = next((transcripts[n] for n in others if letters[n] != letters[number]), None)
        words = transcript.split() if " " in transcript.strip() or transcript.isascii() else list(transcript)
        shortened = " ".join(words[: len(words) * 2 // 3]) if len(words) > 2 else None
        texts = (transcript, other, shortened)
        own, *wrong = (None if text is None else agreement(text, found.text, found.language) for text in texts)
        scores.append(Scores(own or 0.0, *wrong))
    return scores


def of_pairs(sources: np.ndarray, targets: np.ndarray) -> list[Scores]:
    """For the vectors of pairs in the order of their lines. A near miss is the target of the next line.

    A score is the cosine, less a part of what the source of a line nearby would gain on it. News from one article is
    all alike, and only that shows a target which has slipped.
    """
    count, cosines = len(sources), sources @ targets.T
    rows = np.arange(count)
    nearby = np.clip(rows[:, None] + _NEIGHBOURS, 0, count - 1)

    def with_targets(chosen: np.ndarray) -> np.ndarray:
        own, rivals = cosines[rows, chosen], cosines[nearby, chosen[:, None]].max(1)
        return own - _WEIGHT_OF_A_RIVAL * np.maximum(rivals - own, 0)

    def wrong(chosen: np.ndarray) -> list[float | None]:
        is_same = np.maximum((sources * sources[chosen]).sum(1), (targets * targets[chosen]).sum(1)) > 0.999
        return [None if same else score for same, score in zip(is_same, with_targets(chosen).tolist(), strict=True)]

    far, near = wrong((rows + count // 2) % count), wrong(np.minimum(rows + 1, count - 1))
    return list(map(Scores, with_targets(rows).tolist(), far, near))
