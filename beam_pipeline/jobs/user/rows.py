"""`--row-fn`: the user's function from a row to a row, or to None to drop it."""

import dataclasses
import numbers
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.files import storage
from beam_pipeline.jobs.user.code import UserCode
from beam_pipeline.readers.base import rejected
from beam_pipeline.readers.splits import arrival
from beam_pipeline.rows.table import OTHER_COLUMN, TEXT, Row, Rows
from beam_pipeline.settings.splits import check_split_name
from tpuprep.errors import TpuprepError

DROPPED = "row_fn"  # The reason of a row that the function drops. It is no loss.
_ABOUT = ("id", "split", "speaker", "location")
_SEGMENT = ("start", "duration", "channel")


@dataclasses.dataclass(frozen=True)
class RowFunction:
    """A row that the function sees has `id`, `split`, `speaker`, `location`, the job's fields and the corpus's columns.

    Attributes:
        fields: The job's, such as ("audio", "transcript").
        shapes: For each column that holds arrays, the shape of one.
    """

    code: UserCode
    fields: tuple[str, ...]
    shapes: Mapping[str, tuple[int, ...]]

    def __call__(self, rows: Rows) -> Rows:
        """A row that the reader has rejected is not shown to the function."""
        job_fields = [field for field in rows.schema if not field.name.startswith(OTHER_COLUMN)]
        edited = [row if row["reason"] else self._edited(row) for row in rows.to_pylist()]
        others = sorted({name for row in edited for name in row if name.startswith(OTHER_COLUMN)})
        return pa.Table.from_pylist(edited, pa.schema([*job_fields, *((name, TEXT) for name in others)]))

    def _edited(self, row: Row) -> Row:
        ours = {name: name for name in (*_ABOUT, *self.fields)} | {name.partition(":")[2]: name for name in self.shapes}
        # A table's own `duration`, which is no segment's, is among its other columns.
        ours |= {
            name: name for name in _SEGMENT if name in row and (row[name] is not None or OTHER_COLUMN + name not in row)
        }
        shown = {name.removeprefix(OTHER_COLUMN): value for name, value in row.items() if name.startswith(OTHER_COLUMN)}
        shown |= {
            key: np.reshape(row[name], self.shapes[name])[()] if name in self.shapes else row[name]
            for key, name in ours.items()
        }
        try:
            result = self.code.function(dict(shown))
        except Exception as error:
            raise self.code.failure(error, f"{row['location']}: --row-fn fails on this row") from None
        if result is None:
            return rejected(row, DROPPED, f"{self.code.name} dropped it")
        if not isinstance(result, Mapping):
            raise self._mistake(row, f"a {type(result).__name__}, not a dict or None")
        changed = dict(row)
        for key, value in result.items():
            if key in ours:
                changed[ours[key]] = self._converted(row, ours[key], value)
            else:
                changed[f"{OTHER_COLUMN}{key}"] = None if value is None else str(value)
        for name in (name for name in self.fields if name.endswith("audio") and changed[name] != row[name]):
            # What is known of the old file says nothing of the new one.
            changed |= {name: storage.absolute(changed[name])}
            changed |= dict.fromkeys(name.replace("audio", noted) for noted in ("bytes", "version"))
        if changed["split"] != row["split"]:
            changed["split"] = arrival(changed["split"])
            check_split_name(changed["split"], f"{row['location']}, after --row-fn")
        if changed["speaker"] != row["speaker"]:
            changed[OTHER_COLUMN + "speaker"] = changed["speaker"]
        return changed

    def _converted(self, row: Row, name: str, value: Any) -> Any:
        if name in self.shapes:
            if (
                np.shape(value) != self.shapes[name]
                or np.asarray(value).dtype.kind == "f" != np.asarray(row[name]).dtype.kind
            ):
                raise self._mistake(row, f"an array of another shape or kind for {name.partition(':')[2]}")
            return np.ravel(value).tolist()
        if name in _SEGMENT:
            least = {"start": 0, "duration": 1e-9, "channel": 1}[name]
            if value is not None and not (isinstance(value, numbers.Real) and least <= float(value) < 1e9):
                raise self._mistake(row, f"{value!r} for {name}, which is a number from {least:.0f} up, or None")
            return value if value is None else int(float(value)) if name == "channel" else float(value)
        if not value and (name in ("id", "split", "location") or name.endswith("audio")):
            raise self._mistake(row, f"no {name}")
        if not isinstance(value, str | numbers.Number | os.PathLike | None):
            raise self._mistake(row, f"a {type(value).__name__} for {name}, which is text")
        return None if value is None else str(value)

    def _mistake(self, row: Row, what: str) -> TpuprepError:
        return TpuprepError(
            f"{row['location']}: --row-fn {self.code.name} returns {what}. Mend it in {self.code.place}."
        )
