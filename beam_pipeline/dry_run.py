"""`--dry-run`: the pipeline's own steps on a sample, in this process, scaled up. Nothing is written."""

import collections
import dataclasses
import io
import random
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.dataset import rejects
from beam_pipeline.dataset.layout import Layout, ShardPlace, plan_layout
from beam_pipeline.dataset.records import ShardContent
from beam_pipeline.dataset.tfrecords import RecordWriter
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import archives
from beam_pipeline.jobs.fields.lengths import MISFIT
from beam_pipeline.jobs.fitted import Features, FittedJob, Transform
from beam_pipeline.jobs.inputs import archive_paths
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.plan import plan
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.jobs.steps.base import Corpus, before_tallies, fold
from beam_pipeline.jobs.steps.training import trained_in
from beam_pipeline.jobs.vocabularies import counted
from beam_pipeline.readers.base import Reader
from beam_pipeline.rows.counts import IndexCounts, Occurrences
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import Rows, codes, count_by, equal, is_noise, kept, rejected_inputs
from beam_pipeline.settings import Settings
from beam_pipeline.settings.sound import STORES
from beam_pipeline.stages.unpack import Packed, unpacked_paths
from tpuprep.errors import TpuprepError
from transforms.recipe import Lookup, Tensors, VocabularyRule, fixed_lookup, preprocess

_READING_SECONDS = 3
_MOST_SECTIONS = 64
_SAMPLED_CLIPS, _SAMPLED_ROWS, _SAMPLED_BYTES = 150, 4000, 20_000_000


@dataclasses.dataclass(frozen=True)
class Estimate:
    """`splits` gives each one's `examples`, `rejected`, `shards` and `bytes`.

    For audio, `stores` gives the whole size with each value of `--store`.
    """

    layouts: list[str]
    features: Features
    buckets: list[int]
    splits: dict[str, dict[str, int]]
    warnings: list[str]
    stores: dict[str, int]


class SampleAnalyzers:
    """Analysers that take the first batch that they see for the whole corpus."""

    def __init__(self) -> None:
        self._lookups: dict[VocabularyRule, Lookup] = {}

    def vocabulary(self, tokens: tf.Tensor, rule: VocabularyRule) -> Lookup:
        if rule not in self._lookups:
            distinct, _, counts = tf.unique_with_counts(tokens, tf.int64)
            table = pa.table([distinct.numpy(), counts.numpy()], schema=counted.COUNTS)
            self._lookups[rule] = fixed_lookup(counted.tokens(table, rule))
        return self._lookups[rule]

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(values, 0)


def estimate(settings: Settings) -> Estimate:
    resolved = resolve(settings)
    with tempfile.TemporaryDirectory(prefix="tpuprep-") as folder:
        workspace = Workspace(folder, "dry")
        unpacked = unpacked_paths(archive_paths(resolved.settings), workspace, _unpack_here)
        job, readers = plan(resolved, unpacked, copied=workspace.copied)
        found = _estimate(job, readers)
        shown = [[workspace.shown(line) for line in lines] for lines in (found.layouts, found.warnings)]
        return dataclasses.replace(found, layouts=shown[0], warnings=shown[1])


def _unpack_here(packed: list[Packed]) -> None:
    for archive, folder in packed:
        archives.unpack(archive, folder, lambda _: None)


def _estimate(job: Job, readers: Sequence[Reader]) -> Estimate:
    job = dataclasses.replace(job, steps=tuple(step for step in job.steps if not step.needs_held))
    rows, totals = _sample(job, readers)
    scales = {split: total / max(int(equal(rows, "split", split).sum()), 1) for split, total in totals.items()}
    corpus = Corpus(dataclasses.replace(job.census(rows), rows=collections.Counter(totals)), is_sample=True)
    rows = fold(job.steps[len(before_tallies(job.steps)) :], rows, corpus)
    job = job.with_trained(trained_in(corpus))
    counts, usable = job.count(rows), kept(rows)
    if not len(usable):
        raise _nothing_usable(rows)
    fitted = FittedJob.fit(job, counts)
    transform, outputs = _transform(fitted, usable)
    features = fitted.stored_features(outputs)

    scaled = IndexCounts()
    scaled.examples.update({split: round(count * scales.get(split, 1)) for split, count in counts.examples.items()})
    scaled.lengths.update({key: round(count * scales.get(key[0], 1)) for key, count in counts.lengths.items()})
    scaled.languages.update({key: round(count * scales.get(key[0], 1)) for key, count in counts.languages.items()})
    scaled.samples = counts.samples * scaled.examples.total() // len(usable)
    scaled.text_bytes = counts.text_bytes * scaled.examples.total() // len(usable)
    layout = plan_layout(fitted, {"features": features, "graph": {"outputs": outputs}}, scaled)
    splits = {}
    for split, account in rejects.accounts(counts).items():
        figures = _written(usable, split, fitted, layout, transform)
        figures["rejected"] += sum(account.rejected.values())
        splits[split] = {name: round(count * scales.get(split, 1)) for name, count in figures.items()}
        splits[split]["shards"] = int(layout.counts[layout.splits.index(split)].sum()) if split in layout.splits else 0
    stores = {}
    if job.shards.store:
        for store in STORES:
            with_store = dataclasses.replace(
                fitted, job=dataclasses.replace(job, shards=dataclasses.replace(job.shards, store=store))
            )
            stores[store] = sum(
                figures["bytes"]
                if store == job.shards.store
                else round(_written(usable, split, with_store, layout, transform)["bytes"] * scales.get(split, 1))
                for split, figures in splits.items()
            )
    misfits = rows.filter(equal(rows, "reason", MISFIT)).slice(0, 1).to_pylist()
    stops = [f"The run would stop: {row['location']} does not fit; {row['detail']}." for row in misfits]
    unread = [
        f"The column {name} is not used."
        for name in Occurrences.total(reader.unused for reader in readers).of("columns")
    ]
    unread += ["These figures include any inputs that the dataset holds already."] if job.change else []
    layouts = [f"{reader.input.path}: {reader.describe()}" for reader in readers]
    return Estimate(layouts, features, fitted.buckets, splits, [*job.warnings, *unread, *stops], stores)


