"""CSV, TSV and their kin, as people and spreadsheets save them."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.settings import TableSettings
from beam_pipeline.tables import quoting
from beam_pipeline.tables.base import ALL, SAMPLE_ROWS, TEXT, Chunk, Hints, Stretch, Table, names_audio
from beam_pipeline.tables.header import MOST_TITLE_ROWS, Record, filled, find_header, known_names, might_be_header
from beam_pipeline.tables.lines import TextFile
from tpuprep.errors import TpuprepError

# In the order that settles a tie: the later ones also occur in ordinary text.
SEPARATORS = {"tab": "\t", "pipe": "|", "semicolon": ";", "comma": ","}
_SNIFFED_LINES = 5000
_QUOTED_ROWS_AT_ONCE = 20_000


class Delimited(Table):
    def __init__(self, file: TextFile, settings: TableSettings, hints: Hints) -> None:
        self.path, self._file, self._hints = file.path, file, hints
        lines = list(itertools.islice(self._file.numbered(), _SNIFFED_LINES))
        if not any(text.strip() for _, text in lines):
            raise TpuprepError(f"{self.path} is empty. Give a table with one example a row.")
        named = {"tsv": "tab"}.get(settings.format or "", settings.separator)
        if stated := re.fullmatch(r'"?sep=([\t|;,])"?[\t|;,]*', lines[0][1], re.I):  # Excel's own hint.
            named = next(name for name, separator in SEPARATORS.items() if separator == stated[1])
            lines = lines[1:]
        if named == "auto":
            named = max(SEPARATORS, key=lambda name: self._fitness(lines[:SAMPLE_ROWS], name, settings.quotes))
        self._choose(lines, named, settings.quotes)

        rows = self._filled(lines[: 5 * SAMPLE_ROWS])[:SAMPLE_ROWS]
        first = next((place for place, (_, fields) in enumerate(rows[:MOST_TITLE_ROWS]) if len(fields) > 1), None)
        if first is None:
            raise TpuprepError(
                f"{self.path} is not a table: no tab, comma, semicolon or | divides its lines into columns. "
                + (
                    "Give a path and its label or text on each row."
                    if hints.audio
                    else "Give the other side with --target."
                )
            )
        header = None if settings.header == "no" else find_header(rows, hints)
        if header is None and settings.header == "yes":
            header = next((place for place, (_, fields) in enumerate(rows) if filled(fields) > 1), first)
        guessing = header is None and settings.header == "auto" and not hints.audio
        if guessing and named in ("comma", "semicolon") and might_be_header(rows[first][1]):
            raise TpuprepError(
                f"{self.path}:{rows[first][0]} may be a header or a pair: {rows[first][1]}. "
                "Name the columns with --source-column and --target-column, or pass --header no."
            )
        self._header = None if header is None else rows[header][1]
        self.names = None if self._header is None else [name.strip() for name in self._header]
        self._first_line = rows[0][0] if header is None else rows[header][0] + 1
        body = [fields for line, fields in rows if line >= self._first_line]
        self._width = len(self._header) if self._header else _usual_width(body)[0]
        self.sample = [(fields + [""] * self._width)[: self._width] for fields in body]
        self.kind = f"{named}-separated{', quoted' * self._quoted}{', no header' * (header is None)}{file.note}"

    def _choose(self, lines: list[tuple[int, str]], name: str, quotes: str) -> None:
        self._separator = SEPARATORS[name]
        self._quoted = quotes == "csv" or (
            quotes == "auto"
            and (name in ("comma", "semicolon") or quoting.looks_quoted([text for _, text in lines], self._separator))
        )

    def _fitness(self, lines: list[tuple[int, str]], name: str, quotes: str) -> tuple[float, ...]:
        """How well a separator explains the first lines."""
        self._choose(lines, name, quotes)
        rows = self._filled(lines)
        header = find_header(rows, self._hints)
        body = [fields for _, fields in rows[header or 0 :]]
        width, share = _usual_width(body)
        if width < 2:
            return (-1,)
        named = 0 if header is None else min(known_names(rows[header][1], self._hints), 2)
        paths = self._hints.audio and any(names_audio(cell) for fields in body for cell in fields)
        return named, paths, name == "tab" and share >= 0.5, round(share, 1)

    def _filled(self, lines: Iterable[tuple[int, str]]) -> list[Record]:
        if self._quoted:
            rows = quoting.records(lines, self._separator, self._hints.audio)
        else:
            rows = ((line, text.split(self._separator)) for line, text in lines)
        return [(line, fields) for line, fields in rows if filled(fields)]

    def stretches(self) -> Iterator[Stretch]:
        yield from [ALL] if self._quoted else self._file.stretches()

    def read(self, columns: Mapping[str, int], stretch: Stretch = ALL) -> Iterator[Chunk]:
        if not self._quoted:
            for first, texts, done in self._file.lines(stretch):
                lines = np.arange(first, first + len(texts))
                yield Chunk(self._select(lines, pc.split_pattern(texts, self._separator), columns), done)
            return
        progress = [0.0]

        def numbered() -> Iterator[tuple[int, str]]:
            for first, texts, progress[0] in self._file.lines(stretch):
                yield from enumerate(texts.to_pylist(), first)

        body = itertools.dropwhile(lambda item: item[0] < self._first_line, numbered())
        rows = quoting.records(body, self._separator, self._hints.audio)
        while batch := list(itertools.islice(rows, _QUOTED_ROWS_AT_ONCE)):
            numbers, fields = zip(*batch, strict=True)
            yield Chunk(self._select(np.array(numbers), pa.array(fields, pa.list_(TEXT)), columns), progress[0])

    def _select(self, lines: np.ndarray, records: pa.Array, columns: Mapping[str, int]) -> pa.Table:
        """The wanted cells. Blank rows and repeats of the header are no rows at all."""
        cells, offsets = records.values, records.offsets.to_numpy().astype(np.int64)
        starts, ends = offsets[:-1], offsets[1:]
        blank = pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells)).to_numpy(zero_copy_only=False)
        filled_before = np.concatenate([[0], np.cumsum(~blank)])
        keep = (filled_before[ends] > filled_before[starts]) & (lines >= self._first_line)
        picked = {role: cells.take(pa.array(starts + n, mask=starts + n >= ends)) for role, n in columns.items()}
        if self._header:
            same = [pc.equal(picked[role], self._header[n]).fill_null(False) for role, n in columns.items()]
            keep &= ~np.all([column.to_numpy(zero_copy_only=False) for column in same], axis=0)

        counts = ends - starts
        problems: list[str | None] = [None] * len(lines)
        beyond = filled_before[ends] > filled_before[np.minimum(starts + self._width, ends)]
        for row in np.flatnonzero(keep & (beyond | (counts < 2))):
            advice = "; quote a field that holds the separator" if beyond[row] else ""
            problems[row] = f"the row has {counts[row]} fields where the table has {self._width}{advice}"
        return pa.table({"line": lines, "problem": pa.array(problems, TEXT), **picked}).filter(keep)


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of fields above one, and the share of rows that have it."""
    widths = collections.Counter(len(fields) for fields in rows if len(fields) > 1)
    if not widths:
        return 1, 0.0
    width, count = max(widths.items(), key=lambda item: (item[1], -item[0]))
    return width, count / len(rows)
