"""Several pairs to a row, as in seqio.

source_ids          [7, 3, 0, 0]  [8, 3, 0, 0]   ->   [7, 3, 8, 3]
source_segment_ids                                    [1, 1, 2, 2]
source_positions                                      [0, 1, 0, 1]
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

SIDES = ("source", "target")
PACKING_FEATURES = tuple(f"{side}_{name}" for side in SIDES for name in ("segment_ids", "positions"))
_OPEN_ROWS = 16


def first_fit(sources: Sequence[int], targets: Sequence[int], length: int) -> list[list[int]]:
    """The pairs of each row. A pair goes into the first of a few open rows that has room on both sides."""
    rows: list[list[int]] = []
    open_rows: list[list[Any]] = []
    for pair, (source, target) in enumerate(zip(sources, targets, strict=True)):
        row = next((row for row in open_rows if row[0] >= source and row[1] >= target), None)
        if row is None:
            rows.append([])
            row = [length, length, rows[-1]]
            open_rows = [*open_rows[1 - _OPEN_ROWS :], row]
        row[0] -= source
        row[1] -= target
        row[2].append(pair)
    return rows


def alone(features: dict[str, Any]) -> dict[str, Any]:
    """The packing features of rows that hold one pair each."""
    for side in SIDES:
        mask = features[f"{side}_mask"]
        features |= {f"{side}_segment_ids": mask, f"{side}_positions": mask * np.arange(mask.shape[1])}
    return features


def pack(features: Mapping[str, Any], rows: list[list[int]], pad_ids: Mapping[str, int]) -> dict[str, Any]:
    """The features of the packed rows. Ids and texts are joined with line feeds, one line for each pair."""
    pairs = np.concatenate(rows)
    sizes = np.array([len(row) for row in rows])
    row_of = np.repeat(np.arange(len(rows)), sizes)
    firsts = (np.cumsum(sizes) - sizes)[row_of]
    packed: dict[str, Any] = {}
    for side in SIDES:
        mask = features[f"{side}_mask"][pairs]
        before = np.cumsum(mask.sum(1)) - mask.sum(1)
        pair, position = np.nonzero(mask)
        places = row_of[pair], (before - before[firsts])[pair] + position
        values = {f"{side}_segment_ids": (np.arange(len(pairs)) - firsts + 1)[pair], f"{side}_positions": position}
        for name, value in features.items():
            if isinstance(value, np.ndarray) and name.startswith("source") == (side == "source"):
                values[name] = value[pairs[pair], position]
        for name, value in values.items():
            packed[name] = np.zeros((len(rows), mask.shape[1], *value.shape[1:]), value.dtype)
            if name.endswith("_one_hot"):
                packed[name][..., pad_ids[side]] = 1
            elif name in (f"{side}_ids", "decoder_input_ids"):
                packed[name][:] = pad_ids[side]
            packed[name][places] = value
    for name, value in features.items():
        if not isinstance(value, np.ndarray):
            texts = [text.replace("\n", " ") for text in value.to_pylist()]
            packed[name] = pa.array(["\n".join(texts[pair] for pair in row) for row in rows], pa.large_string())
    return packed


class Packer:
    """Packs batch after batch. The rows that are still open at a batch's end go on into the next."""

    def __init__(self, pad_ids: Mapping[str, int]) -> None:
        self._pad_ids = pad_ids
        self._waiting: dict[str, Any] = {}

    def add(self, features: Mapping[str, Any]) -> dict[str, Any] | None:
        """The rows that these pairs have filled, if any."""
        features = {name: _joined(self._waiting.get(name), value) for name, value in features.items()}
        rows = self._rows(features)
        waiting = np.concatenate(rows[-_OPEN_ROWS:])
        self._waiting = {name: value.take(waiting, **_axis(value)) for name, value in features.items()}
        return pack(features, rows[:-_OPEN_ROWS], self._pad_ids) if len(rows) > _OPEN_ROWS else None

    def finish(self) -> dict[str, Any] | None:
        return pack(self._waiting, self._rows(self._waiting), self._pad_ids) if self._waiting else None

    def _rows(self, features: Mapping[str, Any]) -> list[list[int]]:
        masks = [features[f"{side}_mask"] for side in SIDES]
        return first_fit(masks[0].sum(1).tolist(), masks[1].sum(1).tolist(), masks[0].shape[1])


def _axis(value: Any) -> dict[str, int]:
    return {"axis": 0} if isinstance(value, np.ndarray) else {}


def _joined(first: Any, second: Any) -> Any:
    if first is None:
        return second
    return (
        np.concatenate([first, second])
        if isinstance(first, np.ndarray)
        else pa.chunked_array(first.chunks + second.chunks)
    )
