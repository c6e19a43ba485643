"""Audio and video as FFmpeg's libraries write them, and the tone that a clip has."""

import fractions
import io

import av
import numpy as np
import pytest
import soundfile

from tests.helpers import RATE, checked, opened, tables_of, tone
from tpuprep import audio
from tpuprep.audio import BadAudio

SECONDS = 24


def _frame(samples, rate, start=0):
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts, frame.time_base = rate, round(start * rate), fractions.Fraction(1, rate)
    return frame


def through_ffmpeg(samples, container, codec, rate=48_000, bit_rate=160_000, **options):
    file = io.BytesIO()
    with av.open(file, "w", format=container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono", bit_rate=bit_rate)
        for packet in [*stream.encode(_frame(samples, rate)), *stream.encode(None)]:
            output.mux(packet)
    return file.getvalue()


def video(container, tracks, languages=(), defaults=()):
    """Each track has stretches of samples, by the second at which they play. `defaults` are numbers from 1."""
    file, seconds = io.BytesIO(), max(start + len(part) // RATE for track in tracks for start, part in track.items())
    with av.open(file, "w", format=container) as output:
        picture = output.add_stream("mpeg4", rate=5, width=32, height=32)
        streams = [output.add_stream("aac", rate=RATE, layout="mono") for _ in tracks]
        for number, (stream, language) in enumerate(zip(streams, languages, strict=False), 1):
            stream.metadata["language"] = language
            stream.disposition = av.stream.Disposition.default.value * (number in defaults)
        black = np.zeros((32, 32, 3), np.uint8)
        packets = [packet for _ in range(5 * seconds) for packet in picture.encode(av.VideoFrame.from_ndarray(black))]
        packets += picture.encode(None)
        for stream, track in zip(streams, tracks, strict=True):
            for start, samples in track.items():
                for first in range(0, len(samples) - 1023, 1024):
                    packets += stream.encode(_frame(samples[first : first + 1024], RATE, start + first / RATE))
            packets += stream.encode(None)
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def pitch(samples):
    """The strongest frequency, to the nearest 50 Hz, or 0 for silence."""
    strongest = np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)
    return round(strongest / 50) * 50 if np.abs(samples).max() > 0.02 else 0


def scale(seconds):
    """500 Hz in the first second, 1,000 Hz in the next, and so on."""
    return np.concatenate([tone(1, 500 * (second + 1)) for second in range(seconds)])


def heard(settings):
    """With no pipeline: each row's text or label with the pitch of each half second, or else its reject's reason."""
    job, readers = opened(settings)
    clip, found = job.clips[0], []
    for rows in tables_of(job, readers):
        rows, decoded = clip.reader.decode(clip.reader.with_versions(checked(job, rows)), 30 * RATE)
        clips = iter(decoded.waveforms.numpy())
        for row in rows.to_pylist():
            if row["reason"]:
                found.append(row["reason"])
                continue
            samples = next(clips)
            halves = np.array_split(samples, max(round(2 * len(samples) / RATE), 1))
            found.append((row.get("transcript", row.get("label")), *dict.fromkeys(map(pitch, halves))))
    return found


def encoded(samples, rate=RATE, format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format, **options)
    return file.getvalue()


def decoded(content, span=audio.WHOLE):
    samples = audio.decode(io.BytesIO(content), len(content), RATE, None, span).samples
    assert audio.measure(io.BytesIO(content), len(content), RATE, span) == len(samples)
    return samples


def reason(content, span=audio.WHOLE):
    with pytest.raises(BadAudio) as caught:
        decoded(content, span)
    return caught.value.reason


def sweep(rate, seconds=SECONDS):
    """No two stretches are alike, and one sample's slip changes a value by about 0.2."""
    time = np.arange(seconds * rate) / rate
    return 0.5 * np.sin(2 * np.pi * (900 * time + 9 * time**2))
