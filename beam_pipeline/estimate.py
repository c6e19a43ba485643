"""`--dry-run`: the pipeline's own steps on a sample, in this process, scaled up. Nothing is written."""

import dataclasses
import functools
import io
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline import archives, graph_files, losses, plan
from beam_pipeline.hashing import hashes
from beam_pipeline.jobs.audio import AudioJob
from beam_pipeline.jobs.base import MISFIT, Job
from beam_pipeline.layout import Layout, Slot, plan_layout
from beam_pipeline.readers.base import Reader
from beam_pipeline.records import ShardContent
from beam_pipeline.rows import Rows, Tally, codes, equal, flags, kept, under
from beam_pipeline.settings import Settings
from beam_pipeline.stages.index import surveyed, training_sample
from beam_pipeline.stages.read import admitted, read_part
from beam_pipeline.storage import Entry
from beam_pipeline.tfrecords import RecordWriter
from beam_pipeline.vocabularies import counted, trained
from beam_pipeline.workspace import Workspace
from tpuprep.errors import TpuprepError
from transforms.labels import LabelPart
from transforms.recipe import Lookup, VocabularyRule, fixed_lookup, preprocess
from transforms.sequences import SequencePart

_READING_SECONDS = 3
_MOST_PARTS = 64
_SAMPLED_CLIPS, _SAMPLED_ROWS, _SAMPLED_BYTES = 150, 4000, 20_000_000


@dataclasses.dataclass(frozen=True)
class Estimate:
    """`splits` gives each one's `examples`, `rejected`, `shards` and `bytes`."""

    layouts: list[str]
    features: dict[str, dict[str, Any]]
    buckets: list[int]
    splits: dict[str, dict[str, int]]
    warnings: list[str]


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
    job = plan.make_job(settings)
    plan.check_paths(job.settings)
    with tempfile.TemporaryDirectory(prefix="tpuprep-") as folder:
        workspace = Workspace(folder, "dry")
        readers = plan.open_readers(job, plan.unpack(job.settings, workspace, _unpack_here))
        layouts = [workspace.shown(f"{reader.source.path}: {reader.describe()}") for reader in readers]
        return _estimate(job, readers, layouts)


def _unpack_here(packed: list[tuple[Entry, str]]) -> None:
    for archive, folder in packed:
        archives.unpack(archive, folder, lambda _: None)


def _estimate(job: Job, readers: Sequence[Reader], layouts: list[str]) -> Estimate:
    rows, totals = _sample(job, readers)
    scales = {split: total / max(int(equal(rows, "split", split).sum()), 1) for split, total in totals.items()}
    rows = _indexed(rows, job, totals, [reader.source.tag for reader in readers])
    survey, usable = surveyed(rows, job), kept(rows)
    if not len(usable):
        raise _nothing_usable(rows)
    job.resolve(survey)
    transform, outputs = _fitted(usable, job)
    features = graph_files.stored_features(job, outputs)

    counts = {key: count for key, count in survey.items() if key[0] in ("rows", "lengths")}
    scaled = Tally({key: round(count * scales.get(key[1], 1)) for key, count in counts.items()})
    scaled["text_bytes",] = survey["text_bytes",] * sum(under(scaled, "rows").values()) // len(usable)
    layout = plan_layout(job, {"features": features, "graph": {"outputs": outputs}}, scaled)
    splits = {}
    for split, account in losses.accounts(survey).items():
        figures = _written(usable.filter(equal(usable, "split", split)), split, job, layout, transform)
        figures["rejected"] += sum(account["rejected_by_reason"].values())
        splits[split] = {name: round(count * scales.get(split, 1)) for name, count in figures.items()}
        splits[split]["shards"] = int(layout.counts[layout.splits.index(split)].sum()) if split in layout.splits else 0
    misfits = rows.filter(equal(rows, "reason", MISFIT)).slice(0, 1).to_pylist()
    stops = [f"The run would stop: {row['location']} does not fit; {row['detail']}." for row in misfits]
    return Estimate(layouts, features, job.buckets, splits, job.notes + stops)


def _indexed(rows: Rows, job: Job, totals: dict[str, int], tags: list[str]) -> Rows:
    if job.group_keys(totals):
        rows = job.screen(rows, totals, tags)
    if job.probes:
        rows = job.probe(rows, totals)
    sentences: dict[tuple[str, ...], list[str]] = {}
    for names, some in training_sample(rows, job, 1):
        sentences.setdefault(names, []).extend(some)
    for names, some in sentences.items():  # BPE is the quicker to train, and gives about as many tokens.
        tokenizer = trained.train(job.tokenizers[names[0]], some, job.settings.vocab_size, "bpe")
        job.tokenizers |= dict.fromkeys(names, tokenizer)
    return job.measure(rows)


