"""A short MP3 that is nothing but an unbroken chain of packets, as nearly every clip of a corpus is.

Each packet's header gives its size, so the clip's length is known without decoding it, and FFmpeg can decode many
packets in one call. That gives the samples of `FfmpegDecoder`, which takes every other MP3, in far less time.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np

from tpuprep.audio.decoder import BadAudio, Decoder
from tpuprep.audio.ffmpeg import ID3V1_BYTES, id3_size, samples_of

_MOST_BYTES = 4 << 20
_PACKETS_AT_ONCE = 512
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


class Mp3Decoder(Decoder):
    """`starts` has each packet's place in `content`, and the last one's end. The first `lead` samples are left out."""

    format, lossy = "mp3", True

    def __init__(self, content: bytes, starts: list[int], coding: _Coding, lead: int, frames: int) -> None:
        self._content, self._starts, self._coding, self._lead = content, starts, coding, lead
        self.rate, self.frames = coding.rate, frames

    def blocks(self, start: int, count: int) -> Iterator[np.ndarray]:
        size, codec = self._coding.samples, cast(av.AudioCodecContext, av.CodecContext.create("mp3float", "r"))
        start, stop = self._lead + start, self._lead + start + (self.count(start, count) or 0)
        packets = -(-stop // size)
        for first in range(0, packets, _PACKETS_AT_ONCE):
            last = min(first + _PACKETS_AT_ONCE, packets)
            try:
                frames = codec.decode(av.Packet(self._content[self._starts[first] : self._starts[last]]))
            except av.FFmpegError:
                frames = []
            if len(frames) != last - first:  # FFmpeg passes over a bad packet that has others after it.
                raise BadAudio("corrupt", "the audio is damaged (a packet does not decode)")
            if len(block := samples_of(frames)[max(start - first * size, 0) : stop - first * size]):
                yield block


def open_mp3(file: BinaryIO, head: bytes, size: int) -> Decoder | None:
    """A decoder, or None for a file that is left to FFmpeg."""
    if size > _MOST_BYTES:
        return None
    file.seek(0)
    content = file.read()
    if not (chain := _chain(content, id3_size(head))):
        return None
    starts, coding, is_mono = chain
    first = content[starts[0] : starts[1]]
    side_info = (17 if is_mono else 32) if coding.samples == 1152 else (9 if is_mono else 17)
    lead, end, tag = 0, (len(starts) - 1) * coding.samples, first[4 + side_info :]
    if tag.startswith((b"Xing", b"Info")):  # The first packet then holds no audio, and describes the others.
        starts, end = starts[1:], end - coding.samples
        if tag[4:8] != _ALL_XING_FIELDS or int.from_bytes(tag[8:12], "big") != len(starts) - 1:
            return None
        if tag[120:124] in _ENCODERS_THAT_STATE_PADDING:
            delay, padding = divmod(int.from_bytes(tag[141:144], "big"), 1 << 12)
            lead, end = delay + _DECODER_DELAY, end - max(padding - _DECODER_DELAY, 0)
    elif b"VBRI" in first:
        return None
    return Mp3Decoder(content, starts, coding, lead, end - lead) if end > lead else None


def _chain(content: bytes, place: int) -> tuple[list[int], _Coding, bool] | None:
    """Where the packets start and end, their coding, and whether they are mono. None unless they are all alike."""
    starts, kinds, last = [place], set(), len(content) - 4
    while place < last and (header := _HEADERS.get(content[place : place + 3])):
        kinds.add((header[1], content[place + 3] >= 0xC0))
        starts.append(place := place + header[0])
    ends_with_tag = place + ID3V1_BYTES == len(content) and content.startswith(b"TAG", place)
    return (starts, *kinds.pop()) if len(kinds) == 1 and (place == len(content) or ends_with_tag) else None
