"""Memory that starts on a boundary, which NumPy does not promise."""

import numpy as np


def aligned(size: int, boundary: int) -> np.ndarray:
    """`size` bytes, not cleared."""
    spare = np.empty(size + boundary, np.uint8)
    return np.frombuffer(spare, np.uint8, size, -spare.ctypes.data % boundary)
