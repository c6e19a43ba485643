"""Which inputs such a dataset holds. This is slow and sure: every record is read, and every clip is decoded.

An input and a record are held against each other by what both can give:

    wording   a hash of the texts, the label or the arrays as they are stored. Kept columns are no part of it
    sketch    a few projections of the spectrograms, which rounding on another machine hardly moves
"""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline.dataset.output import damage
from beam_pipeline.dataset.rejects import read_rejects
from beam_pipeline.dataset.tfrecords import read_records
from beam_pipeline.files.ahead import batched
from beam_pipeline.jobs.fitted import FittedJob
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.reuse import Earlier
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep, Step
from beam_pipeline.jobs.steps.digests import DigestFiles
from beam_pipeline.jobs.steps.recall import RecallInputs
from beam_pipeline.jobs.steps.settle import MatchRecords
from beam_pipeline.rows.content import CORPUS_SPLIT, WORDING, combined
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.fates import Fate, with_fate
from beam_pipeline.rows.findings import Finding
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import (
    HELD,
    OTHER_COLUMN,
    TEXT,
    Row,
    Rows,
    conformed,
    is_held,
    kept,
    numbers,
    present,
    text,
    with_columns,
)
from tpuprep.errors import TpuprepError
from tpuprep.graph import with_spectrograms
from tpuprep.manifest import REJECTS, TRAIN, stored_waveforms
from tpuprep.manifest_types import File
from tpuprep.reading.tf_parsing import feature_spec

_SKETCH = "sketch"
_PROJECTIONS = 8
_LEAST_TELLING_CHARACTERS = 12
_MOST_DIFFERENCE = 1e-3  # Of a projection, as a share of the spectrogram's norm.
_PARSED_BYTES, _MOST_PARSED = 8_000_000, 4096
_CLIPS_AT_ONCE, _ARRAYS_AT_ONCE = 8, 256


def with_slow_steps(job: Job) -> Job:
    """The job with these steps in place of those that need a catalog."""
    stored, steps = _Stored.of(job), list[Step]()
    for step in job.steps[:-1]:
        if isinstance(step, RecallInputs) and not job.clips:
            steps += [_NoteAsStored(stored), step]
        elif not isinstance(step, DigestFiles | RecallInputs | MatchRecords):
            steps.append(step)
    steps += [_NoteAsStored(stored), _MatchSketches(job)] if job.clips else []
    columns = {**job.catalog.held_columns, _SKETCH: pa.large_binary()}
    reading = dataclasses.replace(job.reading, schema=job.schema.append(pa.field(_SKETCH, pa.large_binary())))
    catalog = dataclasses.replace(job.catalog, held_columns=columns)
    return dataclasses.replace(job, steps=(*steps, job.steps[-1]), reading=reading, catalog=catalog)


def held_in(split: str | None, file: File, job: Job) -> Iterator[Rows]:
    """A shard's examples as held rows or, for no `split`, the rejects."""
    stored = _Stored.of(job)
    if fault := damage(stored.dataset.directory, file, thorough=False):
        raise TpuprepError(f"{fault}. Restore it, or {stored.dataset.way_out}.")
    if split:
        tables = [pa.concat_tables(stored.examples_in(split, file)).combine_chunks()]
    else:
        tables = list(
            map(pa.Table.from_pylist, batched(read_rejects(f"{stored.dataset.directory}/{REJECTS}"), 100_000))
        )
    for rows in tables:
        is_drawn = split in (TRAIN, *job.split_rules.holdout) and bool(job.split_rules.holdout)
        rows = with_columns(rows, **{CORPUS_SPLIT: pa.repeat(text(TRAIN), len(rows))}) if is_drawn else rows
        columns = {HELD: np.ones(len(rows), bool), "batch": np.zeros(len(rows), int)}
        yield conformed(with_columns(rows, **columns), pa.schema(job.catalog.held_columns))


