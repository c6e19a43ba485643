"""A job: its steps and its fields, with the few settings that the rest of the pipeline needs."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.base import Field, LeakCheck
from beam_pipeline.jobs.batches import next_batch
from beam_pipeline.jobs.catalog import CatalogFormat
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.fields.language import Language
from beam_pipeline.jobs.fields.lengths import MISFIT
from beam_pipeline.jobs.fields.texts import Texts, Trained
from beam_pipeline.jobs.findings.base import Inspection
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.reuse import Change, Earlier
from beam_pipeline.jobs.steps.base import Step
from beam_pipeline.jobs.user.graph import GraphFunctions
from beam_pipeline.jobs.user.rows import DROPPED
from beam_pipeline.readers.base import MARKUP, NO_EXAMPLES
from beam_pipeline.readers.rows import RowReading
from beam_pipeline.rows.counts import Census, IndexCounts
from beam_pipeline.rows.findings import FOUND
from beam_pipeline.rows.table import (
    Rows,
    alive,
    as_inputs,
    count_by,
    equal,
    is_held,
    is_noise,
    kept,
    present,
    rejected_inputs,
)
from tpuprep.manifest import TRAIN, Manifest, has_catalog


@dataclasses.dataclass(frozen=True)
class SplitRules:
    """Which splits there must be, and how much each may lose.

    Attributes:
        named: The splits that the user gave to an --input.
        wanted: Those of the corpus's own that --splits asks for.
        max_remove_rate: The share of a dataset's examples that an update may take out.
        cuts_overlong: Whether --filter-eval would cut what is too long, and not drop it.
    """

    input_paths: Sequence[str]
    named: Sequence[str]
    wanted: Sequence[str]
    holdout: Mapping[str, float]
    max_reject_rate: float
    max_remove_rate: float
    filter_eval: bool
    cuts_overlong: bool = False


@dataclasses.dataclass(frozen=True)
class ShardOptions:
    """How records are stored. `pack` puts several training examples in one, and `store` is for jobs with audio."""

    compression: str
    num_shards: int | None
    pack: bool = False
    store: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """It is made on the launcher, by `plan.py`, and never changes.

    Attributes:
        steps: What indexing does to the rows, in order.
        catalog: How its rows are kept in the catalog.
        rows_in_memory: About how many rows a worker can hold at once.
        inspection: None for a job that has neither findings nor samples to show.
        settings: What `dataset.json` records of them.
        command: The words that would give them again.
        settings_digest: Stands for those settings, and for the user's code.
        file_digests: Stand for the files that the settings name, such as an imported vocabulary.
        padding_advice: The option that would leave less padding, if there is one.
        warnings: What the readers have to say.
    """

    name: str
    fields: tuple[Field, ...]
    steps: tuple[Step, ...]
    catalog: CatalogFormat
    rows_in_memory: int
    leak_check: LeakCheck
    inspection: Inspection | None
    reading: RowReading
    graph_functions: GraphFunctions
    split_rules: SplitRules
    shards: ShardOptions
    seed: int
    earlier: Earlier | None
    model: Model | None
    settings: Mapping[str, Any]
    command: Sequence[str]
    settings_digest: str
    file_digests: Sequence[str]
    padding_advice: str
    warnings: Sequence[str]

    @property
    def schema(self) -> pa.Schema:
        return self.reading.schema

    @functools.cached_property
    def filters(self) -> Collection[str]:
        """The reasons for a reject that are no loss."""
        return {*NO_EXAMPLES, DROPPED}.union(*(step.filters for step in self.steps))

    @property
    def change(self) -> Change | None:
        return self.earlier.change if self.earlier else None

    @property
    def changed(self) -> Manifest | None:
        """The dataset whose examples this run starts from."""
        return self.earlier.manifest if self.earlier and self.change else None

    @property
    def batch(self) -> int:
        """The number of this run among those that have read a corpus into the dataset."""
        return next_batch(self.changed)

    @property
    def revision(self) -> int:
        """Its number among all that have changed the dataset. The names of its files have it, so that they are new."""
        old = self.changed or {}
        scorings = old.get("scores", {}).get("runs", 0) - (self.change == "score")  # One counts itself already.
        return self.batch + len(old.get("removals", ())) + scorings

    @property
    def has_catalog(self) -> bool:
        """Only a dataset of an earlier release has none, and an append does not give it one."""
        return not self.changed or has_catalog(self.changed)

    @property
    def keeps_held(self) -> bool:
        """Whether the steps compare rows with that dataset's examples, which needs to know the inputs among them."""
        return self.change != "update" and (self.has_catalog or not self.clips)

    @property
    def needs_train(self) -> bool:
        return not self.earlier and any(field.needs_train for field in self.fields)

    @property
    def clips(self) -> list[ClipField]:
        return [field for field in self.fields if isinstance(field, ClipField)]

    @property
    def rows_in_a_group(self) -> int:
        """About how many rows one worker is given after a shuffle."""
        return min([self.rows_in_memory, *(step.rows_at_once for step in self.steps)])

    @property
    def file_columns(self) -> list[str]:
        """The columns that hold paths."""
        return [clip.path_column for clip in self.clips]

    @property
    def has_languages(self) -> bool:
        """Whether each shard holds only one."""
        return any(isinstance(field, Language) for field in self.fields)

    def with_trained(self, trained: Trained) -> Self:
        fields = [field.with_trained(trained) if isinstance(field, Texts) else field for field in self.fields]
        return dataclasses.replace(self, fields=tuple(fields))

    def census(self, rows: Rows) -> Census:
        """For one of the tables of `parted`."""
        if is_held(rows).any():
            return Census(held=count_by(rows, "split"))
        census = Census(rows=count_by(rows.select(["split"]).filter(~is_noise(rows)), "split"))
        if self.has_languages:
            usable = rows.select(["language"]).filter(alive(rows) & equal(rows, "split", TRAIN))
            census.languages = count_by(usable, "language")
        return census

    def count(self, rows: Rows, splits: Collection[str] = ()) -> IndexCounts:
        """For rows that have been through every step. `splits` are those of the whole corpus."""
        counts = IndexCounts(rejected=count_by(rejected_inputs(rows), "split", "reason"))
        if self.inspection and (dropped := equal(rows, "reason", MARKUP) & present(rows, FOUND)).any():
            counts.dropped_markup = count_by(rejected_inputs(rows.filter(dropped)), "split")
        if (misfits := equal(rows, "reason", MISFIT)).any():
            worst = rows.filter(misfits).sort_by([("needed", "descending")]).slice(0, 1).to_pylist()[0]
            counts.misfits[worst["location"], worst["split"], worst["detail"]] = worst["needed"]
        if not len(rows := kept(rows)):
            return counts
        inputs = as_inputs(rows)
        counts.inputs, counts.examples = count_by(inputs, "split"), count_by(rows, "split")
        texts = ["id", *(column for field in self.fields for column in field.text_columns)]
        counts.text_bytes = sum(pc.sum(pc.binary_length(rows[column])).as_py() or 0 for column in texts)
        counts.spilled_bytes, counts.with_speaker = rows.nbytes, int(present(inputs, "speaker").sum())
        if "length" in rows.schema.names and not rows["length"].null_count:
            counts.lengths = count_by(rows, "split", "length")
        for field in self.fields:
            field.count(rows, counts)
        self.leak_check.count(rows, counts)
        if self.inspection:
            for inspector in self.inspection.inspectors:
                inspector.count(rows, splits, counts)
        return counts
