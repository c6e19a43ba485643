"""A segment is the same slice of what the whole file gives: at any rate, in any format, from anywhere."""

import functools
import io

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import RATE
from tests.media import SECONDS, decoded, encoded, reason, sweep, through_ffmpeg
from tpuprep import audio
from tpuprep.audio import Span

# FFmpeg's container and codec, and how far a decoder that starts in mid-stream may be from one that did not.
LOSSY = {
    "mp3": ("mp3", "libmp3lame", 1e-5),
    "aac": ("adts", "aac", 2e-3),
    "m4a": ("mp4", "aac", 2e-3),
    "webm": ("webm", "libopus", 2e-3),
    "opus": ("ogg", "libopus", 2e-3),
}
KINDS = [
    *((kind, rate) for kind in ("WAV", "FLAC") for rate in (8000, 11_025, 16_000, 22_050, 44_100, 44_101, 48_000)),
    *((kind, rate) for kind in ("AIFF", "NIST", "OGG", "mp3", "m4a") for rate in (16_000, 44_100)),
    *((kind, 48_000) for kind in ("aac", "webm", "opus")),
]


@functools.cache
def recording(kind, rate):
    """A file's content, and what all of it decodes to."""
    content = through_ffmpeg(sweep(rate), *LOSSY[kind][:2], rate) if kind in LOSSY else encoded(sweep(rate), rate, kind)
    return content, decoded(content)


@functools.cache
def seek_points(content):
    kept = []

    def cache(make):
        if not kept:
            kept.append(make())
        return kept[0]

    return cache


def segment(content, span, most=None, file=None):
    return audio.decode(file or io.BytesIO(content), len(content), RATE, most, span, seek_points(content))


@pytest.mark.long
@pytest.mark.parametrize(("kind", "rate"), KINDS)
@settings(max_examples=25)
@given(st.integers(1, (SECONDS - 1) * RATE), st.integers(1, 3 * RATE) | st.none(), st.integers(-1, 1))
def test_a_segment_is_that_slice_of_the_whole_file(kind, rate, first, count, room):
    content, whole = recording(kind, rate)
    count = count and min(count, len(whole) - first)
    span, expected = Span(first / RATE, count and count / RATE), whole[first:][:count]
    most = max(len(expected) + room, 1)
    samples, cut = segment(content, span, most)
    np.testing.assert_allclose(samples, expected[:most], rtol=0, atol=LOSSY[kind][2] if kind in LOSSY else 1e-5)
    assert cut == (most < len(expected))
    assert audio.measure(io.BytesIO(content), len(content), RATE, span, False, seek_points(content)) == len(expected)


@pytest.mark.parametrize(("kind", "rate"), [("WAV", 16_000), ("FLAC", 44_100), ("mp3", 44_100)])
def test_times_that_do_not_fit_the_recording(kind, rate):
    content, whole = recording(kind, rate)
    assert reason(content, Span(SECONDS - 1, 3)) == reason(content, Span(SECONDS + 9, 1)) == "bad_segment"
    assert len(decoded(content, Span(SECONDS - 1, 1.4))) == len(whole) - (SECONDS - 1) * RATE
    assert len(decoded(content, Span(0, len(whole) / RATE - 0.01))) == len(whole)
    with pytest.raises(audio.BadAudio, match="cut already, pass --start-column none"):
        decoded(content, Span(0.3, len(whole) / RATE))


class Counting(io.BytesIO):
    taken = 0

    def read(self, size=-1):
        self.taken += len(content := super().read(size))
        return content

    def readinto(self, buffer):
        self.taken += (count := super().readinto(buffer))
        return count


@pytest.mark.parametrize("kind", ["WAV", "FLAC", *LOSSY])
def test_a_late_segment_does_not_read_what_comes_before_it(kind):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, 90 * 48_000)
    content = through_ffmpeg(noise, *LOSSY[kind][:2]) if kind in LOSSY else encoded(noise, 48_000, kind)
    segment(content, Span(20, 1))
    segment(content, Span(85, 1), file=(file := Counting(content)))
    assert 0 < file.taken < len(content) / 3


def test_timestamps_that_skip_do_not_move_a_segment():
    samples, file = sweep(RATE).astype(np.float32), io.BytesIO()
    with av.open(file, "w", format="mp4") as output:
        stream = output.add_stream("aac", rate=RATE, layout="mono", bit_rate=96_000)
        for first in range(0, len(samples), 1024):
            frame = av.AudioFrame.from_ndarray(samples[None, first : first + 1024], "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, first + RATE * (first > 3 * RATE)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    for start in (6, 15):
        found = segment(file.getvalue(), Span(start, 1)).samples
        np.testing.assert_allclose(found, samples[start * RATE :][:RATE], atol=0.05)
