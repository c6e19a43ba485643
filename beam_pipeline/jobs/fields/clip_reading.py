"""Opening the clips that rows refer to. Bad audio rejects its row; a storage error is raised, and is never a reject."""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Callable
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import tensorflow as tf
import xxhash

from beam_pipeline.files import slices, storage
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.recording_cache import cache_of, digest_of_file
from beam_pipeline.rows.findings import MEASURED
from beam_pipeline.rows.table import Rows, alive, numbers, present, reject, reject_each, with_cells, with_columns
from tpuprep import audio
from tpuprep.audio import bulk
from tpuprep.audio.decoder import SeekPointCache
from tpuprep.errors import TpuprepError
from tpuprep.manifest import STAGING

T = TypeVar("T")
# The reasons that come of reading a file, and that can go away while its size and time stay as they are.
FILE_FAULTS = frozenset({"unreadable", "missing", "not_audio", "empty", "truncated", "corrupt", "not_finite"})
_SAMPLES_AT_ONCE = 20_000_000
_MOST_FETCHED_AT_ONCE = 16 << 20


class Decoded(NamedTuple):
    """For every row: its number of samples, 0 if it was not decoded; whether it was cut.

    `waveforms` has the clips of the rows that were decoded.
    """

    lengths: np.ndarray
    cut: np.ndarray
    waveforms: tf.RaggedTensor


