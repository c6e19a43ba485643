"""Several pairs to a row, as in seqio.

source_ids          [7, 3, 0, 0]  [8, 3, 0, 0]   ->   [7, 3, 8, 3]
source_segment_ids                                    [1, 1, 2, 2]
source_positions                                      [0, 1, 0, 1]
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tpuprep.errors import UsageError
from tpuprep.manifest_types import Feature

SIDES = ("source", "target")
PACKING_FEATURES = tuple(f"{side}_{name}" for side in SIDES for name in ("segment_ids", "positions"))
_OPEN_ROWS = 16


def check_packable(of_the_user: Mapping[str, Feature], length: int) -> None:
    for name, feature in of_the_user.items():
        if name.partition("_")[0] not in SIDES or feature["shape"][:1] != [length] or feature["dtype"] == "string":
            raise UsageError(
                f"--pack cannot store {name}, since a row holds several pairs. Give it a number for each of the "
                f"{length} tokens of one side and a name that starts with source_ or target_, or leave out --pack."
            )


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


def pack(features: Mapping[str, Any], rows: list[list[int]], schema: Mapping[str, Feature]) -> dict[str, Any]:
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
            if schema[name].get("extent") == f"{side}_mask":
                values[name] = value[pairs[pair], position]
        for name, value in values.items():
            packed[name] = _padding((len(rows), mask.shape[1], *value.shape[1:]), value.dtype, schema[name])
            packed[name][places] = value
    for name, value in features.items():
        if not isinstance(value, np.ndarray):
            texts = [text.replace("\n", " ") for text in value.to_pylist()]
            packed[name] = pa.array(["\n".join(texts[pair] for pair in row) for row in rows], pa.large_string())
    return packed


def with_only(row: Mapping[str, np.ndarray], pairs: np.ndarray, schema: Mapping[str, Feature]) -> dict[str, Any]:
    """A batch of one packed row, with just the pairs that have these rising places in it."""
    packed = {}
    for name, value in row.items():
        if value.dtype == object:
            packed[name] = np.array([b"\n".join(value[0].split(b"\n")[pair] for pair in pairs)], object)
            continue
        segments = row[schema[name]["extent"].replace("_mask", "_segment_ids")][0] - 1
        values = value[0, np.isin(segments, pairs)]
        packed[name] = _padding(value.shape, value.dtype, schema[name])
        is_segment = schema[name]["role"] == "segment_ids"
        packed[name][0, : len(values)] = np.searchsorted(pairs, values - 1) + 1 if is_segment else values
    return packed


def _padding(shape: tuple[int, ...], dtype: np.dtype, feature: Feature) -> np.ndarray:
    padding = np.zeros(shape, dtype)
    if feature["role"] == "one_hot":
        padding[..., feature["padding"]] = 1
    else:
        padding[:] = feature["padding"]
    return padding


class Packer:
    """Packs batch after batch. The rows that are still open at a batch's end go on into the next.

    `packed` has the pairs of each row so far, numbered as they came. With `is_one_sequence`, the sides share a row.
    """

    def __init__(self, schema: Mapping[str, Feature], is_one_sequence: bool = False) -> None:
        self._schema, self._is_one_sequence = schema, is_one_sequence
        self._waiting: dict[str, Any] = {}
        self._waiting_pairs, self._pairs_seen = list[int](), 0
        self.packed: list[list[int]] = []

    def add(self, features: Mapping[str, Any]) -> dict[str, Any] | None:
        """The rows that these pairs have filled, if any."""
        first, self._pairs_seen = self._pairs_seen, self._pairs_seen + len(features["id"])
        pairs = [*self._waiting_pairs, *range(first, self._pairs_seen)]
        features = {name: _joined(self._waiting.get(name), value) for name, value in features.items()}
        rows = self._rows(features)
        waiting = np.concatenate(rows[-_OPEN_ROWS:])
        self._waiting = {name: value.take(waiting, **_axis(value)) for name, value in features.items()}
        self._waiting_pairs = [pairs[place] for place in waiting]
        return self._pack(features, rows[:-_OPEN_ROWS], pairs) if len(rows) > _OPEN_ROWS else None

    def finish(self) -> dict[str, Any] | None:
        return self._pack(self._waiting, self._rows(self._waiting), self._waiting_pairs) if self._waiting else None

    def _pack(self, features: Mapping[str, Any], rows: list[list[int]], pairs: Sequence[int]) -> dict[str, Any]:
        self.packed += ([pairs[place] for place in row] for row in rows)
        return pack(features, rows, self._schema)

    def _rows(self, features: Mapping[str, Any]) -> list[list[int]]:
        sources, targets = (features[f"{side}_mask"].sum(1) for side in SIDES)
        if self._is_one_sequence:
            sources = targets = sources + targets
        return first_fit(sources.tolist(), targets.tolist(), features["source_mask"].shape[1])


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
