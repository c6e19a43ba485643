"""The steps of labels."""

import ast
import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.fields.label import CONTROL_CHARACTER, Label, tidied
from beam_pipeline.jobs.fields.lengths import filterable
from beam_pipeline.jobs.fields.placeholders import reject_placeholders
from beam_pipeline.jobs.steps.base import Corpus, Step, TallyingStep
from beam_pipeline.readers.tables.contents import PRINTED_OBJECT
from beam_pipeline.rows.counts import within
from beam_pipeline.rows.findings import MEASURED
from beam_pipeline.rows.hashing import hashes, shares
from beam_pipeline.rows.table import (
    TEXT,
    Row,
    Rows,
    alive,
    count_by,
    equal,
    flags,
    is_held,
    is_noise,
    numbers,
    present,
    reject,
    with_cells,
    with_columns,
)
from transforms.labels import UNKNOWN

_DRAWS = 1 << 16  # Clips with the same draw stay or go together, so the share is met to within a few of them.
_KNOWN_BY_SPLIT, _UNKNOWN_BY_DRAW, _HELD_BY_SPLIT = "known labels", "unknown labels", "held unknown labels"
DRAW = f"{MEASURED}draw"  # The catalog keeps it, so that a clip that is renamed is not drawn again.


class CheckLabel(Step):
    """Tidies each label, and holds it against the classes if those are known already."""

    reads = writes = ("label",)
    filters = ("other_class",)

    def __init__(self, label: Label) -> None:
        self._classes, self._are_asked_for = label.classes, bool(label.asked_for)

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        labels = [tidied(label or "") for label in rows["label"].to_pylist()]
        rows = reject_placeholders(with_columns(rows, label=labels), "label")
        unusable = flags(pc.match_substring_regex(rows["label"], f"^$|{CONTROL_CHARACTER}"))
        rows = reject(rows, unusable, "no_label", "the label is empty, or holds a line break or a control character")
        if self._classes is None:
            return rows
        others = ~flags(pc.is_in(rows["label"], pa.array(self._classes, TEXT)))
        if UNKNOWN in self._classes:
            return with_columns(rows, label=pc.if_else(others, UNKNOWN, rows["label"]))
        if self._are_asked_for:
            return reject(rows, others, "other_class", lambda row: f"{labels[row]} is not among --classes")
        return reject(rows, others, "unknown_label", lambda row: f"the reused transform has no label {labels[row]}")


class CheckSeveralLabels(Step):
    """The same for `--multi-label`. A row keeps those of its labels that are classes."""

    reads = writes = ("label",)
    filters = ("other_class",)

    def __init__(self, label: Label, separator: str) -> None:
        self._each, self._separator = CheckLabel(label), separator

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        cells = [self._labels_in(cell or "") for cell in rows["label"].to_pylist()]
        owners = np.repeat(np.arange(len(rows)), list(map(len, cells)))
        singles = with_columns(rows.take(owners), label=pa.array([name for cell in cells for name in cell], TEXT))
        judged = iter(self._each.apply(singles, corpus).select(["label", "reason", "detail"]).to_pylist())
        verdicts = [self._verdict(list(itertools.islice(judged, len(cell)))) for cell in cells]
        return with_columns(
            rows, **{name: pa.array([row[name] for row in verdicts], TEXT) for name in ("label", "reason", "detail")}
        )

    def _labels_in(self, cell: str) -> list[str]:
        """A list counts as one, whether a table has it as such or has printed it."""
        labels = cell.split(self._separator)
        if PRINTED_OBJECT.match(cell.strip()) or cell.strip() == "[]":
            with contextlib.suppress(ValueError, SyntaxError, RecursionError):
                # NumPy prints no commas, and Python would then join the strings.
                listed = ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1,\2", cell.strip()))
                labels = list(map(str, listed)) if isinstance(listed, list) else labels
        return [label for label in labels if label.strip()] or [""]

    def _verdict(self, labels: list[Row]) -> Row:
        for row in labels:
            if not row["reason"] and self._separator in row["label"]:
                detail = f"its label {row['label'][:60]!r} has the separator in it; give --multi-label another"
                return row | {"reason": "no_label", "detail": detail}
            if row["reason"] not in (None, "other_class"):
                return row
        if not (kept := {row["label"] for row in labels if not row["reason"]}):
            return labels[0]
        return {"label": self._separator.join(sorted(kept)), "reason": None, "detail": None}


class ThinUnknown(TallyingStep):
    """Keeps the class `_unknown_` to a share of each split. The clips with the lowest draws stay."""

    reads = ("label", "noise")
    adds = {DRAW: pa.int32()}
    writes = (DRAW,)
    filters = ("thinned",)
    compares_held = True

    def __init__(self, share: float, seed: int, filter_eval: bool) -> None:
        self._share, self._seed, self._filter_eval = share, seed, filter_eval

    def tally(self, rows: Rows, corpus: Corpus) -> Mapping[str, Any]:
        usable, unknown = alive(rows) & ~is_noise(rows), equal(rows, "label", UNKNOWN)
        others = rows.filter(usable & unknown & ~is_held(rows))
        return {
            _KNOWN_BY_SPLIT: count_by(rows.filter(usable & ~unknown), "split"),
            _HELD_BY_SPLIT: count_by(rows.filter(usable & unknown & is_held(rows)), "split"),
            _UNKNOWN_BY_DRAW: Counter(zip(others["split"].to_pylist(), self._draws(others).tolist(), strict=True)),
        }

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        rows = with_cells(rows, ~is_held(rows), **{DRAW: (draws := self._draws(rows))})
        unknown = equal(rows, "label", UNKNOWN) & filterable(rows, self._filter_eval) & ~is_held(rows)
        detail = f"--unknown-share keeps {UNKNOWN} to {self._share:g} of its split"
        for split in rows["split"].filter(unknown).unique().to_pylist():
            most = int(corpus.tallies[_KNOWN_BY_SPLIT][split] * self._share / (1 - self._share) + 1e-9)
            most -= corpus.tallies[_HELD_BY_SPLIT][split]
            by_draw = within(corpus.tallies[_UNKNOWN_BY_DRAW], split)
            first_dropped = [*by_draw, _DRAWS][np.searchsorted(np.cumsum([*by_draw.values()]), most, side="right")]
            rows = reject(rows, unknown & equal(rows, "split", split) & (draws >= first_dropped), "thinned", detail)
        return rows

    def _draws(self, rows: Rows) -> np.ndarray:
        draws = (shares(hashes(rows["id"], f"thin {self._seed}")) * _DRAWS).astype(int)
        return np.where(present(rows, DRAW), numbers(rows, DRAW), draws)
