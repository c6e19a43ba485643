"""Appending to the datasets of earlier releases, which have no catalog."""

import json
import os
import shutil

import numpy as np
import pytest

import tpuprep
from beam_pipeline.dataset import verify
from tests import samples, stand_ins
from tests.changing import manifest_of, noise, phrase, refused, srt, table
from tests.helpers import REPOSITORY, by_id, findings, prepare, records, rejects, tone, write


def released(name, folder):
    return shutil.copytree(REPOSITORY / "tests/formats" / name, folder / "out")


def without_catalog(folder):
    """The dataset as the release before the catalog would have left it."""
    manifest = manifest_of(folder)
    for file in (file for file in manifest["files"] if file["path"].endswith(".parquet")):
        (folder / file["path"]).unlink()
    manifest["files"] = [file for file in manifest["files"] if not file["path"].endswith(".parquet")]
    for shard in (shard for split in manifest["splits"].values() for shard in split["shards"]):
        del shard["catalog"]
    del manifest["catalog"]
    write(folder / "dataset.json", json.dumps(manifest))
    return folder


@pytest.mark.parametrize(
    ("name", "options"), [("v1/translation", []), ("v2/t5", []), ("v2/languages", ["--languages", "en-fr"])]
)
def test_pairs_are_known_by_their_text(name, options, tmp_path):
    out = released(name, tmp_path)
    rows = [row for row in records(out) if row.get("language_text", "en-fr") == "en-fr"]
    source, target = (rows[0][f"{side}_text"].split("\n")[0] for side in ("source", "target"))
    before, directions = (
        manifest_of(out)["splits"]["train"]["inputs"],
        1 + manifest_of(out)["settings"].get("both_directions", 0),
    )
    path = table(
        tmp_path / "t.tsv", [("source", "target"), (source, target), (source, f"{target} {target.split()[0]}")], "\t"
    )
    data = prepare("translation", out, "--input", path, *options, "--append")
    assert data.manifest["splits"]["train"]["inputs"] == before + directions
    assert data.manifest["appends"][0]["held"] == directions
    assert not verify.problems(str(out))
    assert "Nothing has changed" in refused(out, "translation", "--output", out, "--input", path, "--append", status=0)


def test_stored_waveforms_are_known_under_any_name(tmp_path):
    out = released("v2/waveforms", tmp_path)
    data, rows = tpuprep.load(out), records(out)
    for number, row in enumerate(rows):
        write(tmp_path / f"in/{data.decode(row['label'])}/{number}.wav", row["waveform"])
    write(tmp_path / "in/low/new.wav", tone(0.2, 700))
    assert prepare("keywords", out, "--input", tmp_path / "in", "--append").splits["train"] == len(rows) + 1
    assert not verify.problems(str(out))


@pytest.mark.parametrize("name", ["v1/keywords", "v1/asr", "v2/whisper", "v2/ctc"])
def test_a_clip_is_added_once(name, tmp_path):
    out = released(name, tmp_path)
    job, before = manifest_of(out)["job"], len(records(out))
    write(tmp_path / "new.wav", tone(0.2, 700))
    given = [
        "--input",
        table(
            tmp_path / "new.csv",
            [("path", "label" if job == "keywords" else "text"), ("new.wav", "low" if job == "keywords" else "a")],
        ),
    ]
    assert prepare(job, out, *given, "--append").splits["train"] == before + 1
    assert "Nothing has changed" in refused(out, job, "--output", out, *given, "--append", status=0)


def test_no_date_is_trusted_and_a_copy_is_a_finding(tmp_path):
    for number in range(4):
        write(tmp_path / f"in/{'train' if number else 'test'}/{'ab'[number % 2]}/{number}.wav", noise(number))
    write(tmp_path / "in/train/a/bad.wav", b"")
    given = ["--input", tmp_path / "in", "--max-reject-rate", 0.5]
    out = without_catalog(prepare("keywords", tmp_path / "out", *given).path)
    assert "Nothing has changed" in refused(out, "keywords", "--output", out, *given, "--append", status=0)
    stat = (tmp_path / "in/train/b/1.wav").stat()
    os.utime(write(tmp_path / "in/train/b/1.wav", noise(9)), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    write(tmp_path / "in/train/a/bad.wav", noise(10))
    write(tmp_path / "in/train/a/leak.wav", noise(0))
    data = prepare("keywords", out, *given, "--append")
    assert by_id(out).keys() - {f"train/{'ab'[n % 2]}/{n}.wav" for n in (1, 2, 3)} == {
        "append-1/train/b/1.wav",
        "train/a/bad.wav",
        "train/a/leak.wav",
    }
    assert [(line["id"], line["kind"]) for line in findings(out)] == [("train/a/leak.wav", "leaked_audio")]
    assert data.manifest["splits"]["train"]["audio"]["waveform"]["seconds"] == 3
    assert not rejects(out)
    assert not verify.problems(str(out))


def test_arrays_are_known_by_their_values(made, tmp_path):
    out = without_catalog(shutil.copytree(made("arrays").path, tmp_path / "out"))
    arrays = dict(np.load(samples.arguments("arrays", made.root / "arrays")[1]))
    more = {name: np.concatenate([array[:5], array[::-1]]) for name, array in arrays.items()}
    more["x"][:5] += 1
    np.savez(tmp_path / "more.npz", **more)
    data = prepare("arrays", out, "--input", tmp_path / "more.npz", "--append")
    stored = [row["x"][0, 0] for split in data.splits for row in records(out, split)]
    assert sorted(stored) == sorted(more["x"][:, 0, 0].astype(np.float32))


def test_a_window_that_has_gained_a_cue_stops_the_run(tmp_path):
    cues = [(2 * n, 2 * n + 1.5, phrase(n)) for n in range(5)]
    write(tmp_path / "in/talk.wav", noise(1, 20))
    model = ["--model", stand_ins.whisper(tmp_path / "model"), "--language", "en", "--timestamps", "--max-length", 200]
    given = ["--input", srt(tmp_path / "in/talk.srt", cues[1:]).parent]
    out = without_catalog(prepare("asr", tmp_path / "out", *given, *model).path)
    srt(tmp_path / "in/talk.srt", cues)
    assert "has no catalog to tell which" in refused(out, "asr", "--output", out, *given, "--append")


def test_what_needs_a_catalog_says_so(tmp_path):
    out = released("v2/t5", tmp_path)
    for words in (
        ["translation", "--output", out, "--input", table(tmp_path / "t.tsv", [("a", "b")], "\t"), "--update"],
        ["remove", out, "--where", "true"],
        ["subset", out, "--output", tmp_path / "some", "--examples", 1],
        ["export", out, "--format", "parquet", "--output", tmp_path / "some"],
        ["inspect", out, "--id", "a"],
    ):
        assert "has no catalog" in refused(out, *words)
    with pytest.raises(tpuprep.TpuprepError, match="make it again with --overwrite"):
        tpuprep.load(out).table()
