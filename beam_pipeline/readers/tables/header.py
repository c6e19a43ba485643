"""Finding a delimited table's header, below any title."""

import re
from collections.abc import Callable, Sequence

from beam_pipeline.readers.tables import languages
from beam_pipeline.readers.tables.base import Hints, has_audio_suffix, key_of, words_of

MOST_TITLE_ROWS = 30

# A row's line, and its fields.
Record = tuple[int, list[str]]

# Words that the names of text columns are made of.
_COLUMN_WORDS = frozenset(
    """
    source src target tgt trg text texts txt sentence sentences sent segment seg phrase input inputs output outputs
    original orig translation translated reference ref hypothesis hyp mt question answer query response prompt
    completion before after left right from to col column field lang language side first second raw clean id
    deutsch englisch français francais anglais español espanol inglés italiano português русский английский 中文 英文
    原文 译文 日本語 英語
    """.split()  # noqa: SIM905
) | {name for name in languages.NAMES if len(name) > 3}


def filled(fields: Sequence[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def known_names(fields: Sequence[str], hints: Hints) -> int:
    """How many different names the job knows in this row, counting those that the user gave twice."""
    keys = {key_of(field) for field in fields}
    return len(keys & hints.names) + 2 * len(keys & hints.given)


def find_header(rows: Sequence[Record], hints: Hints) -> int | None:
    """The header's place among the rows that are not blank, or None if no row is plainly one."""
    if hints.names_clip:
        return _header_above_clips([fields for _, fields in rows], hints, hints.names_clip)
    top = [fields for _, fields in rows[:MOST_TITLE_ROWS]]
    # Sentences can be anything, "source" and "English" too, so a header must have nothing but titles above it.
    for place, fields in enumerate(top):
        if filled(fields) > 1 and (known_names(fields, hints) > 1 or _are_compound_names(fields)):
            gap = place and rows[place][0] > rows[place - 1][0] + 1
            return place if _are_titles(top[:place], fields) or (gap and place < 6) else None
    return None


def _header_above_clips(rows: list[list[str]], hints: Hints, names_clip: Callable[[str], bool]) -> int | None:
    """A header names no clip, and neither does any row above it."""
    top = rows[:MOST_TITLE_ROWS]
    data = next((place for place, fields in enumerate(top) if any(map(has_audio_suffix, fields))), len(top))
    for place, fields in enumerate(top[:data]):
        if known_names(fields, hints) < 2 and any(
            key_of(cell) not in hints.names and names_clip(cell) for cell in fields
        ):
            data = place
            break
    above = [place for place in range(data) if filled(top[place]) > 1]
    if named := [place for place in above if known_names(top[place], hints)]:
        best = max(named, key=lambda place: known_names(top[place], hints))
        # One known word is little: `command` may be the label of a row whose clip is missing.
        if known_names(top[best], hints) > 1 or not _is_like_the_rest(top[best], rows[best + 1 :]):
            return best
    if above and data < len(top) and filled(top[above[-1]]) >= filled(top[data]):
        return None if _is_like_the_rest(top[above[-1]], rows[data:]) else above[-1]
    return None


def _is_like_the_rest(fields: list[str], others: list[list[str]]) -> bool:
    """Whether a row shares a value with the rows below it, but for its digits."""

    def shapes(row: list[str]) -> set[tuple[int, str]]:
        return {(place, re.sub(r"\d+", "0", cell.strip())) for place, cell in enumerate(row) if cell.strip()}

    first_shapes = shapes(fields)
    return any(first_shapes & shapes(row) for row in others if row != fields)


def _are_titles(rows: Sequence[list[str]], header: list[str]) -> bool:
    return all(filled(row) < filled(header) or row[0].startswith("#") or row[0].rstrip().endswith(":") for row in rows)


def _is_made_of_column_words(field: str) -> bool:
    """'text_a', 'Sentence 1' and 'English' are; 'Go' and 'text me' are not."""
    words = words_of(field)
    marks = (word.isdecimal() or len(word) == 1 or ("_" in field and word in languages.NAMES) for word in words)
    plain = [word for word, is_mark in zip(words, marks, strict=True) if not is_mark]
    return bool(plain) and _COLUMN_WORDS.issuperset(plain) and bool(re.fullmatch(r"[\w .-]*\w", field.strip()))


def _are_compound_names(fields: Sequence[str]) -> bool:
    cells = [field.strip() for field in fields if field.strip()]
    return all(map(_is_made_of_column_words, cells)) and any(re.search(r"_|[a-z][A-Z\d]", cell) for cell in cells)


def could_be_names(fields: Sequence[str]) -> bool:
    """Whether a row has the form of column names: a word or two in each field, and no sentence's punctuation."""
    return all(re.fullmatch(r"[A-Za-z][A-Za-z\d_-]{0,24}( [A-Za-z\d]+)?", field.strip()) for field in fields if field)


def stands_out(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether a first row has the form of column names, and few of the other rows have."""
    return bool(others) and could_be_names(first) and sum(map(could_be_names, others)) <= len(others) / 5


def may_be_header(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether the first row of a table of text can be read as a header as well as it can as a pair."""
    cells = [field.strip() for field in first if field.strip()]
    if all(map(_is_made_of_column_words, cells)):
        return True
    if not stands_out(first, others):
        return False
    # A short pair, such as Hello and Bonjour, is written as its neighbours are.
    capitals = sum(row[0].lstrip()[:1].isupper() for row in others) > len(others) / 2
    other_case = all(cell.islower() and " " not in cell for cell in cells) and capitals
    return other_case or any("_" in cell or _is_made_of_column_words(cell) for cell in cells)
