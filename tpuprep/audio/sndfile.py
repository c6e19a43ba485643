"""FLAC, Ogg, AIFF, AU and the rarer WAV codings, through libsndfile."""

import io
import os
from typing import BinaryIO

import numpy as np
import soundfile

from tpuprep.audio import flac
from tpuprep.audio.decoder import BadAudio, Decoder, mono

# Not MP3: without a length header, libsndfile stops early and says nothing.
_CONTAINERS = ("wav", "flac", "ogg", "aiff", "au", "caf", "w64", "nistsphere")
_UNKNOWN_LENGTH = 1 << 62
_LONGEST_OGG_PAGE = 65_307


class SndfileDecoder(Decoder):
    def __init__(self, sound: soundfile.SoundFile, file: BinaryIO) -> None:
        self._sound, self._file = sound, file
        self.rate, self.frames = sound.samplerate, sound.frames
        self.trusted = sound.subtype.startswith("PCM") or sound.subtype in ("ULAW", "ALAW")

    def read(self, start: int, count: int) -> np.ndarray:
        count = min(count, self._sound.frames - start)
        if count <= 0:
            return np.zeros(0, np.float32)
        if count == self._sound.frames and (frames := self._whole_flac()) is not None:
            return mono(frames)
        try:
            if start and self._sound.seekable():
                self._sound.seek(start)
            elif start:
                self._sound.read(start, "int16")
            frames = self._sound.read(count, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise BadAudio("corrupt", f"the audio is damaged or truncated ({error.error_string})") from None
        if len(frames) < count:
            promised = self._sound.frames
            raise BadAudio(
                "truncated", f"the header promises {promised:,} samples; they end at {start + len(frames):,}"
            )
        return mono(frames)

    def _whole_flac(self) -> np.ndarray | None:
        """The quick way, where there is one. libsndfile then says what is wrong with a file that fails it."""
        sound, file = self._sound, self._file
        if (sound.format, sound.subtype) != ("FLAC", "PCM_16"):
            return None
        place = file.tell()  # libsndfile shares it.
        file.seek(0)
        content = file.read()
        file.seek(place)
        return flac.read_whole(content, sound.frames, sound.channels)

    def close(self) -> None:
        self._sound.close()


def open_sndfile(file: BinaryIO, kind: str, head: bytes, size: int) -> Decoder | None:
    """A decoder, or None for a file that is left to FFmpeg."""
    if kind not in _CONTAINERS:
        return None
    _check_whole(file, kind, head, size)
    file.seek(0)
    try:
        # With a descriptor libsndfile reads by itself, without calling back into Python for the GIL.
        # It gets a copy because it closes the descriptor of a file that it cannot open.
        sound = soundfile.SoundFile(os.dup(file.fileno()) if isinstance(file, io.FileIO) else file)
    except soundfile.LibsndfileError:
        return None
    if not 0 < sound.frames < _UNKNOWN_LENGTH:  # As when it was written to a pipe.
        sound.close()
        return None
    return SndfileDecoder(sound, file)


def _check_whole(file: BinaryIO, kind: str, head: bytes, size: int) -> None:
    """libsndfile shortens these formats to fit the file, without a word."""
    promised = 0
    if kind == "aiff":
        promised = int.from_bytes(head[4:8], "big")
    elif kind == "au" and head[8:12] != b"\xff" * 4:
        promised = int.from_bytes(head[4:8], "big" if head[0] == ord(".") else "little")
        promised += int.from_bytes(head[8:12], "big" if head[0] == ord(".") else "little")
    elif kind == "ogg":
        offset = file.seek(max(size - _LONGEST_OGG_PAGE, 0))
        tail = file.read(_LONGEST_OGG_PAGE)
        page = tail.rfind(b"OggS\0")
        segments = int.from_bytes(tail[page + 26 : page + 27], "big")
        promised = offset + page + 27 + segments + sum(tail[page + 27 : page + 27 + segments])
    if promised > size:
        raise BadAudio("truncated", f"the file should have {promised:,} bytes, but has only {size:,}")
