import collections

import numpy as np
import pytest

from beam_pipeline.models import calibration


def calibrate(tally, is_speech=False):
    return calibration.calibrate(tally, is_speech)


def tally_of(true, wrong_share=0.1, count=5000, language="", band=1):
    """True labels score about `true`, unrelated ones about 0.1, and near misses between them."""
    draws, wrong = np.random.default_rng(0), round(count * wrong_share)
    means = [[true] * (count - wrong) + [0.1] * wrong, [0.1] * count, [(true + 0.1) / 2 - 0.05] * count]
    steps = [calibration.step_of(draws.normal(mean, 0.04)).tolist() for mean in means]
    return collections.Counter((language, band, place, step) for place, some in enumerate(steps) for step in some)


@pytest.mark.parametrize("share", [0, 0.02, 0.1, 0.3])
def test_the_share_of_wrong_labels_is_estimated(share):
    assert calibrate(tally_of(0.9, share))[""]["share"] == pytest.approx(share, abs=0.005)


def test_each_language_and_length_has_its_own_cut():
    found = calibrate(
        tally_of(0.9, language="de") + tally_of(0.55, language="de", band=0) + tally_of(0.55, language="is")
    )
    # Each lies between the near misses and the true labels, two standard deviations from either.
    assert 0.53 < found["de"]["cuts"][1] < 0.82
    assert 0.355 < found["de"]["cuts"][0] < 0.47
    assert 0.355 < found["is"]["cuts"][1] < 0.47


def test_a_model_that_cannot_tell_has_no_cut():
    found = calibrate(tally_of(0.15))[""]
    assert (found["cuts"], found["judged"], found["share"]) == ([None] * 3, 0, None)


def test_a_handful_of_examples_are_too_few():
    found = calibrate(tally_of(0.9, 0, count=5))[""]
    assert (found["cuts"], found["are_too_few"]) == ([None] * 3, True)


def test_short_clips_are_not_judged_by_a_model_that_mishears_many_of_them():
    found = calibrate(tally_of(0.9, 0.3, count=100, band=0) + tally_of(0.9, 0.3, count=200), is_speech=True)[""]
    assert (found["cuts"][0], found["judged"]) == (None, 200)
