import collections
import json
import os
import shutil

import apache_beam as beam
import numpy as np
import pytest
import soundfile
import tensorflow as tf

import tpuprep
from beam_pipeline import IndexExamples, KeywordsSettings, WriteDataset
from beam_pipeline.dataset import verify
from beam_pipeline.dataset.findings import SAMPLES
from beam_pipeline.dataset.moves import finish_commit
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.settings import JOBS
from tests import samples, stand_ins
from tests.changing import (
    NOUNS,
    assert_catalog_is_true,
    copy_of,
    noise,
    pair,
    phrase,
    refused,
    shards_of,
    srt,
    states_during_commit,
)
from tests.changing import table as write_table
from tests.helpers import by_id, command, findings, numpy_stft, prepare, records, rejects, snapshot, tone, write
from tpuprep import audio
from tpuprep.reading.shards import Host, Shard, Shards
from tpuprep.reading.tf_records import once


def test_a_grown_corpus_gives_the_records_and_figures_of_one_run_through_the_same_graph(tmp_path, monkeypatch):
    arguments = [*samples.arguments("asr", tmp_path / "in", 24), "--holdout", "validation=0.3", "--buckets", 2]
    out = prepare("asr", tmp_path / "out", *arguments, "--append").path
    first, before = shutil.copytree(out, tmp_path / "first"), shards_of(out)

    texts = {f"new{n}": f"the cat {n % 2 * 'q'}".strip() for n in range(12)} | {"long": "a dog"}
    for number, name in enumerate(texts):
        write(tmp_path / f"in/clips/{name}.flac", samples.voice(100 + number, 9 if name == "long" else 1))
    header, *lines = (tmp_path / "in/train.csv").read_text().splitlines()
    write(tmp_path / "in/train.csv", "\n".join([header, *(f"clips/{n}.flac,{t}" for n, t in texts.items()), *lines]))
    decoded, decode = [], audio.decode_with_source
    monkeypatch.setattr(audio, "decode_with_source", lambda *given: decoded.append(1) or decode(*given))
    data = prepare("asr", out, "--input", tmp_path / "in", "--append", "--max-reject-rate", 0.1)
    assert len(decoded) == 12 + SAMPLES  # The report decodes its samples again.
    assert before.items() < shards_of(out).items()
    assert not verify.problems(str(out))
    assert "Added 12 inputs; the dataset held 24" in data.printed
    assert "1 rejected as too_long" in data.printed
    unknown = [line.split(" of ")[0].split()[-1] for line in data.printed.splitlines() if "tokens unknown" in line]
    assert sum(map(int, unknown)) == 6

    whole = prepare("asr", tmp_path / "whole", *arguments[:4], "--reuse-transform", first, "--max-reject-rate", 0.1)
    assert rejects(out) == rejects(whole.path)
    assert data.manifest["leaks"] == whole.manifest["leaks"]
    for name, split in whole.manifest["splits"].items():
        ours, theirs, figures = by_id(out, name), by_id(whole.path, name), data.manifest["splits"][name]
        assert ours.keys() == theirs.keys()
        assert figures.keys() == split.keys()
        for key, row in ours.items():
            np.testing.assert_allclose(row["spectrogram"], theirs[key]["spectrogram"], atol=1e-4)
            assert row["target_ids"].tolist() == theirs[key]["target_ids"].tolist()
        for key in split.keys() - {"shards"}:
            is_rounded = key in ("real_share", "unknown_rate")
            assert figures[key] == (pytest.approx(split[key], abs=1e-4) if is_rounded else split[key])
    ids = data.references("validation", "id")
    for batch in data.numpy_iterator("validation", 4, strings=True):
        assert all(ids[n] == name.decode() for n, name in zip(batch["index"], batch["id"], strict=True) if n >= 0)

    state = snapshot(out)
    assert "Nothing has changed" in prepare("asr", out, *arguments, "--append").printed
    assert snapshot(out) == state
    status, printed = command("asr", "--output", out, *arguments)
    assert status == 1
    assert "has been appended to" in printed
    assert snapshot(out) == state


