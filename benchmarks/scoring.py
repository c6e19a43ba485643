"""What `tpuprep score` finds, and how fast. These need .venv-models."""

import itertools
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import real_corpora
from benchmarks.corpora import ROOT, made_once
from benchmarks.measure import OUT, Command, in_turn, once, peer, tpuprep
from tests.models import planting
from tests.models.running import news, utterances, write_table

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WHISPER, CTC = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
_OF_SPEECH, _OF_TEXT = ["number", "path", "text", "planted"], ["number", "source", "target", "planted"]
_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_UTTERANCES_IN_AN_HOUR = 290


def _score(model: str, directory: Path = OUT) -> Command:
    return [sys.executable, "-m", "launch", "score", directory, "--with", model]


def _prepared(table: Path, header: Sequence[str]) -> Command:
    if header == _OF_TEXT:
        return tpuprep("translation", "--input", table, "--source-column", "source", "--target-column", "target")
    return tpuprep("asr", "--input", table, "--store", "waveform", "--no-ctc")


def _show(name: str, header: Sequence[str], rows: list[Any], *models: str) -> None:
    once(_prepared(write_table(ROOT / "planted.csv", header, rows), header))
    for model in models:
        said = subprocess.run(list(map(str, _score(model))), check=True, capture_output=True, text=True).stdout
        shares = (
            f"{kind} {hits} of {count} ({hits / count:.1%})"
            for kind, (hits, count) in planting.found(rows, OUT).items()
        )
        print(f"  {name}: {'; '.join(shares)}\n    {said.splitlines()[0]}", flush=True)


def _tatoeba(count: int) -> list[Any]:
    pairs = [line.split("\t") for line in (real_corpora.samples() / "tatoeba/fra.txt").read_text().splitlines()]
    return pairs[:: len(pairs) // count][:count]


def wrong_translations() -> None:
    root, kinds = real_corpora.samples(), ["unrelated", "next line"]
    corpora = {f"NTREX {language}": news(root, language) for language in ("deu", "fra", "rus", "zho-CN")}
    for name, pairs in (corpora | {"Tatoeba fra": _tatoeba(5000)}).items():
        _show(name, _OF_TEXT, planting.wrong_pairs(pairs, kinds), ENCODER)
    english = "sentence-transformers/all-MiniLM-L6-v2"
    _show("A language that it lacks", _OF_TEXT, planting.wrong_pairs(corpora["NTREX zho-CN"], kinds), english)


def wrong_transcripts() -> None:
    """Every utterance comes three times, so that enough labels are wrong. FSDD's are left as they are."""
    root = real_corpora.samples()
    rows = planting.wrong_transcripts(utterances(root) * 3, ["swapped", "last third missing"])
    _show("LibriSpeech", _OF_SPEECH, rows, WHISPER)
    digits = [(path, _DIGITS[int(path.name[0])]) for path in sorted(root.glob("fsdd/*.wav"))[::10]]
    lines = [line.split("\t") for path in root.glob("common_voice/*.tsv") for line in path.read_text().splitlines()[1:]]
    voices = [(root / "common_voice/clips" / line[1], line[2]) for line in lines]
    # Common Voice's few clips are too few to calibrate on, so they are mixed with longer ones.
    for name, clips in (("FSDD", digits), ("Common Voice", voices)):
        rows = [[*clip, name] for clip in clips] + [
            [*clip, "beside it"] for clip in utterances(root)[:40] if clips is voices
        ]
        _show(name, _OF_SPEECH, [[number, *row] for number, row in enumerate(rows)], WHISPER, CTC)


def _dataset(name: str, header: Sequence[str], rows: list[Any]) -> Path:
    """A folder with the table and its dataset."""

    def make(folder: Path) -> None:
        once(_prepared(write_table(folder / "table.csv", header, rows), header))
        shutil.move(OUT, folder / "dataset")

    return made_once(f"scored-{name}-{len(rows)}", make)


def _on_a_copy(folder: Path, model: str) -> Command:
    """The copy is made of links, which takes no time to speak of."""
    return ["sh", "-c", 'cp -rl "$0" "$1" && shift && exec "$@"', folder / "dataset", OUT, *_score(model)]


def _pairs(count: int) -> Path:
    """After Tatoeba's own, each pair has a word more, so that none is spared as a repeat."""
    pairs = itertools.cycle(_tatoeba(20_000))
    more = (f" {number // 20_000}" if number >= 20_000 else "" for number in range(count))
    rows = [
        [n, source + word, target + word, ""]
        for n, (word, (source, target)) in enumerate(zip(more, pairs, strict=False))
    ]
    return _dataset("pairs", _OF_TEXT, rows)


def _speech(count: int) -> Path:
    clips = itertools.islice(itertools.cycle(utterances(real_corpora.samples())), count)
    return _dataset("speech", _OF_SPEECH, [[number, *clip, ""] for number, clip in enumerate(clips)])


def score() -> None:
    for folder, model, script in (
        (_pairs(20_000), ENCODER, "cosines.py"),
        (_speech(_UTTERANCES_IN_AN_HOUR), WHISPER, "error_rates.py"),
    ):
        theirs = peer(script, folder / "table.csv", ROOT / "scores.npy", model)
        ours, others = in_turn({folder.name: _on_a_copy(folder, model), "the peer": theirs}).values()
        print(f"  => {others.seconds / ours.seconds:.2f} times as fast as the peer", flush=True)


def score_growth() -> None:
    for sized, count, model in ((_pairs, 4000, ENCODER), (_speech, _UTTERANCES_IN_AN_HOUR // 8, WHISPER)):
        small, large = in_turn({sized(n).name: _on_a_copy(sized(n), model) for n in (count, 10 * count)}, 1).values()
        print(
            f"  => time x {large.seconds / small.seconds:.2f}, memory x {large.memory / small.memory:.2f}", flush=True
        )
