"""`--update`. The reference is a new dataset of the same corpus through the same graph."""

import os
import random
import shutil

import numpy as np
import pytest

import tpuprep
from tests import stand_ins
from tests.changing import (
    NOUNS,
    assert_catalog_is_true,
    assert_same_account,
    assert_same_examples,
    copy_of,
    done,
    manifest_of,
    noise,
    pair,
    phrase,
    refused,
    shards_of,
    srt,
    table,
)
from tests.helpers import by_id, prepare, records, snapshot, write
from tpuprep import audio


class Corpus:
    """Items that can be edited at random, and written anywhere. A subclass says what an item is."""

    size = 30

    def __init__(self, folder):
        self.folder, self.items, self.made = folder, [], 0
        for _ in range(self.size):
            self.add()

    def add(self, place=0):
        self.made += 1
        self.items.insert(place, self.item(self.made))

    def edit(self, draw):
        def place():
            return draw.randrange(len(self.items))

        for _ in range(draw.randint(1, 3)):
            self.add(place())
        for key in draw.choices(self.keys, k=3):
            self.made += 1
            self.items[place()][key] = self.item(self.made)[key]
        self.items.insert(place(), self.items[place()] | {"name": f"copy{self.made}"})
        for _ in range(draw.randint(1, 3)):
            del self.items[place()]
        if draw.random() < 0.5:
            draw.shuffle(self.items)
        shutil.rmtree(self.folder)
        if draw.random() < 0.5:
            self.folder = self.folder.with_name(f"moved{self.made}")


class Pairs(Corpus):
    job, keys, size = "translation", ("source", "target", "votes"), 120
    options = (
        "--pack",
        "--dedupe",
        "--drop-leaks",
        "--holdout",
        "validation=0.2",
        "--drop-findings",
        "markup",
        "--filter-eval",
    )
    of_graph = ("--tokenizer", "char", "--max-length", 100, "--keep", "votes")

    def item(self, n):
        source, target = pair(n % 110)
        return {"source": source, "target": target + " <b>" * (n % 9 == 0) + " long" * 30 * (n % 31 == 0), "votes": n}

    def write(self):
        rows = [("source", "target", "votes"), *([item[key] for key in self.keys] for item in self.items)]
        return table(self.folder / "pairs.tsv", rows, "\t")


class Utterances(Corpus):
    job, keys = "asr", ("text", "sound", "speaker", "name")
    options = ("--holdout", "validation=0.3", "--drop-findings", "silent,duplicate_audio,leaked_audio")
    of_graph = ("--buckets", 2, "--max-length", 40, "--max-seconds", 1, "--compression", "gzip")

    def item(self, n):
        return {"text": phrase(n), "sound": n, "speaker": f"s{n % 7}", "name": f"clip{n}"}

    def write(self):
        for item in self.items:
            samples = noise(item["sound"], 0.5 + item["sound"] % 3 / 5) * (item["sound"] % 11 != 0)
            write(self.folder / f"{item['name']}.flac", samples if item["sound"] % 17 else b"no audio")
        rows = [(f"{item['name']}.flac", item["text"], item["speaker"]) for item in self.items]
        return table(self.folder / "list.csv", [("path", "text", "speaker"), *rows])


class LongClips(Corpus):
    job, keys, size = "keywords", ("label", "sound", "seconds", "split"), 16
    options = ("--long-clips", "window", "--store", "waveform", "--drop-findings", "leaked_audio")
    of_graph = ("--max-seconds", 0.25)

    def item(self, n):
        return {
            "label": NOUNS[n % 3],
            "sound": n,
            "seconds": (1 + n % 4) / 4,
            "split": "test" if n % 5 == 0 else "train",
            "name": f"clip{n}",
        }

    def write(self):
        for item in self.items:
            write(
                self.folder / item["split"] / item["label"] / f"{item['name']}.wav",
                noise(item["sound"], item["seconds"]),
            )
        return self.folder


