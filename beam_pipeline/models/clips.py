"""The audio of a catalog's examples: from their stored waveforms, or from the corpus, wherever that now lies."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np
import soxr
import xxhash

from beam_pipeline.dataset import stored
from beam_pipeline.files import storage
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.recording_cache import cache_of, digest_of_file
from beam_pipeline.models.hearing import RATE
from beam_pipeline.rows.findings import MEASURED
from beam_pipeline.rows.table import Row
from tpuprep import audio
from tpuprep.manifest import FULL_SCALE, Manifest, stored_waveforms

_CHANNEL, _TRACK, _FILE_HASH = (MEASURED + name for name in ("taken_channel", "taken_track", "file_hash"))
COLUMNS = ("audio", "start", "duration", _CHANNEL, _TRACK, _FILE_HASH, sound.column("", "hash"), "shard", "record")


@dataclasses.dataclass(frozen=True)
class CatalogClips:
    """`audio_root` is where a corpus has moved to, and `scratch` a folder for the seek points of recordings."""

    directory: str
    manifest: Manifest
    audio_root: str | None
    scratch: str

    def of(self, row: Row) -> tuple[np.ndarray, str | None] | None:
        """The samples that a model takes and the path of their file, or None if no file has them any more."""
        found = (self._stored(row), row["audio"]) if stored_waveforms(self.manifest) else self._from_corpus(row)
        rate = self.manifest["settings"]["sample_rate"]
        return found if found is None or rate == RATE else (soxr.resample(found[0], rate, RATE), found[1])

    def _stored(self, row: Row) -> np.ndarray:
        shards = (shard for split in self.manifest["splits"].values() for shard in split["shards"])
        shard = next(shard for shard in shards if shard["path"] == row["shard"])
        records = list(stored.records_of(self.directory, self.manifest, shard, [row["record"]]))
        content = stored.parsed(records, self.manifest, shard["bucket"])["waveform"][0]
        return np.frombuffer(content, "<i2") / np.float32(FULL_SCALE)

    def _from_corpus(self, row: Row) -> tuple[np.ndarray, str] | None:
        info = self.manifest["graph"]["inputs"]["waveform"]
        span = audio.Span(row["start"] or 0.0, row["duration"], row[_CHANNEL], True, row[_TRACK])
        for entry in filter(None, map(storage.stat, self._places(row["audio"] or ""))):
            cache = cache_of(entry, span.track, f"{self.scratch}/recordings") if span.start or span.duration else None
            with contextlib.suppress(audio.BadAudio, PermissionError), storage.reading(*entry[:2]) as file:
                samples = audio.decode(file, entry.size, info["sample_rate"], info["samples"], span, cache).samples
                # Another machine's decoder may round in another way, and new tags change only the bytes.
                is_same = xxhash.xxh3_64_intdigest(samples.data) == row[sound.column("", "hash")]
                if is_same or digest_of_file(file, entry, f"{self.scratch}/recordings", bool(cache)) == row[_FILE_HASH]:
                    return samples, entry.path
        return None

    def _places(self, path: str) -> Iterator[str]:
        """Below the root, each ending of its path is tried."""
        names = path.split("/") if path else []
        yield from (f"{self.audio_root}/{'/'.join(names[n:])}" for n in range(len(names) - 1, 0, -1) if self.audio_root)
        yield from [path] * bool(path)
