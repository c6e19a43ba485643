"""Examples travel as rows of Arrow tables. A rejected row stays among the others, with its `reason` set."""

import collections
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Rows: TypeAlias = pa.Table
Row = dict[str, Any]
TEXT = pa.large_string()

COMMON_COLUMNS = {
    "id": TEXT,
    "split": TEXT,
    "location": TEXT,  # Where the user finds it: a file, or file:line.
    "input": pa.int32(),  # The number of the --input that it came from.
    "line": pa.int64(),  # Its place there.
    "speaker": TEXT,
    "reason": TEXT,
    "detail": TEXT,
}
# Stands before the name of any other column of the corpus, which so cannot clash with one of ours.
OTHER_COLUMN = "column:"
# In a row that was joined from several inputs: what each had of its own, as a JSON list of objects.
MEMBERS = "members"
MEMBER_DETAILS = "member_details"  # Another such list, of what only the catalog needs. It is no part of the digest.
HELD = "held"  # True in a row that comes from the catalog of the dataset that is being changed.
_WIDE_ROW_BYTES = 1 << 14


class RowBatch(NamedTuple):
    """Rows from a reader, and the share of their section that has been read once they have."""

    rows: Rows
    done: float


def conformed(rows: Rows, schema: pa.Schema) -> Rows:
    """The rows with just the schema's columns; one that they lack is null."""
    columns = [
        rows[f.name].cast(f.type) if f.name in rows.schema.names else pa.nulls(len(rows), f.type) for f in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def with_columns(rows: Rows, **columns: Any) -> Rows:
    for name, values in columns.items():
        if (place := rows.schema.get_field_index(name)) < 0:
            rows = rows.append_column(name, values if isinstance(values, pa.ChunkedArray) else pa.array(values))
        else:
            kind = rows.schema.types[place]
            array = values.cast(kind) if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, kind)
            rows = rows.set_column(place, name, array)
    return rows


def with_cells(rows: Rows, chosen: np.ndarray, **columns: Any) -> Rows:
    """Changes these columns in the chosen rows alone. Each is given one value, or a column with one for every row."""
    if not chosen.any():
        return rows
    for name, values in columns.items():
        kind = rows.schema.field(name).type
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, kind) if isinstance(values, list | np.ndarray) else pa.scalar(values, kind)
        rows = with_columns(rows, **{name: pc.if_else(chosen, values, rows[name])})
    return rows


def text(value: str) -> pa.Scalar:
    return pa.scalar(value, TEXT)


