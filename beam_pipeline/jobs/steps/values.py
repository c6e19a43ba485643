"""Checking values that are stored as they are: arrays, and the columns of `--keep`."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.jobs.fields import label
from beam_pipeline.jobs.fields.array import Array
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.rows.table import OTHER_COLUMN, Rows, flags, reject, with_columns

_INT32, _LARGEST_FLOAT = np.iinfo(np.int32), float(np.finfo(np.float32).max)
_TRUTH = {"true": "1", "false": "0"}


class CheckArray(Step):
    def __init__(self, array: Array) -> None:
        self._array, self.reads = array, [array.column]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        name, depth = self._array.name, self._array.depth
        if not (self._array.dtype == "float32" or depth):
            return rows
        pieces = [chunk.flatten().to_numpy() for chunk in rows[self._array.column].chunks]
        values = (pieces[0] if len(pieces) == 1 else np.concatenate(pieces)).reshape(len(rows), -1)
        if depth:
            outside = np.asarray(((values < 0) | (values >= depth)).any(1))
            return reject(rows, outside, "out_of_range", f"{name} is outside 0 to {depth - 1}; see --one-hot-of")
        return reject(rows, ~np.isfinite(values).all(1), "not_finite", f"{name} holds NaN, or what float32 cannot")


class CheckKept(Step):
    """`kinds` has text, int, float or label for each column. A blank number is a reject."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        self._kinds = kinds
        self.reads = self.writes = [OTHER_COLUMN + name for name in kinds]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        for name, kind in self._kinds.items():
            rows = _checked(rows, name, kind)
        return rows


def _checked(rows: Rows, name: str, kind: str) -> Rows:
    column = OTHER_COLUMN + name
    if kind == "text":
        return with_columns(rows, **{column: rows[column].fill_null("")})
    cells = rows[column].fill_null("").to_pylist()
    values = [label.tidied(cell) if kind == "label" else _number(cell, kind) for cell in cells]
    rows = with_columns(rows, **{column: values})
    unusable = flags(pc.match_substring_regex(rows[column], label.CONTROL_CHARACTER).fill_null(True))
    remedy = "keep it as text, or mend it with --row-fn"
    return reject(
        rows, unusable, "bad_value", lambda row: f"its {name} is {cells[row][:40]!r}, which is no {kind}; {remedy}"
    )


def _number(cell: str, kind: str) -> str | None:
    """The cell as Arrow can parse it, or None if it is no number that the loader can give."""
    try:
        value = float(_TRUTH.get(cell.strip().lower(), cell))
    except ValueError:
        return None
    if kind == "float":
        return repr(value) if math.isfinite(value) and abs(value) <= _LARGEST_FLOAT else None
    return str(int(value)) if value.is_integer() and _INT32.min <= value <= _INT32.max else None
