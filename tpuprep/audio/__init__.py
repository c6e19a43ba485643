"""Audio files to mono float32 samples, the same way in the pipeline and at serving time.

A file is recognised by its content, and decoded by libsndfile or FFmpeg (PyAV); soxr converts the rate.
A segment is the same slice of what the whole file gives, whatever the format and the rate. A video's sound has
the times of its picture, with silence where it starts late or has a gap.
"""

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from tpuprep.audio.channels import mono
from tpuprep.audio.containers import HEAD_BYTES, container
from tpuprep.audio.decoder import BadAudio, Decoder, SeekPointCache, Track, chosen_track
from tpuprep.audio.wav import open_wav, with_padded_chunks
from tpuprep.errors import size_text

__all__ = ["BadAudio", "Clip", "Span", "container", "decode", "decode_bytes", "header", "measure"]

MOST_BYTES = 2 << 30
MOST_SECONDS = 3600
OVERSHOOT_SECONDS = 0.5  # How far past its recording a segment may claim to end; Kaldi allows the same.
ROUNDING_SECONDS = 0.02  # A stated duration this near the file's own means the whole file.
_RATES = range(100, 768_001)
_ALL_FRAMES = 1 << 48
_LOUDEST = 1e9  # Past this a power spectrum overflows float32.
_FILTER_SECONDS = 0.2  # The resampler's filter looks to both sides, so this much more is read around a clip.


class Span(NamedTuple):
    """The part of a recording that is wanted.

    Attributes:
        start, duration: In seconds. No duration means to the end.
        channel: Counted from 1. None means the average of all.
        may_cancel: Whether that average may be silence, as in one window of a recording that has passed as a whole.
        track: Counted from 1. None means the file's only audio track, or its default one.
    """

    start: float = 0.0
    duration: float | None = None
    channel: int | None = None
    may_cancel: bool = False
    track: int | None = None


class Clip(NamedTuple):
    """Samples, and whether there were more than were asked for."""

    samples: np.ndarray
    cut: bool


class Original(NamedTuple):
    """Where a clip came from: the file's format and rate, and the samples that were read at that rate."""

    format: str
    rate: int
    samples: np.ndarray


class Description(NamedTuple):
    """`seconds` is None where the header does not even suggest a length."""

    rate: int
    seconds: float | None
    channels: int
    tracks: Sequence[Track]


class _Range(NamedTuple):
    """The frames to read for a span, and how many of the samples that they give lie before it."""

    start: int
    frames: int
    lead: int


WHOLE = Span()


def decode(
    file: BinaryIO,
    size: int,
    rate: int,
    most: int | None = None,
    span: Span = WHOLE,
    seek_points: SeekPointCache | None = None,
) -> Clip:
    """Up to `most` samples at `rate`. Raises `BadAudio`.

    Without `seek_points`, a segment of an MP3, M4A or WebM is reached by going through all that comes before it.
    """
    return decode_with_source(file, size, rate, most, span, seek_points)[0]


def decode_with_source(
    file: BinaryIO, size: int, rate: int, most: int | None, span: Span, seek_points: SeekPointCache | None
) -> tuple[Clip, Original]:
    with _opened(file, size, span, seek_points, decodes=True) as decoder:
        wanted = _range(decoder, rate, span, most)
        blocks = list(_checked_blocks(decoder, wanted, span))
        samples = blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, np.float32), *blocks])
        length = _length(span, rate, _total(decoder, rate, wanted, len(samples)))
        if most is None and length == math.inf:
            raise _too_long()
        kept = int(length if most is None else min(length, most))
        source = Original(decoder.format, decoder.rate, samples)
        if decoder.rate != rate:
            import soxr

            samples = soxr.resample(samples, decoder.rate, rate, "HQ")[wanted.lead : wanted.lead + kept]
            samples = np.pad(samples, (0, kept - len(samples)))
    return Clip(samples[:kept], length > kept), source


def decode_bytes(
    content: bytes, rate: int, most: int | None = None, channel: int | None = None, track: int | None = None
) -> Clip:
    return decode(io.BytesIO(content), len(content), rate, most, Span(channel=channel, track=track))


def measure(
    file: BinaryIO,
    size: int,
    rate: int,
    span: Span = WHOLE,
    thorough: bool = False,
    seek_points: SeekPointCache | None = None,
) -> int:
    """The number of samples that `decode` gives. Decodes only if `thorough`, or if nothing else tells the length."""
    with _opened(file, size, span, seek_points, decodes=thorough) as decoder:
        wanted = _range(decoder, rate, span, None)
        found = None if thorough else decoder.count(wanted.start, wanted.frames)
        if found is None:
            found = sum(map(len, _checked_blocks(decoder, wanted, span)))
        elif found and decoder.trusted:  # A file that was cut short, or lacks the channel, fails on its last frame.
            list(mono(decoder.blocks(wanted.start + found - 1, 1), span.channel, may_cancel=True))
        if (length := _length(span, rate, _total(decoder, rate, wanted, found))) == math.inf:
            raise _too_long()
        return int(length)


def length_of(file: BinaryIO, size: int, span: Span, seek_points: SeekPointCache | None) -> float:
    """The seconds of a whole recording of any length, in the track that `span` takes."""
    with _opened(file, size, span, seek_points, decodes=False) as decoder:
        if (frames := decoder.frames or decoder.count(0, _ALL_FRAMES)) is None:
            frames = sum(map(len, decoder.blocks(0, _ALL_FRAMES)))
        if not frames:
            raise BadAudio("empty", "the file holds no samples")
        return frames / decoder.rate


def header(file: BinaryIO, size: int) -> tuple[int, float | None]:
    """A recording's own rate, and its length in seconds as its header states or suggests it."""
    found = describe(file, size)
    return found.rate, found.seconds