def test_clips_are_known_by_their_sound_wherever_they_lie_and_whatever_they_are_called(made, tmp_path):
    out = copy_of(made("keywords"), tmp_path)
    moved = shutil.copytree(made.root / "keywords", tmp_path / "moved")
    write(moved / "train/high/s0_nohash_0.wav", tone(0.4, 2000))
    os.rename(moved / "train/low/s0_nohash_1.wav", moved / "train/mid/s0_nohash_1.wav")
    os.rename(moved / "test/high/s1_nohash_3.wav", moved / "train/high/s1_nohash_3.wav")
    write(moved / "train/other/a.wav", tone())
    data = prepare("keywords", out, "--input", moved, "--append")
    assert data.splits == {"train": 31, "test": 10}
    assert [row["reason"] for row in rejects(out)] == ["unknown_label"]
    added = by_id(out)["append-1/train/high/s0_nohash_0.wav"]
    np.testing.assert_allclose(added["spectrogram"][:40], numpy_stft(tone(0.4, 2000))[:40], atol=1e-2)
    for words, example in (("another text or label", "mid/s0"), ("in another split", "s1_"), ("the id of", "append-1")):
        assert any(words in warning and example in warning for warning in data.manifest["warnings"])

    write(moved / "train/high/s0_nohash_0.wav", tone(0.4, 2010))
    os.remove(moved / "train/other/a.wav")
    assert prepare("keywords", out, "--input", moved, "--append").splits == {"train": 32, "test": 10}
    assert [row["reason"] for row in rejects(out)] == ["unknown_label"]
    assert not verify.problems(str(out))


def test_windows_of_long_clips_and_of_noise_are_added_once(tmp_path):
    for name, seconds in (("yes/a", 3), ("no/b", 1), ("_background_noise_/hum", 4)):
        write(tmp_path / f"in/{name}.wav", samples.voice(seconds, seconds))
    out = prepare("keywords", tmp_path / "out", "--input", tmp_path / "in", "--silence", "--long-clips", "window").path
    write(shutil.copytree(tmp_path / "in", tmp_path / "copy") / "no/c.wav", tone(2))
    data = prepare("keywords", out, "--input", tmp_path / "copy", "--append")
    assert data.manifest["splits"]["train"]["labels"] == {"_silence_": 4, "no": 3, "yes": 3}


@pytest.mark.parametrize("options", [["--pack"], ["--dedupe", "--drop-leaks"]])
def test_pairs_are_known_by_their_text_and_compared_with_the_old_ones(tmp_path, options):
    old, new = ["a b\tA B", "b\tB", "b\tB", "c a\tC A"], ["b a\tB A", "b\tB", "c c\tA", "a\tA"]
    inputs = ["--input", write(tmp_path / "t.tsv", "\n".join(old)), "--input", f"test={tmp_path}/e.tsv"]
    write(tmp_path / "e.tsv", "c c\tC C\n")
    out = prepare("translation", tmp_path / "out", *inputs, *options).path
    write(tmp_path / "t.tsv", "\n".join(new + old))
    write(tmp_path / "e.tsv", "a b\tA B\nc c\tC C\n")
    data = prepare("translation", out, *inputs, "--append")

    def column(split, name):
        return [line for row in records(out, split) for line in row[name].split("\n")]

    expected = new + old if options == ["--pack"] else {*new, *old} - {"c c\tA"}
    assert sorted(
        map("\t".join, zip(*(column("train", f"{side}_text") for side in ("source", "target")), strict=True))
    ) == sorted(expected)
    assert sorted(column("test", "source_text")) == ["a b", "c c"]
    assert len(set(column("train", "id"))) == len(expected)
    assert data.manifest["leaks"] == {"pairs": 2 if options == ["--pack"] else 1}
    found = collections.Counter(row["reason"] for row in rejects(out))
    assert found == ({} if options == ["--pack"] else {"duplicate": 2, "leak": 1})
    assert not verify.problems(str(out))
    state = snapshot(out)
    assert "Nothing has changed" in prepare("translation", out, *inputs, "--append").printed
    assert snapshot(out) == state


def test_arrays_are_known_by_their_values(made, tmp_path):
    out = copy_of(made("arrays"), tmp_path)
    arrays = dict(np.load(made.root / "arrays/arrays.npz"))
    more = {name: np.concatenate([array[:5], array[::-1]]) for name, array in arrays.items()}
    more["x"][:5] += 1
    np.savez(tmp_path / "more.npz", **more)
    data = prepare("arrays", out, "--input", tmp_path / "more.npz", "--append")
    stored = [row["x"][0, 0] for split in data.splits for row in records(out, split)]
    assert sorted(stored) == sorted(more["x"][:, 0, 0].astype(np.float32))


