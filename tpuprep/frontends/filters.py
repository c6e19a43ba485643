"""The windows, filters and DCT of the front ends. `tf.signal` has none of these mel scales."""

import numpy as np

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.base import Frontend

_FILTERS_AT_ONCE = 16


def hann(length: int, periodic: bool) -> np.ndarray:
    return np.hanning(length + 1)[:-1] if periodic else np.hanning(length)


def slaney_mel(frontend: Frontend) -> np.ndarray:
    """[FFT bins, bands]: triangles of equal area, on a scale that is linear up to 1 kHz and logarithmic above."""
    per_mel = np.log(6.4) / 27

    def to_mel(hz: float) -> float:
        return hz * 3 / 200 if hz < 1000 else 15 + np.log(hz / 1000) / per_mel

    mels = np.linspace(to_mel(frontend.min_hz), to_mel(frontend.max_hz), frontend.mel_bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(per_mel * (mels - 15)))
    return (_triangles(_bin_hz(frontend), edges) * 2 / (edges[2:] - edges[:-2])).astype(np.float32)


def htk_mel(frontend: Frontend) -> np.ndarray:
    """[FFT bins, bands]: triangles of height 1, straight on the scale 1127 ln(1 + hz / 700)."""
    low, high = np.log1p(np.array([frontend.min_hz, frontend.max_hz]) / 700)
    return _triangles(np.log1p(_bin_hz(frontend) / 700), np.linspace(low, high, frontend.mel_bands + 2))


def torchaudio_mel(frontend: Frontend) -> np.ndarray:
    """The same corners, with triangles that are straight in Hz."""
    low, high = np.log1p(np.array([frontend.min_hz, frontend.max_hz]) / 700)
    return _triangles(_bin_hz(frontend), 700 * np.expm1(np.linspace(low, high, frontend.mel_bands + 2)))


def filtered(spectra: Array, filters: np.ndarray) -> Array:
    """`spectra @ filters`. A filter is mostly zeros, so a few at a time are applied to just the bins they span."""
    products = []
    for some in np.split(filters, range(_FILTERS_AT_ONCE, filters.shape[1], _FILTERS_AT_ONCE), axis=1):
        used = np.flatnonzero(some.any(axis=1)).tolist() or [0]
        first, end = used[0], used[-1] + 1
        products.append(ops_for(spectra).slice(spectra, 0, first, -1, end - first) @ some[first:end])
    return ops_for(spectra).concat(products, 1)


def dct(logs: Array, frontend: Frontend, orthonormal: bool) -> Array:
    """[frames, bands] -> [frames, coefficients]: DCT-II. The two scalings differ only in the first coefficient."""
    bands = frontend.mel_bands
    matrix = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, range(frontend.mfcc_count)))
    if orthonormal:
        matrix[:, 0] /= np.sqrt(2)
    # Some processors round a product's last rows in another way, and `--normalize utterance` would scale that up
    # in a silent clip. Frames that equal the first are exactly 0 after this subtraction.
    return (logs - logs[:1]) @ matrix.astype(np.float32) + logs[:1] @ matrix.astype(np.float32)


def _bin_hz(frontend: Frontend) -> np.ndarray:
    return np.fft.rfftfreq(frontend.fft_length, 1 / frontend.sample_rate)


def _triangles(places: np.ndarray, edges: np.ndarray) -> np.ndarray:
    rising = (places[:, None] - edges[:-2]) / np.diff(edges)[:-1]
    falling = (edges[2:] - places[:, None]) / np.diff(edges)[1:]
    return np.maximum(np.minimum(rising, falling), 0).astype(np.float32)
