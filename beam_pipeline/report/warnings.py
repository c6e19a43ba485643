"""What a user should know before training. Each warning names the option that helps."""

from collections.abc import Iterator

from beam_pipeline.rows import Tally
from tpuprep.errors import counted
from tpuprep.manifest import TRAIN, Manifest

_LEAST_REAL_SHARE = 0.6
_MOST_UNKNOWN = 0.05
_MOST_SHORTENED = 0.02


def warnings_for(manifest: Manifest, survey: Tally) -> list[str]:
    return [*_losses(manifest), *_leaks(manifest), *_labels(manifest), *_text(manifest, survey), *_padding(manifest)]


def _losses(manifest: Manifest) -> Iterator[str]:
    for name, split in manifest["splits"].items():
        lost = split["rejected"] - split["rejected_by_reason"].get("other_class", 0)
        if lost and name != TRAIN:
            yield (
                f"{name} lost {lost:,} of {counted(lost + split['inputs'], 'input')}, so scores on it are not "
                "those of the whole set: see rejects.jsonl."
            )
        if split["lengths"].get("spectrogram", {}).get("shortest") == 0:
            yield f"{name} has clips shorter than one frame; they are kept, with a spectrogram_length of 0."
        if split["shortened"] > (_MOST_SHORTENED * split["inputs"] if name == TRAIN else 0):
            if manifest["job"] == "keywords":
                yield (
                    f"{counted(split['shortened'], 'clip')} of {name} had to be trimmed: "
                    "try --max-seconds or --long-clips window."
                )
            else:
                yield f"{counted(split['shortened'], 'pair')} of {name} had to be cut: try a larger --max-length."


def _leaks(manifest: Manifest) -> Iterator[str]:
    leaks = manifest["leaks"]
    if leaks.get("pairs"):
        yield (
            f"The source of {counted(leaks['pairs'], 'training pair')} is also in an evaluation split: "
            "try --drop-leaks."
        )
    if leaks.get("speakers"):
        yield (
            f"More than one split has {counted(leaks['speakers'], 'speaker')} in common: "
            "--holdout keeps speakers apart."
        )
    if leaks.get("transcripts"):
        yield f"More than one split has {counted(leaks['transcripts'], 'transcript')} in common, which flatters scores."


def _labels(manifest: Manifest) -> Iterator[str]:
    splits = manifest["splits"]
    every = sorted({label for split in splits.values() for label in split.get("labels", {})})
    trained = splits.get(TRAIN, {}).get("labels", {})
    if TRAIN in splits and (missing := [label for label in every if label not in trained]):
        more = ", ..." if missing[8:] else ""
        yield f"train has no clip of {', '.join(missing[:8])}{more}: add some, or leave the label out with --classes."
    spellings: dict[str, str] = {}
    for label in every:
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            yield (
                f"The labels {other} and {label} differ only in case, and are two classes: "
                "rename one if they are the same."
            )
    if len(every) == 1 and not manifest["settings"]["reuse_transform"]:
        yield f"Every clip has the label {every[0]}: give the folder above the label folders, or use --label-pattern."


def _text(manifest: Manifest, survey: Tally) -> Iterator[str]:
    for side, vocabulary in manifest["vocabularies"].items():
        if vocabulary["tokenizer"] == "word" and survey["unspaced", side] > 0.2 * survey["looked_at", side]:
            yield (
                f"The {side} is in a script written without spaces, so `word` takes whole phrases for words: "
                f"try --{side}-tokenizer sentencepiece or char."
            )
        rates = {name: split.get("unknown_rate", {}).get(side, 0) for name, split in manifest["splits"].items()}
        if rates[worst := max(rates, key=rates.__getitem__)] > _MOST_UNKNOWN:
            advice = "--tokenizer sentencepiece, --split-punctuation or a larger --vocab-size"
            if vocabulary["tokenizer"] != "word":
                advice = "--lowercase, or a vocabulary made from more text like this"
            yield f"{rates[worst]:.0%} of the {side} tokens in {worst} are unknown: try {advice}."


def _padding(manifest: Manifest) -> Iterator[str]:
    shares = manifest["splits"].get(TRAIN, {}).get("real_share", {})
    frames = [share for name, share in shares.items() if name.endswith("spectrogram")]
    if shares and (real := max(frames or shares.values())) < _LEAST_REAL_SHARE and not manifest["settings"].get("pack"):
        advice = {"asr": "--buckets 8", "translation": "--pack or --buckets 8"}.get(
            manifest["job"], "a smaller --max-seconds"
        )
        if manifest["buckets"]:
            advice = "more --buckets"
        if manifest["settings"].get("features") != "whisper":  # Whisper wants its padding.
            yield f"{1 - real:.0%} of {'frames' if frames else 'tokens'} are padding: try {advice}."
