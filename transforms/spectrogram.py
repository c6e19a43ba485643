"""Waveforms of any length to spectrograms of one static shape."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpuprep.frontends.base import Frontend
from tpuprep.manifest_types import GraphInput
from tpuprep.tracing import traced_once
from transforms.recipe import Analyzers, Tensors


@dataclasses.dataclass(frozen=True)
class SpectrogramStep:
    """`prefix` is '', 'source_' or 'target_'. Clips are padded or cut to `samples`."""

    prefix: str
    frontend: Frontend
    samples: int
    normalize: str

    @property
    def waveform(self) -> str:
        return f"{self.prefix}waveform"

    @property
    def spectrogram(self) -> str:
        return f"{self.prefix}spectrogram"

    @property
    def length(self) -> str:
        return f"{self.prefix or 'spectrogram_'}length"

    @property
    def frames(self) -> int:
        return int(self.frontend.frames(self.samples))

    def inputs(self) -> dict[str, GraphInput]:
        return {
            self.waveform: {
                "kind": "waveform",
                "dtype": "float32",
                "shape": [None],
                "outputs": [self.spectrogram, self.length],
                "sample_rate": self.frontend.sample_rate,
                "samples": self.samples,
            }
        }

    def analysed(self) -> list[str]:
        return [self.waveform] if self.normalize == "corpus" else []

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        features, lengths = _spectrograms(inputs[self.waveform].values, inputs[self.waveform].row_splits, self)
        if self.normalize == "corpus":
            wide = tf.cast(features, tf.float64)
            count = tf.maximum(analyzers.sum(tf.cast(lengths, tf.float64)), 1)
            mean = analyzers.sum(tf.reduce_sum(wide, 1)) / count
            variance = analyzers.sum(tf.reduce_sum(tf.square(wide), 1)) / count - tf.square(mean)
            scaled = (features - tf.cast(mean, tf.float32)) / tf.cast(self.frontend.deviation(variance), tf.float32)
            features = tf.where(tf.sequence_mask(lengths, self.frames)[..., None], scaled, 0.0)
        shape = [None, self.frames, self.frontend.bins]
        return {self.spectrogram: tf.ensure_shape(features, shape), self.length: lengths}


@traced_once(tf.TensorSpec([None]), tf.TensorSpec([None], tf.int64))
def _spectrograms(values: tf.Tensor, splits: tf.Tensor, step: SpectrogramStep) -> tuple[tf.Tensor, tf.Tensor]:
    """The padded features of the clips that `splits` marks out in `values`, and their lengths."""
    frontend, starts = step.frontend, splits[:-1]
    samples = tf.minimum(splits[1:] - starts, step.samples)

    # Clip by clip: no frame is computed only to be padding, the work stays in the processor's
    # cache, and a clip's features cannot depend on its neighbours.
    def one_clip(row: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return frontend.of_clip(tf.slice(values, row[0][None], row[1][None]), step.samples, step.normalize)

    spec = tf.TensorSpec([step.frames, frontend.bins])
    features = tf.map_fn(one_clip, (starts, samples), fn_output_signature=spec, parallel_iterations=1)
    return features, frontend.frames(samples)
