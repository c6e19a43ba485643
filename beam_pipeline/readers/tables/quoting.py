"""Lines to records, where fields may be quoted.

The standard library's `csv` reads the fields. It is given one record at a time, so that a quote which is never
closed cannot swallow the rows after it.
"""

import collections
import csv
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files.text import MOST_LINE_BYTES, Lines
from beam_pipeline.readers.tables.base import has_audio_suffix

BY_CELL = "by cell"  # For a corpus whose tables have passed through both kinds of writer.
MOST_LINES_IN_A_FIELD = 200
_ENOUGH_STRAY_QUOTES = 20  # No CSV writer leaves one, so this many rows with them settle the matter.
_QUOTED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')

csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))


def records(lines: Iterable[tuple[int, str]], separator: str, audio: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and its fields. Where its quotes are not sound CSV, they are text."""
    return ((number, fields) for number, _, fields in _spans(lines, separator, audio))


def unquoted_cells(cells: pa.Array) -> pa.Array:
    """Undoes CSV's quoting in the cells that show it, which are wrapped in quotes and have only doubled ones inside."""
    is_quoted = pc.match_substring_regex(cells, '^"[^"]*(""[^"]*)+"$')
    return pc.if_else(is_quoted, pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'), cells)


def _spans(lines: Iterable[tuple[int, str]], separator: str, audio: bool) -> Iterator[tuple[int, str, list[str]]]:
    """Each record's first line, its text and its fields."""
    source, ahead = iter(lines), collections.deque[tuple[int, str]]()
    while (item := ahead.popleft() if ahead else next(source, None)) is not None:
        number, line = item
        if '"' not in line:
            yield number, line, line.split(separator)
            continue
        fields, text, taken = _parse(line, separator), line, 0
        while fields == _OPEN and taken < MOST_LINES_IN_A_FIELD and len(text) < MOST_LINE_BYTES:
            if taken == len(ahead):
                if (following := next(source, None)) is None:
                    break
                ahead.append(following)
            more = ahead[taken][1]
            if audio and any(has_audio_suffix(cell.strip('"')) for cell in more.partition('"')[0].split(separator)):
                break  # That line is a row of its own.
            text, taken = f"{text}\n{more}", taken + 1
            fields = _parse(text, separator) if '"' in more else _OPEN
        if isinstance(fields, str):
            yield number, line, line.split(separator)
            continue
        for _ in range(taken):
            ahead.popleft()
        yield number, text, fields


_OPEN, _UNSOUND = "a quote is still open", "text follows a closing quote"


def _parse(text: str, separator: str, again: bool = True) -> list[str] | str:
    try:
        return next(csv.reader([text], delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error as error:
        if "end of data" in str(error):
            return _OPEN
    tidied = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text)
    return _parse(tidied, separator, False) if again and tidied != text else _UNSOUND


def written_as_csv(lines: Callable[[], Iterable[Lines]], separator: str, width: int, audio: bool) -> bool | None:
    """Whether a CSV writer made a table, as against a program that writes its text as it is, quotes and all.

    None means that there are signs of both. `lines` gives the table anew each time, and the answer does not depend on
    the order of its rows. A field that is merely wrapped in quotes may be reported speech, so it takes more: a doubled
    quote, a field over several lines, quotes around every field, or quotes around just the fields with commas.
    """
    between = re.escape(separator)
    field = rf'(?:{_QUOTED.pattern}|[^"{between}\n]*)'
    sound = re.compile(rf"{field}(?:{between}{field})*")
    escaped = stray = unclear = 0
    wrapped: set[bool] = set()  # Whether such fields hold a comma.
    for _, text, fields in _spans(_lines_near_quotes(lines()), separator, audio):
        if '"' not in text:
            continue
        insides = [match[0][1:-1] for match in _QUOTED.finditer(text)]
        spans = any(separator in inside or "\n" in inside for inside in insides)
        if not sound.fullmatch(text) or (spans and len(fields) != width):
            if (stray := stray + 1) == _ENOUGH_STRAY_QUOTES:
                return False
        elif spans and all(line.count(separator) + 1 == width for line in text.split("\n")):
            unclear += 1  # Its lines would do as rows of their own.
        elif spans or any('""' in inside for inside in insides):
            escaped += 1
        else:
            wrapped.update("," in inside for inside in insides)
    if stray:
        return None if escaped >= stray else False
    if escaped or unclear or not wrapped:
        return bool(escaped)

    def unquoted_field_has(character: str) -> bool:
        pattern = rf'(^|{between})[^"{between}]*{character}[^"{between}]*({between}|$)'
        return any(pc.any(pc.match_substring_regex(texts, pattern)).as_py() for _, texts, _ in lines())

    return not unquoted_field_has(rf'[^"{between}\d.eE+-]') or (all(wrapped) and not unquoted_field_has(","))


def _lines_near_quotes(batches: Iterable[Lines]) -> Iterator[tuple[int, str]]:
    """The lines that have a quote, and those that a quoted field could run on into."""
    open_until = 0
    for first, texts, _ in batches:
        counts = pc.count_substring(texts, '"').to_numpy()
        numbers = np.arange(first, first + len(texts))
        reach = np.maximum.accumulate(np.where(counts % 2, numbers + MOST_LINES_IN_A_FIELD, open_until))
        open_until, wanted = int(reach[-1]), (counts > 0) | (numbers <= reach)
        yield from zip(numbers[wanted].tolist(), texts.filter(wanted).to_pylist(), strict=True)
