import collections
import os
import shutil

import numpy as np
import pytest
import soundfile
import tensorflow as tf
import tensorflow_transform as tft

from tests import samples
from tests.helpers import (
    assert_same_records,
    by_id,
    numpy_stft,
    prepare,
    reasons,
    records,
    refusal,
    rejects,
    snapshot,
    tone,
    write,
)


@pytest.fixture(scope="module")
def commands(corpora, tmp_path_factory):
    return prepare("keywords", tmp_path_factory.mktemp("commands"), "--input", corpora / "speech_commands")


def test_speech_commands_arrives_in_its_own_splits(commands, corpora):
    assert commands.splits == {"train": 205, "validation": 44, "test": 51}
    folders = sorted(path.name for path in (corpora / "speech_commands").glob("[a-z]*/") if path.is_dir())
    assert commands.vocabulary("label") == folders
    assert len(folders) == 30
    assert set(by_id(commands.path, "test")) <= set((corpora / "speech_commands/testing_list.txt").read_text().split())


def test_stock_tensorflow_reads_spectrograms_that_match_numpy(commands, corpora):
    spec = tft.TFTransformOutput(commands.directory).transformed_feature_spec()
    files = sorted(map(str, commands.path.glob("*/part-*.tfrecord")))
    batch = tf.io.parse_example(next(iter(tf.data.TFRecordDataset(files).batch(1000))), spec)
    assert batch["spectrogram"].shape == (300, 124, 129)
    for row, name in enumerate(batch["id"].numpy()):
        clip = soundfile.read(corpora / "speech_commands" / name.decode())[0]
        np.testing.assert_allclose(batch["spectrogram"][row], numpy_stft(clip), atol=1e-4, rtol=0)
        assert batch["spectrogram_length"][row] == 1 + (len(clip) - 255) // 128
        assert commands.vocabulary()[batch["label"][row]] == name.decode().split("/")[0]
    np.testing.assert_array_equal(batch["label_one_hot"], np.eye(30)[batch["label"]])


def test_shards_are_shuffled_and_never_empty(commands):
    labels = [row["label"] for row in records(commands.path)]
    assert np.mean(np.diff(labels) == 0) < 0.15
    assert len(set(labels[:40])) > 15
    assert all(shard["examples"] for split in commands.manifest["splits"].values() for shard in split["shards"])


def test_every_hard_clip_has_its_expected_result(hard, tmp_path):
    before = snapshot(hard / "clips")
    data = prepare("keywords", tmp_path, "--input", hard / "clips", "--max-reject-rate", 0.3)
    rows = by_id(tmp_path) | by_id(tmp_path, "test")
    clean = rows["tone/clean.wav"]["spectrogram"]
    assert clean.shape == (124, 129)
    assert set(clean.argmax(1)) == {7}
    for name in ("long", "24bit", "junk_chunk", "size_zero", "size_max", "really_flac", "caf\u00e9 [1]"):
        np.testing.assert_allclose(rows[f"tone/{name}.wav"]["spectrogram"], clean, atol=5e-3)
    np.testing.assert_allclose(rows["tone/float.WAV"]["spectrogram"], clean, atol=5e-3)
    np.testing.assert_allclose(rows["tone/44k.wav"]["spectrogram"], clean, atol=2e-2)
    np.testing.assert_allclose(rows["tone/right_only.wav"]["spectrogram"], clean / 2, atol=5e-3)
    assert rows["tone/short.wav"]["spectrogram_length"] == 36
    assert not rows["quiet/zeros.wav"]["spectrogram"].any()
    assert reasons(tmp_path) == {
        "tone/truncated.wav": "truncated",
        "tone/no_bytes.wav": "empty",
        "tone/no_samples.wav": "empty",
        "tone/nan.wav": "not_finite",
    }
    assert data.vocabulary() == ["quiet", "tone"]
    assert data.splits == {"train": 12, "test": 1}
    assert list(by_id(tmp_path, "test")) == ["tone/44k.wav"]
    assert data.manifest["splits"]["train"]["shortened"] == 1
    assert snapshot(hard / "clips") == before


def test_records_do_not_depend_on_workers_shards_or_compression(made):
    other = made("keywords", "--local-workers", 1, "--num-shards", 3, "--compression", "gzip")
    assert_same_records(made("keywords").path, other.path)
    assert len(other.manifest["splits"]["train"]["shards"]) == 3
    assert next(other.numpy_iterator("train", 4))["spectrogram"].shape == (4, 124, 129)


