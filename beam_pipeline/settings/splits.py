"""The names of splits that users give."""

import os
import re

from tpuprep.errors import UsageError
from tpuprep.manifest import GRAPH, MANIFEST, REJECTS, REPORT

_RESERVED = (GRAPH, MANIFEST, REJECTS, REPORT, "metadata", "transformed_metadata", "vocab")
_NAME = re.compile(r"\w[\w .+@-]{0,99}")


def parse_input(text: str) -> tuple[str | None, str]:
    """'test=a/b' -> ('test', 'a/b'). A path may hold = too: 'data/lang=fr' -> (None, 'data/lang=fr')."""
    split, equals, path = text.partition("=")
    if not equals or "/" in split or os.path.exists(text):
        return None, text
    if not path:
        raise UsageError(f"{text!r} names a split but no path. Give SPLIT=PATH.")
    check_split_name(split, text)
    return split, path


def can_name_split(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name.lower() not in _RESERVED


def check_split_name(name: str, place: str) -> None:
    if not can_name_split(name):
        raise UsageError(
            f"{place}: {name[:120]!r} cannot name a split, since that becomes a folder of the dataset. "
            f"Use letters, digits, '.', '-' and '_', and none of: {', '.join(_RESERVED)}."
        )