def test_a_pair_of_clips_is_new_if_either_is(made, tmp_path):
    out = copy_of(made("speech-pairs"), tmp_path)
    moved = shutil.copytree(made.root / "speech-pairs", tmp_path / "moved")
    write(moved / "to/train/0.flac", tone(0.2))
    data = prepare("speech-pairs", out, *samples.arguments("speech-pairs", moved), "--append")
    assert data.splits == {"train": 31, "test": 10}


def test_what_a_filter_has_dropped_stays_out_and_new_clips_are_compared_with_the_old(tmp_path):
    names = {"train/heron/0": 0, "train/kettle/1": 1, "test/heron/2": 2, "train/heron/leak": 2, "train/heron/twin": 0}
    for name, seed in names.items():
        write(tmp_path / f"in/{name}.wav", noise(seed))
    dropping = ["--drop-findings", "leaked_audio,duplicate_audio"]
    out = prepare("keywords", tmp_path / "out", "--input", tmp_path / "in", *dropping).path
    moved = (tmp_path / "in").rename(tmp_path / "moved")
    printed = refused(
        out, "keywords", "--output", out, "--input", moved, "--drop-findings", "silent", "--append", status=0
    )
    assert "2 inputs that a filter has dropped before" in printed

    for name, seed in {"train/heron/new.wav": 3, "train/heron/again.flac": 2, "test/kettle/late.wav": 1}.items():
        write(
            tmp_path / f"more/{name}",
            noise(seed) if name.endswith("wav") else soundfile.read(moved / "test/heron/2.wav")[0],
        )
    prepare("keywords", out, "--input", tmp_path / "more", "--append")
    assert by_id(out).keys() == {"train/heron/0.wav", "train/kettle/1.wav", "train/heron/new.wav"}
    assert {row["id"]: row["reason"] for row in rejects(out)}["train/heron/again.flac"] == "leaked_audio"
    assert [(line["id"], line["other_id"]) for line in findings(out)] == [
        ("train/kettle/1.wav", "test/kettle/late.wav")
    ]


def test_segments_are_known_wherever_their_lines_are_and_when_their_recording_grows(tmp_path):
    def marks(seconds):
        rows = [("path", "start", "end", "label"), *(("talk.wav", n, n + 1, NOUNS[n % 2]) for n in seconds)]
        return write_table(tmp_path / "marks.csv", rows)

    write(tmp_path / "talk.wav", noise(0, 4))
    out = prepare("keywords", tmp_path / "out", "--input", marks([0, 1, 2, 3])).path
    write(tmp_path / "talk.wav", noise(0, 8))
    data = prepare("keywords", out, "--input", marks([6, 7, 0, 1, 2, 3]), "--append")
    assert sorted(data.table()["start"].to_pylist()) == [0, 1, 2, 3, 6, 7]
    assert len(by_id(out)) == 6


def test_a_clip_that_has_grown_gains_its_new_windows(tmp_path):
    write(tmp_path / "in/heron/a.wav", noise(0, 2))
    write(tmp_path / "in/kettle/b.wav", noise(1, 1))
    out = prepare("keywords", tmp_path / "out", "--input", tmp_path / "in", "--long-clips", "window").path
    write(tmp_path / "in/heron/a.wav", noise(0, 5))
    prepare("keywords", out, "--input", tmp_path / "in", "--append")
    assert by_id(out).keys() == {"kettle/b.wav", *(f"heron/a.wav#{number}" for number in range(5))}
    assert_catalog_is_true(out)


def test_each_batch_is_read_again_as_it_was_and_a_deleted_clip_is_no_reject(tmp_path):
    for number in range(4):
        write(tmp_path / f"{number}.wav", np.stack([noise(number), noise(10 + number)], 1))
    first, second = (
        write_table(tmp_path / f"{name}.csv", [("path", "text"), *((f"{n}.wav", phrase(n)) for n in range(4))])
        for name in "ab"
    )
    out = prepare("asr", tmp_path / "out", "--input", first, "--channel", 1).path
    assert prepare("asr", out, "--input", second, "--channel", 2, "--append").splits == {"train": 8}
    (tmp_path / "0.wav").unlink()
    assert "Nothing has changed" in refused(out, "asr", "--output", out, "--input", second, "--append", status=0)


