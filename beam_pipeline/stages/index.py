"""Indexing: rows are compared, probed and measured, and left in blocks beside a survey of them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline import storage
from beam_pipeline.columns import offsets_of
from beam_pipeline.hashing import hashes, shares, string_tensor
from beam_pipeline.jobs.base import MISFIT, Job
from beam_pipeline.rows import Rows, Tally, alive, codes, count_by, equal, kept, numbers, reject_lines, under
from beam_pipeline.stages import spill
from beam_pipeline.stages.read import Read, admitted
from beam_pipeline.stages.spill import Piece
from beam_pipeline.stages.steps import shared, start, step, summed
from beam_pipeline.survey import Survey
from beam_pipeline.vocabularies import trained
from beam_pipeline.workspace import Workspace
from tpuprep.manifest import TRAIN
from transforms.tokenizers import Tokenizer

_LEAST_GROUPS = 8
_VALUES_IN_A_GROUP = 2_000_000


class Block(NamedTuple):
    """What is known of some indexed rows. `rejects` is a file of lines for `rejects.jsonl`."""

    piece: Piece | None
    tally: Tally
    digest: int = 0
    rejects: str | None = None


def index(reads: beam.PCollection, job: Job, tags: Sequence[str], workspace: Workspace) -> beam.PCollection:
    """Writes the survey. `tags` has one entry for each input."""
    sent = shared(reads.pipeline, "Job", job)
    blocks = reads | step("Admit", _admit, sent, workspace)
    tallies = beam.pvalue.AsIter(blocks | step("Counts", _tally_of))
    counts = beam.pvalue.AsSingleton(start(reads.pipeline, "Admitted") | step("SumCounts", _sum, tallies))
    groups = blocks | step("Scatter", _scatter, sent, counts, workspace) | "Regroup" >> beam.GroupByKey()
    screened = groups | step("Screen", _screen, sent, counts, tags, workspace)

    learned: Sequence[tuple[str, Tokenizer]] = []
    if any(tokenizer.untrained for tokenizer in job.tokenizers.values()):
        samples = screened | step("Sample", _sample, sent, counts) | "GatherSample" >> beam.GroupByKey()
        learned = beam.pvalue.AsList(samples | step("Train", _train, sent))
    measured = screened | step("Measure", _measure, sent, learned, workspace)

    overlaps = measured | step("Values", _values, sent, counts, workspace) | "GroupValues" >> beam.GroupByKey()
    found = (measured, overlaps | step("Overlaps", _overlaps)) | "Findings" >> beam.Flatten()
    return start(reads.pipeline, "End") | step("Survey", _survey, beam.pvalue.AsIter(found), counts, learned, workspace)


def _admit(read: Read, job: Job, workspace: Workspace) -> Iterator[Block]:
    if not len(read.rows):
        yield Block(None, read.subsets)
        return
    rows, counts = admitted(read.rows, job)
    yield Block(spill.save(rows, workspace.new_file("read")), counts + read.subsets)


def _tally_of(block: Block) -> Iterator[Tally]:
    yield block.tally


def _sum(_: bytes, tallies: Iterable[Tally]) -> Iterator[Tally]:
    yield summed(tallies)


def _scatter(block: Block, job: Job, counts: Tally, workspace: Workspace) -> Iterator[tuple[str, Piece]]:
    if block.piece is None:
        return
    splits = under(counts, "read")
    if (group_keys := job.group_keys(splits)) is None:
        yield block.piece.path, block.piece
        return
    total, rows = sum(splits.values()), spill.load([block.piece])
    groups = max(-(-total // job.rows_in_a_group), min(_LEAST_GROUPS, total // 32 + 1))
    for key, piece in spill.scatter(rows, hashes(group_keys(rows)) % np.uint64(groups), workspace):
        yield str(key), piece


def _screen(
    group: tuple[str, Iterable[Piece]], job: Job, counts: Tally, tags: Sequence[str], workspace: Workspace
) -> Iterator[Piece]:
    splits = under(counts, "read")
    if job.group_keys(splits) is None:
        yield from group[1]
        return
    rows = spill.load(group[1]).sort_by([(name, "ascending") for name in ("input", "line", "location", "id")])
    rows = job.screen(rows, splits, tags)
    if job.probes:  # Lossy audio has to be decoded for this, so a resumed run finds the answer again.
        asked = json.dumps([digest(rows), splits, job.settings.to_dict()], sort_keys=True)
        path = f"{workspace.staging}/probes/{hashlib.sha256(asked.encode()).hexdigest()[:32]}"
        entry = storage.stat(path)
        piece = Piece(path, 0, entry.size) if entry else spill.save(job.probe(rows, splits), path)
    else:
        piece = spill.save(rows, workspace.new_file("screened"))
    workspace.report("checked", len(rows))
    yield piece


def training_sample(rows: Rows, job: Job, share: float) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """For each vocabulary to be trained: the sides that share it, and a seeded share of their sentences."""
    rows = rows.filter(alive(rows) & equal(rows, "split", TRAIN))
    rows = rows.filter(shares(hashes(rows["id"], f"sample {job.settings.seed}")) < share)
    untrained = tuple(name for name, tokenizer in job.tokenizers.items() if tokenizer.untrained)
    for name in untrained:
        texts = job.tokenizers[name].normalised(string_tensor(rows[job.texts()[f"{name}_text"]]))
        sharers = untrained if getattr(job.settings, "shared_vocab", False) else (name,)
        yield sharers, [text.decode() for text in texts.numpy()]


def _sample(piece: Piece, job: Job, counts: Tally) -> Iterator[tuple[str, list[str]]]:
    share = trained.SAMPLE_SENTENCES / max(counts["read", TRAIN], 1)
    for sharers, sentences in training_sample(spill.load([piece]), job, share):
        yield ",".join(sharers), sentences


def _train(group: tuple[str, Iterable[list[str]]], job: Job) -> Iterator[tuple[str, Tokenizer]]:
    names, sentences = group[0].split(","), [sentence for some in group[1] for sentence in some]
    tokenizer = trained.train(
        job.tokenizers[names[0]], sentences, job.settings.vocab_size, job.settings.sentencepiece_type
    )
    yield from ((name, tokenizer) for name in names)


def _measure(piece: Piece, job: Job, learned: Sequence[tuple[str, Tokenizer]], workspace: Workspace) -> Iterator[Block]:
    job.tokenizers.update(learned)
    before = spill.load([piece])
    rows = job.measure(before)
    if rows is not before:
        piece = spill.save(rows, workspace.new_file("measured"))
    rejects = None
    if lines := reject_lines(rows):
        rejects = workspace.new_file("rejects")
        storage.write(rejects, b"".join(lines))
    tally = surveyed(rows, job)
    for (_, reason), count in under(tally, "rejected").items():
        workspace.count_rejects(reason, count)
    yield Block(piece, tally, digest(rows), rejects)


def inputs_in(rows: Rows) -> Rows:
    """One row for each input: all but the later windows of a clip."""
    return rows.filter(numbers(rows, "window") == 0) if "window" in rows.schema.names else rows


def surveyed(rows: Rows, job: Job) -> Tally:
    tally = count_by(rows.select(["split", "reason"]).filter(~alive(rows)), ("rejected",), "split", "reason")
    if (misfits := equal(rows, "reason", MISFIT)).any():
        worst = rows.filter(misfits).sort_by([("needed", "descending")]).slice(0, 1).to_pylist()[0]
        tally["misfit", worst["needed"], worst["location"], worst["split"], worst["detail"]] = 1
    if not len(rows := kept(rows)):
        return tally
    tally += count_by(inputs_in(rows), ("inputs",), "split") + count_by(rows, ("rows",), "split") + job.survey(rows)
    tally["text_bytes",] = sum(pc.sum(pc.binary_length(rows[name])).as_py() for name in job.texts().values())
    tally["spilled_bytes",] = rows.nbytes
    if "length" in rows.schema.names and not rows["length"].null_count:
        tally += count_by(rows, ("lengths",), "split", "length")
    return tally


def digest(rows: Rows) -> int:
    """A hash of the rows' values, whatever their layout in memory."""
    total = hashlib.sha256()
    for column in rows.columns:
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if array.null_count == len(array):
            continue
        array = (array.flatten() if pa.types.is_fixed_size_list(array.type) else array).drop_null()
        total.update(column.is_null().to_numpy().tobytes())
        if pa.types.is_large_string(array.type) or pa.types.is_large_binary(array.type):
            offsets = offsets_of(array)
            total.update(np.diff(offsets).data)
            total.update((array.buffers()[2] or b"")[offsets[0] : offsets[-1]])
        else:
            total.update(np.ascontiguousarray(array.to_numpy(zero_copy_only=False)).data)
    return int.from_bytes(total.digest()[:16])


