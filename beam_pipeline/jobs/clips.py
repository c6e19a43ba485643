"""Opening the clips that rows refer to. Bad audio rejects its row; a storage error is raised, and is never a reject."""

from collections.abc import Callable
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from beam_pipeline import storage
from beam_pipeline.rows import Rows, alive, numbers, present, reject, reject_each, with_columns
from tpuprep import audio
from tpuprep.audio import bulk
from tpuprep.errors import TpuprepError
from tpuprep.manifest import STAGING
from transforms.spectrogram import SpectrogramPart

T = TypeVar("T")


class Decoded(NamedTuple):
    """For every row: its number of samples, 0 if it was not decoded, and whether it was cut. Then the clips."""

    lengths: np.ndarray
    cut: np.ndarray
    waveforms: tf.RaggedTensor

    def of(self, chosen: np.ndarray) -> tf.RaggedTensor:
        """The clips of some of the decoded rows."""
        wanted = chosen[self.lengths > 0]
        return self.waveforms if wanted.all() else tf.gather(self.waveforms, np.flatnonzero(wanted))


def with_versions(rows: Rows, prefix: str) -> Rows:
    """Each file's size and version, by which a later run notices that it has changed."""
    paths, sizes, versions = (rows[prefix + name].to_pylist() for name in ("audio", "bytes", "version"))
    unknown = list({paths[row] for row in np.flatnonzero(alive(rows)) if sizes[row] is None})
    found = dict(zip(unknown, storage.each(storage.stat, unknown, any(map(storage.is_remote, unknown))), strict=True))
    for row, path in enumerate(paths):
        if path in found:
            _, sizes[row], versions[row] = found[path] or (path, -1, 0)
        if path and f"/{STAGING}/" in path:  # Unpacked from an archive, whose own version is in the path.
            versions[row] = 0
    rows = with_columns(rows, **{f"{prefix}bytes": sizes, f"{prefix}version": versions})
    return reject(rows, numbers(rows, f"{prefix}bytes") < 0, "missing", lambda row: f"{paths[row]} does not exist")


def with_lengths(rows: Rows, part: SpectrogramPart, chosen: np.ndarray, thorough: bool) -> Rows:
    """Fills in the chosen rows' `samples`."""

    def measure(file: BinaryIO, size: int, span: audio.Span) -> int:
        return audio.measure(file, size, part.frontend.sample_rate, span, thorough)

    rows, lengths = _visit(rows, part.prefix, chosen, measure)
    return with_columns(rows, **{f"{part.prefix}samples": [lengths.get(row) for row in range(len(rows))]})


def expect(rows: Rows, part: SpectrogramPart, chosen: np.ndarray) -> None:
    """Has the disk start on the chosen rows' clips."""
    paths = rows[f"{part.prefix}audio"].to_pylist()
    storage.expect((paths[row] for row in _local_files(rows, paths, chosen)), _plain_bytes(part))


def decode(rows: Rows, part: SpectrogramPart, chosen: np.ndarray) -> tuple[Rows, Decoded]:
    rate, paths = part.frontend.sample_rate, rows[f"{part.prefix}audio"].to_pylist()
    small = numbers(rows, f"{part.prefix}bytes") <= _plain_bytes(part)
    likely = [row for row in _local_files(rows, paths, chosen & small) if paths[row].endswith(".wav")]
    lengths, cut, waveforms = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool), None
    if likely:
        plain, waveforms = bulk.read_plain_wavs([paths[row] for row in likely], rate, part.samples)
        lengths[np.array(likely)[plain]] = np.diff(waveforms.row_splits)

    if waveforms is None or (chosen & (lengths == 0)).any():

        def one(file: BinaryIO, size: int, span: audio.Span) -> audio.Clip:
            return audio.decode(file, size, rate, part.samples, span)

        rows, clips = _visit(rows, part.prefix, chosen & (lengths == 0), one)
        if waveforms is not None and lengths.any():
            pieces = np.split(np.asarray(waveforms.values), np.asarray(waveforms.row_splits)[1:-1])
            clips |= {
                row: audio.Clip(piece, False)
                for row, piece in zip(np.flatnonzero(lengths).tolist(), pieces, strict=True)
            }
        for row, clip in clips.items():
            lengths[row], cut[row] = len(clip.samples), clip.cut
        waveforms = bulk.joined([clips[row].samples for row in sorted(clips)])

    probed = present(rows, f"{part.prefix}samples") & (lengths > 0)
    changed = probed & (cut | (lengths != numbers(rows, f"{part.prefix}samples")))
    # A window's input was decoded whole before, and is already counted as written.
    for row in np.flatnonzero(changed | (present(rows, "window") & chosen & (lengths == 0))).tolist():
        raise TpuprepError(f"{paths[row]} changed during the run. Repeat the command when the corpus is at rest.")
    return rows, Decoded(lengths, cut, waveforms)


def _local_files(rows: Rows, paths: list[str], chosen: np.ndarray) -> list[int]:
    """The chosen rows whose clips start where a local file does."""
    return [row for row in np.flatnonzero(chosen & ~present(rows, "start")).tolist() if paths[row].startswith("/")]


def _plain_bytes(part: SpectrogramPart) -> int:
    return bulk.HEADER_BYTES + 2 * part.samples


def _visit(
    rows: Rows, prefix: str, chosen: np.ndarray, action: Callable[[BinaryIO, int, audio.Span], T]
) -> tuple[Rows, dict[int, T]]:
    names = (f"{prefix}audio", f"{prefix}bytes", "start", "duration", "location")
    paths, sizes, starts, durations, locations = (rows[name].to_pylist() for name in names)
    results: dict[int, T] = {}
    verdicts: dict[int, tuple[str, str]] = {}

    def one(row: int) -> None:
        try:
            with storage.reading(paths[row], sizes[row]) as file:
                results[row] = action(file, sizes[row], audio.Span(starts[row] or 0.0, durations[row]))
            return
        except audio.BadAudio as error:
            reason, detail = error.reason, str(error)
        except FileNotFoundError:
            reason, detail = "missing", "the file is gone"
        except PermissionError:
            reason, detail = "unreadable", "permission to read the file is denied"
        verdicts[row] = reason, detail if paths[row] == locations[row] else f"{paths[row]}: {detail}"

    visited = np.flatnonzero(chosen).tolist()
    storage.each(one, visited, remote=any(storage.is_remote(paths[row]) for row in visited))
    return reject_each(rows, verdicts), results
