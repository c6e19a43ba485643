"""Long recordings that are joined from real utterances, and how well segments fit them.

The true times of the words come from forcing each utterance's own text onto it, which `segment` never does.
"""

import csv
import functools
import random
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

RATE = 16_000
ALIGNER = "facebook/wav2vec2-base-960h"


class Spoken(NamedTuple):
    word: str
    start: float
    end: float
    is_written: bool


def samples_of(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def join(paths, recording, pause=0.5, snr=None):
    """Writes the recording, and gives the second at which each clip starts."""
    starts, noise = [], np.random.default_rng(0)
    recording.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(recording, "w", RATE, 1) as file:
        for clip in map(samples_of, paths):
            starts.append(file.frames / RATE)
            level, clip = np.sqrt(np.mean(clip**2)), np.pad(clip, (0, round(pause * RATE)))
            file.write(np.clip(clip + (noise.normal(0, level / 10 ** (snr / 20), len(clip)) if snr else 0), -1, 1))
    return starts


def loose_text(texts, unread, seed=0):
    """A tenth of the texts are left out, and as many `unread` ones put in. Gives the lines, and those numbers."""
    draws = random.Random(seed)
    missing, added = (set(draws.sample(range(len(texts)), max(len(texts) // 10, 1))) for _ in range(2))
    lines = []
    for number, text in enumerate(texts):
        lines += [draws.choice(unread)] * (number in added) + [text] * (number not in missing)
    return lines, missing


@functools.cache
def _aligner():
    import transformers

    return transformers.AutoProcessor.from_pretrained(ALIGNER), transformers.AutoModelForCTC.from_pretrained(ALIGNER)


@functools.cache
def word_times(path, text):
    """Each word of a text in capitals, with its start and end, by Viterbi's algorithm."""
    import torch

    processor, model = _aligner()
    with torch.inference_mode():
        given = processor(samples_of(path), sampling_rate=RATE, return_tensors="pt")
        emissions = model(**given).logits[0].log_softmax(1).numpy()
    states = np.zeros(2 * len(text) + 1, int)
    states[1::2] = processor.tokenizer.convert_tokens_to_ids(list(text.replace(" ", "|")))
    may_skip = (states != 0) & (states != np.roll(states, 2))
    scores, moves = np.where(np.arange(len(states)) == 0, 0, -np.inf), []
    for frame in emissions:
        padded = np.concatenate([[-np.inf] * 2, scores])
        options = np.stack([scores, padded[1:-1], np.where(may_skip, padded[:-2], -np.inf)])
        moves.append(options.argmax(0))
        scores = options.max(0) + frame[states]
    state, frames = len(states) - 2 + scores[-2:].argmax(), {}
    for frame in range(len(moves) - 1, -1, -1):
        frames.setdefault(state, []).append(frame)
        state -= moves[frame][state]
    times, letter = [], 0
    for word in text.split(" "):
        first, last = 2 * letter + 1, 2 * (letter + len(word)) - 1
        times.append((word, min(frames[first]) / 50, (max(frames[last]) + 1) / 50))
        letter += len(word) + 1
    return times


def spoken_words(utterances, starts, missing):
    return [
        Spoken(word, offset + start, offset + end, number not in missing)
        for number, (utterance, offset) in enumerate(zip(utterances, starts, strict=True))
        for word, start, end in word_times(*utterance)
    ]


def segments_in(folder):
    with open(folder / "segments.csv", newline="") as file:
        return [row | {name: float(row[name]) for name in ("start", "end")} for row in csv.DictReader(file)]


def fit(segments, spoken):
    """The share of the words both spoken and written that are kept, and the segments whose words are not exact."""
    kept, inexact = 0, []
    for segment in segments:
        inside = [word for word in spoken if segment["start"] <= (word.start + word.end) / 2 < segment["end"]]
        kept += sum(word.is_written for word in inside)
        if (said := " ".join(word.word for word in inside)) != segment["text"].upper():
            inexact.append((segment["text"], said))
    return kept / sum(word.is_written for word in spoken), inexact
