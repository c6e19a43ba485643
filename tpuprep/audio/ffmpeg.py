"""Videos, M4A, WebM, odd MP3s, whole clips of Opus, and whatever libsndfile declines, through FFmpeg's libraries.

A place in a recording is a count of decoded samples. Timestamps cannot give it: they may skip, WebM rounds them, and
an MP3 has none. So a recording with segments is decoded once, to note its seek points: about twice a second, which
packet gives which sample. Only in a video do timestamps count, where they leave a gap: a player keeps silent there.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import BinaryIO, cast

import av
import numpy as np

from tpuprep.audio.decoder import BadAudio, Decoder, SeekPointCache, Track, chosen_track, too_few_frames

ID3V1_BYTES = 128
_RUN_UP_SECONDS = 0.5  # Lossy decoders need some audio before a seek's target in order to settle.
_DECODED_THROUGH_SECONDS = 10  # Up to here, a segment is reached by decoding from the start.
_MISSING_SECONDS = 0.25  # Encoder delay and padding make a stated length overshoot by less than this.
_LEAST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.05, 3600  # An encoder's delay is less than the first.
_BLOCK_FRAMES = 1 << 17
_WITHOUT_TIMESTAMPS = ("mp3", "aac")
_END = -(1 << 62)  # In place of a packet, in the last seek point of a recording that decodes to its end.


class FfmpegDecoder(Decoder):
    def __init__(self, file: BinaryIO, kind: str, seek_points: SeekPointCache | None, track: int | None = None) -> None:
        file.seek(0)
        file.seek(id3_size(file.read(10)))  # A tag may stand before FLAC and AAC too.
        body = file.read(64)
        if body.startswith(b"fLaC"):
            kind = "flac"
        elif body[:2] in (b"\xff\xf1", b"\xff\xf9"):
            kind = "aac"
        self._file, self._kind, self._cache, self._track = file, kind, seek_points, track
        self._open()
        self.rate, self.channels = self._stream.codec_context.sample_rate, self._stream.codec_context.channels
        self.format = kind
        self.likely_seconds = (self._container.duration or 0) / av.time_base or None
        # Without one of these, FFmpeg guesses the length from the bit rate.
        stated = kind in ("mp4", "flac", "matroska") or b"Xing" in body or b"Info" in body
        self._seconds = float((self._stream.duration or 0) * self._stream.time_base) if stated else 0.0
        if kind == "matroska" and len(self._container.streams) == 1:
            self._seconds = (self._container.duration or 0) / av.time_base

    def _open(self) -> None:
        self._file.seek(0)
        try:
            self._container = av.open(self._file, "r", format=self._kind, metadata_errors="ignore")
        except (av.FFmpegError, OSError) as error:
            raise BadAudio("corrupt", f"the {self._kind} header is damaged or truncated ({error.strerror})") from None
        streams, flags = self._container.streams.audio, av.stream.Disposition
        self.tracks = [Track(stream.language or "", bool(stream.disposition & flags.default)) for stream in streams]
        try:
            if not streams or (stream := streams[chosen_track(self.tracks, self._track) - 1]).codec_context is None:
                raise BadAudio("not_audio", f"the {self._kind} file has no audio track that can be decoded")
        except BadAudio:
            self._container.close()
            raise
        self._stream = stream
        self._is_video = any(not picture.disposition & flags.attached_pic for picture in self._container.streams.video)

    def _rewind(self) -> None:
        self.close()
        self._open()

    def blocks(self, start: int, count: int) -> Iterator[np.ndarray]:
        # FFmpeg's own frames are so short that making an array of each would cost more than decoding it.
        pieces = self._pieces(start, start + count)
        for _, run in itertools.groupby(pieces, lambda placed: (placed[0] // _BLOCK_FRAMES, placed[1].layout.name)):
            places, frames, lengths = zip(*run, strict=True)
            first, end = places[0], min(places[-1] + lengths[-1], start + count)
            yield samples_of(frames)[max(start - first, 0) : end - first]

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[int, av.AudioFrame, int]]:
        """Those of `_frames_near` that hold some of the wanted samples."""
        end = 0
        try:
            for place, frame, length in self._frames_near(start):
                end = place + length
                if end > start and length:
                    yield place, frame, length
                if end >= stop:
                    return
        except av.FFmpegError as error:
            raise BadAudio("corrupt", f"the audio is damaged or truncated ({error.strerror})") from None
        self._check_end(start, end)

    def _check_end(self, start: int, end: int) -> None:
        if start < self._seconds * self.rate and end < (self._seconds - _MISSING_SECONDS) * self.rate:
            found = end / self.rate
            raise BadAudio("truncated", f"the header promises {self._seconds:.2f} s; it ends at {found:.2f} s")

    def _frames_near(self, start: int) -> Iterator[tuple[int, av.AudioFrame, int]]:
        """FFmpeg's frames from a little before `start` on, each with its place and the samples of it that count."""
        place, total, packets = 0, None, None
        if self._cache and start > _DECODED_THROUGH_SECONDS * self.rate:
            points = self._cache(self._seek_points).reshape(-1, 2)
            if len(points) and points[-1, 1] == _END:
                total, points = int(points[-1, 0]), points[:-1]
            chosen = int(np.searchsorted(points[:, 0], start - _RUN_UP_SECONDS * self.rate)) - 1
            if chosen > 0 and (packets := self._packets_from(int(points[chosen - 1, 1]), int(points[chosen, 1]))):
                place = int(points[chosen, 0])
        for packet in packets or self._container.demux(self._stream):
            for frame in self._played(packet, place):
                # After a seek, FFmpeg no longer takes the encoder's padding off the end of an MP3.
                length = frame.samples if total is None else max(min(frame.samples, total - place), 0)
                yield place, frame, length
                place += length

    def _packets_from(self, earlier: int, wanted: int) -> Iterator[av.Packet] | None:
        """The packets from the wanted one on. None, with the file back at its start, if a seek does not lead there."""
        with contextlib.suppress(av.FFmpegError):
            by_bytes = self._kind in _WITHOUT_TIMESTAMPS
            self._container.seek(earlier, stream=self._stream, unsupported_byte_offset=by_bytes)
            packets = self._container.demux(self._stream)
            for packet in packets:
                if (name := self._name(packet)) == wanted:
                    return itertools.chain([packet], packets)
                if name is None or name > wanted:
                    break
                with contextlib.suppress(av.FFmpegError):  # The first may refer to data from before the seek.
                    packet.decode()
        self._rewind()
        return None

    def _name(self, packet: av.Packet) -> int | None:
        """What a packet is found by: its place in the file or its timestamp."""
        return packet.pos if self._kind in _WITHOUT_TIMESTAMPS else packet.pts

    def _seek_points(self) -> np.ndarray:
        """[points, 2]: a sample's number, and the name of the packet that starts with it. Damage ends them."""
        points: list[tuple[int, int]] = []
        place, last = 0, _END
        with contextlib.suppress(av.FFmpegError, BadAudio):
            for packet in self._container.demux(self._stream):
                name, samples = self._name(packet), sum(frame.samples for frame in self._played(packet, place))
                if name is not None and name > last:  # A name that has been used before would lead elsewhere.
                    last = name
                    if samples and (not points or place >= points[-1][0] + self.rate // 2):
                        points.append((place, name))
                place += samples
            points.append((place, _END))
        self._rewind()
        return np.array(points, np.int64).reshape(-1, 2)

    def _played(self, packet: av.Packet, place: int) -> list[av.AudioFrame]:
        """A packet's frames. In a video, silence comes first if they are due later than at this place."""
        frames = self._decoded(packet)
        if not (self._is_video and frames and frames[0].pts is not None):
            return frames
        due = float(frames[0].pts * self._stream.time_base) - (self._container.start_time or 0) / av.time_base
        if (gap := round(due * self.rate) - place) > _LONGEST_GAP_SECONDS * self.rate:
            raise BadAudio("corrupt", f"its sound jumps from {place / self.rate:.2f} to {due:.2f} s")
        if gap < _LEAST_GAP_SECONDS * self.rate:
            return frames
        seconds, rest = divmod(gap - 1, self.rate)
        return [*[_silence(frames[0], self.rate)] * seconds, _silence(frames[0], rest + 1), *frames]

    def _decoded(self, packet: av.Packet) -> list[av.AudioFrame]:
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if not self._is_trailer(packet):
                raise
            return []
        for frame in frames:
            if frame.sample_rate != self.rate:
                raise BadAudio("corrupt", f"the sample rate changes from {self.rate} to {frame.sample_rate} Hz")
        return frames

    def _is_trailer(self, packet: av.Packet) -> bool:
        """Whether it is padding or a tag at the end of an MP3. Only a stated length tells that from lost audio."""
        is_last = (packet.pos or 0) + packet.size >= self._container.size - ID3V1_BYTES
        return self._kind == "mp3" and bool(self._seconds) and is_last and not bytes(packet).startswith(b"\xff")

    def close(self) -> None:
        self._container.close()


class OpusDecoder(FfmpegDecoder):
    """Mono or stereo Ogg Opus at 48 kHz, from its start, for which libsndfile has given the length in `frames`.

    The samples are libsndfile's, since both use libopus, and FFmpeg's build of it is much faster.
    FFmpeg's own Opus decoder gives other samples at low bit rates.
    """

    def __init__(self, file: BinaryIO, frames: int | None) -> None:
        super().__init__(file, "ogg", None)
        self.format, self.frames = "opus", frames
        stated = self._stream.codec_context
        self._codec = cast(av.AudioCodecContext, av.CodecContext.create("libopus", "r"))
        self._codec.extradata, self._codec.layout = stated.extradata, stated.layout
        self._codec.options = {"request_sample_fmt": "flt"}

    def _decoded(self, packet: av.Packet) -> list[av.AudioFrame]:
        return self._codec.decode(packet)

    def _check_end(self, start: int, end: int) -> None:
        if self.frames and end < self.frames:
            raise too_few_frames(self.frames, end)


def _silence(like: av.AudioFrame, samples: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format.name, like.layout, samples)
    frame.sample_rate, frame.time_base = like.sample_rate, like.time_base
    for plane in frame.planes:
        plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
    return frame


def has_audio(file: BinaryIO) -> bool:
    """Whether FFmpeg finds a sound in a file of any kind. It may open nothing else, as a playlist would have it do."""
    try:
        with av.open(file, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore") as container:
            return any(stream.codec_context and stream.codec_context.sample_rate for stream in container.streams.audio)
    except (av.FFmpegError, OSError):
        return False


def id3_size(head: bytes) -> int:
    """The bytes of the tag that a file starts with, or 0."""
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum((byte & 0x7F) << 7 * (3 - place) for place, byte in enumerate(head[6:10]))


def samples_of(frames: Sequence[av.AudioFrame]) -> np.ndarray:
    """Frames with the same channels, as one [frames, channels] array."""
    joined = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # Timestamps may skip, which the queue would refuse.
        joined.write(frame)
    whole = joined.read()
    assert whole
    values = whole.to_ndarray()
    values = values.T if whole.format.is_planar else values.reshape(whole.samples, -1)
    if values.dtype.kind != "f":
        scale = 2.0 ** (8 * values.dtype.itemsize - 1)
        values = values / scale - (values.dtype.kind == "u")
    return values.astype(np.float32, copy=False)