def _transform(fitted: FittedJob, rows: Rows) -> tuple[Transform, Features]:
    """A stand-in for the graph, fitted to the sample, and the dtype and shape of each of its outputs.

    The user's own features are zeros here, since their analysers can run only in a pipeline.
    """
    analyzers = SampleAnalyzers()
    for encoder in fitted.encoders:  # Vocabularies see the whole sample, before any batch does.
        if encoder.plain_inputs and encoder.step.analysed():
            step: Any = encoder.step
            dataclasses.replace(step, store_one_hot=False).apply(fitted.plain_tensors(rows), analyzers)

    def transform(inputs: Tensors) -> Tensors:
        outputs = preprocess(fitted.steps, analyzers, fitted.job.graph_functions.changed_inputs(inputs))
        count = len(next(iter(outputs.values())))
        return outputs | {
            name: tf.zeros([count, *spec["shape"]], spec["dtype"]) for name, spec in fitted.user.specs.items()
        }

    for number in range(len(rows)):
        batch = fitted.load(rows.slice(number, 1))
        if len(kept(batch.rows)):
            outputs = transform(batch.tensors).items()
            return transform, {name: {"dtype": out.dtype.name, "shape": list(out.shape[1:])} for name, out in outputs}
    raise _nothing_usable(batch.rows)


def _written(rows: Rows, split: str, fitted: FittedJob, layout: Layout, transform: Transform) -> dict[str, int]:
    """What comes of writing one split's sample."""
    rows = rows.filter(equal(rows, "split", split))
    rows = rows.append_column("order", pa.array(hashes(rows["id"])))
    buckets, writer, rejected = fitted.bucket_of(rows), RecordWriter(io.BytesIO(), fitted.job.shards.compression), 0
    for bucket in np.unique(buckets).tolist():
        content = ShardContent(fitted, layout, ShardPlace(0, split, bucket), transform, lambda *_: None)
        for records in content.records(rows.filter(buckets == bucket)):
            writer.write(records)
        rejected += len(rejected_inputs(content.rows()))
    file = writer.close()
    return {"examples": file["examples"], "bytes": file["bytes"], "rejected": rejected}


def _nothing_usable(rows: Rows) -> TpuprepError:
    first = rows.slice(0, 1).to_pylist()[0]
    return TpuprepError(f"No example of the sample is usable. Mend, for one, {first['location']}: {first['detail']}.")


def _sample(job: Job, readers: Sequence[Reader]) -> tuple[Rows, dict[str, int]]:
    """Some rows of each split, drawn evenly from all that can be read in a few seconds, and each split's size."""
    totals = collections.defaultdict[str, float](float)
    sample = job.schema.empty_table()
    for reader in readers:
        sections = list(reader.sections_to_sample())
        deep = [section for section in sections if section.deep]
        drawn = random.Random(0).sample(deep, min(len(deep), _MOST_SECTIONS))
        visits = [(section, 1.0) for section in sections if not section.deep] + [
            (section, len(deep) / len(drawn)) for section in drawn
        ]
        for section, weight in visits:
            deadline, counts = (
                time.monotonic() + _READING_SECONDS / len(readers) / len(visits),
                collections.Counter[str](),
            )
            for read in (read for read in job.reading.read(reader, [section]) if len(read.rows)):
                rows = fold(before_tallies(job.steps), read.rows, Corpus())
                counts.update(count_by(rows.filter(~is_noise(rows)), "split"))
                sample = _thinned(pa.concat_tables([sample, rows]), _SAMPLED_CLIPS if job.clips else _SAMPLED_ROWS)
                if read.done and time.monotonic() > deadline:
                    weight /= read.done
                    break
            for split, count in counts.items():
                totals[split] += count * weight
    if not totals:
        raise rejects.no_examples(job)
    return sample, {split: round(total) for split, total in totals.items()}


def _thinned(rows: Rows, size: int) -> Rows:
    """Each split's rows with the lowest hashes, one of each label and language, and all the noise."""
    size = max(min(size, _SAMPLED_BYTES * len(rows) // rows.nbytes), 2)
    order = np.argsort(hashes(rows["id"]))
    splits = codes(rows["split"])[order]
    chosen = [np.flatnonzero(is_noise(rows)), *(order[splits == split][:size] for split in np.unique(splits))]
    for name in {"label", "language"} & set(rows.schema.names):
        chosen.append(order[np.unique(codes(rows[name])[order], return_index=True)[1]])
    return rows.take(np.unique(np.concatenate(chosen)))
