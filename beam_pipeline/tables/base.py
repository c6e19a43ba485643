"""What every kind of table offers."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from tpuprep.audio.containers import SUFFIXES

TEXT = pa.large_string()
SAMPLE_ROWS = 200

_AUDIO_NAME = re.compile(rf".({'|'.join(map(re.escape, sorted(SUFFIXES)))})\s*$", re.I)


@dataclasses.dataclass(frozen=True)
class Hints:
    """What helps to find a header.

    Attributes:
        names: Column names that the job knows, as `key_of` spells them.
        given: Column names that the user gave.
        audio: Whether the rows name audio files.
    """

    names: frozenset[str] = frozenset()
    given: frozenset[str] = frozenset()
    audio: bool = False


class Stretch(NamedTuple):
    """A part of a table that can be read by itself: bytes, or a Parquet row group. `line` is its first."""

    start: int = 0
    stop: int | None = None
    line: int = 1


ALL = Stretch()


class Chunk(NamedTuple):
    """Rows, and the share of the stretch that has been read once they have.

    `rows` has `line`, `problem` (null for a sound row) and a text column for each role that was asked for.
    """

    rows: pa.Table
    done: float


class Table:
    """An opened table.

    Attributes:
        kind: How it is read, for the summary.
        names: The columns' names; None where there is no header.
        sample: The first rows, each with a cell for every column.
    """

    path: str
    kind: str
    names: list[str] | None
    sample: Sequence[Sequence[str | None]]

    @property
    def width(self) -> int:
        return len(self.names) if self.names is not None else len(self.sample[0])

    def stretches(self) -> Iterator[Stretch]:
        yield ALL

    def read(self, columns: Mapping[str, int], stretch: Stretch = ALL) -> Iterator[Chunk]:
        raise NotImplementedError

    def expect(self, name: str) -> int | None:
        """A column for a name that the sample lacks, in a table whose later rows may yet have it."""
        return None

    def cells(self, column: int) -> list[str]:
        """The sample's cells in a column, without the empty ones."""
        return [cell.strip() for row in self.sample if column < len(row) and (cell := row[column]) and cell.strip()]


def key_of(name: str) -> str:
    """' File Name ', 'file-name' and 'fileName' -> 'filename'. A note in brackets, or a closing * or :, is dropped."""
    return re.sub(r"\(.*\)|\[.*\]|[\s_\-*:#\ufeff\u200b]+", "", name).casefold()


def names_audio(cell: str | None) -> bool:
    return bool(cell and _AUDIO_NAME.search(cell))


def rows_table(
    lines: Iterable[int], problems: Sequence[str | None], roles: Iterable[str], rows: Sequence[Sequence[str | None]]
) -> pa.Table:
    columns = {role: pa.array([row[place] for row in rows], TEXT) for place, role in enumerate(roles)}
    return pa.table({"line": pa.array(lines, pa.int64()), "problem": pa.array(problems, TEXT), **columns})
