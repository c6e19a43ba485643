"""`--store waveform` in `tf.data`: the features come from the saved graph."""

import dataclasses
from typing import Any

import tensorflow as tf

from tpuprep.features.ops import Features
from tpuprep.features.perturbing import DRAWS, Perturber
from tpuprep.features.waveforms import StoredWaveforms
from tpuprep.graph import clips_from_bytes, spectrograms_of
from tpuprep.manifest import FULL_SCALE, stored_shapes
from tpuprep.reading.tf_schedule import pass_seed


class GraphWaveforms:
    def __init__(self, waveforms: StoredWaveforms, graph: Any) -> None:
        self._waveforms, self._graph, self._perturber = waveforms, graph, waveforms.perturber
        if self._perturber and self._perturber.noise:
            samples, bounds = map(tf.constant, self._perturber.noise)
            self._perturber = dataclasses.replace(self._perturber, noise=(samples, bounds))

    def as_features(self, stored: Features, bucket: int, seed: int, draw: tf.Tensor) -> Features:
        manifest, input_clip = self._waveforms.manifest, self._waveforms.input_clip
        clips = {name: clips_from_bytes(stored[name]) for name in self._waveforms.outputs}
        if self._perturber:
            # The last step keeps these draws apart from SpecAugment's.
            augment_seed = tf.random.experimental.stateless_fold_in(pass_seed(seed, draw), 1)
            clips[input_clip] = self._perturbed(self._perturber, stored, bucket, augment_seed)
        features = {name: value for name, value in stored.items() if name not in clips}
        rows, shapes = stored[input_clip].shape[0], stored_shapes(manifest, bucket)
        for name, value in spectrograms_of(self._graph, manifest["graph"], clips).items():
            features[name] = tf.ensure_shape(
                value[:, : shapes[name][0]] if shapes[name] else value, [rows, *shapes[name]]
            )
        return features

    def _perturbed(self, perturber: Perturber, stored: Features, bucket: int, seed: tf.Tensor) -> tf.RaggedTensor:
        packed, room = stored[self._waveforms.input_clip], self._waveforms.room(bucket)

        def one(row: tuple[tf.Tensor, ...]) -> tf.Tensor:
            content, draws, fewest = row
            clip = tf.cast(tf.io.decode_raw(content, tf.int16), tf.float32) / FULL_SCALE
            size = tf.size(clip)
            return tf.reshape(perturber.perturbed(clip, draws, tf.minimum(fewest, size), tf.maximum(room, size)), [-1])

        draws = tf.random.stateless_uniform([tf.size(packed), DRAWS], seed, alg="philox")
        rows = (packed, draws, tf.broadcast_to(self._waveforms.fewest_samples(stored), [tf.size(packed)]))
        return tf.map_fn(one, rows, fn_output_signature=tf.RaggedTensorSpec([None], tf.float32, ragged_rank=0))
