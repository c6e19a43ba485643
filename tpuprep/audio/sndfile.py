"""FLAC, Ogg, AIFF, AU and the rarer kinds of WAV, through libsndfile."""

import io
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import soundfile

from tpuprep.audio.decoder import BadAudio, Decoder, block_sizes, too_few_bytes, too_few_frames, truncated
from tpuprep.audio.ogg import check_ends
from tpuprep.audio.wav import UNKNOWN_SIZES

# Not MP3: without a length header, libsndfile stops early and says nothing.
_CONTAINERS = ("wav", "flac", "ogg", "aiff", "au", "caf", "w64", "nistsphere")
_UNKNOWN_LENGTH = 1 << 62
_MOST_FRAMES_IN_A_VORBIS_PAGE = 256 * 4096
_SPHERE_SIZES = (b"sample_count", b"sample_n_bytes", b"channel_count")
_OPUS_RUN_UP_SECONDS = 1  # Opus needs some audio before a seek's target in order to settle.


class SndfileDecoder(Decoder):
    def __init__(self, sound: soundfile.SoundFile) -> None:
        self._sound = sound
        self.rate, self.frames, self.channels = sound.samplerate, sound.frames, sound.channels
        self.format = sound.subtype.lower() if sound.format == "OGG" else ""
        self.is_plain_opus = (self.format, self.rate) == ("opus", 48_000) and sound.channels <= 2
        self.lossy = sound.format == "OGG"
        self.trusted = sound.subtype.startswith("PCM") or sound.subtype in ("ULAW", "ALAW")

    def blocks(self, start: int, count: int) -> Iterator[np.ndarray]:
        sound = self._sound
        if start >= sound.frames:
            return
        target = start
        if sound.subtype == "OPUS":
            target -= _OPUS_RUN_UP_SECONDS * self.rate
        elif sound.subtype == "VORBIS":  # A seek into the last page lands in the wrong place.
            target = min(target, sound.frames - _MOST_FRAMES_IN_A_VORBIS_PAGE)
        try:
            place = sound.seek(target) if target > 0 and sound.seekable() else 0
            for frames in block_sizes(start - place, sound.channels):
                place += len(sound.read(frames, "float32"))
            for frames in block_sizes(min(count, sound.frames - start), sound.channels):
                block = sound.read(frames, "float32", always_2d=True)
                place += len(block)
                if len(block) < frames:
                    raise too_few_frames(sound.frames, place)
                yield block
        except soundfile.LibsndfileError as error:
            raise BadAudio("corrupt", f"the audio is damaged or truncated ({error.error_string})") from None

    def close(self) -> None:
        self._sound.close()


def open_sndfile(file: BinaryIO, kind: str, head: bytes, size: int) -> SndfileDecoder | None:
    """A decoder, or None for a file that is left to FFmpeg."""
    if kind not in _CONTAINERS:
        return None
    if (promised := _promised_size(kind, head)) > size:
        raise too_few_bytes(promised, size)
    if kind == "ogg" and not check_ends(file, size):  # Of several streams in a row, libsndfile reads only the first.
        return None
    file.seek(0)
    try:
        # With a descriptor libsndfile reads by itself, without calling back into Python for the GIL.
        # It gets a copy because it closes the descriptor of a file that it cannot open.
        sound = soundfile.SoundFile(os.dup(file.fileno()) if isinstance(file, io.FileIO) else file)
    except soundfile.LibsndfileError:
        return None
    # libsndfile shortens a WAV to fit its file, and notes that only in its log.
    cut = re.search(r"^data : (\d+) \(should be (\d+)\)", sound.extra_info, re.M) if kind == "wav" else None
    if cut and int(cut[2]) < int(cut[1]) < UNKNOWN_SIZES:
        sound.close()
        raise truncated(int(cut[1]), int(cut[2]))
    # A file that was written to a pipe has no length, and a WAV may hold MP3.
    if not 0 < sound.frames < _UNKNOWN_LENGTH or sound.subtype.startswith("MPEG"):
        sound.close()
        return None
    return SndfileDecoder(sound)


def _promised_size(kind: str, head: bytes) -> int:
    """The least size of the whole file, for the formats that libsndfile shortens to fit without a word."""
    if kind == "aiff":
        return int.from_bytes(head[4:8], "big")
    if kind == "au" and head[8:12] != b"\xff" * 4:
        return sum(int.from_bytes(head[n : n + 4], "big" if head[0] == ord(".") else "little") for n in (4, 8))
    if kind == "wav" and head[12:16] == b"ds64" and head[28:36] != b"\xff" * 8:
        return int.from_bytes(head[28:36], "little")
    if kind == "w64" and (stated := int.from_bytes(head[16:24], "little")) < _UNKNOWN_LENGTH:
        return stated - 7  # The last chunk may lack its padding.
    if kind == "nistsphere" and b"shorten" not in head:
        fields = [re.search(rb"\n%b -\w+ (\d+)" % name, head) for name in _SPHERE_SIZES]
        return int(np.prod([int(field[1]) if field else 0 for field in fields], dtype=object))
    return 0
