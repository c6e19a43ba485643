"""Where to cut. The corpus's scores are held against those of labels that were made wrong on purpose."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

# How often each step of each of `Scores` has come: by language, band of lengths, place in `Scores`, and step.
Tally = collections.Counter[tuple[str, int, int, int]]

STEPS = 500  # In a score of 1.
BANDS = 3
_LOWEST_STEP = -2 * STEPS
_FEWEST, _FEWEST_IN_A_BAND = 8, 500
_LEAST_TOLD_APART = 0.6  # The share of the examples that must score above nearly all unrelated labels.
_LEAST_OF_SHORT_CLIPS = 0.85  # In a clip of a word or two, one that is misheard looks like a wrong label.
_LEAST_SHARE_EXPECTED, _MOST_SHARE_EXPECTED = 0.02, 0.1
_EXAMPLES_UNSEEN = 1.5  # Of each kind. In a small corpus, all the wrong labels may lie above the middle by chance.


def calibrate(tally: Tally, is_speech: bool) -> dict[str, dict[str, Any]]:
    """For each language: its `examples`, the `cuts` of its bands, and the `share` of its labels that seem wrong.

    A cut is None where the model cannot tell, and `judged` counts the examples of the other bands.
    """
    found = {}
    for language in sorted({key[0] for key in tally}):
        bands = [_histograms(tally, language, band) for band in range(BANDS)]
        whole = np.sum(bands, axis=0)
        small = np.sum([band for band in bands if band[0].sum() < _FEWEST_IN_A_BAND] or [whole * 0], axis=0)
        pooled = small if small[0].sum() >= _FEWEST_IN_A_BAND else whole
        groups = [band if band[0].sum() >= _FEWEST_IN_A_BAND else pooled for band in bands]
        least = [_LEAST_TOLD_APART] * BANDS
        if is_speech:
            groups[0], least[0] = bands[0] if bands[0][0].sum() >= _FEWEST else groups[0], _LEAST_OF_SHORT_CLIPS
        cuts = list(map(_cut, groups, least))
        judged = [(band, cut) for band, cut in zip(bands, cuts, strict=True) if cut is not None and band[0].any()]
        found[language] = {
            "examples": int(whole[0].sum()),
            "judged": int(sum(band[0].sum() for band, _ in judged)),
            "cuts": [None if cut is None else (cut + _LOWEST_STEP) / STEPS for cut in cuts],
            "share": _share(judged),
            "are_too_few": bool(whole[:2].sum(1).min() < _FEWEST),
        }
    return found


def step_of(scores: np.ndarray) -> np.ndarray:
    return np.floor(np.clip(scores, -2, 1) * STEPS).astype(int)


def _histograms(tally: Mapping[tuple[str, int, int, int], int], language: str, band: int) -> np.ndarray:
    """[own, unrelated and near miss, steps]."""
    counts = np.zeros((3, STEPS - _LOWEST_STEP + 1))
    for (its_language, its_band, place, step), count in tally.items():
        if (its_language, its_band) == (language, band):
            counts[place, step - _LOWEST_STEP] += count
    return counts


def _below(histogram: np.ndarray) -> np.ndarray:
    """For each step, and one past the last: the share that lies below it."""
    return np.concatenate([[0], np.cumsum(histogram)]) / max(histogram.sum(), 1)


def _cut(counts: np.ndarray, least_told_apart: float) -> int | None:
    """The step that makes the fewest mistakes, were the wrong labels like those that were tried."""
    import scipy.optimize  # The command hides SciPy while it imports this file.

    if counts[:2].sum(1).min() < _FEWEST:
        return None
    own, wrong = _below(counts[0]), np.stack([_below(tried) for tried in counts[1:] if tried.any()], 1)
    if 1 - own[np.searchsorted(wrong[:, 0], 0.95)] < least_told_apart:
        return None
    # Hardly any true label scores below the middle of the wrong ones, which shows how many there are of each kind.
    middle = int(np.searchsorted(wrong.min(1), 0.5))
    shares = scipy.optimize.nnls(wrong[: middle + 1], own[: middle + 1])[0] + _EXAMPLES_UNSEEN / counts[0].sum()
    false_alarms = np.maximum.accumulate(np.maximum(own - wrong @ shares, 0)[middle:])
    mistakes = false_alarms + (1 - wrong[middle:]) @ np.clip(shares, _LEAST_SHARE_EXPECTED, _MOST_SHARE_EXPECTED)
    best = np.flatnonzero(mistakes <= mistakes.min() + 1e-9)
    return int(middle + best[len(best) // 2])


def _share(judged: Iterable[tuple[np.ndarray, int]]) -> float | None:
    """Those that are flagged, and as many more as the cuts miss of the labels that were tried."""
    examples = wrong = 0.0
    for counts, cut in judged:
        examples += counts[0].sum()
        wrong += counts[0, :cut].sum() / (_below(counts[1] + counts[2])[cut] or 1)
    return round(min(wrong / examples, 1), 4) if examples else None