def _fitted(rows: Rows, job: Job) -> tuple[Callable[..., Any], dict[str, dict[str, Any]]]:
    """The job's `preprocessing_fn`, fitted to the sample, and the dtype and shape of each of its outputs."""
    analyzers, parts = SampleAnalyzers(), job.parts()
    for part in parts:  # Vocabularies see the whole sample, before any batch does.
        if isinstance(part, LabelPart | SequencePart) and part.analysed():
            texts = {name: tf.constant(rows[name].to_pylist()) for name in part.inputs()}
            dataclasses.replace(part, store_one_hot=False).apply(texts, analyzers)
    transform = functools.partial(preprocess, parts, analyzers)
    for number in range(len(rows)):
        batch = job.for_graph(rows.slice(number, 1))
        if len(kept(batch.rows)):
            outputs = transform(batch.tensors).items()
            return transform, {name: {"dtype": out.dtype.name, "shape": list(out.shape[1:])} for name, out in outputs}
    raise _nothing_usable(batch.rows)


def _written(rows: Rows, split: str, job: Job, layout: Layout, transform: Callable[..., Any]) -> dict[str, int]:
    """What comes of writing one split's sample."""
    rows = rows.append_column("order", pa.array(hashes(rows["id"])))
    buckets, writer, rejected = job.bucket_of(rows), RecordWriter(io.BytesIO(), job.settings.compression), 0
    for bucket in np.unique(buckets).tolist():
        content = ShardContent(job, layout, Slot(0, split, bucket), transform, lambda *_: None)
        for records in content.records(rows.filter(buckets == bucket)):
            writer.write(records)
        rejected += len(content.rejects)
    file = writer.close()
    return {"examples": file["examples"], "bytes": file["bytes"], "rejected": rejected}


def _nothing_usable(rows: Rows) -> TpuprepError:
    first = rows.slice(0, 1).to_pylist()[0]
    return TpuprepError(f"No example of the sample is usable. Mend, for one, {first['location']}: {first['detail']}.")


def _sample(job: Job, readers: Sequence[Reader]) -> tuple[Rows, dict[str, int]]:
    """Some rows of each split, drawn evenly from all that can be read in a few seconds, and each split's size."""
    totals: dict[str, float] = {}
    sample = job.schema().empty_table()
    for reader in readers:
        parts = list(reader.parts_to_sample())
        deep = [part for part in parts if part.deep]
        drawn = random.Random(0).sample(deep, min(len(deep), _MOST_PARTS))
        visits = [(part, 1.0) for part in parts if not part.deep] + [(part, len(deep) / len(drawn)) for part in drawn]
        for part, weight in visits:
            deadline, counts = time.monotonic() + _READING_SECONDS / len(readers) / len(visits), Tally()
            for read in read_part(job, reader, part):
                rows, more = admitted(read.rows, job) if len(read.rows) else (read.rows, Tally())
                counts.update(more)
                sample = _thinned(pa.concat_tables([sample, rows]), job)
                if read.done and time.monotonic() > deadline:
                    weight /= read.done
                    break
            for split, count in under(counts, "read").items():
                totals[split] = totals.get(split, 0) + count * weight
    if not totals:
        raise losses.no_examples(job)
    return sample, {split: round(total) for split, total in totals.items()}


def _thinned(rows: Rows, job: Job) -> Rows:
    """Each split's rows with the lowest hashes, and one of each label."""
    if not len(rows):
        return rows
    size = _SAMPLED_CLIPS if isinstance(job, AudioJob) else _SAMPLED_ROWS
    size = max(min(size, _SAMPLED_BYTES * len(rows) // rows.nbytes), 2)
    order = np.argsort(hashes(rows["id"]))
    splits = codes(rows["split"])[order]
    chosen = [order[splits == split][:size] for split in np.unique(splits)]
    if "label" in rows.schema.names:
        chosen += [
            order[np.unique(codes(rows["label"])[order], return_index=True)[1]],
            np.flatnonzero(flags(rows["noise"])),
        ]
    return rows.take(np.unique(np.concatenate(chosen)))
