"""`--store compact`: a spectrogram as 16-bit floats, frame after frame, up to the first value of its padding.

Padding is one value, whatever the front end, so the last value that is stored is repeated to the end.
"""

import math

import numpy as np

from tpuprep.features.ops import Features, ops_for, sequence_mask
from tpuprep.manifest import Manifest, stored_shapes

SUFFIX = "_compact"  # Of the feature that holds a spectrogram's bytes.
LARGEST = float(np.finfo(np.float16).max)


def compacted(frames: np.ndarray) -> bytes:
    values = frames.ravel()
    differs = values != values[-1]
    count = len(values) - int(differs[::-1].argmax()) + 1 if differs.any() else 1
    return values[:count].astype("<f2").tobytes()


def restored(stored: Features, manifest: Manifest, bucket: int) -> Features:
    """A batch of parsed records, with padded float32 frames in place of any compact ones."""
    features = dict(stored)
    for name, feature in manifest["features"].items():
        if feature.get("from") == name + SUFFIX and name + SUFFIX in stored:
            contents, shape = features.pop(name + SUFFIX), stored_shapes(manifest, bucket)[name]
            ops, size = ops_for(contents), math.prod(shape)
            values, counts = ops.halves(contents, size)
            values = ops.where(sequence_mask(counts, size), values, ops.take_in_rows(values, counts[:, None] - 1))
            frames = ops.reshape(ops.cast(values, "float32"), [-1, *shape])
            features[name] = ops.with_shape(frames, [contents.shape[0], *shape])
    return features
