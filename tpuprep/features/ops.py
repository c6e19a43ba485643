"""The array operations that features need, under the same names for TensorFlow and for NumPy.

With these, each front end, augmentation and derived feature is written once.
Types are given by name, such as "int32".
"""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

Array = Any  # A tensor or a NumPy array.
Features = dict[str, Array]

_ALIKE = "cumsum floor maximum minimum ones_like pad reshape shape size sqrt square tile transpose where"


def ops_for(value: Array) -> Any:
    return _numpy() if isinstance(value, np.ndarray | np.generic | int) else _tensorflow()


def type_name(value: Array) -> str:
    """Such as "float32", "bool" or "string"."""
    return "string" if value.dtype.name == "object" else value.dtype.name


def sequence_mask(lengths: Array, size: Any, dtype: str = "bool") -> Array:
    """[2, 0] with a size of 3 -> [[1, 1, 0], [0, 0, 0]]."""
    ops = ops_for(lengths)
    return ops.cast(ops.range(size)[None] < ops.cast(lengths, "int32")[:, None], dtype)


@functools.cache
def _numpy() -> Any:
    def cast(value: Any, dtype: str) -> np.ndarray:
        if dtype == "bfloat16":
            import ml_dtypes  # noqa: F401  (registers the name; JAX and TensorFlow both bring it)
        return np.asarray(value, dtype)

    def uniform(shape: list[int], seed: list[int]) -> np.ndarray:
        return np.random.default_rng([number % 2**64 for number in seed]).random(shape, np.float32)

    def power(frames: np.ndarray, size: int) -> np.ndarray:
        spectrum = np.fft.rfft(frames, size)
        return (np.square(spectrum.real) + np.square(spectrum.imag)).astype(frames.dtype, copy=False)

    def convolved(samples: np.ndarray, filters: np.ndarray, stride: int) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(samples, len(filters))[::stride] @ filters

    def halves(contents: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        values = np.frombuffer(b"".join(content.ljust(2 * size, b"\0") for content in contents), "<f2")
        return values.reshape(len(contents), size), np.array([len(content) // 2 for content in contents], np.int32)

    return SimpleNamespace(
        **{name: getattr(np, name) for name in _ALIKE.split()},
        any=np.any,
        argsort=np.argsort,
        cast=cast,
        concat=np.concatenate,
        cond=lambda holds, then, otherwise: then() if holds else otherwise(),
        convolved=convolved,
        gather=lambda value, places: value[places],
        halves=halves,
        log=np.log,
        max=np.max,
        mean=np.mean,
        norm=np.linalg.norm,
        power=power,
        reflected=lambda clip, count: np.pad(clip, count, "reflect"),
        slice=lambda value, row, column, rows, columns: value[row:, column : column + columns][
            : None if rows < 0 else rows
        ],
        switch=lambda number, ways: ways[number](),
        one_hot=lambda ids, depth, dtype: cast(ids[..., None] == np.arange(depth), dtype),
        range=lambda size: np.arange(size, dtype=np.int32),
        rows_where=lambda value, wanted: value[wanted],
        seed=lambda seed, number: [seed, number],
        sum=np.sum,
        take_in_rows=lambda value, places: value[np.arange(len(value))[:, None], places],
        uniform=uniform,
        with_shape=np.reshape,
    )


@functools.cache
def _tensorflow() -> Any:
    import tensorflow as tf

    from tpuprep.reading.tf_schedule import pass_seed

    def power(frames: tf.Tensor, size: int) -> tf.Tensor:
        kind = tf.complex128 if frames.dtype == tf.float64 else tf.complex64
        spectrum = tf.raw_ops.RFFT(input=frames, fft_length=[size], Tcomplex=kind)
        return tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum))

    def convolved(samples: tf.Tensor, filters: np.ndarray, stride: int) -> tf.Tensor:
        return tf.nn.conv1d(samples[None, :, None], filters[:, None], stride, "VALID")[0]

    def halves(contents: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Each string's 16-bit floats, with zeros up to `size`, and how many it has."""
        bits = tf.io.decode_raw(contents, tf.int16, fixed_length=2 * size)  # No kernel pads floats of this kind.
        return tf.bitcast(bits, tf.float16), tf.strings.length(contents) // 2

    return SimpleNamespace(
        **{name: getattr(tf, name) for name in _ALIKE.split()},
        any=tf.reduce_any,
        argsort=tf.argsort,
        cast=tf.cast,
        concat=tf.concat,
        cond=tf.cond,
        convolved=convolved,
        gather=tf.gather,
        halves=halves,
        log=tf.math.log,
        max=tf.reduce_max,
        mean=tf.reduce_mean,
        norm=tf.norm,
        power=power,
        reflected=lambda clip, count: tf.pad(clip, [[count, count]], "REFLECT"),
        slice=lambda value, row, column, rows, columns: tf.slice(value, [row, column], [rows, columns]),
        switch=tf.switch_case,
        one_hot=lambda ids, depth, dtype: tf.one_hot(ids, depth, dtype=tf.as_dtype(dtype)),
        range=tf.range,
        rows_where=tf.boolean_mask,
        seed=pass_seed,
        sum=tf.reduce_sum,
        take_in_rows=lambda value, places: tf.gather(value, places, batch_dims=1),
        uniform=lambda shape, seed: tf.random.stateless_uniform(shape, tf.cast(seed, tf.int64), alg="philox"),
        with_shape=tf.ensure_shape,
    )
