"""The functions that trainers call on their own tensors and `tf.data` datasets."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpuprep.errors import UsageError
from tpuprep.roles import INPUT_SPECTROGRAMS
from tpuprep.specaugment import Policy, as_policy, masked


def one_hot(ids: tf.Tensor, depth: int, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """One-hot targets, for use inside a training step, so that they exist only on the device."""
    return tf.one_hot(tf.cast(ids, tf.int32), depth, dtype=dtype)


@tf.autograph.experimental.do_not_convert
def spec_augment(features: tf.Tensor, lengths: tf.Tensor | None, policy: str | Policy, seed: tf.Tensor) -> tf.Tensor:
    """Warps and masks the real frames of a spectrogram, leaving its padding as it is.

    Args:
        features: [frames, bins], [batch, frames, bins] or [batch, frames, bins, 1].
        lengths: Real frames: a scalar or [batch]. None means all of them.
        policy: A name (see `Policy.named`) or a `Policy`.
        seed: Two integers. The same seed gives the same masks; the examples of a batch get different ones.
    """
    features = tf.convert_to_tensor(features)
    rank = features.shape.rank
    if rank not in (2, 3, 4) or (rank == 4 and features.shape[3] != 1):
        raise UsageError(
            f"spec_augment takes [frames, bins], [batch, frames, bins] or [batch, frames, bins, 1], "
            f"not {features.shape}. Where the rank is unknown, state it with tf.ensure_shape."
        )
    batch = features[None] if rank == 2 else features[..., 0] if rank == 4 else features
    batch = tf.cast(batch, tf.float64 if features.dtype == tf.float64 else tf.float32)
    lengths = tf.reshape(tf.shape(batch)[1] if lengths is None else lengths, [-1])
    batch = masked(batch, tf.broadcast_to(lengths, tf.shape(batch)[:1]), as_policy(policy), seed)
    return tf.ensure_shape(tf.reshape(tf.cast(batch, features.dtype), tf.shape(features)), features.shape)


@tf.autograph.experimental.do_not_convert
def _augmented(element: Any, policy: str | Policy, seed: tf.Tensor) -> Any:
    """Augments a bare spectrogram, the first item of a tuple, or the input spectrogram of a dict."""
    if isinstance(element, tuple):
        return (_augmented(element[0], policy, seed), *element[1:])
    if not isinstance(element, Mapping):
        return spec_augment(element, None, policy, seed)
    for name, length in INPUT_SPECTROGRAMS.items():
        if name in element:
            return {**element, name: spec_augment(element[name], element.get(length), policy, seed)}
    raise UsageError(f"SpecAugment needs a feature named {' or '.join(INPUT_SPECTROGRAMS)}; found {sorted(element)}.")


def augment(dataset: tf.data.Dataset, policy: str | Policy, *, seed: int = 0) -> tf.data.Dataset:
    """SpecAugment over your own dataset, with new masks for each example and each pass.

    Elements are spectrograms, tuples that start with one, or dicts with `spectrogram` and,
    where there is padding, `spectrogram_length`. They may be batched.
    """
    seeds = tf.data.Dataset.random(seed=seed, rerandomize_each_iteration=True).batch(2, drop_remainder=True)
    return tf.data.Dataset.zip(dataset, seeds).map(
        lambda element, drawn: _augmented(element, policy, drawn), num_parallel_calls=tf.data.AUTOTUNE
    )
