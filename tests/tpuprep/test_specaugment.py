import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tpuprep
from tpuprep import Policy

NAMES = ["LB", "LD", "SM", "SS", "adaptive", "keywords"]
SEEDS = st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 2**31 - 1))


def runs(flags):
    return int((np.diff(np.r_[0, flags]) == 1).sum())


@given(
    st.sampled_from(NAMES),
    st.lists(st.integers(1, 400), min_size=1, max_size=3),
    st.sampled_from([13, 26, 80, 129]),
    SEEDS,
)
def test_padding_is_untouched_and_values_stay_in_range(name, lengths, bins, seed):
    features = np.random.default_rng(0).uniform(1, 2, (len(lengths), max(lengths) + 3, bins)).astype(np.float32)
    for row, length in enumerate(lengths):
        features[row, length:] = -99
    result = tpuprep.spec_augment(features, lengths, name, seed).numpy()
    for row, length in enumerate(lengths):
        assert (result[row, length:] == -99).all()
        assert 1 <= result[row, :length].min() <= result[row, :length].max() <= 2
    np.testing.assert_array_equal(result, tpuprep.spec_augment(features, lengths, name, seed))


@given(st.sampled_from(NAMES), st.integers(1, 700), st.sampled_from([26, 80]), SEEDS)
def test_masks_keep_within_the_policy(name, length, bins, seed):
    policy = dataclasses.replace(Policy.named(name), fill="zero")
    masked = tpuprep.spec_augment(np.ones((length, bins), np.float32), None, policy, seed).numpy() == 0
    frames = masked.all(1)
    count = min(20, length // 25) if name == "adaptive" else policy.time_masks
    assert runs(frames) <= count
    assert frames.sum() <= count * min(policy.time_width or length, int(policy.time_share * length + 1e-6))
    if not frames.all():
        bands = masked[~frames].all(0)
        assert (masked[~frames] == bands).all()
        assert runs(bands) <= policy.frequency_masks
        assert bands.sum() <= policy.frequency_masks * (policy.frequency_width * bins // 80) < bins


@pytest.mark.parametrize("length", [200, 600])
@pytest.mark.parametrize(
    ("name", "warp", "frequency_width", "time_width", "time_share", "masks"),
    # Table 1 of Park et al., 2019.
    [("LB", 80, 27, 100, 1, 1), ("LD", 80, 27, 100, 1, 2), ("SM", 40, 15, 70, 0.2, 2), ("SS", 40, 27, 70, 0.2, 2)],
)
def test_the_published_policies_reach_their_bounds(name, warp, frequency_width, time_width, time_share, masks, length):
    policy = dataclasses.replace(Policy.named(name), fill="zero")
    ramp = np.tile(np.arange(1, length + 1, dtype=np.float32)[None, :, None], (600, 1, 80))
    result = tpuprep.spec_augment(ramp, length, policy, (1, 2)).numpy()
    frames, bands = (result == 0).all(2), (result == 0).all(1)
    assert max(map(runs, frames)) == max(map(runs, bands)) == masks
    for masked, width in ((frames, min(time_width, time_share * length)), (bands, frequency_width)):
        assert 0.9 * masks * width <= masked.sum(1).max() <= masks * width
    assert 0.9 * warp <= np.abs(result - ramp)[result != 0].max() <= warp + 0.01


def test_widths_are_even_from_zero_to_the_bound_and_are_filled_with_the_real_mean():
    features = np.tile(np.r_[np.arange(1, 41) ** 2, np.zeros(10)].astype(np.float32)[None, :, None], (3000, 1, 2))
    result = tpuprep.spec_augment(features, 40, Policy(time_masks=1, time_width=5), (1, 2)).numpy()
    changed = result != features
    np.testing.assert_allclose(result[changed], np.mean(np.arange(1, 41) ** 2), rtol=1e-5)
    assert np.allclose(np.bincount(changed[:, :, 0].sum(1)), 500, rtol=0.15)
    assert changed[:, [0, 39]].any(0).all()


@given(st.integers(1, 60), SEEDS)
def test_the_warp_is_monotonic_bounded_and_needs_more_than_twice_its_reach(length, seed):
    ramp = np.arange(64, dtype=np.float32)
    moved = tpuprep.spec_augment(np.tile(ramp[None, :, None], (20, 1, 1)), length, Policy(time_warp=10), seed).numpy()[
        ..., 0
    ]
    assert (np.diff(moved) >= 0).all()
    assert np.abs(moved - ramp).max() <= 10.001
    assert (moved[:, 0] == 0).all()
    assert (moved[:, length - 1 :] == ramp[length - 1 :]).all()
    assert (moved != ramp).any() == (length > 20)


def test_it_runs_under_xla_with_one_trace_and_keeps_shape_and_dtype():
    compiled = tf.function(lambda x, n, seed: tpuprep.spec_augment(x, n, "LD", seed), jit_compile=True)
    features = tf.cast(tf.random.stateless_normal((4, 300, 80, 1), (0, 0)), tf.bfloat16)
    first, second = (compiled(features, tf.constant([300, 200, 5, 1]), tf.constant([n, 1])) for n in (0, 1))
    assert first.shape == features.shape
    assert first.dtype == tf.bfloat16
    assert compiled.experimental_get_tracing_count() == 1
    assert tf.reduce_any(first != second)
    assert tf.reduce_all(first[1, 200:] == features[1, 200:])


def test_augment_draws_anew_for_each_example_and_epoch_on_unknown_shapes():
    def epochs():
        ramps = tf.data.Dataset.from_tensor_slices([200, 200, 1]).map(
            lambda n: (tf.reshape(tf.range(26.0 * tf.cast(n, tf.float32)), (-1, 26)), n)
        )
        assert ramps.element_spec[0].shape.as_list() == [None, 26]
        return [row.tobytes() for row, _ in tpuprep.augment(ramps, "LD", seed=7).repeat(2).as_numpy_iterator()]

    rows = epochs()
    assert len({rows[n] for n in (0, 1, 3, 4)}) == 4
    assert rows == epochs()


def test_mistakes_are_named():
    with pytest.raises(tpuprep.UsageError, match="LB, LD"):
        tpuprep.spec_augment(np.zeros((3, 3)), None, "XX", (0, 0))
    with pytest.raises(tpuprep.UsageError, match="frames, bins"):
        tpuprep.spec_augment(np.zeros(3), None, "LD", (0, 0))
