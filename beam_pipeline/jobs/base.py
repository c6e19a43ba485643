"""The steps that the pipeline asks of a job, in the order that it asks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.readers.base import Reader
from beam_pipeline.reuse import Earlier
from beam_pipeline.rows import COMMON_COLUMNS, Rows, Tally, alive, equal, numbers, reject, with_columns
from tpuprep.manifest import TRAIN
from transforms.recipe import Part
from transforms.tokenizers import Tokenizer

# The reason of an evaluation example that does not fit. It stops the run, so it never reaches rejects.jsonl.
MISFIT = "does_not_fit"

Outputs = dict[str, Any]


class Batch(NamedTuple):
    """Rows, and the graph's inputs or outputs for those of them that are not rejected."""

    rows: Rows
    tensors: Outputs


class Job:
    """Rows go in and come out of each step; a step rejects a row by marking it.

    Attributes:
        filters: Reasons that the user asked for, which do not count towards `--max-reject-rate`.
        tokenizers: By vocabulary name.
        buckets: The length of each bucket, once `resolve` has chosen them.
        notes: The readers' warnings.
        leak_kinds: What is counted under ("shared", kind) for occurring in more than one split.
    """

    readers: ClassVar[Sequence[type[Reader]]]
    rows_in_a_group: ClassVar[int] = 200_000
    has_overlaps: ClassVar[bool] = False
    leak_kinds: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Any, earlier: Earlier | None) -> None:
        self.settings, self.earlier = settings, earlier
        self.filters: set[str] = set()
        self.tokenizers: dict[str, Tokenizer] = {}
        self.buckets: list[int] = []
        self.notes: list[str] = []

    def meet(self, readers: Sequence[Reader]) -> None:
        """Learns from the opened inputs, and refuses those that do not go together."""

    @property
    def needs_train(self) -> bool:
        """Whether a vocabulary or a statistic has to be learned."""
        return any(tokenizer.vocabulary is None for tokenizer in self.tokenizers.values())

    # Indexing.

    def columns(self) -> dict[str, pa.DataType]:
        return dict(COMMON_COLUMNS)

    def schema(self) -> pa.Schema:
        return pa.schema(self.columns())

    def admit(self, rows: Rows) -> Rows:
        """The checks that need only the row."""
        return rows

    def holdout_keys(self, rows: Rows) -> pa.ChunkedArray | tf.Tensor:
        """Rows with the same key stay in one split."""
        return pa.compute.coalesce(rows["speaker"], rows["id"])

    def group_keys(self, splits: Mapping[str, int]) -> Callable[[Rows], Any] | None:
        """What brings rows together for `screen`, or None if they need not meet."""
        return None

    def screen(self, rows: Rows, splits: Mapping[str, int], tags: Sequence[str]) -> Rows:
        """Compares the rows of a group, which come in input order. `tags` tells the inputs apart."""
        return rows

    @property
    def probes(self) -> bool:
        return False

    def probe(self, rows: Rows, splits: Mapping[str, int]) -> Rows:
        """Opens files to learn their lengths. Called after `screen`, if `probes`."""
        return rows

    def measure(self, rows: Rows) -> Rows:
        """Counts tokens where that is needed before the graph exists. Untouched rows are returned as they came."""
        return rows

    def survey(self, rows: Rows) -> Tally:
        """What `resolve` needs to know about these kept rows."""
        return Tally()

    def overlaps(self, rows: Rows) -> dict[str, pa.ChunkedArray | tf.Tensor]:
        """Values, by name, that ought not to occur in two splits."""
        return {}

    # Analysing and writing.

    def resolve(self, survey: Tally) -> dict[str, Any]:
        """Fixes what comes from the data. Returns every setting that was left open, with its value."""
        return {}

    def parts(self) -> list[Part]:
        raise NotImplementedError

    def fixed_labels(self) -> Sequence[str] | None:
        return None

    def texts(self) -> dict[str, str]:
        """The columns that are stored as they came, by their feature's name."""
        return {"id": "id"}

    def bucketed_features(self) -> list[str]:
        return []

    def bucket_of(self, rows: Rows) -> np.ndarray:
        return np.searchsorted(self.buckets, numbers(rows, "length")) if self.buckets else np.zeros(len(rows), int)

    def is_bool(self, feature: str) -> bool:
        return False

    def for_analysis(self, rows: Rows) -> dict[str, pa.Array]:
        """The analysed inputs of the graph for these kept rows, as list columns. Only `train` reaches a statistic."""
        return {}

    def expect(self, rows: Rows, chosen: np.ndarray) -> None:
        """Notice that the files of the chosen rows will soon be read."""

    def for_graph(self, rows: Rows) -> Batch:
        raise NotImplementedError

    def review(self, batch: Batch) -> tuple[Rows, Tally]:
        """Judges the graph's outputs for rows that are all still kept, and counts what the summary shows."""
        return batch.rows, Tally()

    # For subclasses.

    def filterable(self, rows: Rows) -> np.ndarray:
        """The rows that length and quality filters may touch."""
        return np.ones(len(rows), bool) if self.settings.filter_eval else equal(rows, "split", TRAIN)

    def refuse_long(self, rows: Rows, needed: np.ndarray, limit: float, reason: str, unit: str, option: str) -> Rows:
        """Rejects the rows that need more than `limit`. In an evaluation split that stops the run."""
        over = (needed > limit) & alive(rows)
        if not over.any():
            return rows

        def detail(row: int) -> str:
            return f"it needs {option} {needed[row]:.10g}, and the limit is {limit:.10g} {unit}"

        rows = with_columns(rows, needed=np.where(over, needed, rows["needed"].fill_null(0).to_numpy()))
        return reject(reject(rows, over & self.filterable(rows), reason, detail), over, MISFIT, detail)

    def chose(self, name: str) -> bool:
        """Whether the user set this for this run, as against a default or an earlier run's value."""
        return getattr(self.settings, name) is not None and not (self.earlier and name in self.earlier.inherited)


def as_lists(column: pa.ChunkedArray) -> pa.Array:
    """Texts in the form that tf.Transform takes: a list of one for each row."""
    values = column.combine_chunks().cast(pa.large_binary())
    return pa.LargeListArray.from_arrays(np.arange(len(values) + 1), values)


def length_tally(feature: str, lengths: np.ndarray) -> Tally:
    values, counts = np.unique(lengths, return_counts=True)
    return Tally(
        {("length", feature, value): count for value, count in zip(values.tolist(), counts.tolist(), strict=True)}
    )
