"""Integer WAV, whose header the standard library's `wave` reads.

libsndfile takes every other WAV. These do not go to it because it declines samples wider than 32 bits, and gives
nothing for a header whose size was never filled in. It also lets a trainer read plain WAV with no further package.
"""

import dataclasses
import re
import wave
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from tpuprep.audio.decoder import Decoder, block_sizes, truncated

UNKNOWN_SIZES = 0x7FFF0000  # Programs that write to a pipe leave a size from here up.
_TAGS = (b"LIST", b"id3 ", b"ID3 ")
_CHUNK_NAME = re.compile(rb"\w[ -~]{3}")


@dataclasses.dataclass
class WavDecoder(Decoder):
    """`width` is the bytes in a sample, and `offset` is where the first one lies."""

    file: BinaryIO
    channels: int
    width: int
    offset: int
    rate: int
    length: int

    def __post_init__(self) -> None:
        self.frames, self.trusted = self.length, True

    def blocks(self, start: int, count: int) -> Iterator[np.ndarray]:
        frame_bytes = self.channels * self.width
        self.file.seek(self.offset + min(start, self.length) * frame_bytes)
        for frames in block_sizes(min(count, self.length - start), self.channels):
            content = self.file.read(frames * frame_bytes)
            if len(content) < frames * frame_bytes:
                raise truncated(self.length * frame_bytes, self.file.tell() - self.offset)
            yield _samples(content, self.width).reshape(-1, self.channels)


def _samples(content: bytes, width: int) -> np.ndarray:
    if width == 1:
        return (np.frombuffer(content, np.uint8).astype(np.float32) - 128) / 128
    if width in (2, 4, 8):
        return np.multiply(np.frombuffer(content, f"<i{width}"), np.float32(2.0 ** (1 - 8 * width)), dtype=np.float32)
    # Samples fill their bytes from the top, so the top three are all that float32 can hold.
    widened = np.zeros((len(content) // width, 4), np.uint8)
    widened[:, 1:] = np.frombuffer(content, np.uint8).reshape(-1, width)[:, -3:]
    return widened.view("<i4").astype(np.float32) / 2**31


def open_wav(file: BinaryIO, head: bytes, size: int) -> Decoder | None:
    """A decoder, or None for a file that is left to libsndfile."""
    file.seek(0)
    try:
        with wave.open(file, "rb") as sound:
            channels, width, rate, frames = sound.getparams()[:4]
    except (wave.Error, EOFError, RuntimeError):
        return None
    # `wave` has stopped where the samples begin. It does not notice 24-bit samples that lie in four bytes each.
    offset, frame_bytes = file.tell(), channels * width
    if width > 8 or (head[12:16] == b"fmt " and int.from_bytes(head[32:34], "little") != frame_bytes):
        return None
    promised, present = frames * frame_bytes, size - offset
    if (
        (not frames and file.read(4) not in _TAGS)
        or promised > max(UNKNOWN_SIZES - frame_bytes, present)
        or promised > 0xFFFFFFFF - frame_bytes
    ):
        promised = present
    if promised > present:
        raise truncated(promised, present)
    return WavDecoder(file, channels, width, offset, rate, promised // frame_bytes)


def with_padded_chunks(file: BinaryIO, size: int) -> bytes | None:
    """The whole file, mended, if a chunk of odd size before its samples lacks the byte that must follow it."""
    place, unpadded = 12, []
    while place + 8 <= size:
        file.seek(place)
        name, length = file.read(4), int.from_bytes(file.read(4), "little")
        if name == b"data" or not _CHUNK_NAME.fullmatch(name):
            break
        place = file.seek(place + 8 + length)
        if length % 2 and _CHUNK_NAME.match(file.read(4)):
            unpadded.append(place)
        else:
            place += length % 2
    if not unpadded:
        return None
    file.seek(0)
    content = bytearray(file.read())
    for place in reversed(unpadded):
        content.insert(place, 0)
    content[4:8] = min(len(content) - 8, 0xFFFFFFFF).to_bytes(4, "little")
    return bytes(content)
