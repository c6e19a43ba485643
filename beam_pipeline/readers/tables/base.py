"""What every kind of table offers."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from beam_pipeline.files.text import WHOLE_FILE, Encodings, FileRange
from beam_pipeline.rows.table import TEXT, RowBatch
from tpuprep.audio.containers import SUFFIXES

SAMPLE_ROWS = 200
SAMPLE_CELL_LENGTH = 2000

_AUDIO_NAME = re.compile(rf".({'|'.join(map(re.escape, sorted(SUFFIXES)))})\s*$", re.I)


@dataclasses.dataclass(frozen=True)
class TableOptions:
    """What the user has said about how tables are written. `format` is a kind of table, if one was named.

    With `takes_lists`, a cell that holds a list is read as that list in JSON.
    """

    format: str | None = None
    encodings: Encodings = Encodings()
    separator: str = "auto"
    quotes: str = "auto"
    header: str = "auto"
    takes_lists: bool = False


@dataclasses.dataclass(frozen=True)
class Hints:
    """What helps to find a header.

    Attributes:
        names: Column names that the job knows, as `key_of` spells them.
        given: Column names that the user gave.
        names_clip: For a table of audio: whether a cell without an audio suffix leads to a file all the same.
    """

    names: frozenset[str] = frozenset()
    given: frozenset[str] = frozenset()
    names_clip: Callable[[str], bool] | None = None


class Table:
    """An opened table. Its columns are numbered from 0, and a cell is text or null.

    Attributes:
        size: The file's bytes.
        kind: How it is read, for the summary.
        names: The columns' names; None where there is no header.
        sample: The first rows, with long cells cut short. It serves to choose columns, and stays on the launcher.
        clips: The columns that hold audio itself, each with the one that names its clips, if there is one.
            Their cells are bytes, or the paths of slices, and the sample has none.
        lists: The names of the columns that hold lists, and are therefore none of `names`.
        titles: The numbers of the lines above the header that are passed over.
        warnings: What the user should know about how it is read.
    """

    path: str
    size: int
    kind: str
    names: list[str] | None
    sample: list[list[str | None]]
    clips: Mapping[int, int | None] = {}
    lists: Sequence[str] = ()
    titles: Sequence[int] = ()
    warnings: Sequence[str] = ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sample": []}

    @property
    def width(self) -> int:
        return len(self.names) if self.names is not None else len(self.sample[0])

    def ranges(self) -> Iterator[FileRange]:
        """The parts that different workers can read."""
        yield WHOLE_FILE

    def read(self, columns: Mapping[str, int], part: FileRange = WHOLE_FILE) -> Iterator[RowBatch]:
        """Rows with `line`, `problem` (null for a sound row), and each of these columns under the name given to it."""
        raise NotImplementedError

    def look_for_columns(self, wanted: Callable[[str], object]) -> None:
        """Adds the wanted columns that the sample lacks, in a kind of table whose later rows may bring new ones."""

    def cells(self, column: int) -> list[str]:
        """The sample's cells in a column, without the empty ones."""
        return [cell.strip() for row in self.sample if column < len(row) and (cell := row[column]) and cell.strip()]

    def all_cells(self, column: int) -> Iterator[str]:
        """The same for the whole table, which is read only as far as they are taken."""
        for rows, _ in self.read({"cell": column}):
            yield from (cell.strip() for cell in rows["cell"].drop_null().to_pylist() if cell.strip())

    def first_cells(self, column: int) -> list[str]:
        """Some of a column's cells. There are none only if it is empty from top to bottom."""
        return self.cells(column) or list(itertools.islice(self.all_cells(column), SAMPLE_ROWS))


def key_of(name: str) -> str:
    """' File Name ', 'file-name' and 'fileName' -> 'filename'. A note in brackets, or a closing * or :, is dropped."""
    return re.sub(r"\(.*\)|\[.*\]|[\s_\-*:#\ufeff\u200b]+", "", name[:200]).casefold()


def words_of(name: str) -> list[str]:
    """'wav.beginTime (ms)' -> ['wav', 'begin', 'time', 'ms']."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).casefold())


def has_audio_suffix(cell: str | None) -> bool:
    return bool(cell and _AUDIO_NAME.search(cell[-64:]))


def sample_row(cells: Iterable[object]) -> list[str | None]:
    return [cell[:SAMPLE_CELL_LENGTH] if isinstance(cell, str) else None for cell in cells]


def rows_table(
    lines: Iterable[int], problems: Sequence[str | None], names: Iterable[str], rows: Sequence[Sequence[str | None]]
) -> pa.Table:
    columns = {name: pa.array([row[place] for row in rows], TEXT) for place, name in enumerate(names)}
    return pa.table({"line": pa.array(lines, pa.int64()), "problem": pa.array(problems, TEXT), **columns})