@dataclasses.dataclass(frozen=True)
class ClipReader:
    """Reads one clip of each row.

    Attributes:
        prefix: Of the clip's columns: '', 'source_' or 'target_'.
        channel, track: The ones that the user asked for.
        scratch: A folder for this run's own files.
    """

    prefix: str
    rate: int
    channel: int | None = None
    scratch: str | None = None
    track: int | None = None

    @property
    def digest_column(self) -> str:
        """It has a hash of the bytes of the clip's file."""
        return f"{MEASURED}{self.prefix}file_hash"

    @property
    def taken_columns(self) -> tuple[str, str]:
        """They have the channel and the track that the row or the user has named."""
        return f"{MEASURED}{self.prefix}taken_channel", f"{MEASURED}{self.prefix}taken_track"

    def with_taken(self, rows: Rows) -> Rows:
        channels = rows["channel"].fill_null(self.channel) if self.channel else rows["channel"]
        tracks = np.full(len(rows), self.track) if self.track else rows["track"]
        return with_columns(rows, **dict(zip(self.taken_columns, (channels, tracks), strict=True)))

    def as_catalogued(self, rows: Rows) -> tuple["ClipReader", Rows]:
        """A reader, and rows for it, that take each clip as the batch did which has brought it."""
        channels, tracks = (rows[name] for name in self.taken_columns)
        unknown = dict.fromkeys(("reason", "window", f"{self.prefix}samples", *sound.columns(self.prefix)))
        rows = with_cells(rows, np.ones(len(rows), bool), channel=channels, track=tracks, **unknown)
        return dataclasses.replace(self, channel=None, track=None), rows

    def located(self, rows: Rows, chosen: np.ndarray) -> Rows:
        """Fills in the size and the version of the chosen rows' files. The size of one that is missing is -1."""
        prefix = self.prefix
        paths, sizes, versions = (rows[prefix + name].to_pylist() for name in ("audio", "bytes", "version"))
        found = storage.stat_each({paths[row] for row in np.flatnonzero(chosen) if sizes[row] is None})
        for row, path in enumerate(paths):
            if path in found and sizes[row] is None:
                _, sizes[row], versions[row] = found[path] or (path, -1, 0)
            if path and f"/{STAGING}/" in path:  # Unpacked or copied, under a name that stands for its content.
                versions[row] = 0
        return with_columns(rows, **{f"{prefix}bytes": sizes, f"{prefix}version": versions})

    def with_versions(self, rows: Rows) -> Rows:
        rows = self.located(rows, alive(rows))
        paths, is_missing = rows[f"{self.prefix}audio"], numbers(rows, f"{self.prefix}bytes") < 0
        return reject(rows, is_missing, "missing", lambda row: f"{paths[row].as_py()} does not exist")

    def with_digests(self, rows: Rows, chosen: np.ndarray) -> Rows:
        """Reads the files of the chosen rows that have no digest yet. One that cannot be read stays without."""
        if not (chosen := chosen & present(rows, f"{self.prefix}audio") & ~present(rows, self.digest_column)).any():
            return rows
        rows = self.located(rows, chosen)
        entries, is_segment = self._entries(rows), present(rows, "start") | present(rows, "duration")
        files = {entries[row]: is_segment[row] for row in np.flatnonzero(chosen).tolist() if entries[row].size >= 0}

        def digest(entry: storage.Entry) -> int | None:
            with contextlib.suppress(FileNotFoundError, PermissionError), storage.reading(*entry[:2]) as file:
                return self._digest(file, entry, files[entry])
            return None

        remote = any(storage.is_remote(entry.path) for entry in files)
        found = dict(zip(files, storage.each(digest, files, remote), strict=True))
        return with_cells(rows, chosen, **{self.digest_column: list(map(found.get, entries))})

    def with_lengths(self, rows: Rows, chosen: np.ndarray, thorough: bool) -> Rows:
        """Fills in the chosen rows' `samples`."""

        def measure(file: BinaryIO, size: int, span: audio.Span, seek_points: SeekPointCache | None) -> int:
            return audio.measure(file, size, self.rate, span, thorough, seek_points)

        rows, lengths = self._visit(rows, chosen, measure)
        return with_cells(rows, chosen, **{f"{self.prefix}samples": [lengths.get(row) for row in range(len(rows))]})

    def measured(self, rows: Rows, chosen: np.ndarray, most: int) -> Rows:
        """Decodes the chosen rows' clips a few at a time, and keeps only what `decode` adds to the rows."""
        if not chosen.any():
            return rows
        some, size = rows.filter(chosen), _SAMPLES_AT_ONCE // most + 1
        tables = [self.decode(some.slice(first, size), most)[0] for first in range(0, len(some), size)]
        order = np.argsort(np.argsort(~chosen, kind="stable"))
        return pa.concat_tables([*tables, rows.filter(~chosen)]).take(order)

    def prefetch(self, rows: Rows, most: int) -> None:
        """Has the disk start on the first `most` samples of the kept rows' clips."""
        paths = rows[f"{self.prefix}audio"].to_pylist()
        storage.prefetch((paths[row] for row in _whole_local_files(rows, paths, alive(rows))), _plain_bytes(most))

    def decode(self, rows: Rows, most: int) -> tuple[Rows, Decoded]:
        """Up to `most` samples of each kept row's clip. The rows gain its digest, and what `sound.py` measures."""
        paths, sizes, chosen = (
            rows[f"{self.prefix}audio"].to_pylist(),
            numbers(rows, f"{self.prefix}bytes"),
            alive(rows),
        )
        is_first = np.maximum(numbers(rows, "channel"), max(self.channel or 1, self.track or 1)) == 1
        may_be_plain = chosen & (sizes <= _plain_bytes(most)) & is_first
        likely = [row for row in _whole_local_files(rows, paths, may_be_plain) if paths[row].endswith(".wav")]
        lengths, waveforms = np.zeros(len(rows), np.int64), None
        cut, clips, sounds = np.zeros(len(rows), bool), dict[int, audio.Clip](), dict[int, sound.Sound]()
        digests = rows[self.digest_column].to_pylist()
        if likely:
            seen = []
            plain, waveforms = bulk.read_plain_wavs(
                [paths[row] for row in likely],
                self.rate,
                most,
                lambda file: seen.append(xxhash.xxh3_64_intdigest(file)),
            )
            for row, digest in zip(np.array(likely)[plain].tolist(), seen, strict=True):
                digests[row] = digest
            lengths[np.array(likely)[plain]] = np.diff(splits := np.asarray(waveforms.row_splits))
            values = np.asarray(waveforms.values)
            for row, (start, end) in zip(np.flatnonzero(lengths).tolist(), itertools.pairwise(splits), strict=True):
                clips[row] = audio.Clip(samples := values[start:end], False)
                sounds[row] = sound.measure(samples, self.rate, audio.Original("wav", self.rate, samples))
        changed = (lengths > 0) & (_plain_bytes(lengths) != sizes)

        if waveforms is None or (chosen & (lengths == 0)).any():

            def one(
                file: BinaryIO, size: int, span: audio.Span, seek_points: SeekPointCache | None
            ) -> tuple[audio.Clip, sound.Sound]:
                clip, source = audio.decode_with_source(file, size, self.rate, most, span, seek_points)
                return clip, sound.measure(clip.samples, self.rate, source)

            rows, others = self._visit(rows, chosen & (lengths == 0), one, digests)
            for row, both in others.items():
                clips[row], sounds[row] = both
            for row, clip in clips.items():
                lengths[row], cut[row] = len(clip.samples), clip.cut
            waveforms = bulk.joined([clips[row].samples for row in sorted(clips)])

        probed = present(rows, f"{self.prefix}samples") & (lengths > 0)
        changed |= probed & (cut | (lengths != numbers(rows, f"{self.prefix}samples")))
        # A window's input was decoded whole before, and is already counted as written.
        for row in np.flatnonzero(changed | (present(rows, "window") & chosen & (lengths == 0))).tolist():
            raise _changed(paths[row])
        rows = with_columns(rows, **{self.digest_column: digests})
        return sound.with_sounds(rows, self.prefix, sounds), Decoded(lengths, cut, waveforms)

    def _entries(self, rows: Rows) -> list[storage.Entry]:
        return list(
            map(storage.Entry, *(rows[self.prefix + name].to_pylist() for name in ("audio", "bytes", "version")))
        )

    def _digest(self, file: BinaryIO, entry: storage.Entry, is_segment: bool) -> int:
        return digest_of_file(file, entry, self._cache_folder, is_segment)

    @property
    def _cache_folder(self) -> str | None:
        return self.scratch and f"{self.scratch}/recordings"

    def _visit(
        self,
        rows: Rows,
        chosen: np.ndarray,
        action: Callable[[BinaryIO, int, audio.Span, SeekPointCache | None], T],
        digests: list[int | None] | None = None,
    ) -> tuple[Rows, dict[int, T]]:
        """Any `digests` that are missing are filled in while the files are open."""
        entries = self._entries(rows)
        names = ("start", "duration", "channel", "track", "window", "location")
        starts, durations, channels, tracks, windows, locations = (rows[name].to_pylist() for name in names)
        results: dict[int, T] = {}
        verdicts: dict[int, tuple[str, str]] = {}

        def one(row: int) -> None:
            entry = entries[row]
            channel, track = channels[row] or self.channel, self.track or tracks[row]
            span = audio.Span(starts[row] or 0.0, durations[row], channel, windows[row] is not None, track)
            is_segment = bool(span.start or span.duration)
            seek_points = cache_of(entry, track, self._cache_folder) if is_segment else None
            try:
                with storage.reading(entry.path, entry.size) as file:
                    if file.seek(0, io.SEEK_END) != entry.size:
                        raise _changed(entry.path)
                    file.seek(0)
                    if digests is not None and digests[row] is None:
                        if storage.is_remote(entry.path) and entry.size <= _MOST_FETCHED_AT_ONCE and not is_segment:
                            file = io.BytesIO(file.read())  # Or it would be fetched twice.
                        results[row] = action(file, entry.size, span, seek_points)
                        digests[row] = self._digest(file, entry, is_segment)
                    else:
                        results[row] = action(file, entry.size, span, seek_points)
                return
            except audio.BadAudio as error:
                reason, detail = error.reason, str(error)
            except FileNotFoundError:
                reason, detail = "missing", "the file is gone"
            except PermissionError:
                reason, detail = "unreadable", "permission to read the file is denied"
            is_named = entry.path == locations[row] or slices.parse(entry.path)
            verdicts[row] = reason, detail if is_named else f"{entry.path}: {detail}"

        visited = np.flatnonzero(chosen).tolist()
        storage.each(one, visited, remote=any(storage.is_remote(entries[row].path) for row in visited))
        return reject_each(rows, verdicts), results


def _changed(path: str) -> TpuprepError:
    return TpuprepError(f"{path} changed during the run. Repeat the command when the corpus is at rest.")


def _whole_local_files(rows: Rows, paths: list[str], chosen: np.ndarray) -> list[int]:
    """The chosen rows whose clips are no segments, and lie on this machine."""
    whole = ~present(rows, "start") & ~present(rows, "duration")
    return [row for row in np.flatnonzero(chosen & whole).tolist() if paths[row].startswith("/")]


def _plain_bytes(samples: T) -> T:
    return bulk.HEADER_BYTES + 2 * samples  # type: ignore[operator,return-value]