def test_the_rejects_and_the_row_function_of_a_batch_are_remembered(tmp_path):
    path = write_table(tmp_path / "a.tsv", [*map(pair, range(30)), ("Nobody translated this.", "")], "\t")
    out = prepare("translation", tmp_path / "out", "--input", path, "--tokenizer", "char").path
    keep = write(tmp_path / "rows.py", "def keep(row):\n    return None if 'heron' in row['source'] else row\n")
    write_table(path, map(pair, range(30, 70)), "\t")
    prepare("translation", out, "--input", path, "--row-fn", f"{keep}:keep", "--append")
    assert collections.Counter(row["reason"] for row in rejects(out)) == {"empty_text": 1, "row_fn": 4}
    append = ["translation", "--output", out, "--append", "--input"]
    assert "Give it again: --row-fn" in refused(out, *append, path, status=2)
    assert "Nothing has changed" in refused(out, *append, path.rename(tmp_path / "b.tsv"), status=0)


def test_new_cues_get_windows_that_span_no_old_one(tmp_path):
    cues = [(2 * n, 2 * n + 1.5, phrase(n)) for n in range(7)]
    write(tmp_path / "in/talk.wav", noise(1, 20))
    model = ["--model", stand_ins.whisper(tmp_path / "model"), "--language", "en", "--timestamps", "--max-length", 200]
    out = prepare("asr", tmp_path / "out", "--input", srt(tmp_path / "in/talk.srt", cues[2:5]).parent, *model).path
    prepare("asr", out, "--input", srt(tmp_path / "in/talk.srt", cues).parent, "--append")
    expected = [" ".join(text for _, _, text in some) for some in (cues[:2], cues[2:5], cues[5:])]
    assert sorted(row["target_text"] for row in records(out)) == sorted(expected)
    assert_catalog_is_true(out)


def test_thinning_keeps_its_share_and_its_choice_when_clips_are_renamed(tmp_path):
    for number in range(24):
        write(tmp_path / f"in/{'yes' if number < 6 else 'other'}/{number}.wav", noise(number, 0.1))
    options = [
        "--input",
        tmp_path / "in",
        "--classes",
        "yes",
        "--unknown",
        "--unknown-share",
        0.5,
        "--max-seconds",
        0.1,
    ]
    out = prepare("keywords", tmp_path / "out", *options).path
    before = shards_of(out)
    for path in list((tmp_path / "in").rglob("*.wav")):
        path.rename(path.with_stem(f"take{path.stem}"))
    prepare("keywords", out, *options, "--update")
    assert shards_of(out) == before
    for number in range(30, 40):
        write(tmp_path / f"more/{'yes' if number < 32 else 'other'}/{number}.wav", noise(number, 0.1))
    data = prepare("keywords", out, "--input", tmp_path / "more", "--append")
    assert data.manifest["splits"]["train"]["labels"] == {"_unknown_": 8, "yes": 8}


def test_a_stop_at_any_step_of_the_commit_leaves_the_old_dataset_or_the_new_one_whole(made, tmp_path):
    out = copy_of(made("keywords"), tmp_path)
    for name in ("train/low/a", "test/low/b"):
        write(tmp_path / f"in/{name}.wav", tone())
    write(tmp_path / "in/train/low/bad.wav", b"")
    arguments = ["--input", tmp_path / "in/train", "--input", f"test={tmp_path}/in/test", "--append"]

    with states_during_commit(out, tmp_path) as states:
        final = prepare("keywords", out, *arguments).manifest
    assert {sum(tpuprep.load(state).splits.values()) for state in states} == {40, 42}
    assert len(states) > 7
    for state in states:
        assert not verify.problems(str(state))
        finish_commit(str(state))
        assert tpuprep.load(state).manifest == final
        assert not verify.problems(str(state))
        assert not (state / ".staging").exists()


