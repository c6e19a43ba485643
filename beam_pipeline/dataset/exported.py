"""`export --format parquet`: a dataset's audio and text, in the layout of a dataset on Hugging Face's hub."""

import collections
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import soundfile
import xxhash
import yaml

from beam_pipeline.dataset import stored
from beam_pipeline.dataset.moves import move_files
from beam_pipeline.dataset.revision import Revision, plan_revisions
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.files.ahead import batched
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows.table import TEXT, Row, Rows, numbers
from tpuprep.errors import TpuprepError
from tpuprep.manifest import FULL_SCALE, STAGING, stored_waveforms

_CARD, _DATA = "README.md", "data"
_AUDIO = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_COPIED_AS_THEY_ARE = ("wav", "flac", "mp3")
_CLIPS_IN_A_GROUP, _TEXTS_IN_A_GROUP = 100, 100_000


def prepare(output: str) -> None:
    """Stops unless the folder is empty, or has only what an export that was stopped has left."""
    folders, files = storage.children(output, 100)
    others = {*folders, *files} - {STAGING} - ({_CARD, _DATA} if storage.stat(_mark(output)) else set())
    if others or storage.stat(output):
        raise TpuprepError(f"--output {output} is not empty. Give a new folder.")
    if storage.stat(_mark(output)):
        storage.remove_tree(f"{output}/{_DATA}")
        storage.remove(f"{output}/{_CARD}")


def publish(job: Job, survey: Survey, workspace: Workspace) -> None:
    """The card goes first and names every file, so that an export which lacks one does not open."""
    output, revisions = workspace.output, plan_revisions(job, survey.changes)
    by_split, moves = collections.defaultdict[str, list[int]](list), dict[str, str]()
    for number, revision in enumerate(revisions):
        by_split[re.sub(r"\W", "_", revision.place.split)].append(number)  # The library allows no other names.
    listed = []
    for split, parts in by_split.items():
        paths = [f"{_DATA}/{split}-{number:05}-of-{len(parts):05}.parquet" for number in range(len(parts))]
        moves |= {
            path: staged_at(workspace, part).removeprefix(f"{output}/") for path, part in zip(paths, parts, strict=True)
        }
        listed.append({"split": split, "path": paths})
    header = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": listed}]}, allow_unicode=True)
    storage.write(_mark(output), b"")
    storage.write(
        f"{output}/{_CARD}", f"---\n{header}---\n\nExported from a dataset of `tpuprep {job.name}`.\n".encode()
    )
    move_files(output, moves)
    storage.remove(_mark(output))


def _mark(output: str) -> str:
    return f"{output}/{STAGING}/exporting"


def staged_at(workspace: Workspace, number: int) -> str:
    return f"{workspace.scratch}/exported/{number}.parquet"


def write_part(rows: Rows, revision: Revision, job: Job, path: str, workspace: Workspace) -> None:
    """One shard's examples, given in their order."""
    size = _CLIPS_IN_A_GROUP if job.clips or job.name == "arrays" else _TEXTS_IN_A_GROUP
    records = batched(_records(rows, revision, job), size)
    tables = (_table(rows.slice(first, size), records, revision, job) for first in range(0, len(rows), size))
    with storage.creating(path) as file, pq.ParquetWriter(file, (first := next(tables)).schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
            workspace.report("written", len(table))


def _records(rows: Rows, revision: Revision, job: Job) -> Iterator[bytes]:
    assert job.earlier is not None
    wanted = numbers(rows, "record").tolist()
    yield from stored.records_of(job.earlier.directory, job.earlier.manifest, revision.olds[0], wanted)


def _table(rows: Rows, records: Iterator[list[bytes]], revision: Revision, job: Job) -> pa.Table:
    """It takes the next of the `records` only if they hold something that the catalog does not."""
    assert job.changed is not None
    arrays = [name for name in job.catalog.identity.wording if name not in rows.schema.names]
    waveforms = stored_waveforms(job.changed)
    features = stored.parsed(next(records), job.changed, revision.place.bucket) if arrays or waveforms else {}
    columns, described = {"id": rows["id"]}, {}
    for clip in job.clips:
        if waveforms:
            clips = [_as_flac(np.frombuffer(content, "<i2"), clip) for content in features[clip.step.waveform]]
        else:
            clips = list(_from_corpus(rows, clip))
        columns[clip.path_column] = pa.array(clips, _AUDIO)
        described[clip.path_column] = {"_type": "Audio", "sampling_rate": clip.reader.rate}
    for name in (name.partition(":")[2] for name in arrays):
        columns[name] = _nested(
            features[name].astype(bool) if job.changed["features"][name].get("bool") else features[name]
        )
    texts = [name for name in job.catalog.identity.wording if name not in arrays]
    columns |= {name: rows[name] for name in (*texts, *["speaker"] * bool(job.clips))}
    if "window_text" in rows.schema.names:
        columns["transcript"] = pc.replace_substring(rows["transcript"], "\n", " ")
    for name in job.catalog.kept:
        columns.setdefault(name, job.catalog.kept_column(rows, name))
    table = pa.table(
        {name: column.cast(pa.string()) if column.type == TEXT else column for name, column in columns.items()}
    )
    return table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": described}})})


def _nested(values: np.ndarray) -> pa.Array:
    column = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def _as_flac(samples: np.ndarray, clip: ClipField) -> dict[str, Any]:
    soundfile.write(content := io.BytesIO(), samples, clip.reader.rate, "PCM_16", format="FLAC")
    return {"bytes": content.getvalue(), "path": None}


def _from_corpus(rows: Rows, clip: ClipField) -> Iterator[dict[str, Any]]:
    """A whole file in a common format is copied. Any other clip is decoded as it was for its record."""
    listed = rows.to_pylist()
    remote = any(storage.is_remote(row[clip.path_column] or "") for row in listed)

    def audio_of(number: int) -> dict[str, Any]:
        if content := _whole_file(listed[number], clip):
            return {"bytes": content, "path": None}
        if (samples := next(stored.clips_in_corpus(rows.slice(number, 1), clip))) is None:
            row = listed[number]
            raise TpuprepError(
                f"The audio of {row['id']} is no longer at {row[clip.path_column] or row['location']}, or has changed. "
                "Put it back or, if the corpus has moved, run the job with --update and its new --input."
            )
        return _as_flac(np.clip(np.rint(samples * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1).astype(np.int16), clip)

    yield from storage.each(audio_of, range(len(rows)), remote)


def _whole_file(row: Row, clip: ClipField) -> bytes | None:
    prefix, path = clip.options.prefix, row[clip.path_column]
    is_part = any(row[name] for name in ("start", "duration", f"{prefix}cut", *clip.reader.taken_columns))
    if is_part or row[sound.column(prefix, "format")] not in _COPIED_AS_THEY_ARE or not (path and storage.stat(path)):
        return None
    with storage.reading(path) as file:
        content = file.read()
    return content if xxhash.xxh3_64_intdigest(content) == row[clip.reader.digest_column] else None
