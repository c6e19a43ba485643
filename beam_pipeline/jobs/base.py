"""The roles that a job is made of, beside its steps and its inspectors. The pipeline knows no job by its name.

    Field       one thing that an example has, such as a clip or a label
    Encoder     the same thing once its shapes are known: it feeds the graph, and judges what comes out
    LeakCheck   what is compared over the whole corpus once every row is final

A method rejects a row by marking it, and never changes its own object.
"""

import abc
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.rows.counts import IndexCounts, ShardCounts
from beam_pipeline.rows.table import Rows
from tpuprep.manifest import Manifest
from transforms.recipe import GraphStep, Tensors


class Batch(NamedTuple):
    """Rows, and the graph's inputs or outputs for those of them that are not rejected."""

    rows: Rows
    tensors: Tensors


class Vocabulary(NamedTuple):
    """What goes into vocab/.

    Attributes:
        info: Its entry in `dataset.json`, but for the paths and the size.
        tokens: The file's content, or None if an analyser makes it under the name `asset`.
        model: A SentencePiece model.
        files: Those of a published tokeniser that was imported, by their names.
    """

    info: dict[str, Any]
    tokens: bytes | None
    asset: str = ""
    model: bytes | None = None
    files: Mapping[str, bytes] = {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoder:
    """A field whose shapes are known. As it stands, it hands some columns to its step of the graph.

    Attributes:
        plain_inputs: The column of each input of the graph that needs no loading.
        stored_texts: The column of each feature that is stored as it came.
        booleans: Its features that the loader gives as bool.
        settings: Those that were left open, with the values that they have now.
        buckets: The lengths at which records are stored, if it chooses them.
        bucketed: Its features that are cut to those lengths.
        format_version: The oldest whose loader reads them rightly.
    """

    step: GraphStep
    plain_inputs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    stored_texts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    booleans: Collection[str] = ()
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    vocabularies: Mapping[str, Vocabulary] = dataclasses.field(default_factory=dict)
    buckets: Sequence[int] = ()
    bucketed: Collection[str] = ()
    format_version: int = 1

    def files(self) -> Mapping[str, bytes]:
        """What else it keeps in the dataset, by the path there."""
        return {}

    def prefetch(self, rows: Rows) -> None:
        """Notice that these rows will soon be loaded."""

    def load(self, rows: Rows) -> Batch:
        """The inputs that come from files."""
        return Batch(rows, {})

    def review(self, batch: Batch) -> Rows:
        """Judges the graph's outputs. It is given no rejected rows but those that another encoder has just marked."""
        return batch.rows

    def measure(self, batch: Batch) -> Rows:
        """Gives the rows that are written their field's `measures`."""
        return batch.rows

    def count(self, rows: Rows, counts: ShardCounts) -> None:
        """Counts what the summary shows, from the catalog's rows of one shard."""

    def warnings(self, manifest: Manifest, index: IndexCounts, written: ShardCounts) -> Iterator[str]:
        """What the user should know of the finished dataset. It raises if that cannot be what they meant."""
        return iter(())


class Field(abc.ABC):
    """One thing that an example has.

    Attributes:
        columns: What it adds to a row.
        text_columns: Those of them that are stored, and so count towards a record's size.
        identity_columns: Those by whose values a catalog knows an input. A clip is known by its file.
        record_columns: Any others whose values go into a record.
        measures: What the catalog gains as a row is written.
        needs_train: Whether it learns a vocabulary or a statistic from `train`.
    """

    columns: Mapping[str, pa.DataType]
    text_columns: Collection[str] = ()
    identity_columns: Sequence[str] = ()
    record_columns: Sequence[str] = ()
    measures: Mapping[str, pa.DataType] = {}
    needs_train = False

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        """Counts what `fit` needs to know of these kept rows."""

    @abc.abstractmethod
    def fit(self, counts: IndexCounts) -> Encoder:
        """Fixes what comes from the data. It raises if the counts show that the run should not go on."""


class Link(NamedTuple):
    """A hash of a key and of a value for some rows. The keys that go with more than one value are counted.

    Attributes:
        kind: What such keys are, such as "speakers".
        examples: What to show for each row, or None if the values are splits and such a key is a leak.
    """

    kind: str
    keys: np.ndarray
    values: np.ndarray
    examples: pa.ChunkedArray | None = None


class LeakCheck:
    """As it stands, it compares nothing.

    Attributes:
        kinds: The leaks that `dataset.json` lists even where there are none.
        has_links: Whether `links` gives any.
    """

    kinds: Collection[str] = ()
    has_links = False

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        """Counts what shows in these kept rows by themselves."""

    def links(self, rows: Rows, splits: Collection[str]) -> Iterator[Link]:
        """What is compared over the whole corpus, for these kept rows."""
        return iter(())

    def warnings(self, counts: IndexCounts) -> Iterator[str]:
        return iter(())
