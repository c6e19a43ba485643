"""`--store waveform`, and `Augment` on it. With `--features waveform`, a batch shows the samples themselves."""

import re
import shutil

import numpy as np
import pytest
import soundfile
import soxr
import tensorflow as tf
import tensorflow_transform as tft

import tpuprep
from tests import samples
from tests.helpers import RATE, command, first, prepare, refusal, same_batches, tone, write
from tpuprep import Augment
from tpuprep.features.perturbing import resampled

STORED = ("--store", "waveform")


def size(data):
    return sum(shard["bytes"] for split in data.manifest["splits"].values() for shard in split["shards"])


@pytest.mark.parametrize(
    ("job", "options"), [("keywords", []), ("asr", ["--buckets", 3]), ("speech-pairs", ["--normalize", "corpus"])]
)
def test_the_batches_are_those_of_stored_features(job, options, made):
    plain, data = made(job, *options), made(job, *options, *STORED)
    assert (plain.manifest["format_version"], data.manifest["format_version"]) == (1, 2)
    assert size(data) < size(plain)
    assert data.references("test") == plain.references("test")
    for read in (tpuprep.PreparedData.numpy_iterator, tpuprep.PreparedData.grain_dataset):
        # Host 2 of 3 ends on a batch that is all padding.
        for more in ({"strings": True}, {"host_index": 2, "host_count": 3}):
            same_batches(read(data, "test", 9, **more), read(plain, "test", 9, **more))
        same_batches(*(first(9, read(dataset, "train", 4, spec_augment="keywords")) for dataset in (data, plain)))
    assert command("verify", data.path)[0] == 0
    assert "made on loading" in command("inspect", data.path)[1]
    assert "<img" in (data.path / "report.html").read_text()
    assert b"PyFunc" not in data.dataset("train", 4, augment=Augment(speed=[0.9]))._as_serialized_graph().numpy()


def test_a_record_holds_the_files_own_samples_and_no_padding(made):
    data = made("keywords", *STORED)
    spec = tft.TFTransformOutput(data.directory).transformed_feature_spec()
    for number, record in enumerate(tf.data.TFRecordDataset(list(map(str, data.path.glob("test/*"))))):
        row = tf.io.parse_single_example(record, spec)
        expected = soundfile.read(made.root / "keywords" / row["id"].numpy().decode(), dtype="int16")[0]
        assert row["waveform"].numpy() == expected.tobytes()
        np.testing.assert_array_equal(data.source("test")[number]["waveform"], expected / 32768)
    assert number == 9


def test_the_dry_run_gives_the_size_both_ways(made, tmp_path):
    sizes = [size(made("asr", "--buckets", 3, *more)) for more in ((), STORED)]
    for more in ((), STORED):
        arguments = [*samples.arguments("asr", made.root / "asr"), "--buckets", 3, *more]
        printed = command("asr", *arguments, "--output", tmp_path / "out", "--dry-run")[1]
        found = re.search(r"Size: (\S+) MB with --store features, .* compact, (\S+) MB with --store waveform", printed)
        assert [float(megabytes) * 1e6 for megabytes in found.groups()] == pytest.approx(sizes, rel=0.06)


def test_an_append_knows_the_stored_clips_and_warns_of_those_that_16_bits_spoil(made, tmp_path):
    out = shutil.copytree(made("keywords", *STORED).path, tmp_path / "out")
    corpus = shutil.copytree(made.root / "keywords", tmp_path / "moved")
    write(corpus / "train/low/loud.wav", tone() * 3000, subtype="FLOAT")
    data = prepare("keywords", out, "--input", corpus, "--append")
    assert data.splits == {"train": 31, "test": 10}
    assert "1 clip went far past full scale" in data.printed
    assert len(data.source("train")[30]["waveform"]) == RATE
    assert command("verify", out)[0] == 0
    assert command("keywords", "--input", corpus, "--output", out, "--append", "--store", "features")[0] == 2