def test_the_order_is_pinned_and_follows_the_seed(made):
    ids = [row["id"] for row in records(made("keywords").path)]
    assert ids[:3] == ["train/high/s15_nohash_30.wav", "train/mid/s1_nohash_2.wav", "train/mid/s10_nohash_20.wav"]
    reordered = [row["id"] for row in records(made("keywords", "--seed", 1, "--one-hot", "on-load").path)]
    assert reordered != ids
    assert sorted(reordered) == sorted(ids)


def test_one_hot_on_load_gives_what_stored_does(made):
    data = made("keywords", "--seed", 1, "--one-hot", "on-load")
    assert "label_one_hot" not in records(data.path)[0]
    batch = next(data.numpy_iterator("train", 8))
    np.testing.assert_array_equal(batch["label_one_hot"], np.eye(3)[batch["label"]])


def test_classes_unknown_and_silence(tmp_path):
    arguments = samples.arguments("keywords", tmp_path / "in")
    # Each second of the noise has its own pitch, which shows where a window came from.
    write(tmp_path / "in/_background_noise_/hum.wav", np.concatenate([tone(1, 250 * n) for n in range(1, 21)]))
    data = prepare("keywords", tmp_path / "out", *arguments, "--classes", "mid,high", "--unknown", "--silence")
    assert data.vocabulary() == ["mid", "high", "_silence_", "_unknown_"]
    rows = {split: records(data.path, split) for split in data.splits}
    assert all((row["label"] == 3) == ("/low/" in row["id"]) for row in rows["train"])
    bins = {
        split: sorted(row["spectrogram"][60].argmax() for row in rows[split] if row["label"] == 2) for split in rows
    }
    assert bins == {"train": list(range(4, 61, 4)), "test": list(range(64, 81, 4))}
    assert sum(split["inputs"] for split in data.manifest["splits"].values()) == 41
    assert data.transform({"label": ["never heard"]})["label"].numpy().tolist() == [3]


def test_unknown_is_thinned_to_a_share_of_train_and_evaluation_stays_whole(tmp_path):
    for split, label, count in [
        (split, *label_count) for split in ("train", "test") for label_count in (("yes", 12), ("cat", 30))
    ]:
        for number in range(count):
            write(tmp_path / f"in/{split}/{label}/{number}.wav", tone(0.05, 200 + number))
    given = ["--input", tmp_path / "in", "--classes", "yes", "--unknown-share", 0.25]
    assert "Give both" in refusal("keywords", tmp_path / "out", *given, status=2)
    data = prepare("keywords", tmp_path / "out", *given, "--unknown")
    assert collections.Counter(data.references("train")) == {"yes": 12, "_unknown_": 4}
    assert collections.Counter(data.references("test")) == {"yes": 12, "_unknown_": 30}
    assert collections.Counter(reasons(data.path).values()) == {"thinned": 26}
    other = prepare("keywords", tmp_path / "other", *given, "--unknown", "--filter-eval", "--seed", 1)
    assert other.splits == {"train": 16, "test": 16}
    assert set(other.references("train", "id")) != set(data.references("train", "id"))


def test_other_classes_are_accounted_for_and_are_no_loss(made):
    data = made("keywords", "--classes", "mid")
    assert set(reasons(data.path).values()) == {"other_class"}
    assert sum(data.splits.values()) + len(rejects(data.path)) == 40


def test_long_clips_become_windows_or_rejects(tmp_path):
    long = np.concatenate([tone(1, 500), tone(1, 1000), tone(0.6, 2000)])
    write(tmp_path / "in/a/long.flac", long)
    write(tmp_path / "in/b/short.wav", tone(0.5))
    data = prepare("keywords", tmp_path / "w", "--input", tmp_path / "in", "--long-clips", "window")
    rows = by_id(data.path)
    assert len(rows) == 4
    assert data.manifest["splits"]["train"]["inputs"] == 2
    for number in range(3):
        np.testing.assert_allclose(
            rows[f"a/long.flac#{number}"]["spectrogram"], numpy_stft(long[16_000 * number :]), atol=5e-3
        )

    strict = ["--input", tmp_path / "in", "--long-clips", "reject"]
    assert reasons(prepare("keywords", tmp_path / "r", *strict).path) == {"a/long.flac": "too_long"}
    message = refusal("keywords", tmp_path / "e", *strict, "--input", f"test={tmp_path}/in/a/..")
    assert "--max-seconds 2.6" in message
    assert "--filter-eval" in message