def test_a_pipeline_of_ones_own_appends_too(made, tmp_path):
    out = copy_of(made("keywords"), tmp_path)
    old, new = made.root / "keywords/train/high/s0_nohash_0.wav", write(tmp_path / "new.wav", tone())
    settings = KeywordsSettings(output=str(out), append=True)
    with beam.Pipeline("FnApiRunner") as pipeline:
        examples = [{"id": path.name, "audio": path.read_bytes(), "label": "high"} for path in (old, new)]
        _ = pipeline | beam.Create(examples) | IndexExamples(settings)
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | WriteDataset(settings)
    assert by_id(out).keys() - by_id(made("keywords").path).keys() == {"new.wav"}


def test_losses_are_held_against_the_whole_split_and_what_does_not_fit_evaluation_stops_the_run(made, tmp_path):
    out = copy_of(made("asr"), tmp_path)
    before = json.loads((out / "dataset.json").read_text())
    for number in range(4):
        write(tmp_path / f"in/{number}.wav", tone(5))
    table = write(tmp_path / "in/more.csv", "path,text\n" + "".join(f"{n}.wav,a cat\n" for n in range(4)))
    status, printed = command("asr", "--output", out, "--input", table, "--append")
    assert status == 1
    assert "train loses 4 of 34 inputs" in printed
    assert "it has 5 s" in printed
    status, printed = command("asr", "--output", out, "--input", f"test={table}", "--append")
    assert status == 1
    assert "does not fit" in printed
    assert "again with --overwrite" in printed
    assert tpuprep.load(out).manifest == before
    assert not verify.problems(str(out))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"seed": 3}, "--seed is 3"),
        ({"holdout": "validation=0.1"}, "was made with none"),
        ({"compression": "gzip"}, "--compression is gzip"),
        ({"buckets": 4}, "--buckets is 4"),
        ({"bucket_boundaries": "50"}, "--bucket-boundaries"),
        ({"features": "mfcc"}, "was built with logmel. Leave it out, or make the dataset again with --overwrite"),
        ({"preprocessing_fn": "own.py:more"}, "--preprocessing-fn is"),
        ({"overwrite": True}, "do not go together"),
    ],
)
def test_a_setting_that_contradicts_the_dataset_is_refused(made, values, words):
    with pytest.raises(tpuprep.UsageError, match=words):
        resolve(JOBS["asr"](input=[made.root / "asr"], output=made("asr").path, append=True, **values))


def test_a_row_function_is_asked_for_and_never_loaded_unasked(made, tmp_path):
    manifest = made("asr").manifest
    write(tmp_path / "dataset.json", json.dumps(manifest | {"settings": manifest["settings"] | {"row_fn": "a.py:f"}}))
    with pytest.raises(tpuprep.UsageError, match="Give it again: --row-fn a.py:f"):
        resolve(JOBS["asr"](input=[made.root / "asr"], output=tmp_path, append=True))


@pytest.mark.parametrize("appends", [[10] * 100, [500, 20, 20]])
def test_appends_are_spread_over_the_whole_pass(tmp_path, appends):
    """The shuffle buffer is held to one record, as good as it is for large ones."""
    counts, numbers = [250] * 8 + appends, [0] * 8 + list(range(1, len(appends) + 1))
    paths = [str(tmp_path / str(place)) for place in range(len(counts))]
    for place, (path, count) in enumerate(zip(paths, counts, strict=True)):
        with tf.io.TFRecordWriter(path) as writer:
            for record in range(count):
                writer.write(f"{numbers[place]} {place} {record}")
    shards = Shards(
        [Shard(*place, append=number) for *place, number in zip(paths, counts, numbers, strict=True)], 1 << 30
    )
    passes = [list(once(shards, Host(), tf.constant([0, n], tf.int64), False, 1).as_numpy_iterator()) for n in (1, 2)]
    assert passes[0] != passes[1]
    assert len(passes[0]) == len(set(passes[1])) == sum(counts)
    origins = np.array([int(record.split()[0]) for record in passes[0]])
    shares = [(tenth > 0).mean() for tenth in np.array_split(origins, 10)]
    assert shares == pytest.approx([sum(appends) / sum(counts)] * 10, abs=0.08)
    spans = [np.ptp(np.flatnonzero(origins == number)) for number in range(1, len(appends) + 1)]
    assert min(spans) > len(origins) / 2
