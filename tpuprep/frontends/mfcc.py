"""The orthonormal DCT-II of `logmel`."""

from typing import Any

from tpuprep.features.ops import Array
from tpuprep.frontends.filters import dct
from tpuprep.frontends.logmel import Logmel


class Mfcc(Logmel):
    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return super().defaults(sample_rate) | {"mfcc_count": 13}

    def features(self, clip: Array, count: Array) -> Array:
        return dct(super().features(clip, count), self, orthonormal=True)
