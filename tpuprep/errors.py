"""Errors that a user can mend, and the wording that their messages share."""

import difflib
from collections.abc import Iterable


class TpuprepError(ValueError):
    """Bad data or a failed run. The message gives the place, the cause and the remedy."""


class UsageError(TpuprepError):
    """Bad options or arguments."""


def suggest(name: str, known: Iterable[str]) -> str:
    """' Did you mean x?' for the nearest known name, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def size_text(size: float) -> str:
    """16_777_216_000 -> '17 GB'."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:,.0f} {unit}"


def counted(count: int, noun: str) -> str:
    """(1200, 'line') -> '1,200 lines'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
