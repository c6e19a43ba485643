"""How exact `tpuprep segment` is, and how fast. These need .venv-models."""

import itertools
import os
from pathlib import Path
from typing import Any

import soundfile

from benchmarks import real_corpora
from benchmarks.corpora import ROOT, made_once
from benchmarks.measure import OUT, in_turn, once, peer, tpuprep
from tests.models import joining
from tests.models.running import news, utterances

_MINUTES = int(os.environ.get("BENCH_MINUTES", 60))
_SECONDS_OF_AN_UTTERANCE = 12.4


def _in_order(minutes: int) -> list[tuple[Path, str]]:
    clips = itertools.cycle(sorted(utterances(real_corpora.samples())))
    return list(itertools.islice(clips, round(minutes * 60 / _SECONDS_OF_AN_UTTERANCE)))


def _exactness(pause: float, snr: float | None) -> None:
    clips, folder = _in_order(_MINUTES), ROOT / f"joined-{snr}"
    starts = joining.join([path for path, _ in clips], folder / "book.flac", pause, snr)
    unread = [source for source, _ in news(real_corpora.samples())]
    lines, missing = joining.loose_text([text for _, text in clips], unread)
    (folder / "book.txt").write_text("\n".join(lines))
    cost = once(tpuprep("segment", "--input", folder, "--align-with", joining.ALIGNER))
    segments = joining.segments_in(OUT)
    kept, inexact = joining.fit(segments, joining.spoken_words(clips, starts, missing))
    exact = 1 - len(inexact) / len(segments)
    print(f"  {cost}: {kept:.1%} of the words are kept, and {exact:.1%} of {len(segments)} segments are exact")
    print(*(f"    written: {written}\n    spoken:  {spoken}" for written, spoken in inexact), sep="\n", flush=True)
    if not snr:
        quarter = round(soundfile.info(folder / "book.flac").duration / 4)  # Every block costs the same.
        passes = 4 * once(peer("forward_passes.py", folder / "book.flac", joining.ALIGNER, quarter)).working
        print(f"  => {cost.seconds / passes:.2f} times the {passes:.0f} s of the model's forward passes", flush=True)


def align() -> None:
    _exactness(0.5, None)


def align_in_noise() -> None:
    """At 15 dB, and with no pause added between the utterances."""
    _exactness(0, 15)


def transcribe() -> None:
    """The word error rate of the segments, against that of Transformers on the utterances. Both decode greedily."""
    import jiwer
    import transformers

    clips, model = sorted(utterances(real_corpora.samples())), "openai/whisper-tiny"
    joining.join([path for path, _ in clips], recording := ROOT / "untranscribed.flac")
    once(tpuprep("segment", "--input", recording, "--transcribe-with", model))
    recogniser: Any = transformers.pipeline("automatic-speech-recognition", model)
    decoding = {"language": "en", "num_beams": 1}
    theirs = recogniser([joining.samples_of(path) for path, _ in clips], batch_size=16, generate_kwargs=decoding)
    plain, truth = recogniser.tokenizer.normalize, " ".join(text for _, text in clips)
    for name, rows in (("the segments", joining.segments_in(OUT)), ("the utterances", theirs)):
        print(f"  {name}: {jiwer.wer(plain(truth), plain(' '.join(row['text'] for row in rows))):.2%}")


def segment_growth() -> None:
    """Finding the speech in a recording of one hour, and in one of ten."""

    def recording(hours: int) -> Path:
        paths = [path for path, _ in _in_order(60 * hours)]
        return made_once(f"recording-{hours}h", lambda folder: joining.join(paths, folder / "book.flac"))

    small, large = in_turn(
        {f"{hours} h": tpuprep("segment", "--input", recording(hours)) for hours in (1, 10)}, 1
    ).values()
    print(f"  => time x {large.seconds / small.seconds:.2f}, memory x {large.memory / small.memory:.2f}")
