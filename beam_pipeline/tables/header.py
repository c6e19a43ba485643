"""Finding a delimited table's header, below any title."""

import re
from collections.abc import Sequence

from beam_pipeline.tables.base import Hints, key_of, names_audio

MOST_TITLE_ROWS = 30

Record = tuple[int, list[str]]


def filled(fields: Sequence[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def known_names(fields: Sequence[str], hints: Hints) -> int:
    """How many different names the job knows in this row, counting those that the user gave twice."""
    keys = {key_of(field) for field in fields}
    return len(keys & hints.names) + 2 * len(keys & hints.given)


def find_header(rows: Sequence[Record], hints: Hints) -> int | None:
    """The header's place among the rows that are not blank, or None if no row looks like one."""
    top = [fields for _, fields in rows[:MOST_TITLE_ROWS]]
    if hints.audio:
        data = next((place for place, fields in enumerate(top) if any(map(names_audio, fields))), len(top))
        above = [place for place in range(data) if filled(top[place]) > 1]
        named = [place for place in above if known_names(top[place], hints)]
        if named:
            return max(named, key=lambda place: known_names(top[place], hints))
        unnamed = above and data < len(top) and filled(top[above[-1]]) >= filled(top[data])
        return above[-1] if unnamed else None
    # Sentences can be anything, "source" and "English" too, so a header must have nothing but titles above it.
    for place, fields in enumerate(top):
        if known_names(fields, hints) > 1 and filled(fields) > 1:
            gap = place and rows[place][0] > rows[place - 1][0] + 1
            titles = all(filled(above) < filled(fields) or _is_remark(above) for above in top[:place])
            return place if titles or (gap and place < 6) else None
    return None


def might_be_header(fields: Sequence[str]) -> bool:
    """Whether a row reads more like column names than like sentences."""
    return all(re.fullmatch(r"[A-Za-z][A-Za-z\d_-]{0,24}( [A-Za-z\d]+)?", field.strip()) for field in fields if field)


def _is_remark(fields: Sequence[str]) -> bool:
    return fields[0].startswith("#") or fields[0].rstrip().endswith(":")
