"""Errors that a user can mend, and the wording that their messages share."""

import difflib
import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class TpuprepError(ValueError):
    """Bad data or a failed run. The message gives the place, the cause and the remedy.

    Each argument is one line of it, so that a line break in a user's path or text cannot pass for one of ours.
    """

    def __str__(self) -> str:
        return "\n".join(one_line(str(line)) for line in self.args)


class UsageError(TpuprepError):
    """Bad options or arguments."""


class Crash(TpuprepError):
    """A process of the run has died. What it printed before may say why."""


def one_line(text: str) -> str:
    """The text with its line breaks and other control characters spelt out, so that it cannot act on a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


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
