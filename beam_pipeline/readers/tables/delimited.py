"""CSV, TSV and their kin, as people and spreadsheets save them."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files.text import WHOLE_FILE, FileRange, Lines, TextFile
from beam_pipeline.readers.tables import header, quoting
from beam_pipeline.readers.tables.base import SAMPLE_ROWS, Hints, Table, TableOptions, has_audio_suffix, sample_row
from beam_pipeline.readers.tables.header import MOST_TITLE_ROWS, Record, filled
from beam_pipeline.rows.table import TEXT, RowBatch
from tpuprep.errors import TpuprepError

# In the order that settles a tie: the later ones also occur in ordinary text.
SEPARATORS = {"tab": "\t", "pipe": "|", "semicolon": ";", "comma": ","}
_ALWAYS_QUOTED = (",", ";")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 5 * SAMPLE_ROWS, 2_000_000
_QUOTED_ROWS_AT_ONCE, _QUOTED_CHARACTERS_AT_ONCE = 20_000, 16_000_000


@dataclasses.dataclass(frozen=True)
class _Dialect:
    separator: str
    quoted: bool
    audio: bool

    def records(self, lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
        if self.quoted:
            return quoting.records(lines, self.separator, self.audio)
        return ((line, text.split(self.separator)) for line, text in lines)

    def filled_records(self, lines: Iterable[tuple[int, str]]) -> list[Record]:
        return [(line, fields) for line, fields in self.records(lines) if filled(fields)]


class Delimited(Table):
    def __init__(self, file: TextFile, options: TableOptions, hints: Hints) -> None:
        self.path, self.size, self._file = file.path, file.size, file
        lines, audio = _first_lines(file), hints.names_clip is not None
        name = "tab" if options.format == "tsv" and options.separator == "auto" else options.separator
        if stated := re.fullmatch(r'"?sep=([\t|;,])"?[\t|;,]*', lines[0][1], re.I):  # Excel's own hint.
            lines = lines[1:]
            if name == "auto":
                name = next(name for name, separator in SEPARATORS.items() if separator == stated[1])
        if name == "auto":
            name = max(SEPARATORS, key=lambda name: _fitness(lines[:SAMPLE_ROWS], name, options.quotes, hints))
        if (quoted := _is_quoted(file.lines, lines, SEPARATORS[name], options.quotes, audio)) is None:
            raise TpuprepError(
                f"{self.path} has fields that are quoted as in CSV, and others whose quotes can only be text. "
                "Say which is meant with --quotes csv or --quotes text.",
                *_quoted_lines(file),
            )
        self._dialect = _Dialect(SEPARATORS[name], quoted, audio)
        self._quoted_by_cell = options.quotes == quoting.BY_CELL

        rows = self._dialect.filled_records(lines)[:SAMPLE_ROWS]
        place = self._header_place(rows, options.header, hints)
        self._header = None if place is None else rows[place][1]
        self.names = None if self._header is None else [name.strip() for name in self._header]
        self.titles = [line for line, _ in rows[: place or 0]]
        self._first_line = rows[0][0] if place is None else rows[place][0] + 1
        body = [fields for line, fields in rows if line >= self._first_line]
        self._width = len(self._header) if self._header else _usual_width(body)[0]
        self.sample = [sample_row((fields + [""] * self._width)[: self._width]) for fields in body]
        self.kind = f"{name}-separated{', quoted' * quoted}{', no header' * (place is None)}{file.note}"

    def _header_place(self, rows: list[Record], given: str, hints: Hints) -> int | None:
        first = next((place for place, (_, fields) in enumerate(rows[:MOST_TITLE_ROWS]) if len(fields) > 1), None)
        if first is None:
            audio = hints.names_clip is not None
            raise TpuprepError(
                f"{self.path} is not a table: no tab, comma, semicolon or | divides its lines into columns. "
                + ("Give a path and its label or text on each row." if audio else "Give the other side with --target.")
            )
        if given == "no":
            return None
        if (place := header.find_header(rows, hints)) is not None:
            return place
        if given == "yes":
            return next((place for place, (_, fields) in enumerate(rows) if filled(fields) > 1), first)
        if hints.names_clip is None:
            (line, fields), others = rows[first], [fields for _, fields in rows[first + 1 :]]
            shown = f"{self.path}:{line}", [field[:40] for field in fields]
            # Spreadsheets write headers, so with their separators it takes less to suspect one.
            if header.may_be_header(fields, others) or (
                self._dialect.separator in _ALWAYS_QUOTED and header.could_be_names(fields)
            ):
                raise TpuprepError(
                    f"{shown[0]} may be a header or a pair: {shown[1]}. Say which with --header yes or --header no."
                )
            if header.stands_out(fields, others):
                self.warnings = [f"{shown[0]} is read as a pair: {shown[1]}. If it is a header, pass --header yes."]
        return None

    def ranges(self) -> Iterator[FileRange]:
        yield from [WHOLE_FILE] if self._dialect.quoted else self._file.ranges()

    def read(self, columns: Mapping[str, int], part: FileRange = WHOLE_FILE) -> Iterator[RowBatch]:
        if not self._dialect.quoted:
            for first, texts, done in self._file.lines(part):
                lines = np.arange(first, first + len(texts))
                yield RowBatch(self._select(lines, pc.split_pattern(texts, self._dialect.separator), columns), done)
            return
        progress = [0.0]

        def numbered() -> Iterator[tuple[int, str]]:
            for first, texts, progress[0] in self._file.lines(part):
                yield from enumerate(texts.to_pylist(), first)

        rows = self._dialect.records(itertools.dropwhile(lambda item: item[0] < self._first_line, numbered()))
        while batch := _taken(rows, _QUOTED_ROWS_AT_ONCE, _QUOTED_CHARACTERS_AT_ONCE):
            numbers, fields = zip(*batch, strict=True)
            yield RowBatch(self._select(np.array(numbers), pa.array(fields, pa.list_(TEXT)), columns), progress[0])

    def _select(self, lines: np.ndarray, records: pa.Array, columns: Mapping[str, int]) -> pa.Table:
        """The wanted cells. Blank rows and repeats of the header are no rows at all."""
        cells, offsets = records.values, records.offsets.to_numpy().astype(np.int64)
        starts, ends = offsets[:-1], offsets[1:]
        blank = pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells)).to_numpy(zero_copy_only=False)
        filled_before = np.concatenate([[0], np.cumsum(~blank)])
        keep = (filled_before[ends] > filled_before[starts]) & (lines >= self._first_line)
        picked = {role: cells.take(pa.array(starts + n, mask=starts + n >= ends)) for role, n in columns.items()}
        if self._quoted_by_cell:
            picked = {role: quoting.unquoted_cells(column) for role, column in picked.items()}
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


def _taken(records: Iterator[Record], most: int, most_characters: int) -> list[Record]:
    batch: list[Record] = []
    for record in records:
        batch.append(record)
        most_characters -= sum(map(len, record[1]))
        if len(batch) == most or most_characters < 0:
            break
    return batch


def _first_lines(file: TextFile) -> list[tuple[int, str]]:
    """The lines that the sample comes from, starting at the first that is not blank."""
    lines = itertools.dropwhile(lambda record: not record[1][0].strip(), ((n, [text]) for n, text in file.numbered()))
    if not (taken := _taken(lines, _SAMPLE_LINES, _SAMPLE_CHARACTERS)):
        raise TpuprepError(f"{file.path} is empty. Give a table with one example a row.")
    return [(line, text) for line, (text,) in taken]


def _is_quoted(
    whole: Callable[[], Iterable[Lines]], sample: list[tuple[int, str]], separator: str, quotes: str, audio: bool
) -> bool | None:
    if quotes != "auto" or separator in _ALWAYS_QUOTED:
        return quotes not in ("text", quoting.BY_CELL)
    width, _ = _usual_width([fields for _, fields in quoting.records(sample, separator, audio)])
    return quoting.written_as_csv(whole, separator, width, audio)


def _quoted_lines(file: TextFile) -> list[str]:
    """A line with a doubled quote and one without, for a message."""
    shown: dict[bool, str] = {}
    for line, text in file.numbered():
        if '"' in text:
            shown.setdefault('""' in text, f"  line {line}: {text[max(text.index(chr(34)) - 30, 0) :][:100]}")
        if len(shown) == 2:
            break
    return list(shown.values())


def _fitness(lines: list[tuple[int, str]], name: str, quotes: str, hints: Hints) -> tuple[float, ...]:
    """How well a separator explains the first lines."""
    separator, audio = SEPARATORS[name], hints.names_clip is not None
    if not any(separator in text for _, text in lines):
        return (-1,)
    batch = Lines(1, pa.array([text for _, text in lines], TEXT), 1.0)
    quoted = bool(_is_quoted(lambda: [batch], lines, separator, quotes, audio))
    rows = _Dialect(separator, quoted, audio).filled_records(lines)
    # Which cells lead to files is left out here, since every wrong separator would ask the disk about its own.
    place = header.find_header(rows, dataclasses.replace(hints, names_clip=(lambda _: False) if audio else None))
    body = [fields for _, fields in rows[place or 0 :]]
    width, share = _usual_width(body)
    if width < 2:
        return (-1,)
    named = 0 if place is None else min(header.known_names(rows[place][1], hints), 2)
    paths = audio and any(has_audio_suffix(cell) for fields in body for cell in fields)
    return named, paths, name == "tab" and share >= 0.5, round(share, 1)


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of fields above one, and the share of rows that have it."""
    widths = collections.Counter(len(fields) for fields in rows if len(fields) > 1)
    if not widths:
        return 1, 0.0
    width, count = max(widths.items(), key=lambda item: (item[1], -item[0]))
    return width, count / len(rows)
