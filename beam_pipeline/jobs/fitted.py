"""A job whose shapes are known: from its rows to the graph's inputs, and from the graph's outputs to features."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.jobs import storing
from beam_pipeline.jobs.base import Batch, Encoder, Vocabulary
from beam_pipeline.jobs.fields.clip_reading import FILE_FAULTS
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.packing import PACKING_FEATURES, check_packable
from beam_pipeline.jobs.user.graph import UserGraph
from beam_pipeline.rows.counts import IndexCounts, ShardCounts
from beam_pipeline.rows.fates import new_rejects
from beam_pipeline.rows.hashing import string_tensor
from beam_pipeline.rows.table import Rows, alive, as_inputs, count_by, equal, kept, numbers, rejected_inputs
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.features import compact
from tpuprep.manifest import RESERVED_FEATURES, TRAIN
from tpuprep.manifest_types import Feature, GraphInput
from tpuprep.roles import described
from transforms.recipe import Analyzers, GraphStep, Tensors, graph_inputs

Features = dict[str, Feature]
Transform = Callable[[Tensors], Tensors]

_ROWS_ANALYSED_AT_ONCE = 20_000
_VALUES_ANALYSED_AT_ONCE = 2_000_000


class Encoded(NamedTuple):
    """A batch of rows: the rejected ones, and the others with their measures and their features."""

    rejected: list[Rows]
    written: Rows
    features: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class FittedJob:
    job: Job
    encoders: tuple[Encoder, ...]
    user: UserGraph

    @classmethod
    def fit(cls, job: Job, counts: IndexCounts) -> "FittedJob":
        encoders = tuple(field.fit(counts) for field in job.fields)
        steps = [encoder.step for encoder in encoders]
        ours = [*RESERVED_FEATURES, *(name for encoder in encoders for name in encoder.stored_texts)]
        earlier = job.earlier and UserGraph.of_earlier(job.earlier.manifest["graph"])
        fitted = cls(job, encoders, earlier or job.graph_functions.traced(steps, ours))
        for name in fitted.stored_waveforms:
            if others := set(fitted.user.changed_audio.get(name, ())) - fitted.stored_waveforms.keys():
                raise UsageError(
                    f"--input-fn makes {name} depend on {min(others)}, and the loader gives the graph only the audio. "
                    "Use --store features."
                )
        if job.shards.pack:
            check_packable(fitted.user.specs, fitted.settings["max_length"])
        return fitted

    @property
    def steps(self) -> list[GraphStep]:
        return [encoder.step for encoder in self.encoders]

    @functools.cached_property
    def inputs(self) -> dict[str, GraphInput]:
        return graph_inputs(self.steps)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting with its final value."""
        return dict(self.job.settings) | {k: v for encoder in self.encoders for k, v in encoder.settings.items()}

    @property
    def format_version(self) -> int:
        """The oldest whose loader reads the dataset rightly."""
        return max(
            3 if self.compact_frames else 2 if self.stored_waveforms else 1,
            *(encoder.format_version for encoder in self.encoders),
        )

    @property
    def vocabularies(self) -> dict[str, Vocabulary]:
        return {name: vocabulary for encoder in self.encoders for name, vocabulary in encoder.vocabularies.items()}

    @functools.cached_property
    def buckets(self) -> list[int]:
        return [length for encoder in self.encoders for length in encoder.buckets]

    @functools.cached_property
    def stored_texts(self) -> dict[str, str]:
        return {"id": "id"} | {
            name: column for encoder in self.encoders for name, column in encoder.stored_texts.items()
        }

    @functools.cached_property
    def stored_waveforms(self) -> dict[str, str]:
        """The inputs whose samples are stored, each with the spectrogram that is then left to the loader."""
        clips = {name: info["outputs"][0] for name, info in self.inputs.items() if info["kind"] == "waveform"}
        return clips if self.job.shards.store == "waveform" else {}

    @functools.cached_property
    def compact_frames(self) -> list[str]:
        """The spectrograms that are stored in 16 bits, without their padding."""
        names = [info["outputs"][0] for info in self.inputs.values() if info["kind"] == "waveform"]
        return names if self.job.shards.store == "compact" else []

    @property
    def bytes_of_a_sample(self) -> float:
        """About what a sample of audio takes in a record, where that does not follow from the shapes."""
        frontends = [clip.step.frontend for clip in self.job.clips]
        if self.compact_frames:
            return 2 * max(frontend.bins / frontend.frame_step for frontend in frontends)
        return 2 if self.stored_waveforms else 0

    @functools.cached_property
    def _stored_outputs(self) -> list[str]:
        return [*(name for info in self.inputs.values() for name in info["outputs"]), *self.user.outputs]

    def bucket_of(self, rows: Rows) -> np.ndarray:
        return np.searchsorted(self.buckets, numbers(rows, "length")) if self.buckets else np.zeros(len(rows), int)

    def preprocessing_fn(self, analyzers: Analyzers) -> Transform:
        return functools.partial(self.job.graph_functions.preprocess, self.steps, analyzers)

    def stored_features(self, outputs: Features) -> Features:
        """What a record holds, given what the graph gives. A dimension that is its bucket's length is None."""
        features: Features = {name: {"dtype": "string", "shape": []} for name in self.stored_texts}
        for name in self._stored_outputs:
            is_bool = name in self.user.booleans or any(name in encoder.booleans for encoder in self.encoders)
            features[name] = outputs[name] | {"bool": True} if is_bool else outputs[name].copy()
            if self.buckets and any(name in encoder.bucketed for encoder in self.encoders):
                features[name]["shape"] = [None, *outputs[name]["shape"][1:]]
        for name, spectrogram in self.stored_waveforms.items():
            features[spectrogram]["from"], features[name] = name, {"dtype": "string", "shape": []}
        for name in self.compact_frames:
            features[name]["from"] = name + compact.SUFFIX
            features[name + compact.SUFFIX] = {"dtype": "string", "shape": [], "role": "compact_frames"}
        features |= dict.fromkeys(PACKING_FEATURES, outputs["source_ids"]) if self.job.shards.pack else {}
        vocabularies = {name: vocabulary.info for name, vocabulary in self.vocabularies.items()}
        return described(
            {
                "features": features,
                "graph": {"inputs": self.inputs},
                "vocabularies": vocabularies,
                "settings": self.settings,
            }
        )

    # Analysing.

    @functools.cached_property
    def analysed(self) -> set[str]:
        """The inputs that some analyser reads."""
        return {name for step in self.steps for name in step.analysed()} | set(self.user.analysed)

    def analysis_batches(self, rows: Rows) -> Iterator[dict[str, pa.Array]]:
        """The analysed inputs, as tf.Transform takes them. Only usable rows of `train` reach a statistic."""
        rows = kept(rows)
        loading = [encoder for encoder in self.encoders if self.analysed & encoder.step.inputs().keys()]
        values = sum(
            info.get("samples") or int(np.prod(info["shape"])) for e in loading for info in e.step.inputs().values()
        )
        size = min(max(_VALUES_ANALYSED_AT_ONCE // max(values, 1), 4), _ROWS_ANALYSED_AT_ONCE)
        # Labels are numbered over every split. The batches that bring them have no audio.
        labels = [name for step in self.steps for name in step.analysed() if self.inputs[name]["kind"] == "label"]
        if labels:
            for first in range(0, len(rows), _ROWS_ANALYSED_AT_ONCE):
                yield self._plain_lists(rows.slice(first, _ROWS_ANALYSED_AT_ONCE))
        if self.analysed.issubset(labels):
            return
        train = rows.filter(equal(rows, "split", TRAIN))
        for first in range(0, len(train), size):
            for encoder in loading:
                encoder.prefetch(train.slice(first, size))
            loaded, tensors = _loaded(train.slice(first, size), loading)
            if len(usable := kept(loaded)):
                yield self._plain_lists(usable) | {name: _clips_as_lists(clips) for name, clips in tensors.items()}

    def _plain_lists(self, rows: Rows) -> dict[str, pa.Array]:
        return {name: _as_lists(self._column(rows, name)) for name in self.plain_inputs}

    # Writing.

    def prefetch(self, rows: Rows) -> None:
        for encoder in self.encoders:
            encoder.prefetch(rows)

    def load(self, rows: Rows) -> Batch:
        """All the graph's inputs."""
        batch = functools.reduce(storing.rounded, self.stored_waveforms, _loaded(rows, self.encoders))
        return Batch(batch.rows, batch.tensors | self.plain_tensors(kept(batch.rows)))

    def plain_tensors(self, rows: Rows) -> Tensors:
        """The inputs that need no loading."""
        return {name: self._tensor(rows, name) for name in self.plain_inputs}

    def mended(self, rows: Rows) -> str | None:
        """The location of the first of these rows whose files can be read, if there is one."""
        for first in range(0, len(rows), 32):
            loaded = _loaded(rows.slice(first, 32), self.encoders).rows
            for row in loaded.select(["location", "reason"]).to_pylist():
                if row["reason"] not in FILE_FAULTS:
                    return row["location"]
        return None

    def encode(self, given: Rows, transform: Transform, bucket: int) -> Encoded:
        """Loads kept rows, applies the graph and judges the result. Several threads may call it at once."""
        loaded, inputs = self.load(given)
        rejected = [loaded.filter(~alive(loaded))] if loaded["reason"].null_count < len(loaded) else []
        if not len(rows := kept(loaded)):
            return Encoded(rejected, rows, {})
        outputs = self._applied(transform, inputs, rows)
        tensors = {name: np.asarray(outputs[name]) for name in self._stored_outputs}
        for encoder in self.encoders:
            rows = encoder.review(Batch(rows, tensors))
        if not (keep := alive(rows)).all():
            rejected.append(rows.filter(~keep))
            rows, tensors = rows.filter(keep), {name: value[keep] for name, value in tensors.items()}
        for encoder in self.encoders:
            rows = encoder.measure(Batch(rows, tensors))
            if self.buckets:
                tensors |= {name: tensors[name][:, : self.buckets[bucket]] for name in encoder.bucketed}
        for name, spectrogram in self.stored_waveforms.items():
            del tensors[spectrogram]
            tensors[name] = rows[name]
        for name in self.compact_frames:
            tensors[name + compact.SUFFIX] = storing.compacted(tensors.pop(name), rows)
        return Encoded(rejected, rows, tensors | {name: rows[column] for name, column in self.stored_texts.items()})

    def count(self, rows: Rows) -> ShardCounts:
        """From the catalog's rows of one shard, with any that were rejected as it was written."""
        counts = ShardCounts(rejected=count_by(rejected_inputs(rows), "reason"))
        counts.rejected_anew.update({reason: count for (_, reason), count in new_rejects(rows).items()})
        if len(rows := kept(rows)):
            counts.inputs = len(as_inputs(rows))
            counts.speakers = count_by(rows.select(["speaker"]).drop_null(), "speaker")
            for encoder in self.encoders:
                encoder.count(rows, counts)
        return counts

    def _applied(self, transform: Transform, inputs: Tensors, rows: Rows) -> Tensors:
        if not self.user.is_used:
            return transform(inputs)
        try:
            outputs = transform(inputs)
        except tf.errors.OpError as error:
            if len(rows) > 1:  # One of these calls raises, and names the row.
                for row in range(len(rows)):
                    self._applied(
                        transform, {n: value[row : row + 1] for n, value in inputs.items()}, rows.slice(row, 1)
                    )
            cause = error.message.strip().split("\n")
            cause = [line.strip() for line in cause if line.strip() and "[[" not in line] or cause
            raise TpuprepError(
                f"{rows['location'][0]}: your function fails on this example, inside the graph: {cause[-1][:300]}. "
                "Mend the function, or drop the row with --row-fn."
            ) from None
        self.user.check(outputs, rows["location"])
        return outputs

    @functools.cached_property
    def plain_inputs(self) -> dict[str, str]:
        return {name: column for encoder in self.encoders for name, column in encoder.plain_inputs.items()}

    def _column(self, rows: Rows, name: str) -> pa.ChunkedArray:
        """An input's column. A kept number is still text there."""
        column, dtype = rows[self.plain_inputs[name]], self.inputs[name]["dtype"]
        return column.cast(dtype) if dtype != "string" and pa.types.is_large_string(column.type) else column

    def _tensor(self, rows: Rows, name: str) -> tf.Tensor:
        column, info = self._column(rows, name), self.inputs[name]
        if pa.types.is_large_string(column.type):
            return string_tensor(column)
        values = column.combine_chunks()
        values = values.flatten() if pa.types.is_fixed_size_list(values.type) else values
        return tf.constant(values.to_numpy(zero_copy_only=False).reshape(-1, *info["shape"]), info["dtype"])


def _loaded(rows: Rows, encoders: Sequence[Encoder]) -> Batch:
    tensors: Tensors = {}
    for encoder in encoders:
        before = alive(rows)
        rows, more = encoder.load(rows)
        if not (still := alive(rows)[before]).all():
            tensors = {name: tf.gather(value, np.flatnonzero(still)) for name, value in tensors.items()}
        tensors |= more
    return Batch(rows, tensors)


def _as_lists(column: pa.ChunkedArray) -> pa.Array:
    """A column in the form that tf.Transform takes: a list of values for each row."""
    values, width = column.combine_chunks(), 1
    if pa.types.is_fixed_size_list(values.type):
        values, width = values.flatten(), values.type.list_size
    kind = {pa.large_string(): pa.large_binary(), pa.int32(): pa.int64()}.get(values.type, values.type)
    return pa.LargeListArray.from_arrays(np.arange(len(column) + 1) * width, values.cast(kind))


def _clips_as_lists(clips: tf.RaggedTensor) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.asarray(clips.row_splits), np.asarray(clips.values))
