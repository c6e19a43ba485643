"""An MP3 that is unbroken chains of packets, with nothing between or after them but tags and padding.

Each packet's header gives its size, so the length and the places to seek to are known without decoding, and FFmpeg
can decode many packets in one call. Files that were joined with `cat` have a chain for each part. The samples are those
of `FfmpegDecoder`, which takes every other MP3, in far less time: FFmpeg's demuxer makes a Python object of each
packet, which costs as much as decoding it.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np

from tpuprep.audio.decoder import BadAudio, Decoder, SeekPointCache
from tpuprep.audio.ffmpeg import ID3V1_BYTES, id3_size, samples_of

READ_BYTES = 4 << 20
_LEAST_BYTES_WORTH_A_CACHE = 1 << 19
_PACKETS_BETWEEN_POINTS, _POINTS_AT_ONCE = 16, 32
_RUN_UP_POINTS = 2  # A packet may keep some of its data in those before it.
_LONGEST_PACKET = 1441
_PADDING = re.compile(rb"\x00+|\x20+|\x55+|\xaa+|\xff+(?=\xff|\Z)")
_LYRICS = re.compile(rb"LYRICSBEGIN.*?LYRICS(200|END)", re.S)
_MOST_PLAIN_PADDING = 4096
_DECODER_DELAY = 529
_ALL_XING_FIELDS = b"\0\0\0\x0f"
_ENCODERS_THAT_STATE_PADDING = (b"LAME", b"Lavf", b"Lavc")
# By the two bits of the version: MPEG 2.5, 2 and 1.
_RATES = {0: (11_025, 12_000, 8000), 2: (22_050, 24_000, 16_000), 3: (44_100, 48_000, 32_000)}
_KILOBITS_OF_MPEG_1 = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_KILOBITS_OF_MPEG_2 = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)


class _Coding(NamedTuple):
    rate: int
    samples: int  # Of one packet.


def _layer_3_headers() -> Iterator[tuple[bytes, tuple[int, _Coding]]]:
    """The first three bytes of each header, with the size of its packet."""
    for version, rates in _RATES.items():
        samples, kilobits = (1152, _KILOBITS_OF_MPEG_1) if version == 3 else (576, _KILOBITS_OF_MPEG_2)
        for unchecked, speed, place, padded, private in np.ndindex(2, len(kilobits), len(rates), 2, 2):
            head = [0xFF, 0xE2 | version << 3 | unchecked, speed + 1 << 4 | place << 2 | padded << 1 | private]
            yield (
                bytes(head),
                (125 * samples * kilobits[speed] // rates[place] + padded, _Coding(rates[place], samples)),
            )


_HEADERS = dict(_layer_3_headers())


class _Part(NamedTuple):
    """One chain. Of the samples that its packets give, `frames` count, after the first `lead`.

    `points` has the place in the file of every sixteenth packet, and then the end of the last.
    """

    rate: int
    channels: int
    packet_samples: int
    packets: int
    lead: int
    frames: int
    points: list[int]


class Mp3Decoder(Decoder):
    format, lossy = "mp3", True

    def __init__(self, file: BinaryIO, parts: list[_Part]) -> None:
        self._file, self._parts = file, parts
        self.rate, self.channels, self.frames = parts[0].rate, parts[0].channels, sum(part.frames for part in parts)
        if rates := [part.rate for part in parts if part.rate != self.rate]:
            raise BadAudio("corrupt", f"the sample rate changes from {self.rate} to {rates[0]} Hz")

    def blocks(self, start: int, count: int) -> Iterator[np.ndarray]:
        for part in self._parts:
            first, stop = max(start, 0), min(start + count, part.frames)
            if first < stop:
                yield from self._decoded(part, part.lead + first, part.lead + stop)
            start -= part.frames

    def _decoded(self, part: _Part, start: int, stop: int) -> Iterator[np.ndarray]:
        codec = cast(av.AudioCodecContext, av.CodecContext.create("mp3float", "r"))
        step = _PACKETS_BETWEEN_POINTS * part.packet_samples
        end = -(-stop // step)
        for first in range(max(start // step - _RUN_UP_POINTS, 0), end, _POINTS_AT_ONCE):
            last = min(first + _POINTS_AT_ONCE, end)
            self._file.seek(part.points[first])
            try:
                frames = codec.decode(av.Packet(self._file.read(part.points[last] - part.points[first])))
            except av.FFmpegError:
                frames = []
            # FFmpeg passes over a bad packet that has others after it.
            if len(frames) != min(last * _PACKETS_BETWEEN_POINTS, part.packets) - first * _PACKETS_BETWEEN_POINTS:
                raise BadAudio("corrupt", "the audio is damaged (a packet does not decode)")
            if len(block := samples_of(frames)[max(start - first * step, 0) : stop - first * step]):
                yield block


def open_mp3(file: BinaryIO, size: int, cache: SeekPointCache | None) -> Decoder | None:
    """A decoder, or None for a file that is left to FFmpeg."""

    def parts_as_numbers() -> np.ndarray:
        return np.array([n for part in _parts(file, size) for n in (len(part.points), *part[:-1], *part.points)], int)

    if not cache or size < _LEAST_BYTES_WORTH_A_CACHE:
        parts = _parts(file, size)
    else:
        numbers, parts = cache(parts_as_numbers).tolist(), []
        while numbers:
            count, rate, channels, samples, packets, lead, frames, *numbers = numbers
            parts.append(_Part(rate, channels, samples, packets, lead, frames, numbers[:count]))
            numbers = numbers[count:]
    return Mp3Decoder(file, parts) if parts else None


def _parts(file: BinaryIO, size: int) -> list[_Part]:
    """There are none unless every byte is accounted for."""
    parts, place = [], _past_tags_and_padding(file, 0)
    while place < size:
        if not (found := _part_at(file, place)) or (end := found[0].points[-1]) > size:
            return []
        part, is_known_whole = found
        place = _past_tags_and_padding(file, end)
        if not is_known_whole and _may_have_lost_packets(file, end, place, size):
            return []
        parts.append(part)
    return parts


def _part_at(file: BinaryIO, place: int) -> tuple[_Part, bool] | None:
    """The chain that starts here, and whether it states its own length."""
    first = _read(file, place, _LONGEST_PACKET)
    if len(first) < 4 or not (header := _HEADERS.get(first[:3])) or b"VBRI" in first[: header[0]]:
        return None
    (size, coding), is_mono = header, first[3] >= 0xC0
    side_info = (17 if is_mono else 32) if coding.samples == 1152 else (9 if is_mono else 17)
    tag, stated, lead, padding = first[4 + side_info : size], None, 0, 0
    if tag.startswith((b"Xing", b"Info")):  # The first packet then holds no audio, and describes the others.
        place, stated = place + size, int.from_bytes(tag[8:12], "big")
        if tag[4:8] != _ALL_XING_FIELDS:
            return None
        if tag[120:124] in _ENCODERS_THAT_STATE_PADDING:
            delay, padding = divmod(int.from_bytes(tag[141:144], "big"), 1 << 12)
            lead, padding = delay + _DECODER_DELAY, max(padding - _DECODER_DELAY, 0)
    starts = _chain(file, place, coding, is_mono, stated)
    packets = len(starts) - 1
    frames = packets * coding.samples - lead - padding
    following = _read(file, starts[-1], 5)
    # A packet that keeps data in those before it starts no new file, so the stated length was wrong.
    if frames <= 0 or stated not in (None, packets) or (following[:3] in _HEADERS and following[4:] != b"\0"):
        return None
    points = [*starts[:-1:_PACKETS_BETWEEN_POINTS], starts[-1]]
    return _Part(coding.rate, 1 if is_mono else 2, coding.samples, packets, lead, frames, points), stated is not None


def _chain(file: BinaryIO, place: int, coding: _Coding, is_mono: bool, most: int | None) -> list[int]:
    """Where packets of this kind start, one after another, and where the last one ends."""
    starts = [place]
    while True:
        content, offset, within = _read(file, starts[-1], READ_BYTES), starts[-1], 0
        last = len(content) - 4
        while within < last and len(starts) - 1 != most and (header := _HEADERS.get(content[within : within + 3])):
            if header[1] != coding or (content[within + 3] >= 0xC0) != is_mono:
                break
            starts.append(offset + (within := within + header[0]))
        if within < last or len(content) < READ_BYTES:
            return starts


def _past_tags_and_padding(file: BinaryIO, place: int) -> int:
    while (head := _read(file, place, 16)) and head[:3] not in _HEADERS:
        if head.startswith(b"ID3"):
            place += id3_size(head)
        elif head.startswith(b"TAG"):
            place += ID3V1_BYTES
        elif head.startswith(b"APETAGEX"):
            place += 32 + int.from_bytes(head[12:16], "little")
        elif match := (_PADDING.match(content := _read(file, place, 1 << 16)) or _LYRICS.match(content)):
            place += match.end()
        else:
            break
    return place


def _may_have_lost_packets(file: BinaryIO, end: int, following: int, size: int) -> bool:
    """Whether zeros after a chain may stand where audio was, as in a download that broke off.

    Those would be followed by more of it, or would start inside a packet and go on for long.
    """
    around = _read(file, end - 4, 5)
    if following == end or around[4:] != b"\0":
        return False
    return following < size or (not any(around) and following - end > _MOST_PLAIN_PADDING)


def _read(file: BinaryIO, place: int, length: int) -> bytes:
    file.seek(place)
    return file.read(length)
