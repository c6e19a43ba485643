"""What the decoders have in common."""

import numpy as np


class BadAudio(Exception):
    """A file that cannot be used. `reason` is the short name that goes into `rejects.jsonl`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Decoder:
    """An open recording.

    Attributes:
        rate: Frames a second.
        frames: Its length, where the header gives it exactly.
        trusted: Whether a sound header means usable samples, as it does for integers without lossy coding.
    """

    rate: int
    frames: int | None = None
    trusted: bool = False

    def read(self, start: int, count: int) -> np.ndarray:
        """`count` mono float32 frames from `start`, or fewer where the recording ends."""
        raise NotImplementedError

    def close(self) -> None:
        pass


def mono(frames: np.ndarray) -> np.ndarray:
    """[frames, channels] -> [frames]."""
    with np.errstate(invalid="ignore", over="ignore"):  # The caller rejects what is not finite.
        return frames[:, 0] if frames.shape[1] == 1 else frames.mean(axis=1, dtype=np.float32)
