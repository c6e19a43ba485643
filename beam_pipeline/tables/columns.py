"""Which column of a table plays which role."""

import re
from collections.abc import Collection, Iterable

from beam_pipeline.tables.base import Table, key_of
from tpuprep.errors import TpuprepError, suggest


def keys(names: str) -> tuple[str, ...]:
    """'file_name path' -> ('filename', 'path')."""
    return tuple(key_of(name) for name in names.split())


def given_keys(*columns: str | None) -> frozenset[str]:
    return frozenset(key_of(column) for column in columns if column and not column.isdecimal())


def named(table: Table, wanted: Collection[str]) -> list[int]:
    """The columns with one of these keys. Failing that, nested ones: `translation.en` for `en`."""
    names = table.names or []
    whole = [column for column, name in enumerate(names) if key_of(name) in wanted]
    return whole or [column for column, name in enumerate(names) if key_of(name.rpartition(".")[2]) in wanted]


def chosen(table: Table, option: str, value: str, aliases: Collection[str] = ()) -> int:
    """The column that the user named or numbered."""
    found = named(table, [key_of(value)]) or named(table, aliases)
    if len(found) == 1:
        return found[0]
    if not found and value.isdecimal() and 1 <= int(value) <= table.width:
        return int(value) - 1
    if not found and table.kind.startswith("TMX") and (column := table.expect(value)) is not None:
        return column
    cause = "more than one column" if found else "no column"
    raise TpuprepError(
        f"{table.path} has {cause} {value!r}.{'' if found else suggest(value, table.names or [])} "
        f"Give {option} one of: {listing(table)}."
    )


def listing(table: Table, columns: Iterable[int] | None = None) -> str:
    """'1 (path), 2 (text)', or with the first row's cells where there is no header."""
    labels = table.names or [repr((cell or "")[:30]) for cell in table.sample[0]]
    return ", ".join(f"{column + 1} ({labels[column]})" for column in columns or range(table.width))


def undecided(table: Table, what: str, options: str, candidates: Iterable[int] | None = None) -> TpuprepError:
    return TpuprepError(
        f"{table.path}: cannot tell which column holds {what}. Say so with {options}: {listing(table, candidates)}."
    )


def is_numeric(table: Table, column: int) -> bool:
    return all(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in table.cells(column))