def flags(mask: Any) -> np.ndarray:
    """An Arrow mask as NumPy booleans, with null as false."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def numbers(rows: Rows, name: str) -> np.ndarray:
    """A column of integers, with null as 0."""
    column = rows[name]
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint64 if column.type == pa.uint64() else np.int64)
    return (column.fill_null(0) if column.null_count else column).to_numpy()


def present(rows: Rows, name: str) -> np.ndarray:
    nulls = rows[name].null_count
    return np.full(len(rows), not nulls) if nulls in (0, len(rows)) else flags(rows[name].is_valid())


def alive(rows: Rows) -> np.ndarray:
    return ~present(rows, "reason")


def kept(rows: Rows) -> Rows:
    return rows if rows["reason"].null_count == len(rows) else rows.filter(alive(rows))


def equal(rows: Rows, name: str, value: str) -> np.ndarray:
    return flags(pc.equal(rows[name], value))


def is_set(rows: Rows, name: str) -> np.ndarray:
    """A column of booleans that the rows need not have."""
    return flags(rows[name]) if name in rows.schema.names else np.zeros(len(rows), bool)


def is_noise(rows: Rows) -> np.ndarray:
    """Which rows are background noise. They have no split of their own, and are shared out among the others later."""
    return is_set(rows, "noise")


def is_held(rows: Rows) -> np.ndarray:
    return is_set(rows, HELD)


def in_input_order(rows: Rows) -> Rows:
    """Rows from a catalog come first, by the batch that brought them."""
    names = (*["batch"] * (HELD in rows.schema.names), "input", "line", "location", "id")
    return rows.sort_by([(name, "ascending") for name in names])


def members_of(rows: Rows) -> list[list[Row]]:
    """For each joined row, what its members had of their own."""
    members = [json.loads(cell) for cell in rows[MEMBERS].drop_null().to_pylist()]
    if MEMBER_DETAILS in rows.schema.names:
        for of_row, cell in zip(members, rows[MEMBER_DETAILS].drop_null().to_pylist(), strict=True):
            of_row[:] = [member | details for member, details in zip(of_row, json.loads(cell), strict=True)]
    return members


def unjoined(rows: Rows) -> Rows:
    """The rows that were not joined, and then the members of each one that was."""
    if MEMBERS not in rows.schema.names or not (joined := present(rows, MEMBERS)).any():
        return rows
    members = members_of(rows)
    apart = rows.take(np.repeat(np.flatnonzero(joined), list(map(len, members))))
    names = members[0][0].keys() & set(rows.schema.names)
    columns = {name: [member[name] for of_row in members for member in of_row] for name in names}
    return pa.concat_tables([rows.filter(~joined), with_columns(apart, **columns)])


def as_inputs(rows: Rows) -> Rows:
    """One row for each input: without the later windows of a long clip, and with each member of a joined row."""
    rows = unjoined(rows)
    return rows.filter(numbers(rows, "window") == 0) if "window" in rows.schema.names else rows


def rejected_inputs(rows: Rows) -> Rows:
    """What `rejects.jsonl` says of each input whose row is rejected."""
    names = ["id", "location", "reason", "detail", "split"]
    chosen = rows.select([*names, *([MEMBERS] if MEMBERS in rows.schema.names else [])])
    chosen = chosen.filter(~alive(rows))
    if MEMBERS in rows.schema.names and (joined := present(chosen, MEMBERS)).any():
        details = pc.binary_join_element_wise(text("in its window, "), chosen["detail"], text(""))
        chosen = unjoined(with_columns(chosen, detail=pc.if_else(joined, details, chosen["detail"])))
    return chosen.select(names)


def reject(rows: Rows, mask: np.ndarray, reason: str, detail: str | Callable[[int], str]) -> Rows:
    """Marks rows as rejected. The first reason stands. `detail` may be a function of the row's number."""
    chosen = np.flatnonzero(mask & alive(rows)).tolist() if mask.any() else []
    return reject_each(rows, {row: (reason, detail if isinstance(detail, str) else detail(row)) for row in chosen})


def reject_each(rows: Rows, verdicts: Mapping[int, tuple[str, str]]) -> Rows:
    if not verdicts:
        return rows
    order = sorted(verdicts)
    mask = np.zeros(len(rows), bool)
    mask[order] = True
    marks = {
        name: pc.replace_with_mask(rows[name].combine_chunks(), mask, pa.array([verdicts[n][i] for n in order], TEXT))
        for i, name in enumerate(("reason", "detail"))
    }
    return with_columns(rows, **marks)


def reject_lines(rows: Rows) -> list[bytes]:
    """The lines of `rejects.jsonl` for the rejected rows."""
    return [json.dumps(row).encode() + b"\n" for row in rejected_inputs(rows).to_pylist()]


def count_by(rows: Rows, *names: str) -> collections.Counter[Any]:
    """Counts the rows by their value in one column, or by the tuple of their values in several."""
    # Arrow groups by large strings far more slowly than by their codes.
    keys = pa.table({name: rows[name].combine_chunks().dictionary_encode() for name in names})
    groups = keys.group_by(list(names), use_threads=False).aggregate([([], "count_all")])
    values = [groups[name].to_pylist() for name in names]
    found = zip(*values, strict=True) if len(names) > 1 else values[0]
    return collections.Counter(dict(zip(found, groups["count_all"].to_pylist(), strict=True)))


def codes(column: pa.ChunkedArray) -> np.ndarray:
    """A number for each value, the same for equal ones."""
    return column.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy().astype(np.int64)


def joined_tables(tables: Iterable[Rows]) -> Rows:
    """A column that some of the tables lack is null in their rows."""
    return pa.concat_tables(tables, promote_options="default")


def in_order(rows: Rows, order: np.ndarray, step: int) -> Iterator[Rows]:
    """`rows.take(order)`, `step` rows at a time. Wide rows are never all copied at once."""
    wide = rows.get_total_buffer_size() > _WIDE_ROW_BYTES * len(rows)
    rows = rows if wide else rows.combine_chunks()
    for start in range(0, len(order), step):
        chosen = order[start : start + step]
        yield pa.concat_tables([rows.slice(row, 1) for row in chosen]).combine_chunks() if wide else rows.take(chosen)
