"""`export --format parquet`, as Hugging Face's library opens it. Its decoder needs PyTorch, so soundfile decodes."""

import io
import random
import shutil

import datasets
import numpy as np
import pytest
import soundfile

from tests import layouts
from tests.changing import done, noise, phrase, refused, table
from tests.helpers import RATE, by_id, prepare, write


def exported(data, folder):
    done("export", data.path, "--format", "parquet", "--output", folder / "export")
    assert sorted(path.name for path in (folder / "export").iterdir()) == ["README.md", "data"]
    return datasets.load_dataset(str(folder / "export"), cache_dir=str(folder / "cache"))


def rows_of(split, *clips):
    """By their ids, with the samples of each clip."""
    for name in clips:
        assert split.features[name] == datasets.Audio(sampling_rate=RATE)
    rows = {row["id"]: row for row in split.data.to_pylist()}
    for row in rows.values():
        row |= {name: soundfile.read(io.BytesIO(row[name]["bytes"]))[0] for name in clips}
    return rows


def test_files_and_segments_come_from_the_corpus_wherever_it_has_moved(tmp_path):
    stereo = np.stack([noise(0, 4), noise(1, 4)], 1)
    write(tmp_path / "in/talk.flac", stereo)
    write(tmp_path / "in/whole.wav", noise(2))
    rows = [("talk.flac", n, n + 1, 1 + n % 2, phrase(n), n, "test-clean" if n else "train") for n in range(3)]
    header = ("path", "start", "end", "channel", "text", "votes", "split")
    table(tmp_path / "in/list.csv", [header, *rows, ("whole.wav", "", "", "", "a heron", 9, "train")])
    data = prepare("asr", tmp_path / "out", "--input", tmp_path / "in/list.csv", "--keep", "votes:int")
    moved = (tmp_path / "in").rename(tmp_path / "moved")
    export = ["export", data.path, "--format", "parquet", "--output", tmp_path / "export"]
    assert "run the job with --update" in refused(tmp_path / "export", *export)
    prepare("asr", data.path, "--input", moved / "list.csv", "--update")

    found = exported(data, tmp_path)
    assert {name: len(split) for name, split in found.items()} == {"train": 2, "test_clean": 2}
    by_text = {row["transcript"]: row for split in found.values() for row in rows_of(split, "audio").values()}
    for n in range(3):
        np.testing.assert_allclose(by_text[phrase(n)]["audio"], stereo[n * RATE :][:RATE, n % 2], atol=1e-4)
        assert by_text[phrase(n)]["votes"] == n
    assert (moved / "whole.wav").read_bytes() in [cell["bytes"] for cell in found["train"].data["audio"].to_pylist()]
    assert "is not empty" in refused(tmp_path / "export", *export)
    again = prepare(
        "asr", tmp_path / "again", "--input", tmp_path / "export", "--reuse-transform", data.path, "--keep", "votes:int"
    )
    assert sorted(again.references("train")) == sorted(data.references("train"))


def test_stored_waveforms_need_no_corpus(tmp_path):
    for number in range(3):
        write(tmp_path / f"in/{'ab'[number % 2]}/{number}.wav", noise(number))
    data = prepare(
        "keywords", tmp_path / "out", "--input", tmp_path / "in", "--store", "waveform", "--compression", "gzip"
    )
    shutil.rmtree(tmp_path / "in")
    rows = rows_of(exported(data, tmp_path)["train"], "audio")
    for number in range(3):
        row = rows[f"{'ab'[number % 2]}/{number}.wav"]
        np.testing.assert_allclose(row["audio"], noise(number), atol=1e-4)
        assert row["label"] == "ab"[number % 2]


def test_pairs_of_clips_come_out_of_their_archive_again(tmp_path):
    for number in range(3):
        write(tmp_path / f"in/from/{number}.wav", noise(number))
        write(tmp_path / f"in/to/{number}.flac", noise(10 + number))
    archive = shutil.make_archive(tmp_path / "clips", "zip", tmp_path / "in")
    data = prepare("speech-pairs", tmp_path / "out", "--input", f"{archive}/from", "--target", f"{archive}/to")
    assert sorted(data.table()["source_audio"].to_pylist()) == [f"{archive}/from/{number}.wav" for number in range(3)]
    rows = rows_of(exported(data, tmp_path)["train"], "source_audio", "target_audio")
    for number, name in enumerate(sorted(rows)):
        np.testing.assert_allclose(rows[name]["source_audio"], noise(number), atol=1e-4)
        np.testing.assert_allclose(rows[name]["target_audio"], noise(10 + number), atol=1e-4)


def test_audio_that_came_as_bytes_is_found_again(tmp_path):
    layouts.hub_parquet(
        random.Random(1), tmp_path / "in", [layouts.Utterance(n, n % 2, "train", "ab"[n % 2]) for n in range(4)]
    )
    data = prepare("asr", tmp_path / "out", "--input", tmp_path / "in", "--store", "features")
    stored = by_id(prepare("asr", tmp_path / "samples", "--input", tmp_path / "in", "--store", "waveform").path)
    rows = rows_of(exported(data, tmp_path)["train"], "audio")
    assert {name: row["transcript"] for name, row in rows.items()} == {
        n: row["target_text"] for n, row in stored.items()
    }
    for name, row in rows.items():
        np.testing.assert_allclose(row["audio"], stored[name]["waveform"], atol=1e-4)


def test_packed_pairs_come_one_to_a_row(made, tmp_path):
    found = exported(made("translation", "--pack"), tmp_path)
    for split in ("train", "test"):
        lines = (made.root / f"translation/{split}.tsv").read_text().splitlines()
        assert sorted(f"{row['source']}\t{row['target']}" for row in found[split]) == sorted(lines)


def test_arrays_come_from_their_records(made, tmp_path):
    found, arrays = exported(made("arrays"), tmp_path), np.load(made.root / "arrays/arrays.npz")
    rows = sorted((row for split in found.values() for row in split), key=lambda row: int(row["id"].partition(":")[2]))
    for name, array in arrays.items():
        assert np.array([row[name] for row in rows]) == pytest.approx(array, abs=1e-6)
