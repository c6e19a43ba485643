"""Each front end against its reference. `pytest -s` prints the errors that docs/audio.md gives."""

import kaldi_native_fbank
import librosa
import numpy as np
import pytest
import soundfile
import tensorflow as tf
import transformers

from beam_pipeline.dry_run import SampleAnalyzers
from tests.helpers import RATE, numpy_stft, tone
from tests.references import librosa_logmel
from tests.samples import voice
from tpuprep import UsageError
from tpuprep.frontends import NAMES, frontend
from tpuprep.frontends.filters import filtered
from tpuprep.graph import ragged_clips
from transforms.spectrogram import SpectrogramStep


def features(name, clips, seconds, normalize="none", **parameters):
    part = SpectrogramStep("", frontend(name, RATE, **parameters), round(seconds * RATE), normalize)
    outputs = part.apply({"waveform": ragged_clips(clips)}, SampleAnalyzers())
    return outputs["spectrogram"].numpy(), outputs["spectrogram_length"].numpy()


def kaldi_fbank(clip):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(RATE, (clip * 32768).tolist())
    fbank.input_finished()
    return np.stack([fbank.get_frame(number) for number in range(fbank.num_frames_ready)])


def tensorflow_mfcc(clip):
    power = tf.raw_ops.AudioSpectrogram(input=clip[:, None], window_size=512, stride=320, magnitude_squared=True)
    return tf.raw_ops.Mfcc(spectrogram=power, sample_rate=RATE, upper_frequency_limit=8000, dct_coefficient_count=26)[
        0
    ].numpy()


def whisper_features(bands):
    return lambda clip: transformers.WhisperFeatureExtractor(bands)(clip, sampling_rate=RATE).input_features[0].T


def hifigan_mel(clip, bands=80, fmax=8000, win_length=1024):
    spectrum = librosa.stft(
        np.pad(clip.astype(float), 384, "reflect"), n_fft=1024, hop_length=256, win_length=win_length, center=False
    )
    mel = librosa.filters.mel(sr=RATE, n_fft=1024, n_mels=bands, fmax=fmax) @ np.sqrt(np.abs(spectrum) ** 2 + 1e-9)
    return np.log(np.maximum(mel, 1e-5)).T


def vocos_mel(clip):
    framing = {"n_fft": 1024, "hop_length": 256, "pad_mode": "reflect"}
    mel = librosa.feature.melspectrogram(
        y=clip.astype(float), sr=RATE, **framing, power=1, n_mels=100, htk=True, norm=None
    )
    return np.log(np.maximum(mel, 1e-7)).T


def speecht5_mel(clip):
    return transformers.SpeechT5FeatureExtractor()(audio_target=clip, sampling_rate=RATE)["input_values"][0]


REFERENCES = {
    "hifigan": ("hifigan", {}, hifigan_mel, 1e-3),
    "hifigan-short-window": ("hifigan", {"frame_length": 800}, lambda clip: hifigan_mel(clip, win_length=800), 1e-3),
    "vocos": ("vocos", {}, vocos_mel, 1e-3),
    "speecht5": ("speecht5", {}, speecht5_mel, 1e-3),
    "stft": ("stft", {}, lambda clip: numpy_stft(clip, 30 * RATE), 1e-4),
    "logmel": ("logmel", {}, librosa_logmel, 1e-3),
    "mfcc": ("mfcc", {}, lambda clip: librosa.feature.mfcc(S=librosa_logmel(clip).T, n_mfcc=13).T, 1e-3),
    "whisper": ("whisper", {}, whisper_features(80), 1e-3),
    "whisper-128": ("whisper", {"mel_bands": 128}, whisper_features(128), 1e-3),
    "kaldi": ("kaldi", {}, kaldi_fbank, 5e-2),
    "deepspeech": ("deepspeech", {}, tensorflow_mfcc, 1e-2),
    "waveform": ("waveform", {}, lambda clip: clip[:, None], 1e-9),
}


def test_every_front_end_has_a_reference():
    assert {name for name, *_ in REFERENCES.values()} == set(NAMES)


def worst_error(case, clips):
    name, parameters, reference, _ = REFERENCES[case]
    worst = 0.0
    for clip in clips:
        ours, theirs = features(name, [clip], 30, **parameters)[0][0], reference(clip)
        assert not ours[len(theirs) :].any()
        worst = max(worst, np.abs(ours[: len(theirs)] - theirs).max())
    return worst