def test_labels_and_speakers_from_names_with_a_holdout(tmp_path):
    for number in range(60):
        write(tmp_path / f"in/{number % 3}_person{number % 20}_{number}.wav", tone(0.05))
    assert "--label-pattern" in refusal("keywords", tmp_path / "out", "--input", tmp_path / "in")
    pattern = r"^(?P<label>\d)_(?P<speaker>[^_]+)"
    data = prepare(
        "keywords",
        tmp_path / "out",
        "--input",
        tmp_path / "in",
        "--label-pattern",
        pattern,
        "--holdout",
        "validation=0.25,test=0.25",
    )
    speakers = [{name.split("_")[1] for name in by_id(data.path, split)} for split in data.splits]
    assert data.vocabulary() == ["0", "1", "2"]
    assert len(speakers) == 3
    assert sum(map(len, speakers)) == 20


def test_a_table_keeps_labels_as_text_and_accounts_for_every_row(tmp_path):
    for name in "abc":
        write(tmp_path / f"audio/{name}.wav", tone(0.1))
    table = write(
        tmp_path / "t.tsv",
        "file\tlabel\naudio/a.wav\t007\naudio/b.wav\tnull\naudio/a.wav\tno\naudio/x.wav\tno\naudio/c.wav\t\n",
    )
    data = prepare("keywords", tmp_path / "out", "--input", table, "--max-reject-rate", 0.5)
    assert {row["id"]: data.decode(row["label"]) for row in records(data.path)} == {
        "audio/a.wav": "007",
        "audio/b.wav": "null",
        "t.tsv:4/audio/a.wav": "no",
    }
    assert [(row["location"], row["reason"]) for row in rejects(data.path)] == [
        (f"{table}:5", "missing"),
        (f"{table}:6", "no_label"),
    ]


def test_odd_folders(tmp_path):
    """Deep labels, a label named train, colliding ids, a link loop, odd names and a label that train lacks."""
    for root in ("one", "two"):
        write(tmp_path / root / "train/1.wav", tone(0.1))
        write(tmp_path / root / "birds" / "wren" / f"{root}.wav", tone(0.1))
    write(tmp_path / "one/train/no suffix", tone(0.1), format="FLAC")
    write(tmp_path / "one/train/notes.txt", "not audio")
    write(tmp_path / "one/train" / os.fsdecode(b"\xff.wav"), b"x")
    write(tmp_path / "two/owl/1.wav", tone(0.1))
    (tmp_path / "one/train/loop").symlink_to(tmp_path / "one")
    data = prepare(
        "keywords",
        tmp_path / "out",
        "--input",
        tmp_path / "one",
        "--input",
        f"any name={tmp_path}/two",
        "--max-reject-rate",
        0.5,
    )
    assert set(by_id(data.path)) == {"one/train/1.wav", "birds/wren/one.wav", "train/no suffix"}
    assert set(by_id(data.path, "any name")) == {"two/train/1.wav", "birds/wren/two.wav", "owl/1.wav"}
    assert data.vocabulary() == ["owl", "train", "wren"]
    assert "train has no example of owl" in data.printed
    assert collections.Counter(reasons(data.path).values()) == {"bad_name": 1}


def test_splits_takes_only_those_asked_for(made, tmp_path):
    assert made("keywords", "--splits", "test").splits == {"test": 10}
    message = refusal("keywords", tmp_path, "--input", made.root / "keywords", "--splits", "train,validation")
    assert "validation" in message
    assert "It has: test, train" in message


def test_what_stops_a_run(made, tmp_path):
    made("keywords")
    corpus, out = shutil.copytree(made.root / "keywords", tmp_path / "in"), tmp_path / "out"
    (tmp_path / "empty").mkdir()
    assert "no examples" in refusal("keywords", out, "--input", tmp_path / "empty")
    assert not out.exists()
    assert "does not exist" in refusal("keywords", out, "--input", tmp_path / "nowhere")
    assert "The split dev is empty" in refusal("keywords", out, "--input", corpus, "--input", f"dev={tmp_path}/empty")
    assert "'hihg'" in refusal("keywords", out, "--input", corpus, "--classes", "low,hihg")
    assert "_background_noise_" in refusal("keywords", out, "--input", corpus, "--silence")
    assert "overlaps the input" in refusal("keywords", corpus / "out", "--input", corpus, status=2)

    write(corpus / "test/low/bad.wav", b"RIFF....WAVE")
    message = refusal("keywords", out, "--input", corpus)
    assert "test loses 1 of 11" in message
    assert "low/bad.wav" in message
    assert "--max-reject-rate" in message

    mine = write(tmp_path / "occupied/thesis.tex", "mine")
    assert "thesis.tex" in refusal("keywords", mine.parent, "--input", corpus, "--overwrite")
    assert os.listdir(mine.parent) == ["thesis.tex"]
