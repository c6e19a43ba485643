"""The names of splits: those that users give, and those that corpora come with."""

import os
import re

from tpuprep.errors import UsageError
from tpuprep.manifest import GRAPH, MANIFEST, REJECTS, REPORT, TRAIN

_RESERVED = (GRAPH, MANIFEST, REJECTS, REPORT, "metadata", "transformed_metadata", "vocab")
_NAME = re.compile(r"\w[\w .+@-]{0,99}")
_USUAL = {
    TRAIN: (TRAIN, "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "eval"),
}
_ARRIVALS = {own: usual for usual, names in _USUAL.items() for own in names}
_SUBSET = re.compile(rf"(?:^|[._-])((?:{'|'.join(_ARRIVALS)})(?:[._-].*|\d.*)?)$", re.I)


def parse_input(text: str) -> tuple[str | None, str]:
    """'test=a/b' -> ('test', 'a/b'). A path may hold = too: 'data/lang=fr' -> (None, 'data/lang=fr')."""
    split, equals, path = text.partition("=")
    if not equals or "/" in split or os.path.exists(text):
        return None, text
    if not path:
        raise UsageError(f"{text!r} names a split but no path. Give SPLIT=PATH.")
    check_split_name(split, text)
    return split, path


def check_split_name(name: str, place: str) -> None:
    if not _NAME.fullmatch(name) or name.lower() in _RESERVED:
        raise UsageError(
            f"{place}: {name!r} cannot name a split, since that becomes a folder of the dataset. "
            f"Use letters, digits, '.', '-' and '_', and none of: {', '.join(_RESERVED)}."
        )


def arrival(subset: str | None) -> str:
    """The split that a corpus's own arrives as: dev -> validation, train-clean-100 -> train, test-clean as it is."""
    if not subset or re.match(r"train(ing)?($|[\d._-])", subset, re.I):
        return TRAIN
    return _ARRIVALS.get(subset.lower(), subset)


def subset_in(name: str) -> str | None:
    """The split that a folder's or table's name speaks of: 'librivox-dev-clean' -> 'dev-clean'."""
    match = _SUBSET.search(re.sub(r"[._-]manifest$|-\d+-of-\d+.*", "", name))
    return match[1] if match else None


def is_usual(name: str) -> bool:
    return name.lower() in _ARRIVALS
