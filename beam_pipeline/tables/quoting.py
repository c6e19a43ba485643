"""Lines to records, where fields may be quoted. One open quote never swallows the rows after it."""

import collections
import csv
import re
from collections.abc import Iterable, Iterator

from beam_pipeline.tables.base import names_audio
from beam_pipeline.tables.lines import MOST_LINE_BYTES

MOST_LINES_IN_A_FIELD = 200

csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))


def records(lines: Iterable[tuple[int, str]], separator: str, audio: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and its fields. Where its quotes are not sound CSV, they are text."""
    source, ahead = iter(lines), collections.deque[tuple[int, str]]()
    while (item := ahead.popleft() if ahead else next(source, None)) is not None:
        number, line = item
        if '"' not in line:
            yield number, line.split(separator)
            continue
        fields, text, taken = _parse(line, separator), line, 0
        while fields == _OPEN and taken < MOST_LINES_IN_A_FIELD and len(text) < MOST_LINE_BYTES:
            if taken == len(ahead):
                if (following := next(source, None)) is None:
                    break
                ahead.append(following)
            more = ahead[taken][1]
            if audio and any(names_audio(cell.strip('"')) for cell in more.partition('"')[0].split(separator)):
                break  # That line is a row of its own.
            text, taken = f"{text}\n{more}", taken + 1
            fields = _parse(text, separator) if '"' in more else _OPEN
        if isinstance(fields, str):
            yield number, line.split(separator)
            continue
        for _ in range(taken):
            ahead.popleft()
        yield number, fields


_OPEN, _UNSOUND = "a quote is still open", "text follows a closing quote"


def _parse(text: str, separator: str, again: bool = True) -> list[str] | str:
    try:
        return next(csv.reader([text], delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error as error:
        if "end of data" in str(error):
            return _OPEN
    tidied = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text)
    return _parse(tidied, separator, False) if again and tidied != text else _UNSOUND


def looks_quoted(lines: list[str], separator: str) -> bool:
    """Whether a CSV writer made these lines, as against one that writes its text as it is, quotes and all.

    A field that is merely wrapped in quotes may be reported speech, so it takes more: a doubled quote,
    a field over several lines, quotes around every field, or quotes around just the fields with commas.
    """
    cells = [cell for line in lines for cell in line.split(separator) if cell]
    quoted = [cell for cell in cells if '"' in cell]
    if not quoted:
        return False
    if all(re.fullmatch(r'"([^"]|"")*"', cell) for cell in quoted):
        plain = [cell for cell in cells if '"' not in cell]
        return (
            any('""' in cell[1:-1] for cell in quoted)
            or all(re.fullmatch(r"[\d.eE+-]+", cell) for cell in plain)
            or (all("," in cell for cell in quoted) and not any("," in cell for cell in plain))
        )
    # Either stray quotes, or fields that hold a separator or a line end. Only the second parses to even rows.
    parsed = [fields for _, fields in records(enumerate(lines), separator, False) if any(fields)]
    raw_widths = {line.count(separator) for line in lines if line}
    return len(raw_widths) > 1 and len({len(fields) for fields in parsed}) == 1
