"""Audio files to mono float32 samples, the same way in the pipeline and at serving time.

A file is recognised by its content. Every decoder is a wheel: libsndfile, miniaudio, FFmpeg (PyAV) and soxr.
"""

import contextlib
import io
import math
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from tpuprep.audio.containers import container
from tpuprep.audio.decoder import BadAudio, Decoder
from tpuprep.audio.wav import open_wav
from tpuprep.errors import size_text

__all__ = ["BadAudio", "Clip", "Span", "container", "decode", "decode_bytes", "measure"]

MOST_BYTES = 2 << 30
MOST_SECONDS = 3600
_RATES = range(100, 768_001)
_LOUDEST = 1e9  # Past this a power spectrum overflows float32.
_OVERSHOOT_SECONDS = 0.5  # How far past its recording a segment may claim to end; Kaldi allows the same.
_ROUNDING_SECONDS = 0.02  # A stated duration this near the file's own means the whole file.


class Span(NamedTuple):
    """A part of a recording, in seconds. No duration means to its end."""

    start: float = 0.0
    duration: float | None = None


class Clip(NamedTuple):
    """Samples, and whether there were more than were asked for."""

    samples: np.ndarray
    cut: bool


WHOLE = Span()


def decode(file: BinaryIO, size: int, rate: int, most: int | None = None, span: Span = WHOLE) -> Clip:
    """Up to `most` samples at `rate`, with the channels averaged. Raises `BadAudio`."""
    with _opened(file, size, span) as decoder:
        # The resampler's filter looks ahead, so a trimmed clip is read a little past its end.
        margin = 1 if decoder.rate == rate else decoder.rate // 5
        wanted = None if most is None else math.ceil(most * decoder.rate / rate) + margin
        samples = _read(decoder, span, wanted)
        if decoder.rate != rate:
            import soxr

            length = _resampled(len(samples), decoder.rate, rate)
            samples = soxr.resample(samples, decoder.rate, rate, "HQ")[:length]
            samples = np.pad(samples, (0, length - len(samples)))
    return Clip(samples[:most], most is not None and len(samples) > most)


def decode_bytes(content: bytes, rate: int, most: int | None = None) -> Clip:
    return decode(io.BytesIO(content), len(content), rate, most)


def measure(file: BinaryIO, size: int, rate: int, span: Span = WHOLE, thorough: bool = False) -> int:
    """The number of samples that `decode` gives. Decodes only if `thorough`, or if the header cannot be trusted."""
    with _opened(file, size, span) as decoder:
        if thorough or decoder.frames is None or not decoder.trusted:
            frames = len(_read(decoder, span, None))
        else:
            start, most = _bounds(decoder, span)
            frames = _kept(decoder, span, max(min(decoder.frames - start, most), 0))
            decoder.read(start + frames - 1, 1)  # A file that was cut short fails here.
        return _resampled(frames, decoder.rate, rate)


def _resampled(frames: int, source_rate: int, rate: int) -> int:
    return max((2 * frames * rate + source_rate) // (2 * source_rate), 1)


@contextlib.contextmanager
def _opened(file: BinaryIO, size: int, span: Span) -> Iterator[Decoder]:
    if not size:
        raise BadAudio("empty", "the file has no bytes")
    if size > MOST_BYTES and span.duration is None:
        raise BadAudio("too_large", f"the file is {size_text(size)}; the limit is {size_text(MOST_BYTES)}. Split it")
    head = file.read(512)
    kind = container(head)
    if kind is None:
        raise BadAudio("not_audio", f"the file starts with {head[:12]!r}, which is no audio format that tpuprep knows")
    decoder = open_wav(file, head, size) if kind == "wav" else None
    if decoder is None:
        from tpuprep.audio.sndfile import open_sndfile

        decoder = open_sndfile(file, kind, head, size)
    if decoder is None:
        from tpuprep.audio.ffmpeg import FfmpegDecoder

        decoder = FfmpegDecoder(file, kind)
    try:
        if decoder.rate not in _RATES:
            raise BadAudio("corrupt", f"the header gives a sample rate of {decoder.rate:,} Hz")
        yield decoder
    finally:
        decoder.close()


def _bounds(decoder: Decoder, span: Span) -> tuple[int, int]:
    """The first frame of a span, and how many to read in order to learn where it really ends."""
    start, limit = round(span.start * decoder.rate), MOST_SECONDS * decoder.rate
    if span.duration is None:
        if decoder.frames is not None and decoder.frames - start > limit:
            raise _too_long()
        return start, limit + 1
    if span.duration > MOST_SECONDS:
        raise _too_long()
    return start, round((span.duration + (0 if start else _ROUNDING_SECONDS)) * decoder.rate) + 1


def _kept(decoder: Decoder, span: Span, found: int) -> int:
    """How many of the frames found within `_bounds` belong to the span."""
    if span.duration is not None:
        if found < (span.duration - _OVERSHOOT_SECONDS) * decoder.rate or not found:
            end = span.start + span.duration
            raise BadAudio("bad_segment", f"the segment {span.start:g} to {end:g} s runs past the end of its recording")
        if found == _bounds(decoder, span)[1]:
            found = round(span.duration * decoder.rate)
    if not found:
        raise BadAudio("empty", f"the file holds no samples{f' after {span.start:g} s' if span.start else ''}")
    if found > MOST_SECONDS * decoder.rate:
        raise _too_long()
    return found


def _read(decoder: Decoder, span: Span, wanted: int | None) -> np.ndarray:
    start, count = _bounds(decoder, span)
    if wanted is not None and wanted < (count if span.duration is None else round(span.duration * decoder.rate)):
        count = wanted
    samples = decoder.read(start, count)
    if len(samples) != wanted or count != wanted:
        samples = samples[: _kept(decoder, span, len(samples))]
    if not decoder.trusted and not np.abs(samples).max() <= _LOUDEST:
        raise BadAudio("not_finite", "the file holds samples that are NaN, infinite or absurdly large")
    return samples


def _too_long() -> BadAudio:
    return BadAudio("too_large", f"the clip is longer than the limit of {MOST_SECONDS:,} s. Cut it into segments")
