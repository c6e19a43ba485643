"""`tpuprep inspect --id` and `--where`. It reads the catalog, a file at a time, and needs no TensorFlow."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from beam_pipeline.rows.findings import FINDING_COLUMNS, WARNING
from beam_pipeline.rows.selection import Selection, names_in
from tpuprep import catalog
from tpuprep.data import PreparedData
from tpuprep.errors import TpuprepError, counted
from tpuprep.manifest import REJECTS

_SHOWN = 20
_AFTER_FINDINGS = ("shard", "record", "index")


def shown(data: PreparedData, ids: Sequence[str], where: str | None, limit: int | None, as_json: bool) -> list[str]:
    selection, limit = Selection(where, ids), limit or (None if as_json else _SHOWN)
    rows, count, missing = list[dict[str, Any]](), 0, set(ids)
    for table in catalog.tables_of(data.directory, data.manifest):
        if ids:
            named = table.filter(Selection(ids=ids).of(table))
            missing -= {name for column in names_in(named) for name in column.to_pylist()}
        count += len(chosen := table.filter(selection.of(table)))
        rows += chosen[: limit and limit - len(rows)].to_pylist()
    for name in sorted(missing):
        raise TpuprepError(
            f"{data.directory} has no example with the id {name!r}. If it was rejected, {REJECTS} says why. "
            """To search for it, try --where "id LIKE '%part of it%'"."""
        )
    if as_json:
        return json.dumps({"count": count, "examples": rows}, indent=1).split("\n")
    more = f" These are the first {len(rows):,}; --limit N shows more." * (len(rows) < count)
    return [*(line for row in rows for line in _lines(row)), f"Found {counted(count, 'example')}.{more}"]


def _lines(row: dict[str, Any]) -> Iterator[str]:
    """The columns before `findings` are the corpus's own, and the rest are measures and hashes."""
    names = list(row)
    yield f"{row['id']} in {row['split']}:"
    for name in (*names[2 : names.index("findings")], *_AFTER_FINDINGS):
        if row[name] is not None:
            yield f"  {name}: {round(row[name], 3) if isinstance(row[name], float) else row[name]}"
    found = (json.loads(line) for name in FINDING_COLUMNS for line in (row.get(name) or "").splitlines())
    yield from (f"  finding {kind}: {detail}" for kind, _, detail, *_ in found if kind != WARNING)