def test_an_input_fn_that_needs_more_than_the_audio_is_refused(made, tmp_path):
    code = "import tensorflow as tf\ndef f(x):\n"
    code += "    return {'waveform': x['waveform'] * tf.cast(x['label'] == 'low', 'float32')[:, None]}"
    arguments = [
        *samples.arguments("keywords", made.root / "keywords"),
        "--input-fn",
        f"{write(tmp_path / 'f.py', code)}:f",
    ]
    assert "makes waveform depend on label" in refusal("keywords", tmp_path / "out", *arguments, *STORED, status=2)


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """Tones of 1 kHz that fill the second, or half of it, and a hum of 50 Hz as the corpus's own noise."""
    folder = tmp_path_factory.mktemp("words")
    for number in range(24):
        write(
            folder / f"in/{'train' if number < 20 else 'test'}/{number % 2}/{number}.wav",
            tone(1 - number % 2 / 2, 1000) / 2,
        )
    write(folder / "in/_background_noise_/hum.wav", tone(3, 50, 8000), 8000)
    return prepare("keywords", folder / "out", "--input", folder / "in", "--features", "waveform", *STORED)


def clips(data, steps=10, read=tpuprep.PreparedData.numpy_iterator, **options):
    batches = first(steps, read(data, "train", 20, shuffle=False, **options))
    return [
        clip[:n, 0]
        for batch in batches
        for clip, n in zip(batch["spectrogram"], batch["spectrogram_length"], strict=True)
    ]


def pitch(clip):
    return int(np.abs(np.fft.rfft(clip, RATE)).argmax())


def decibels(signal, other):
    return 10 * np.log10(np.square(signal, dtype=float).sum() / np.square(other, dtype=float).sum())


@pytest.mark.parametrize("snr", [-5, 0, 12.5, 30])
def test_noise_is_at_the_snr_that_was_asked_for(snr, words, tmp_path):
    write(tmp_path / "noise/deep/short.flac", np.random.default_rng(0).normal(0, 0.1, (9000, 2)), 44_100)
    write(tmp_path / "noise/README.txt", "Not audio.")
    for noise in (True, tmp_path / "noise"):
        noisy = clips(words, 2, augment=Augment(noise=noise, noise_odds=1, snr_db=snr))
        for clean, clip in zip(clips(words, 2), noisy, strict=True):
            assert decibels(clean, clip - clean) == pytest.approx(snr, abs=0.01)
            assert (pitch(clip - clean) == 50) == (noise is True)
            assert (clip - clean)[-500:].any()


def test_by_default_half_of_the_clips_get_noise_from_10_to_20_db(words):
    pairs = list(zip(clips(words), clips(words, augment=Augment(noise=True)), strict=True))
    ratios = [decibels(clean, clip - clean) for clean, clip in pairs if (clip != clean).any()]
    assert 80 < len(ratios) < 120
    assert 9.99 < min(ratios) < 11
    assert 19 < max(ratios) < 20.01


def test_gain_speed_and_shift(words):
    plain = clips(words)
    gains = [decibels(*pair) for pair in zip(clips(words, augment=Augment(gain_db=6)), plain, strict=True)]
    assert -6.01 < min(gains) < -5
    assert 5 < max(gains) < 6.01
    assert len(set(gains)) > 190
    changed = clips(words, augment=Augment(speed=(0.9, 1, 1.1)))
    found = {(len(clean), pitch(clip), len(clip)) for clean, clip in zip(plain, changed, strict=True)}
    assert found == {
        (n, round(1000 * speed), min(int(np.ceil(n / speed)), RATE)) for n in (8000, RATE) for speed in (0.9, 1, 1.1)
    }
    shifts = []
    for clean, clip in zip(plain, clips(words, augment=Augment(shift_ms=100)), strict=True):
        later, earlier = np.flatnonzero(clip)[0] - 1, len(clean) - 1 - np.flatnonzero(clip)[-1]
        shifts.append(shift := later if later > 0 else -earlier)
        # The tone passes through 0 at every eighth sample, which hides one sample of the shift.
        options = (np.pad(clean, 2000)[2000 - moved :][: len(clip)] for moved in (shift, shift + 1))
        assert any((clip == option).all() for option in options)
    assert -1601 <= min(shifts) < -1400
    assert 1400 < max(shifts) <= 1600


@pytest.mark.parametrize("speed", [0.5, 0.9, 0.97, 1.1, 2])
def test_a_change_of_speed_is_that_of_soxr(speed):
    clip = (sum(tone(1, hz) for hz in (200, 1100, 3000)) * np.hanning(RATE)).astype(np.float32)
    expected = soxr.resample(clip, RATE * speed, RATE)
    np.testing.assert_allclose(resampled(tf.constant(clip), speed)[: len(expected)], expected, atol=2e-3)
    too_high = resampled(tf.constant(tone(1, 7950), tf.float32), speed).numpy()[100:-100]
    assert speed < 1 or np.abs(too_high).max() < 0.02


