"""From several channels to one."""

from collections.abc import Iterable, Iterator

import numpy as np

from tpuprep.audio.decoder import BadAudio

# Unrelated channels leave 1 / channels of their energy in their average. Under this share of that, they cancel.
_LEAST_SHARE_LEFT = 0.05


def mono(blocks: Iterable[np.ndarray], channel: int | None, may_cancel: bool = False) -> Iterator[np.ndarray]:
    """[frames, channels] blocks as [frames] blocks: one channel, counted from 1, or the average of them all."""
    before = after = 0.0
    for block in blocks:
        channels = block.shape[1]
        if channel and channel > channels:
            raise BadAudio("no_channel", f"channel {channel} is asked for, and the file has only {channels}")
        if channel or channels == 1:
            yield np.ascontiguousarray(block[:, (channel or 1) - 1])
            continue
        with np.errstate(invalid="ignore", over="ignore"):  # The caller rejects what is not finite.
            average = block.mean(axis=1, dtype=np.float32)
            before += float(np.vdot(block, block)) / channels**2
            after += float(np.vdot(average, average))
        yield average
    if after < _LEAST_SHARE_LEFT * before and not may_cancel:
        raise BadAudio(
            "channels_cancel",
            "its channels are out of phase, so their average is next to silence. Take one of them with --channel 1",
        )
