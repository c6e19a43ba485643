"""Whether a column holds what its name promises."""

import re
from collections.abc import Callable, Collection

from beam_pipeline.readers.tables import columns, languages
from beam_pipeline.readers.tables.base import Table, key_of
from tpuprep.errors import TpuprepError

# The start of a list, a dict or bytes, as Python, NumPy or JSON prints it. [Music] and {noise} are text.
PRINTED_OBJECT = re.compile(
    r"""\{\s*(['"])[^'"]*\1\s*:|\[\s*(['"].*['"]\s*(,|\]$)|[{\[]['"\d]|-?\d[-\d.\s,]*\]$)|b['"].*['"]$"""
)
OBJECTS_REMEDY = "Save the table as JSON Lines or Parquet, which keep what is nested, or unpack the cells with --row-fn"
_NO_TEXT: dict[str, Callable[[str], object]] = {
    "numbers": columns.is_number,
    "true or false": lambda cell: cell.lower() in ("true", "false"),
    "paths": re.compile(r"\S+\.[a-z][a-z\d]{1,7}|\S*(/[^\s/]+){2,}").fullmatch,
    "ids": re.compile(r"(?=\D*\d)[\w.:-]+", re.ASCII).fullmatch,
}
_NEARLY_ALL = 0.9


def check_text(table: Table, column: int, others: Collection[int], what: str, option: str) -> None:
    """For a column that the user has not named. Stops if it holds no text, and one of the unused `others` does."""
    if not (kind := _kind_of(table, column)):
        return
    remedy = f"Say which column holds them with {option}: {columns.listing(table)}."
    if kind.startswith("printed"):
        remedy = f"{OBJECTS_REMEDY}, once {option} names it."
    elif kind != "codes of languages" and not any(_holds_sentences(table, other) for other in others):
        return
    raise TpuprepError(
        f"{table.path}: {columns.listing(table, [column])} would be {what}, but it holds {kind}. {remedy}",
        *columns.first_rows(table),
    )


def refuse_lists(table: Table, usual_names: Collection[str], what: str) -> None:
    """Stops if the column that is named for something holds lists, before another is taken in its place."""
    for name in table.lists:
        if key_of(name) in usual_names or key_of(name).removesuffix("s") in (*usual_names, "tag"):
            remedy = "Pass --multi-label ';'" if "label" in usual_names else "Write a table with one in each row"
            raise TpuprepError(
                f"{table.path}: its column {name} holds lists, and {what} are one to a row. "
                f"{remedy}, or name another column: {columns.listing(table)}."
            )


def _kind_of(table: Table, column: int) -> str | None:
    """What it holds, unless that may be text."""
    cells = [cell[:300] for cell in table.cells(column)]
    if 2 * sum(bool(PRINTED_OBJECT.match(cell)) for cell in cells) > len(cells):
        return "printed lists or dicts"
    are_codes = all(re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", cell) and languages.spellings(cell) for cell in set(cells))
    if are_codes and len(cells) > 2 * len(set(cells)) and set(cells) != {"no"}:
        return "codes of languages"
    shares = {kind: sum(bool(test(cell)) for cell in cells) / max(len(cells), 1) for kind, test in _NO_TEXT.items()}
    return next((kind for kind, share in shares.items() if share >= _NEARLY_ALL), None)


def _holds_sentences(table: Table, column: int) -> bool:
    cells = table.cells(column)
    is_attribution = any(cell.startswith("CC-BY") for cell in cells)
    return any(not cell.isascii() or " " in cell for cell in cells) and not (
        is_attribution or _kind_of(table, column) or columns.holds_tags(table, column)
    )