class Cues(Corpus):
    job, keys, size = "asr", ("text", "length"), 24
    options = ("--drop-findings", "garbled", "--store", "waveform")

    def __init__(self, folder):
        super().__init__(folder)
        self.of_graph = ("--model", stand_ins.whisper(folder.with_name("model")), "--language", "en", "--timestamps")

    def item(self, n):
        return {"text": phrase(n) + " cafÃ©" * (n % 13 == 0), "length": 2 + n % 3, "start": n * 29 % 67 * 4}

    def write(self):
        for talk in (0, 1):
            cues = [item for item in self.items if item["start"] // 136 == talk]
            write(self.folder / f"talk{talk}.flac", noise(talk, 140))
            srt(
                self.folder / f"talk{talk}.srt",
                [(c["start"] % 136, c["start"] % 136 + c["length"], c["text"]) for c in cues],
            )
        return self.folder


@pytest.mark.long
@pytest.mark.parametrize("kind", [Pairs, Utterances, LongClips, Cues])
def test_random_edits_give_the_examples_of_a_new_dataset_through_the_same_graph(kind, tmp_path):
    corpus, draw, out = (
        kind(tmp_path / "corpus"),
        random.Random(int(os.environ.get("TPUPREP_SEED", 0))),
        tmp_path / "out",
    )
    options = [*corpus.options, "--max-reject-rate", 1]
    prepare(corpus.job, out, "--input", corpus.write(), *options, *corpus.of_graph, "--num-shards", 3)
    first = shutil.copytree(out, tmp_path / "first")
    for number in range(3):
        corpus.edit(draw)
        given = ["--input", corpus.write(), *options]
        prepare(corpus.job, out, *given, *corpus.of_graph, "--update", "--max-remove-rate", 1)
        fresh = prepare(corpus.job, tmp_path / f"fresh{number}", *given, "--reuse-transform", first).path
        assert_same_examples(out, fresh)
        assert_same_account(out, fresh)
        assert_catalog_is_true(out)
    before = snapshot(out)
    for flag in ("--update", "--append"):
        assert "Nothing has changed:" in prepare(corpus.job, out, *given, flag).printed
        assert snapshot(out) == before


def test_a_corrected_line_in_one_of_two_aligned_files(tmp_path):
    sources, targets = map(list, zip(*map(pair, range(20)), strict=True))
    given = ["--input", write(tmp_path / "a.en", "\n".join(sources)), "--target", tmp_path / "a.fr"]
    for wording in ("Le violin.", "Le kettle."):
        targets[3] = wording
        write(tmp_path / "a.fr", "\n".join(targets))
        data = prepare("translation", tmp_path / "out", *given, "--update")
    found = {row["source_text"]: row["target_text"] for row in records(data.path)}
    assert found == dict(zip(sources, targets, strict=True))


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    """Thirty clips without speakers, so that the holdout goes by their names."""
    folder = tmp_path_factory.mktemp("spoken")
    for number in range(30):
        write(folder / f"in/{number}.flac", noise(number))
    rows = [("path", "text"), *((f"{number}.flac", phrase(number)) for number in range(30))]
    options = ["--holdout", "validation=0.3", "--num-shards", 4, "--drop-findings", "silent", "--no-report-audio"]
    data = prepare("asr", folder / "out", "--input", table(folder / "in/list.csv", rows), "--max-length", 30, *options)
    data.rows, data.corpus = rows, folder / "in"
    return data


def test_only_what_has_changed_is_opened_and_only_its_shards_are_written(spoken, tmp_path, monkeypatch):
    out, rows = copy_of(spoken, tmp_path), list(spoken.rows)
    rows[4], rows[9:10] = (rows[4][0], "a kettle"), []
    write(tmp_path / "new.flac", noise(99))
    given = [
        "--input",
        table(tmp_path / "list.csv", [*rows, (tmp_path / "new.flac", "a heron")]),
        "--audio-root",
        spoken.corpus,
    ]
    planned = refused(out, "asr", "--output", out, *given, "--update", "--dry-run", status=0)
    assert "The update adds 1, replaces 1 and removes 1 of 30 examples" in planned
    assert "No longer in the corpus: 8.flac" in planned

    decoded, decode, before = [], audio.decode_with_source, shards_of(out)
    monkeypatch.setattr(
        audio, "decode_with_source", lambda file, *rest: decoded.append(file.name) or decode(file, *rest)
    )
    data = prepare("asr", out, *given, "--update")
    assert set(map(os.path.basename, decoded)) == {"3.flac", "new.flac"}
    texts = {row["id"]: row["target_text"] for split in data.splits for row in records(out, split)}
    assert texts == dict(rows[1:]) | {f"{tmp_path}/new.flac": "a heron"}
    assert len(before.items() - shards_of(out).items()) <= 2
    assert_catalog_is_true(out)
    assert "has been appended to, updated" in refused(out, "asr", "--output", out, *given)


def test_a_corpus_that_is_moved_renamed_reordered_and_tagged_anew_is_no_change(spoken, tmp_path):
    out, moved = copy_of(spoken, tmp_path), shutil.copytree(spoken.corpus, tmp_path / "moved")
    for number in range(30):
        os.rename(moved / f"{number}.flac", moved / f"take{number}.flac")
    rows = [spoken.rows[0], *((f"take{name}", text) for name, text in spoken.rows[:0:-1])]
    before, given = shards_of(out), ["--input", table(moved / "list.csv", rows)]
    assert "Nothing has changed" in refused(out, "asr", "--output", out, *given, "--append", status=0)
    data = prepare("asr", out, *given, "--update")
    assert "Nothing has changed in the records" in data.printed
    places = {row["id"]: (row["audio"], row["location"]) for row in data.table().to_pylist()}
    assert places == {f"{n}.flac": (f"{moved}/take{n}.flac", f"{moved}/list.csv:{31 - n}") for n in range(30)}

    with (moved / "take5.flac").open("r+b") as file:  # The name of its encoder, in the comments.
        file.seek(file.read().index(b"reference"))
        file.write(b"REFERENCE")
    assert "Nothing has changed" in prepare("asr", out, *given, "--update").printed
    assert shards_of(out) == before


def test_another_sound_under_the_same_name_size_and_an_older_time_replaces_its_example(made, tmp_path):
    out, corpus = copy_of(made("keywords"), tmp_path), shutil.copytree(made.root / "keywords", tmp_path / "in")
    prepare("keywords", out, "--input", corpus, "--update")
    os.utime(write(corpus / "train/low/s0_nohash_1.wav", np.zeros(16_000)), (1, 1))
    assert "adds 0, replaces 1 and removes 0" in prepare("keywords", out, "--input", corpus, "--update").printed
    assert not by_id(out)["train/low/s0_nohash_1.wav"]["spectrogram"].any()
    assert manifest_of(out)["findings"]["silent"]["splits"] == {"train": 1}


def test_an_update_that_would_lose_much_is_refused_with_a_remedy_that_works(tmp_path):
    first, second, test = (
        table(tmp_path / f"{name}.tsv", map(pair, numbers), "\t")
        for name, numbers in (("a", range(40)), ("b", range(40, 43)), ("c", range(50, 52)))
    )
    out = prepare(
        "translation", tmp_path / "out", "--input", first, "--input", f"test={test}", "--tokenizer", "char"
    ).path
    prepare("translation", out, "--input", second, "--append")
    update = ["translation", "--output", out, "--update", "--input", first]
    assert f"all 3 that came from {second}" in refused(out, *update, "--input", f"test={test}")
    assert "all 2 of test" in refused(out, *update, "--input", second)
    assert "has had an --append" in refused(
        out, "translation", "--config", out / "dataset.json", "--output", out, "--overwrite", status=2
    )

    table(first, map(pair, range(20, 40)), "\t")
    update += ["--input", second, "--input", f"test={test}"]
    assert "20 of 45, which is 44%" in (message := refused(out, *update))
    done(*update, *message.rstrip(".\n").split()[-2:])
    assert sorted(tpuprep.load(out).references("train")) == sorted(pair(n)[1] for n in range(20, 43))
    done("translation", "--config", out / "dataset.json", "--output", tmp_path / "again")
    assert tpuprep.load(tmp_path / "again").splits == {"train": 23, "test": 2}


def test_correcting_every_target_is_no_loss(tmp_path):
    path = table(tmp_path / "a.tsv", map(pair, range(20)), "\t")
    out = prepare("translation", tmp_path / "out", "--input", path, "--tokenizer", "char", "--update").path
    table(path, ((source, target.rstrip(".")) for source, target in map(pair, range(20))), "\t")
    assert "Pass --update" in refused(out, "translation", "--output", out, "--input", path, "--tokenizer", "char")
    data = prepare("translation", out, "--input", path, "--update")
    assert {row["id"]: row["target_text"] for row in records(out)} == {
        f"a.tsv:{n + 1}": pair(n)[1][:-1] for n in range(20)
    }
    assert "replaces 20" in data.printed


def test_arrays_keep_their_splits_when_their_rows_are_reordered(made, tmp_path):
    out, arrays = copy_of(made("arrays"), tmp_path), dict(np.load(made.root / "arrays/arrays.npz"))
    np.savez(tmp_path / "arrays.npz", **{name: array[:0:-1] for name, array in arrays.items()})
    data = prepare("arrays", out, "--input", tmp_path / "arrays.npz", "--update")
    before, after = (
        {row["x"][0, 0]: split for split in data.splits for row in records(f, split)}
        for f in (made("arrays").path, out)
    )
    del before[np.float32(arrays["x"][0, 0, 0])]
    assert after == before
    assert_catalog_is_true(out)
