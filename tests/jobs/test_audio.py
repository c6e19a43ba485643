"""`tpuprep audio`, and the vocoders' sample rates."""

import random
import shutil

import numpy as np
import pytest
import soundfile

from beam_pipeline import AudioSettings, SpeechPairsSettings
from tests import layouts, samples
from tests.changing import assert_catalog_is_true, done
from tests.helpers import RATE, by_id, opened, prepare, reasons, records, rows_of, write
from tests.references import librosa_logmel
from tpuprep import TpuprepError, UsageError


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    for name, seconds in {"train/long.flac": 4.3, "train/a/short.wav": 0.7, "train/b.wav": 2, "test/c.wav": 1}.items():
        write(folder / "in" / name, samples.voice(len(name), seconds))
    write(folder / "in/train/click.wav", samples.voice(0, 0.01))
    write(folder / "in/notes.csv", "who,when\nann,monday\n")
    flags = ["--input", folder / "in", "--max-seconds", 2, "--buckets", 2, "--max-reject-rate", 1]
    return prepare("audio", folder / "out", *flags), folder / "in", flags


def test_windows_cover_each_clip_to_its_end(windows):
    data, corpus, _ = windows
    found, long = by_id(data.path), soundfile.read(corpus / "train/long.flac")[0]
    assert found.keys() == {"train/a/short.wav", "train/b.wav", *(f"train/long.flac#{n}" for n in range(3))}
    for number in range(3):
        row, expected = found[f"train/long.flac#{number}"], librosa_logmel(long[number * 2 * RATE :][: 2 * RATE])
        assert row["spectrogram_length"] == len(expected)
        np.testing.assert_allclose(row["spectrogram"][: len(expected)], expected, atol=1e-3)
    assert reasons(data.path) == {"train/click.wav": "too_short"}
    assert data.manifest["buckets"] == [68, 198]


def test_the_loader_and_the_graph_need_no_target(windows):
    data, corpus, _ = windows
    batch = next(data.numpy_iterator("test", 1))
    assert batch.keys() == {"spectrogram", "spectrogram_length", "weight", "index"}
    np.testing.assert_allclose(
        data.transform_files(corpus / "test/c.wav")["spectrogram"], batch["spectrogram"], atol=1e-5
    )
    assert data.references("test") == ["test/c.wav"]
    with pytest.raises(UsageError, match="needs inputs= and target="):
        data.keras_dataset("train", 1)


def test_an_update_and_a_removal_go_by_whole_clips_and_by_windows(windows, tmp_path):
    data, corpus, _ = windows
    out, moved = shutil.copytree(data.path, tmp_path / "out"), shutil.copytree(corpus, tmp_path / "in")
    write(moved / "train/new.wav", samples.voice(50, 2.5))
    done("remove", out, "--where", "id = 'train/long.flac#1'")
    prepare("audio", out, "--input", moved, "--update", "--max-reject-rate", 1)
    assert_catalog_is_true(out)
    assert by_id(out).keys() == by_id(data.path).keys() - {"train/long.flac#1"} | {"train/new.wav#0", "train/new.wav#1"}


def test_a_table_of_segments_needs_no_text(tmp_path):
    write(tmp_path / "in/talk.wav", talk := samples.voice(1, 3), subtype="FLOAT")
    write(tmp_path / "in/segments.csv", "path,start,end,text,score\ntalk.wav,0.5,1.5,,\ntalk.wav,2,2.5,,\n")
    data = prepare(
        "audio", tmp_path / "out", "--input", tmp_path / "in", "--features", "waveform", "--store", "compact"
    )
    short, long = sorted(data.source("train"), key=lambda row: row["spectrogram_length"])
    np.testing.assert_allclose(long["spectrogram"][:, 0], talk[8000:24000], atol=3e-4)
    np.testing.assert_allclose(short["spectrogram"][:, 0], np.pad(talk[32000:40000], (0, 8000)), atol=3e-4)


def test_a_broken_table_of_clips_is_not_passed_over(tmp_path):
    write(tmp_path / "talk.wav", samples.voice(1, 3))
    write(tmp_path / "segments.csv", "path,start,end\nother.wav,0,1\n")
    with pytest.raises(TpuprepError, match="other.wav"):
        rows_of(AudioSettings(input=tmp_path))


@pytest.mark.parametrize("write_corpus", [layouts.hub_parquet, layouts.web_shards, layouts.sidecars, layouts.mls])
def test_corpora_with_text_are_read_for_their_clips(write_corpus, tmp_path):
    utterances = [layouts.Utterance(n, n // 2, ("train", "test")[n // 4], "some text") for n in range(6)]
    rows = rows_of(AudioSettings(input=write_corpus(random.Random(0), tmp_path / "in", utterances) or tmp_path / "in"))
    assert sorted((row["split"], row["reason"]) for row in rows) == [("test", None)] * 2 + [("train", None)] * 4


@pytest.mark.parametrize(
    ("given", "rates"),
    [
        ({"target_features": "hifigan"}, [16_000, 22_050]),
        ({"features": "vocos"}, [24_000, 24_000]),
        ({"features": "hifigan", "sample_rate": 24_000}, [24_000, 24_000]),
        ({"features": "vocos", "sample_rate": 16_000}, [16_000, 16_000]),
        ({"features": "vocos", "target_features": "speecht5"}, [24_000, 16_000]),
    ],
)
def test_a_vocoder_brings_its_rate_unless_one_is_given(given, rates, tmp_path):
    _, source, _, target = samples.arguments("speech-pairs", tmp_path / "in", 2)
    job, _ = opened(SpeechPairsSettings(input=source, target=target, **given))
    assert [clip.reader.rate for clip in job.clips] == rates


def test_a_vocoder_s_frames_are_the_same_from_records_samples_and_files(made, tmp_path):
    whole, stored = (
        made("asr", "--features", "vocos", "--buckets", 2, *more) for more in ((), ("--store", "waveform"))
    )
    row, batch = records(whole.path, "test")[0], next(iter(stored.grain_dataset("test", 1)))
    served = whole.transform_files(made.root / "asr" / row["id"])["spectrogram"][0, : len(row["spectrogram"])]
    assert whole.manifest["settings"]["sample_rate"] == 24_000
    np.testing.assert_allclose(served, row["spectrogram"], atol=1e-5)
    # Above 8 kHz there is only the rounding to 16 bits.
    np.testing.assert_allclose(batch["spectrogram"][0, :, :80], row["spectrogram"][:, :80], atol=0.05)
    with pytest.raises(UsageError, match="mirrors a clip"):
        whole.export(tmp_path / "model.tflite")
