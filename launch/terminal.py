"""Printing. Whatever comes from a corpus is shown as text, and never acts on the terminal."""

import re
from collections.abc import Iterable, Sequence
from typing import TextIO

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(lines: Iterable[str], file: TextIO | None = None) -> None:
    print(inert("\n".join(lines)), file=file, flush=True)


def columns(rows: Sequence[Sequence[str]], numbers: bool = True) -> list[str]:
    """Rows as aligned lines; with `numbers`, all columns but the first go to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [
        [cell.rjust(widths[n]) if n and numbers else cell.ljust(widths[n]) for n, cell in enumerate(row)]
        for row in rows
    ]
    return [f"  {'  '.join(row)}".rstrip() for row in aligned]
