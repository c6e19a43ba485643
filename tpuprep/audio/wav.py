"""PCM and floating-point WAV.

Written by hand because it reads a 1 s clip in a fifth of libsndfile's time, and because libsndfile
gives nothing for a header whose size was never filled in and says nothing of a file that was cut short.
"""

import dataclasses
import struct
from typing import BinaryIO

import numpy as np

from tpuprep.audio.decoder import BadAudio, Decoder, mono

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_SIZES = 0x7FFF0000  # Programs that write to a pipe leave a size from here up.
_MOST_CHUNKS = 1000


@dataclasses.dataclass
class WavDecoder(Decoder):
    file: BinaryIO
    order: str
    floating: bool
    channels: int
    width: int
    offset: int
    rate: int
    length: int

    def __post_init__(self) -> None:
        self.frames, self.trusted = self.length, not self.floating

    def read(self, start: int, count: int) -> np.ndarray:
        block = self.channels * self.width
        self.file.seek(self.offset + start * block)
        raw = self.file.read(max(min(count, self.length - start), 0) * block)
        values: np.ndarray
        if self.floating:
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.frombuffer(raw, f"{self.order}f{self.width}").astype(np.float32)
        elif self.width == 1:
            values = (np.frombuffer(raw, np.uint8).astype(np.float32) - 128) / 128
        elif self.width in (2, 4, 8):
            integers = np.frombuffer(raw, f"{self.order}i{self.width}")
            values = np.multiply(integers, np.float32(2.0 ** (1 - 8 * self.width)), dtype=np.float32)
        else:  # Samples fill their bytes from the top, so the top three are all that float32 can hold.
            columns = np.frombuffer(raw, np.uint8).reshape(-1, self.width)
            widened = np.zeros((len(columns), 4), np.uint8)
            widened[:, 1:] = columns[:, -3:] if self.order == "<" else columns[:, 2::-1]
            values = widened.view("<i4").astype(np.float32) / 2**31
        return mono(values.reshape(-1, self.channels))


def open_wav(file: BinaryIO, head: bytes, size: int) -> Decoder | None:
    """A decoder, or None for a whole file in a coding that is left to libsndfile."""

    def peek(offset: int, count: int) -> bytes:
        if offset + count <= len(head):
            return head[offset : offset + count]
        file.seek(offset)
        return file.read(count)

    order = ">" if head.startswith(b"RIFX") else "<"
    place, layout, large_size = 12, b"", None
    for _ in range(_MOST_CHUNKS):
        if place + 8 > size:
            raise BadAudio("truncated", "the file ends before its audio begins")
        name, length = struct.unpack(order + "4sI", peek(place, 8))
        place += 8
        if name == b"data":
            break
        if name == b"fmt ":
            layout = peek(place, min(length, 26))
        elif name == b"ds64":
            large_size = int.from_bytes(peek(place + 8, 8), "little")
        place += length
        if length % 2 and not peek(place, 1).isalpha():  # Not every writer pads a chunk of odd size.
            place += 1
    else:
        raise BadAudio("corrupt", f"no audio follows the first {_MOST_CHUNKS:,} chunks of the header")
    if len(layout) < 16:
        raise BadAudio("corrupt", "the header does not describe the audio before it begins")

    present = size - place
    if large_size is not None and length == 0xFFFFFFFF:
        length = large_size
    elif length >= _UNKNOWN_SIZES and (length > present or length == 0xFFFFFFFF):
        length = present
    if length == 0 and peek(place, 4) not in (b"LIST", b"id3 ", b"ID3 "):
        length = present
    if length > present:
        raise BadAudio("truncated", f"the header promises {length:,} bytes of audio, but only {present:,} are there")

    coding, channels, rate, _, block, bits = struct.unpack(order + "HHIIHH", layout[:16])
    if coding == _EXTENSIBLE and len(layout) == 26:
        (coding,) = struct.unpack(order + "H", layout[24:])
    if coding not in (_PCM, _FLOAT):
        return None
    width = block // channels if channels and not block % channels else 0
    if not 0 < bits <= 8 * width <= 64 or (coding == _FLOAT and width not in (4, 8)):
        raise BadAudio("corrupt", f"the header gives {channels} channels of {bits} bits in frames of {block} bytes")
    return WavDecoder(file, order, coding == _FLOAT, channels, width, place, rate, length // block)