@pytest.mark.parametrize("read", [tpuprep.PreparedData.numpy_iterator, tpuprep.PreparedData.grain_dataset])
def test_it_is_new_in_each_epoch_resumes_and_never_touches_evaluation(read, words):
    augment = Augment(speed=(0.9, 1.1), shift_ms=50, noise=True, gain_db=3)
    two = clips(words, 2, read, augment=augment)
    assert len({clip.tobytes() for clip in two}) == 40
    assert all(map(np.array_equal, clips(words, 1, read, augment=augment, start_step=1), two[20:]))
    with pytest.warns(UserWarning, match="train only"):
        same_batches(read(words, "test", 4, augment=augment), read(words, "test", 4))


def test_speech_with_a_transcript_is_never_cut_and_ctc_can_still_align_it(tmp_path):
    rows = {"tight": (0.5, "ab" * 24), "roomy": (0.5, "a"), "full": (1, "b")}
    for name, (seconds, _) in rows.items():
        write(tmp_path / f"in/{name}.wav", tone(seconds))
    table = write(tmp_path / "in/all.csv", "path,text\n" + "".join(f"{n}.wav,{row[1]}\n" for n, row in rows.items()))
    data = prepare("asr", tmp_path / "out", "--input", table, *STORED)
    seen = {name: set() for name in rows}
    for batch in first(30, data.numpy_iterator("train", 3, strings=True, augment=Augment(speed=(0.8, 1.25)))):
        for name, frames in zip(batch["id"], batch["spectrogram_length"], strict=True):
            seen[name.decode().removesuffix(".wav")].add(frames)
    assert seen == {"tight": {48, 61}, "roomy": {38, 61}, "full": {78, 98}}
    shifted = first(30, data.numpy_iterator("train", 3, augment=Augment(shift_ms=200)))
    assert {48, 98} < (lengths := {n for clip in shifted for n in clip["spectrogram_length"]}) <= {*range(48, 69), 98}
    assert len(lengths) > 10


def test_the_noise_that_evaluation_has_as_silence_is_not_kept_for_training(words, tmp_path):
    corpus = shutil.copytree(words.path.parent / "in", tmp_path / "in")
    write(corpus / "_background_noise_/hum.wav", np.concatenate([tone(10, 50), tone(2, 300)]))
    data = prepare("keywords", tmp_path / "out", "--input", corpus, "--silence", *STORED)
    held_out = [record["waveform"] for record in data.source("test") if b"hum" in record["id"]]
    assert list(map(pitch, held_out)) == [300, 300]
    assert soundfile.info(data.path / "metadata/noise/0.wav").duration == 10


def test_mistakes_are_named(made, words, tmp_path):
    write(tmp_path / "bad/a.wav", b"RIFF")
    for call, message in (
        (Augment, "would change nothing"),
        (lambda: Augment(speed=(90, 110)), "factors from 0.5 to 2"),
        (lambda: Augment(gain_db=1, snr_db=5), "are for noise"),
        (lambda: Augment(noise=True, snr_db=(20, 10)), "lowest, highest"),
        (lambda: made("keywords").dataset("train", 2, augment=Augment(gain_db=1)), "--store waveform"),
        (lambda: made("keywords", *STORED).dataset("train", 2, augment=Augment(noise=True)), "Give a folder of noise"),
        (lambda: words.dataset("train", 2, augment=Augment(noise=tmp_path / "none")), "no folder with audio"),
        (lambda: words.dataset("train", 2, augment=Augment(noise=tmp_path / "bad")), "a.wav cannot be used"),
        (lambda: words.dataset("train", 2, augment="LD"), "goes to spec_augment"),
    ):
        with pytest.raises(tpuprep.TpuprepError, match=message):
            call()


@pytest.mark.parametrize("options", [("--normalize", "corpus"), ("--features", "kaldi", "--buckets", 2)])
def test_without_tensorflow_numpy_makes_the_same_features_and_draws(options, made, monkeypatch):
    data = made("asr", *options, "--store", "waveform")
    augment = tpuprep.Augment(speed=(0.9, 1.1), shift_ms=50, gain_db=6, noise=made.root / "asr/clips")
    expected = first(3, data.grain_dataset("train", 4, augment=augment))
    monkeypatch.setattr("tpuprep.data.is_installed", lambda module: False)
    monkeypatch.setattr("tpuprep.features.waveforms.StoredWaveforms._by_graph", None)
    same_batches(first(3, data.grain_dataset("train", 4, augment=augment)), expected, tolerance=1e-3)
