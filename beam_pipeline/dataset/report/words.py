"""The report's wording of amounts, names and texts."""

import collections
import difflib
import re
import unicodedata

from beam_pipeline.readers.tables.languages import name_of
from tpuprep.manifest import Manifest

# Of a text's letters. Names in Latin letters are common in such texts, and the reverse is not.
_LEAST_RIGHT_TO_LEFT = 0.3
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]\W*|\S+\s*")


def short(text: str, most: int = 200) -> str:
    return text if len(text) <= most else f"{text[:most]}\u2026"


def short_path(path: str, most: int = 300) -> str:
    """The end of a path tells more than its start."""
    return path if len(path) <= most else f"\u2026{path[-most:]}"


def direction(text: str) -> str:
    """A browser would go by the first letter."""
    kinds = collections.Counter(map(unicodedata.bidirectional, text[:1000]))
    leftwards = kinds["R"] + kinds["AL"]
    return "rtl" if leftwards > _LEAST_RIGHT_TO_LEFT * (leftwards + kinds["L"]) else "ltr"


def duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3597 else f"{seconds / 3600:,.1f} hours"


def language(code: str, manifest: Manifest) -> str:
    """'id' -> 'Indonesian (id)'; for translation, 'en-fr' -> 'English to French (en-fr)'."""
    codes = code.split("-") if manifest["job"] == "translation" else [code]
    names = [name_of(part.replace("-", "_")) for part in codes]
    return code if names == [part.replace("-", "_") for part in codes] else f"{' to '.join(names)} ({code})"


def subject(feature: str, manifest: Manifest) -> str:
    """What a feature or a side is of: 'source_spectrogram' -> 'source clip', and 'target_ids' -> 'transcript'."""
    if feature.endswith(("spectrogram", "waveform")):
        return f"{feature.rpartition('_')[0]} clip".strip()
    side = feature.removesuffix("_ids")
    return "transcript" if (side, manifest["job"]) == ("target", "asr") else side


def differences(written: str, heard: str) -> list[tuple[str, str, list[tuple[str, bool]]]]:
    """For each of the two: its heading, its direction, and its words, with whether the other lacks each."""
    texts = {"Written": written[:2000], "Heard": heard[:2000]}
    first, second = (_WORD.findall(text) for text in texts.values())
    bare = [["".join(filter(str.isalnum, word.casefold())) for word in some] for some in (first, second)]
    blocks = difflib.SequenceMatcher(None, bare[0], bare[1], autojunk=False).get_matching_blocks()
    shared = [{block[side] + step for block in blocks for step in range(block.size)} for side in range(2)]
    return [
        (heading, direction(text), [(word, number not in same) for number, word in enumerate(some)])
        for (heading, text), some, same in zip(texts.items(), (first, second), shared, strict=True)
    ]
