"""Getting back what the catalog's rows stand for: their records, and their audio."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from beam_pipeline.jobs.fields import sound
from beam_pipeline.rows.table import Rows, numbers, present, with_cells
from tpuprep.errors import TpuprepError
from tpuprep.features import compact
from tpuprep.manifest import Manifest, offsets_path, record_shapes
from tpuprep.manifest_types import File
from tpuprep.reading import examples
from tpuprep.reading.record_file import RecordFile, UnpackedCopies
from tpuprep.reading.shards import Shard

if TYPE_CHECKING:  # It would bring TensorFlow to the workers that run a model.
    from beam_pipeline.jobs.fields.clip import ClipField

_BYTES_WORTH_A_SEEK = 1 << 20


def records_of(
    directory: str, manifest: Manifest, shard: File, wanted: Sequence[int], moved: Mapping[str, str] | None = None
) -> Iterator[bytes]:
    """The records with these rising numbers. `moved` says where files lie that are not yet in the dataset's folder."""
    path, offsets = ((moved or {}).get(n, f"{directory}/{n}") for n in (shard["path"], offsets_path(shard["path"])))
    is_gzip = manifest["settings"]["compression"] == "gzip"
    file = RecordFile(Shard(path, shard["examples"], gzip=is_gzip, offsets=offsets), UnpackedCopies())
    if not is_gzip and len(wanted) * _BYTES_WORTH_A_SEEK < shard["bytes"]:
        return map(file.record, wanted)
    return itertools.compress(
        itertools.islice(file.records(), wanted[-1] + 1), np.isin(np.arange(wanted[-1] + 1), wanted)
    )


def parsed(records: Sequence[bytes], manifest: Manifest, bucket: int) -> dict[str, Any]:
    schema = {n: (manifest["features"][n]["dtype"], shape) for n, shape in record_shapes(manifest, bucket).items()}
    return compact.restored(examples.parse(records, schema), manifest, bucket)


def clips_in_corpus(rows: Rows, clip: "ClipField") -> Iterator[np.ndarray | None]:
    """Each row's samples, or None where its file is gone or has another sound now."""
    prefix, everyone = clip.options.prefix, np.ones(len(rows), bool)
    proofs = (clip.reader.digest_column, sound.column(prefix, "hash"))
    reader, clips = clip.reader.as_catalogued(rows)
    clips = with_cells(clips, everyone, **{proofs[0]: None, f"{prefix}bytes": None})
    clips = reader.located(clips, present(clips, clip.path_column))
    for number in range(len(rows)):
        samples = None
        if numbers(one := clips.slice(number, 1), f"{prefix}bytes")[0] > 0:
            with contextlib.suppress(TpuprepError):
                one, decoded = reader.decode(one, clip.step.samples)
                if decoded.lengths[0] and any(one[name][0] == rows[name][number] for name in proofs):
                    samples = np.asarray(decoded.waveforms.values)
        yield samples
