"""tpuprep against its peers, with default options and every check on."""

import sys
from pathlib import Path

from benchmarks import corpora
from benchmarks.measure import OUT, Command, in_turn, peer, tpuprep

SPEECH_COMMANDS = 105_829


def translation_of(folder: Path, *arguments: object) -> Command:
    return tpuprep(
        "translation", "--input", folder / "text.src", "--target", folder / "text.tgt", "--max-length", 48, *arguments
    )


def _against(ours: Command, theirs: Command, must: float) -> None:
    costs = in_turn({"tpuprep": ours, "peer": theirs})
    print(f"  => {costs['peer'].seconds / costs['tpuprep'].seconds:.2f} times as fast (must reach {must})")


def keywords() -> None:
    folder = corpora.clips(SPEECH_COMMANDS)
    _against(tpuprep("keywords", "--input", folder), peer("tf_data.py", folder, OUT), 1)


def kaldi() -> None:
    folder = corpora.clips(50_000)
    _against(
        tpuprep("keywords", "--input", folder, "--features", "kaldi"),
        peer("fbank.py", folder, "*.wav", OUT, torch=True),
        3,
    )


def asr() -> None:
    folder = corpora.utterances(10)
    _against(
        tpuprep("asr", "--input", folder, "--features", "kaldi"),
        peer("fbank.py", folder, "*.flac", OUT, torch=True),
        1.25,
    )


def translation() -> None:
    folder = corpora.pairs(1_000_000)
    _against(translation_of(folder), peer("token_ids.py", folder / "text", OUT), 1.5)


def sentencepiece() -> None:
    """The peer cuts long pairs, so tpuprep is told to as well."""
    folder, model = corpora.pairs(1_000_000), corpora.sentencepiece_model()
    ours = translation_of(folder, "--source-vocab", model, "--target-vocab", model, "--truncate")
    _against(ours, peer("token_ids.py", folder / "text", OUT, model), 1)


def small() -> None:
    costs = in_turn(
        {
            "keywords": tpuprep("keywords", "--input", corpora.clips(100)),
            "translation": translation_of(corpora.pairs(100)),
            "import": [sys.executable, "-c", "import tensorflow_transform.beam"],
        }
    )
    for job in ("keywords", "translation"):
        print(f"  => {job} takes {costs[job].seconds / costs['import'].seconds:.2f} times the import (at most 2)")