@dataclasses.dataclass(frozen=True)
class _Stored:
    fitted: FittedJob
    dataset: Earlier

    @classmethod
    def of(cls, job: Job) -> "_Stored":
        assert job.earlier is not None
        return cls(FittedJob.fit(job, IndexCounts()), job.earlier)  # A reused graph has fixed every shape.

    def examples_in(self, split: str, shard: File) -> Iterator[Rows]:
        directory, manifest = self.dataset.directory, self.dataset.manifest
        wanted = ["id", *self._texts, *self._labels, *self._arrays, *(name for clip in self._clips for name in clip)]
        wanted += (samples := list(stored_waveforms(manifest)))
        spec = {name: feature for name, feature in feature_spec(manifest, shard["bucket"]).items() if name in wanted}
        records = read_records(f"{directory}/{shard['path']}", manifest["settings"]["compression"])
        most = _CLIPS_AT_ONCE if samples else _MOST_PARSED
        for some in batched(records, min(_PARSED_BYTES * shard["examples"] // shard["bytes"] + 1, most)):
            parsed = with_spectrograms(tf.io.parse_example(some, spec), manifest, samples and self.dataset.graph())
            outputs = {name: value.numpy() for name, value in parsed.items()}
            columns = {column: self._lines(outputs[name]) for name, column in {"id": "id", **self._texts}.items()}
            columns |= {name: tokens.take(outputs[name]) for name, tokens in self._labels.items()}
            rows = pa.table(columns | {"split": pa.repeat(text(split), len(columns["id"]))})
            # No file is known for these, so each gets a path that no other has.
            place = pc.binary_join_element_wise(rows["split"], rows["id"], text(":"))
            more = dict.fromkeys(("location", *self.fitted.job.file_columns), place)
            more |= {"transcript": rows["window_text"]} if "window_text" in columns else {}
            more |= {_SKETCH: pa.array(self._sketches(outputs), pa.large_binary())} if self._clips else {}
            yield with_columns(rows, **more, **{WORDING: self._wording(rows, outputs)})

    def noted(self, rows: Rows) -> Rows:
        """The same of inputs. One that cannot be decoded has no sketch, and is rejected when it is to be written."""
        if not (self._arrays or self._clips):
            return with_columns(rows, **{WORDING: self._wording(rows, {})})
        wording, sketches = np.zeros(len(rows), np.uint64), np.full(len(rows), None)
        usable, size = (
            kept(with_columns(rows, place=np.arange(len(rows)))),
            _CLIPS_AT_ONCE if self._clips else _ARRAYS_AT_ONCE,
        )
        for first in range(0, len(usable), size):
            loaded, inputs = self.fitted.load(usable.slice(first, size))
            if len(loaded := kept(loaded)):
                outputs = {name: np.asarray(value) for name, value in self.dataset.graph().transform_fn(inputs).items()}
                wording[numbers(loaded, "place")] = self._wording(loaded, outputs)
                sketches[numbers(loaded, "place")] = np.array(self._sketches(outputs), object) if self._clips else None
        return with_columns(rows, **{WORDING: wording, _SKETCH: pa.array(sketches, pa.large_binary())})

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        """The column of each stored text."""
        texts = self.fitted.stored_texts.items()
        return {name: column for name, column in texts if name != "id" and not column.startswith(OTHER_COLUMN)}

    @functools.cached_property
    def _labels(self) -> dict[str, pa.Array]:
        return {name: pa.array(self.dataset.tokens(name), TEXT) for name in self._inputs_of_job("label")}

    @functools.cached_property
    def _arrays(self) -> list[str]:
        return self._inputs_of_job("array")

    @functools.cached_property
    def _clips(self) -> list[list[str]]:
        """The names of each clip's spectrogram and length."""
        return [self.fitted.inputs[name]["outputs"] for name in self._inputs_of_job("waveform")]

    def _inputs_of_job(self, kind: str) -> list[str]:
        names = (name for name, info in self.fitted.inputs.items() if info["kind"] == kind)
        return [name for name in names if not self.fitted.plain_inputs.get(name, "").startswith(OTHER_COLUMN)]

    def _lines(self, texts: np.ndarray) -> pa.Array:
        """A packed record has a line for each of its pairs."""
        column = pa.array(texts, pa.large_binary()).cast(TEXT)
        return pc.split_pattern(column, "\n").flatten() if self.fitted.job.shards.pack else column

    def _wording(self, rows: Rows, outputs: Mapping[str, Any]) -> np.ndarray:
        parts = [hashes(pc.replace_substring(rows[name], "\n", " ")) for name in (*self._texts.values(), *self._labels)]
        parts += [tf.fingerprint(outputs[name]).numpy().view("<u8")[:, 0] for name in self._arrays]
        return combined(np.zeros(len(rows), np.uint64), *parts)

    def _sketches(self, outputs: Mapping[str, Any]) -> list[bytes]:
        each = (
            [_projected(frames[:length]) for frames, length in zip(outputs[name], outputs[lengths], strict=True)]
            for name, lengths in self._clips
        )
        return [np.stack(clips).tobytes() for clips in zip(*each, strict=True)]


class _NoteAsStored(Step):
    def __init__(self, stored: _Stored) -> None:
        self._stored = stored

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        return self._stored.noted(rows)


class _MatchSketches(GroupedStep):
    """Each record accounts for one input. A further one with its sound is a copy, which is a finding."""

    needs_held = True

    def __init__(self, job: Job) -> None:
        self._inspection, self._has_windows = job.inspection, "window_text" in job.schema.names

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        """Only clips with as many frames can be the same. Windows all meet, since one may have gained a segment."""
        if self._has_windows:
            return np.zeros(len(rows), np.uint64)
        return hashes(pc.binary_slice(rows[_SKETCH], 0, 8))

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        names = ["id", "split", "location", WORDING, _SKETCH, *["transcript"] * self._has_windows]
        listed, is_sketched = rows.select(names).to_pylist(), present(rows, _SKETCH)
        records, inputs = (np.flatnonzero(is_sketched & (is_held(rows) == held)).tolist() for held in (True, False))
        alike, twins, taken = _alike(listed, inputs, records), dict[int, int](), set[int]()
        for columns in (("id", WORDING, "split"), (WORDING, "split"), (WORDING,), ("name",)):
            for row in (row for row in inputs if row not in twins):
                free = (other for other in alike[row] if other not in taken)
                if (twin := next((o for o in free if _agree(listed[row], listed[o], columns)), None)) is not None:
                    twins[row] = twin
                    taken.add(twin)
        new = [row for row in inputs if row not in twins]
        if self._has_windows:
            _check_windows([listed[row] for row in new], [listed[row] for row in records if row not in taken])
        if self._inspection and self._inspection.inspectors:
            rows = self._inspection.noted(
                rows, ((row, _copy(listed[row], listed[alike[row][0]])) for row in new if alike[row])
            )
        for fate, differing in ((Fate.KNOWN, ()), (Fate.MOVED, ("split",)), (Fate.REWORDED, (WORDING,))):
            chosen = [
                row for row, twin in twins.items() if not (differing and _agree(listed[row], listed[twin], differing))
            ]
            rows = with_fate(rows, np.isin(np.arange(len(rows)), chosen), fate)
        return rows


def _agree(first: Row, second: Row, columns: tuple[str, ...]) -> bool:
    if columns == ("name",):
        return first["id"].rpartition("/")[2] == second["id"].rpartition("/")[2]
    return all(first[name] == second[name] for name in columns)


def _alike(listed: list[Row], inputs: list[int], records: list[int]) -> dict[int, list[int]]:
    """For each input, the records with the same lengths and, within rounding, the same frames."""
    if not records:
        return {row: [] for row in inputs}
    sketches = np.frombuffer(b"".join(listed[row][_SKETCH] for row in records)).reshape(
        len(records), -1, 2 + _PROJECTIONS
    )
    order = np.argsort(sketches[:, 0, 2])
    sketches, places, firsts, found = sketches[order], np.array(records)[order], sketches[order, 0, 2], {}
    for row in inputs:
        ours = np.frombuffer(listed[row][_SKETCH]).reshape(sketches.shape[1:])
        most = _MOST_DIFFERENCE * ours[:, 1]
        near = slice(
            np.searchsorted(firsts, ours[0, 2] - most[0]), np.searchsorted(firsts, ours[0, 2] + most[0], "right")
        )
        differences = np.abs(sketches[near] - ours)
        found[row] = places[near][((differences[..., 0] == 0) & (differences[..., 1:].max(-1) <= most)).all(1)].tolist()
    return found


def _copy(row: Row, other: Row) -> Finding:
    kind = "duplicate_audio" if row["split"] == other["split"] else "leaked_audio"
    detail = f"the clip is the same as that of {other['id']} in {other['split']}"
    return Finding(kind, 2, detail, more={"other_id": other["id"], "other_split": other["split"]})


def _check_windows(new: list[Row], unmatched: list[Row]) -> None:
    """A record does not say which segments its window has, so one that has changed cannot be told from a new one."""
    texts = collections.defaultdict[str, list[str]](list)
    for record in unmatched:
        texts[record["id"].rpartition(":")[0] or record["id"]].append(f" {record['transcript']} ")
    for row in new:
        segments = [f" {line} " for line in row["transcript"].split("\n") if len(line) >= _LEAST_TELLING_CHARACTERS]
        if any(line in held for held in texts[row["id"].rpartition(":")[0] or row["id"]] for line in segments):
            raise TpuprepError(
                f"{row['location']}: the dataset seems to hold some of this window's segments, and has no catalog to "
                "tell which. Give only new recordings, or make the dataset again with --overwrite."
            )


def _projected(frames: np.ndarray) -> np.ndarray:
    """The number of frames, their norm, and their projections on some fixed random directions."""
    by_time, by_bin = (_directions(size.bit_length(), axis)[:size] for axis, size in enumerate(frames.shape))
    return np.array([len(frames), np.linalg.norm(frames), *((frames @ by_bin) * by_time).sum(0, np.float64)], float)


@functools.cache
def _directions(bits: int, axis: int) -> np.ndarray:
    return np.random.default_rng(axis).standard_normal((1 << bits, _PROJECTIONS), np.float32)
