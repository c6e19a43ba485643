"""What the decoders have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

# The samples, over all channels, that a decoder holds at once.
BLOCK_SAMPLES = 1 << 20

# Given a function that makes one recording's seek points, gives them, and calls it only if they are not yet known.
SeekPointCache = Callable[[Callable[[], np.ndarray]], np.ndarray]


class BadAudio(Exception):
    """A file that cannot be used. `reason` is the short name that goes into `rejects.jsonl`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Track(NamedTuple):
    """One of a file's audio tracks."""

    language: str = ""
    is_default: bool = False


def chosen_track(tracks: Sequence[Track], wanted: int | None) -> int:
    """The wanted one's number, from 1, or else that of the only track or the only default one."""
    if wanted and wanted > len(tracks):
        raise BadAudio("no_track", f"track {wanted} is asked for, and the file has only {len(tracks)}")
    defaults = [number for number, track in enumerate(tracks, 1) if track.is_default or len(tracks) == 1]
    if not wanted and len(defaults) != 1:
        raise several_tracks(tracks, "not one default")
    return wanted or defaults[0]


def several_tracks(tracks: Sequence[Track], lack: str) -> BadAudio:
    listed = ", ".join(f"{number} ({track.language or 'no language'})" for number, track in enumerate(tracks, 1))
    return BadAudio("several_tracks", f"the file has the audio tracks {listed}, and {lack}. Choose with --track")


class Decoder:
    """An open recording. A frame is one sample of each channel.

    Attributes:
        format: What users call it, such as flac or opus.
        rate: Frames a second.
        frames: Its length, where the header gives it exactly.
        likely_seconds: Otherwise, the length that the header suggests.
        lossy: Whether it is costly to decode. Damage is then left to be found when the samples are used.
        trusted: Whether a sound header means usable samples, as it does for integers without lossy coding.
    """

    format: str = ""
    rate: int
    channels: int
    tracks: Sequence[Track] = (Track(),)
    frames: int | None = None
    likely_seconds: float | None = None
    lossy: bool = False
    trusted: bool = False

    def blocks(self, start: int, count: int) -> Iterator[np.ndarray]:
        """`count` frames from `start`, or fewer where the recording ends, as float32 [frames, channels] arrays."""
        raise NotImplementedError

    def count(self, start: int, most: int) -> int | None:
        """How many frames `blocks` would give, if that can be learnt without decoding them."""
        if self.frames is None or not (self.trusted or self.lossy):
            return None
        return max(min(most, self.frames - start), 0)

    def close(self) -> None:
        pass


def block_sizes(count: int, channels: int) -> Iterator[int]:
    """How many frames to read each time, in order to read `count` in all."""
    step = max(BLOCK_SAMPLES // channels, 1)
    return (min(step, count - done) for done in range(0, count, step))


def truncated(promised: int, present: int) -> BadAudio:
    return BadAudio("truncated", f"the header promises {promised:,} bytes of audio, but only {present:,} are there")


def too_few_bytes(promised: int, size: int) -> BadAudio:
    return BadAudio("truncated", f"the file should have {promised:,} bytes, but has only {size:,}")


def too_few_frames(promised: int, found: int) -> BadAudio:
    return BadAudio("truncated", f"the header promises {promised:,} samples; they end at {found:,}")