def describe(file: BinaryIO, size: int) -> Description:
    """What the header says of a recording's first track, and which tracks there are."""
    with _opened(file, size, Span(duration=0, track=1), None, decodes=False) as decoder:
        seconds = decoder.likely_seconds if decoder.frames is None else decoder.frames / decoder.rate
        return Description(decoder.rate, seconds, decoder.channels, decoder.tracks)


@contextlib.contextmanager
def _opened(
    file: BinaryIO, size: int, span: Span, seek_points: SeekPointCache | None, decodes: bool
) -> Iterator[Decoder]:
    if not size:
        raise BadAudio("empty", "the file has no bytes")
    if size > MOST_BYTES and span.duration is None:
        raise BadAudio("too_large", f"the file is {size_text(size)}; the limit is {size_text(MOST_BYTES)}. Split it")
    head = file.read(HEAD_BYTES)
    kind = container(head)
    if kind is None:
        raise BadAudio("not_audio", f"the file starts with {head[:12]!r}, which is no audio format that tpuprep knows")
    decoder = open_wav(file, head, size) if kind == "wav" else None
    if kind == "wav" and not decoder and (padded := with_padded_chunks(file, size)):
        file, size, head = io.BytesIO(padded), len(padded), padded[:HEAD_BYTES]
        decoder = open_wav(file, head, size)
    decoder = decoder or _library_decoder(file, kind, head, size, span, seek_points, decodes)
    decoder.format = decoder.format or kind
    try:
        if decoder.rate not in _RATES:
            raise BadAudio("corrupt", f"the header gives a sample rate of {decoder.rate:,} Hz")
        chosen_track(decoder.tracks, span.track)
        yield decoder
    finally:
        decoder.close()


def _library_decoder(
    file: BinaryIO, kind: str, head: bytes, size: int, span: Span, seek_points: SeekPointCache | None, decodes: bool
) -> Decoder:
    """Each library is imported only once a file needs it."""
    from tpuprep.audio.sndfile import open_sndfile

    decoder = open_sndfile(file, kind, head, size)
    if decoder and not (decoder.is_plain_opus and decodes and not span.start):
        return decoder
    from tpuprep.audio.ffmpeg import FfmpegDecoder, OpusDecoder
    from tpuprep.audio.mp3 import READ_BYTES, open_mp3

    if decoder:
        decoder.close()
        return OpusDecoder(file, decoder.frames)
    wants_only_header = span.duration == 0 and size > READ_BYTES
    decoder_of_chains = open_mp3(file, size, seek_points) if kind == "mp3" and not wants_only_header else None
    return decoder_of_chains or FfmpegDecoder(file, kind, seek_points, span.track)


def _range(decoder: Decoder, rate: int, span: Span, most: int | None) -> _Range:
    """What to read in order to have a span's first `most` samples, and to learn whether there are more."""
    seconds = span.duration
    if seconds is None:
        seconds = MOST_SECONDS if decoder.frames is None else max(decoder.frames / decoder.rate - span.start, 0)
    if seconds > MOST_SECONDS:
        raise _too_long()
    first, samples = round(span.start * rate), round((seconds + ROUNDING_SECONDS) * rate)
    samples = min(samples, most or samples) + 1
    if decoder.rate == rate:
        return _Range(first, samples, 0)
    # Reading starts on a frame that coincides with a sample of the new rate, as the file's first frame does.
    period, margin = decoder.rate // math.gcd(decoder.rate, rate), round(_FILTER_SECONDS * decoder.rate)
    start = max(first * decoder.rate // rate - margin, 0) // period * period
    lead = first - start * rate // decoder.rate
    return _Range(start, math.ceil((lead + samples) * decoder.rate / rate) + margin, lead)


def _checked_blocks(decoder: Decoder, wanted: _Range, span: Span) -> Iterator[np.ndarray]:
    for block in mono(decoder.blocks(wanted.start, wanted.frames), span.channel, span.may_cancel):
        if not decoder.trusted and not np.abs(block).max() <= _LOUDEST:
            raise BadAudio("not_finite", "the file holds samples that are NaN, infinite or absurdly large")
        yield block


def _total(decoder: Decoder, rate: int, wanted: _Range, found: int) -> float:
    """The recording's length in samples at `rate`. It is infinite where reading stopped before an unknown end."""
    frames = decoder.frames
    if frames is None:
        if found == wanted.frames:
            return math.inf
        frames = wanted.start + found if found else 0
    return max((2 * frames * rate + decoder.rate) // (2 * decoder.rate), min(frames, 1))


def _length(span: Span, rate: int, total: float) -> float:
    """The samples of a span in a recording that has `total`."""
    available = total - round(span.start * rate)
    if span.duration is None:
        if available <= 0:
            raise BadAudio("empty", f"the file holds no samples{f' after {span.start:g} s' if span.start else ''}")
        if MOST_SECONDS * rate < available < math.inf:
            raise _too_long()
        return available
    wanted, times = max(round(span.duration * rate), 1), f"{span.start:g} to {span.start + span.duration:g} s"
    if abs(total - wanted) <= ROUNDING_SECONDS * rate:
        if not span.start and total:
            return total
        if span.start > 2 * ROUNDING_SECONDS:
            raise BadAudio(
                "bad_segment",
                f"the file is just as long as its segment, {times}. If the clips are cut already, "
                "pass --start-column none",
            )
    if available <= 0 or available < wanted - OVERSHOOT_SECONDS * rate:
        raise BadAudio("bad_segment", f"the segment {times} runs past the end of its recording")
    return min(wanted, available)


def _too_long() -> BadAudio:
    return BadAudio("too_large", f"the clip is longer than the limit of {MOST_SECONDS:,} s. Cut it into segments")
