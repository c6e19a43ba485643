"""Printing. Whatever comes from a corpus is shown as text, and never acts on the terminal."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from tpuprep.errors import one_line


def show(lines: Iterable[str], file: TextIO | None = None) -> None:
    """Each item is one line, whatever it holds."""
    print("\n".join(map(one_line, lines)), file=file, flush=True)


def columns(rows: Sequence[Sequence[str]], numbers: bool = True) -> list[str]:
    """Rows as aligned lines; with `numbers`, all columns but the first go to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [
        [cell.rjust(widths[n]) if n and numbers else cell.ljust(widths[n]) for n, cell in enumerate(row)]
        for row in rows
    ]
    return [f"  {'  '.join(row)}".rstrip() for row in aligned]