def _values(block: Block, job: Job, counts: Tally, workspace: Workspace) -> Iterator[tuple[str, Piece]]:
    splits = under(counts, "read")
    if len(splits) < 2 or block.piece is None or not job.has_overlaps:
        return
    rows, groups = kept(spill.load([block.piece])), sum(splits.values()) // _VALUES_IN_A_GROUP + 1
    for name, values in job.overlaps(rows).items() if len(rows) else ():
        known = np.ones(len(rows), bool) if tf.is_tensor(values) else values.is_valid().to_numpy()
        pairs = pa.table({"value": hashes(values), "split": rows["split"]}).filter(known)
        for key, piece in spill.scatter(pairs, pairs["value"].to_numpy() % np.uint64(groups), workspace):
            yield f"{name}/{key}", piece


def _overlaps(group: tuple[str, Iterable[Piece]]) -> Iterator[Block]:
    pairs = spill.load(group[1]).group_by(["value", "split"], use_threads=False).aggregate([])
    common = int((np.bincount(codes(pairs["value"])) > 1).sum())
    yield Block(None, Tally({("shared", group[0].partition("/")[0]): common}))


def _survey(
    _: bytes, found: Iterable[Block], counts: Tally, learned: Sequence[tuple[str, Tokenizer]], workspace: Workspace
) -> Iterator[None]:
    blocks = list(found)
    Survey(
        pieces=[block.piece for block in blocks if block.piece],
        rejects=[block.rejects for block in blocks if block.rejects],
        tally=summed([counts, *(block.tally for block in blocks)]),
        digest=sum(block.digest for block in blocks),
        learned={name: (tokenizer.vocabulary, tokenizer.model) for name, tokenizer in learned},
    ).save(workspace)
    yield None
