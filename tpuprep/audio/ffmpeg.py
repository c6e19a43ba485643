"""MP3, M4A, WebM and whatever libsndfile declines, through FFmpeg's libraries."""

from typing import BinaryIO

import av
import numpy as np

from tpuprep.audio.decoder import BadAudio, Decoder, mono

_RUN_UP_SECONDS = 1.0  # Lossy decoders need some audio before a seek's target in order to settle.
_MISSING_SECONDS = 0.25  # Encoder delay and padding make a stated length overshoot by less than this.


class FfmpegDecoder(Decoder):
    def __init__(self, file: BinaryIO, kind: str) -> None:
        file.seek(0)
        head = file.read(10)
        if head.startswith(b"ID3"):  # A tag may stand before FLAC and AAC too.
            file.seek(10 + sum((byte & 0x7F) << 7 * (3 - place) for place, byte in enumerate(head[6:])))
        else:
            file.seek(0)
        body = file.read(64)
        if body.startswith(b"fLaC"):
            kind = "flac"
        elif body[:2] in (b"\xff\xf1", b"\xff\xf9"):
            kind = "aac"
        file.seek(0)
        try:
            self._container = av.open(file, "r", format=kind, metadata_errors="ignore")
        except (av.FFmpegError, OSError) as error:
            raise BadAudio("corrupt", f"the {kind} header is damaged or truncated ({error.strerror})") from None
        streams = self._container.streams.audio
        if not streams or streams[0].codec_context is None:
            self._container.close()
            raise BadAudio("not_audio", f"the {kind} file has no audio track that can be decoded")
        self._stream = streams[0]
        self.rate = self._stream.codec_context.sample_rate
        # Without one of these, FFmpeg guesses the length from the bit rate.
        stated = kind in ("mp4", "flac", "matroska") or b"Xing" in body or b"Info" in body
        self._seconds = float((self._stream.duration or 0) * self._stream.time_base) if stated else 0.0
        if kind == "matroska" and len(self._container.streams) == 1:
            self._seconds = (self._container.duration or 0) / av.time_base

    def read(self, start: int, count: int) -> np.ndarray:
        try:
            return self._read(start, count)
        except av.FFmpegError as error:
            raise BadAudio("corrupt", f"the audio is damaged or truncated ({error.strerror})") from None

    def _read(self, start: int, count: int) -> np.ndarray:
        stream, origin = self._stream, None
        if start > 2 * _RUN_UP_SECONDS * self.rate:
            first = next(self._container.decode(stream), None)
            origin = (first.pts or 0) if first else 0
            self._container.seek(origin + int((start / self.rate - _RUN_UP_SECONDS) / stream.time_base), stream=stream)
        pieces, place = [np.zeros(0, np.float32)], 0
        for frame in self._container.decode(stream):
            if frame.sample_rate != self.rate:
                raise BadAudio("corrupt", f"the sample rate changes from {self.rate} to {frame.sample_rate} Hz")
            if origin is not None:
                place, origin = round((frame.pts - origin) * stream.time_base * self.rate), None
            if place + frame.samples > start:
                pieces.append(_samples(frame)[max(start - place, 0) :])
            place += frame.samples
            if place >= start + count:
                break
        else:
            if start < self._seconds * self.rate and place < (self._seconds - _MISSING_SECONDS) * self.rate:
                found = place / self.rate
                raise BadAudio("truncated", f"the header promises {self._seconds:.2f} s; it ends at {found:.2f} s")
        return np.concatenate(pieces)[:count]

    def close(self) -> None:
        self._container.close()


def _samples(frame: av.AudioFrame) -> np.ndarray:
    values = frame.to_ndarray()
    values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if values.dtype.kind != "f":
        scale = 2.0 ** (8 * values.dtype.itemsize - 1)
        values = values / scale - (values.dtype.kind == "u")
    return mono(values.astype(np.float32))
