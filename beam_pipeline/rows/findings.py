"""A finding says that an example is suspect. It stays on its row, and is listed once the row has been written."""

import collections
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.rows.table import TEXT, Rows, alive, present, with_columns

# The columns that have a row's findings, as lines of JSON. A change to a dataset renews each at another time.
FOUND = "findings_of_input"  # From indexing.
OF_SOUND = "findings_of_sound"  # From what was measured of its clips, which is judged again after every change.
OF_RECORD = "findings_of_record"  # From writing its record.
OF_SCORE = "findings_of_score"  # From `tpuprep score`.
FINDING_COLUMNS = (FOUND, OF_SOUND, OF_RECORD, OF_SCORE)
WARNING = "warning"  # The kind of those that are only summed up in a warning, and are not listed.
MEASURED = "measured:"  # Stands before the names of the columns that findings are made from.


class Finding(NamedTuple):
    """`value` is what was measured, and `detail` says it in words.

    Attributes:
        gravity: Orders the findings of one kind. The report shows the gravest.
        more: Further keys for its line in `findings.jsonl`.
    """

    kind: str
    value: Any
    detail: str
    gravity: float = 0
    more: Mapping[str, Any] = {}

    def line(self, id: str | None, split: str | None, location: str | None) -> bytes:
        known = {"id": id, "split": split, "kind": self.kind, "value": self.value, "detail": self.detail}
        return json.dumps({**known, **self.more, "location": location}).encode() + b"\n"


Found = tuple[int, Finding]  # With the number of its row.


def with_findings(rows: Rows, found: Iterable[Found], name: str = FOUND) -> Rows:
    """A row has each kind only once. Rows without news are returned as they came."""
    by_row = collections.defaultdict[int, dict[str, Finding]](dict)
    for row, finding in found:
        by_row[row].setdefault(finding.kind, finding)
    if not by_row:
        return rows
    order = sorted(by_row)
    column = rows[name].combine_chunks() if name in rows.schema.names else pa.nulls(len(rows), TEXT)
    cells = [
        (earlier or "") + "".join(json.dumps(finding) + "\n" for finding in by_row[row].values())
        for row, earlier in zip(order, column.take(order).to_pylist(), strict=True)
    ]
    mask = np.zeros(len(rows), bool)
    mask[order] = True
    return with_columns(rows, **{name: pc.replace_with_mask(column, mask, pa.array(cells, TEXT))})


def warn(
    rows: Rows,
    mask: np.ndarray,
    sentence: str,
    noun: str,
    shown: Callable[[int], str] | None = None,
    column: str = FOUND,
) -> Rows:
    """The dataset gets this warning once, if any of these rows is written.

    In `sentence`, {count} becomes their number with the `noun`, {example} one of them, and {examples} a few. A row
    goes by its id, or by what is `shown` for its number.
    """
    chosen = np.flatnonzero(mask & alive(rows)).tolist() if mask.any() else []
    found = ((row, Finding(WARNING, [sentence, noun], shown(row) if shown else "")) for row in chosen)
    return with_findings(rows, found, column)


def findings_of(rows: Rows) -> Iterator[Found]:
    for name in (name for name in FINDING_COLUMNS if name in rows.schema.names):
        places = np.flatnonzero(present(rows, name))
        for row, cell in zip(places.tolist(), rows[name].take(places).to_pylist(), strict=True):
            yield from ((row, Finding(*json.loads(line))) for line in cell.splitlines())