@pytest.mark.parametrize("case", REFERENCES)
def test_matches_its_reference_on_librispeech(case, corpora):
    clips = [soundfile.read(path, dtype="float32")[0] for path in sorted(corpora.glob("LibriSpeech/**/*.flac"))]
    assert len(clips) == 122
    print(f"{case}: {(error := worst_error(case, clips)):.1e}")
    assert error < REFERENCES[case][3]


@pytest.mark.parametrize("case", REFERENCES)
def test_matches_its_reference_at_awkward_lengths_and_with_an_offset(case):
    clips = [(voice(n, 30)[:n] + 0.1).astype(np.float32) for n in (512, 561, 16_001, 30 * RATE - 90, 30 * RATE)]
    assert worst_error(case, [*clips, np.zeros(RATE, np.float32)]) < REFERENCES[case][3]


@pytest.mark.parametrize("name", NAMES)
def test_a_clip_does_not_depend_on_its_batch(name):
    quiet, loud = 0.001 * voice(0, 0.4), voice(1, 1)
    np.testing.assert_array_equal(features(name, [quiet], 1)[0][0], features(name, [loud, quiet, loud], 1)[0][1])


@pytest.mark.parametrize("normalize", ["none", "utterance", "corpus"])
@pytest.mark.parametrize("name", NAMES)
def test_silence_one_frame_and_no_frame_stay_finite(name, normalize):
    one_frame = tone()[: frontend(name, RATE).frame_length]
    values, lengths = features(name, [np.zeros(RATE), one_frame, tone()[:3], tone(61.8)], 1, normalize)
    assert np.isfinite(values).all()
    assert lengths[3] == values.shape[1]
    if normalize != "none":
        assert not any(row[length:].any() for row, length in zip(values, lengths, strict=True))
    if normalize == "utterance":
        assert not values[0].any()


def test_utterance_normalisation_uses_the_real_frames():
    clip = voice(0, 0.5).astype(np.float32)
    values, (length,) = features("logmel", [clip], 1, "utterance")
    plain = librosa_logmel(clip)
    assert length == len(plain) == 48
    np.testing.assert_allclose(values[0, :length], (plain - plain.mean(0)) / plain.std(0), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize(("fft", "bands"), [(512, 80), (400, 7), (16, 200)])
def test_filters_in_groups_give_the_whole_product_even_where_some_are_empty(fft, bands):
    filters = librosa.filters.mel(sr=RATE, n_fft=fft, n_mels=bands).T
    spectra = np.random.default_rng(0).random((5, len(filters)), np.float32)
    np.testing.assert_allclose(filtered(tf.constant(spectra), filters), spectra @ filters, rtol=1e-5)


def test_other_parameters_reach_the_filters():
    clip = voice(0, 1).astype(np.float32)
    ours = features("logmel", [clip], 1, frame_length=512, frame_step=200, mel_bands=40, min_hz=125, max_hz=3800)[0][0]
    power = librosa.feature.melspectrogram(
        y=clip, sr=RATE, n_fft=512, hop_length=200, n_mels=40, fmin=125, fmax=3800, center=False
    )
    np.testing.assert_allclose(ours, np.log(power + 1e-6).T, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("stft", {"mel_bands": 40}, "no use for --mel-bands"),
        ("logmel", {"fft_length": 128}, "shorter than a frame"),
        ("logmel", {"max_hz": 9000}, "half the sample rate"),
        ("mfcc", {"mel_bands": 10}, "--mfcc-count 13"),
        ("whisper", {"frame_step": 100}, "only --mel-bands"),
    ],
)
def test_parameters_that_cannot_work_are_refused(name, parameters, words):
    with pytest.raises(UsageError, match=words):
        frontend(name, RATE, **parameters)


@pytest.mark.parametrize("normalize", ["none", "utterance"])
@pytest.mark.parametrize("name", NAMES)
def test_numpy_gives_what_the_graph_does(name, normalize):
    clips = [voice(number, seconds).astype(np.float32) for number, seconds in enumerate((1, 0.7, 0.1, 0.002, 0))]
    for clip, expected in zip(clips, features(name, clips, 1, normalize)[0], strict=True):
        found = frontend(name, RATE).of_clip(clip, RATE, normalize)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=2e-3)
