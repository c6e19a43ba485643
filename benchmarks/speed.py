"""tpuprep against its peers, with default options and every check on."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import corpora, real_corpora
from benchmarks.measure import OUT, Command, in_turn, of_earlier, peer, tpuprep

SPEECH_COMMANDS = 105_829

Rivals = tuple[Command, Command]


def translation_of(folder: Path, *arguments: object) -> Command:
    return tpuprep(
        "translation", "--input", folder / "text.src", "--target", folder / "text.tgt", "--max-length", 48, *arguments
    )


def _against(
    size: float, commands: Callable[[Any], Rivals], small_size: float = 100, with_earlier: bool = True
) -> None:
    """`commands` gives ours and the peer's for a corpus of some size. A small one shows the start-up."""
    large, small = (_seconds(commands(each), each, with_earlier) for each in (size, small_size))
    ours, theirs = ((size - small_size) / (large[name] - small[name]) for name in ("tpuprep", "the peer"))
    print(f"  => without start-up, {ours:,.2f} a second against {theirs:,.2f}: {ours / theirs:.2f} times", flush=True)


def _seconds(rivals: Rivals, size: float, with_earlier: bool) -> dict[str, float]:
    ours, theirs = rivals
    earlier = of_earlier(ours) if with_earlier else None
    costs = in_turn({"tpuprep": ours, "the peer": theirs} | ({"the earlier checkout": earlier} if earlier else {}))
    for name in list(costs)[1:]:
        print(f"  => at {size:,}: {costs[name].seconds / costs['tpuprep'].seconds:.2f} times as fast as {name}")
    return {name: cost.seconds for name, cost in costs.items()}


def keywords() -> None:
    def commands(count: int) -> Rivals:
        folder = corpora.clips(count)
        return tpuprep("keywords", "--input", folder), peer("tf_data.py", folder, OUT)

    _against(SPEECH_COMMANDS, commands)


def _filter_banks(job: str, folder: Path, pattern: str) -> Rivals:
    return tpuprep(job, "--input", folder, "--features", "kaldi"), peer("fbank.py", folder, pattern, OUT, torch=True)


def kaldi() -> None:
    _against(50_000, lambda count: _filter_banks("keywords", corpora.clips(count), "*.wav"))


def asr() -> None:
    """Its sizes are in hours."""
    _against(10, lambda hours: _filter_banks("asr", corpora.utterances(hours), "*.flac"), small_size=0.1)


def translation() -> None:
    def commands(count: int) -> Rivals:
        folder = corpora.pairs(count)
        return translation_of(folder), peer("token_ids.py", folder / "text", OUT)

    _against(1_000_000, commands)


def sentencepiece() -> None:
    """The peer cuts long pairs, so tpuprep is told to as well."""

    def commands(count: int) -> Rivals:
        folder, model = corpora.pairs(count), corpora.sentencepiece_model()
        ours = translation_of(folder, "--source-vocab", model, "--target-vocab", model, "--truncate")
        return ours, peer("token_ids.py", folder / "text", OUT, model)

    _against(1_000_000, commands)


def _lossy(suffix: str, count: int) -> Rivals:
    manifest = real_corpora.lossy(suffix, count)
    return tpuprep("asr", "--input", manifest), peer("log_mel.py", manifest, OUT, 6)


def mp3() -> None:
    _against(7200, functools.partial(_lossy, "mp3"))


def opus() -> None:
    _against(7200, functools.partial(_lossy, "opus"))


def _for_whisper(count: int, *arguments: str) -> Rivals:
    manifest, model = real_corpora.speech(count), "openai/whisper-tiny"
    ours = tpuprep("asr", "--input", manifest, "--model", model, "--language", "en", *arguments)
    return ours, peer("whisper_map.py", manifest, OUT, model, torch=True)


def whisper() -> None:
    _against(6000, _for_whisper)


def compact() -> None:
    _against(6000, lambda count: _for_whisper(count, "--store", "compact"), with_earlier=False)


def t5() -> None:
    def commands(count: int) -> Rivals:
        source, target = (real_corpora.sentences(count) / f"text.{language}" for language in ("en", "fr"))
        model, prefix = "google-t5/t5-small", "translate English to French: "
        options = ["--input", source, "--target", target, "--model", model, "--source-prefix", prefix]
        return tpuprep("translation", *options), peer(
            "tokenizer_map.py", source, target, OUT, model, prefix, torch=True
        )

    _against(1_000_000, commands)


def findings() -> None:
    for command in (tpuprep("asr", "--input", corpora.utterances(10)), translation_of(corpora.pairs(1_000_000))):
        on, off = in_turn({"with findings": command, "without": [*command, "--no-findings"]}).values()
        print(f"  => {command[3]} takes {on.seconds / off.seconds:.2f} times as long with findings", flush=True)
