"""Finding a table's columns: by the name that the user gave, by their usual names, and by what they hold."""

import re
from collections.abc import Collection, Iterable, Sequence

from beam_pipeline.readers.tables.base import Table, key_of
from beam_pipeline.settings.options import flag
from tpuprep.errors import TpuprepError, suggest

NONE = "none"  # In place of a column, turns it off.
_SHOWN_COLUMNS = 30


def keys(names: str) -> tuple[str, ...]:
    """'file_name path' -> ('filename', 'path')."""
    return tuple(key_of(name) for name in names.split())


def given_keys(columns: Iterable[str]) -> frozenset[str]:
    return frozenset(key_of(column) for column in columns if not column.isdecimal() and not is_off(column))


def is_off(value: str | None) -> bool:
    return value is not None and value.lower() == NONE


def named(table: Table, wanted: Collection[str]) -> list[int]:
    """The columns with one of these keys. Failing that, nested ones: `translation.en` for `en`."""
    names = table.names or []
    whole = [column for column, name in enumerate(names) if key_of(name) in wanted]
    return whole or [column for column, name in enumerate(names) if key_of(name.rpartition(".")[2]) in wanted]


def find(table: Table, name: str, aliases: Collection[str] = ()) -> list[int]:
    """The columns that go by a name that the user gave, wherever in the table they first occur."""
    if exact := [column for column, heading in enumerate(table.names or []) if heading == name]:
        return exact
    if not named(table, [key_of(name)]) and not name.isdecimal():
        table.look_for_columns(lambda other: key_of(other) in (key_of(name), key_of(name.rpartition(".")[2])))
    return named(table, [key_of(name)]) or named(table, aliases)


def chosen(table: Table, option: str, value: str, aliases: Collection[str] = ()) -> int:
    """The column that the user named or numbered."""
    found = find(table, value, aliases)
    if len(found) == 1:
        return found[0]
    if not found and value.isdecimal() and 1 <= int(value) <= table.width:
        return int(value) - 1
    cause = "more than one column" if found else "no column"
    raise TpuprepError(
        f"{table.path} has {cause} {value!r}.{'' if found else suggest(value, table.names or [])} "
        f"Give {option} one of: {listing(table)}."
    )


def option_for(role: str) -> str:
    return flag(f"{role}_column")


def name_for_flag(table: Table, column: int) -> str:
    """How the user can name a column on the command line."""
    name = table.names[column] if table.names else ""
    return name if re.fullmatch(r"[^\W\d][\w.-]*", name) and not is_off(name) else str(column + 1)


def listing(table: Table, columns: Iterable[int] | None = None) -> str:
    """'1 (path), 2 (text)', or with the first row's cells where there is no header."""
    labels = table.names or [repr((cell or "")[:30]) for cell in table.sample[0]]
    shown = list(columns or range(table.width))
    more = ", ..." if shown[_SHOWN_COLUMNS:] else ""
    return ", ".join(f"{column + 1} ({labels[column][:60]})" for column in shown[:_SHOWN_COLUMNS]) + more


def first_rows(table: Table) -> list[str]:
    """Two rows, as lines of a message."""
    return [f"  {[(cell or '')[:40] for cell in row[:_SHOWN_COLUMNS]]}" for row in table.sample[:2]]


def undecided(table: Table, what: str, options: str, candidates: Iterable[int] | None = None) -> TpuprepError:
    return TpuprepError(
        f"{table.path}: cannot tell which column holds {what}. Say so with {options}: {listing(table, candidates)}.",
        *first_rows(table),
    )


def are_copies(table: Table, columns: Sequence[int]) -> bool:
    """Whether these columns are the same from top to bottom, so that it does not matter which is read."""
    batches = table.read({f"copy {place}": column for place, column in enumerate(columns)})
    return all(rows[f"copy {place}"].equals(rows["copy 0"]) for rows, _ in batches for place in range(1, len(columns)))


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d[.,]?(e[-+]?\d+)?|[\d.,]+", cell[:100], re.I))


def is_numeric(table: Table, column: int) -> bool:
    """Whether the sample has nothing but numbers in a column, if anything."""
    return all(map(is_number, table.cells(column)))


def holds_tags(table: Table, column: int) -> bool:
    """Whether a column holds a few values over and over, or addresses, where one of text would have sentences."""
    cells = table.cells(column)
    repeated = len(cells) >= 6 and len(set(cells)) <= len(cells) // 3 and max(len(cell.split()) for cell in cells) <= 3
    return repeated or (bool(cells) and all(re.fullmatch(r"\S+(/\S+|\.\w{2,4})", cell[:300]) for cell in cells))
