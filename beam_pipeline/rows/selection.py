"""Selecting lines of a catalog. DuckDB evaluates `--where`, with no access to any file."""

import dataclasses
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.rows.table import TEXT, flags, present
from tpuprep.errors import UsageError

_ROW = "row of the table"
_WALLED_IN = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "lock_configuration": True,
}


@dataclasses.dataclass(frozen=True)
class Selection:
    """An input is selected if it meets all that is given: a condition, one of some ids, one of some findings."""

    where: str | None = None
    ids: Collection[str] = ()
    findings: Collection[str] = ()

    def of(self, table: pa.Table) -> np.ndarray:
        chosen = np.ones(len(table), bool)
        if self.where is not None:
            chosen &= _matches(table, self.where)
        if self.ids:
            chosen &= np.any([flags(pc.is_in(ids, pa.array(self.ids, TEXT))) for ids in names_in(table)], axis=0)
        if self.findings:
            kinds = table["findings"].combine_chunks()
            is_named = pc.is_in(kinds.flatten(), pa.array(self.findings, pa.string()))
            chosen &= np.isin(np.arange(len(table)), kinds.value_parent_indices().filter(is_named).to_numpy())
            chosen &= present(table, "shard")
        return chosen


def names_in(table: pa.Table) -> list[pa.ChunkedArray]:
    """The id of a clip that was cut stands for all its windows."""
    if "window" not in table.schema.names:
        return [table["id"]]
    of_clips = pc.if_else(present(table, "window"), pc.replace_substring_regex(table["id"], r"#\d+$", ""), None)
    return [table["id"], of_clips]


def _matches(table: pa.Table, condition: str) -> np.ndarray:
    """Which rows meet it. It sees one row at a time, so a table may be any part of the catalog."""
    import duckdb  # No other run waits for it.

    with duckdb.connect(config=dict(_WALLED_IN)) as connection:
        try:
            rows = connection.from_arrow(table.append_column(_ROW, pa.array(np.arange(len(table)))))
            expression = duckdb.SQLExpression(condition)
            if (kind := str(rows.select(expression).types[0])) != "BOOLEAN":
                raise _refusal(condition, f"It gives a {kind}, and not true or false", table)
            found = rows.filter(expression).select(duckdb.ColumnExpression(_ROW)).fetchnumpy()[_ROW]
        except duckdb.Error as error:
            raise _refusal(condition, str(error).partition("\n")[0], table) from None
    return np.isin(np.arange(len(table)), found)


def _refusal(condition: str, cause: str, table: pa.Table) -> UsageError:
    names = [name for name in table.schema.names if not name.endswith("hash")]
    return UsageError(
        f"--where {condition} cannot be used. {cause.rstrip('.!')}.",
        """Give one condition, with text in single quotes, as in --where "split = 'train' AND id LIKE 'a%'".""",
        f"The columns are: {', '.join(names)}.",
    )
