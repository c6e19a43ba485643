"""Whole 16-bit FLAC files, through miniaudio, which takes half of libsndfile's time for the same samples."""

import numpy as np
from miniaudio import ffi, lib


def read_whole(content: bytes, frames: int, channels: int) -> np.ndarray | None:
    """[frames, channels], or None unless the file holds just that.

    This decoder passes over a frame whose checksum fails without a word, so only the count shows damage.
    `miniaudio.flac_read_f32` would decode however much the file holds, and copy it twice.
    """
    stream = lib.ma_dr_flac_open_memory(content, len(content), ffi.NULL)
    if not stream:
        return None
    try:
        if stream.channels != channels:
            return None
        samples = np.empty((frames + 1, channels), np.float32)
        found = lib.ma_dr_flac_read_pcm_frames_f32(stream, len(samples), ffi.from_buffer("float[]", samples))
        return samples[:frames] if found == frames else None
    finally:
        lib.ma_dr_flac_close(stream)
