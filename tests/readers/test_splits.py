"""Held-out data never joins train, and stays where it is when the corpus moves or grows."""

import pytest

from beam_pipeline import AsrSettings, KeywordsSettings, TranslationSettings
from beam_pipeline.readers.splits import arrival
from tests.helpers import admitted, opened, rows_of, tone, write
from tpuprep import TpuprepError, UsageError


def splits_of(settings):
    return [row["reason"] or row["split"] for row in rows_of(settings)]


def pairs(path, splits, column="split"):
    rows = "".join(f"Sentence {n}.\tPhrase {n}.\t{split}\n" for n, split in enumerate(splits))
    return write(path, f"source\ttarget\t{column}\n{rows}")


@pytest.mark.parametrize(
    "name",
    ["train", "Training", "train_960", "train_si284", "train_nodev", "train_no_dev", "train_tr90", "train_medieval"],
)
def test_names_of_training_data(name):
    assert arrival(name) == "train"


@pytest.mark.parametrize(
    "name", ["train_dev", "train_cv10", "train.valid", "train-holdout", "train_dt05", "trainval", "hard"]
)
def test_any_other_name_is_kept(name):
    assert arrival(name) == name


@pytest.mark.parametrize("column", ["split", "subset", "usage"])
def test_a_split_that_first_shows_far_down(column, tmp_path):
    path = pairs(tmp_path / "t.tsv", ["train"] * 300 + ["tst-COMMON", " Dev", ""], column)
    assert splits_of(TranslationSettings(input=path))[299:] == ["train", "tst-COMMON", "validation", "no_split"]
    assert set(splits_of(TranslationSettings(input=path, split_column="none"))) == {"train"}
    assert set(splits_of(TranslationSettings(input=f"mine={path}"))) == {"mine"}


def test_a_json_key_that_first_shows_far_down_gives_splits(tmp_path):
    rows = '{"en": "a b", "fr": "c"}\n' * 300 + '{"en": "a b", "fr": "c", "meta": {"split": "test"}}\n'
    assert splits_of(TranslationSettings(input=write(tmp_path / "t.jsonl", rows))) == ["no_split"] * 300 + ["test"]


def test_a_subset_column_of_topics_is_no_split_unless_it_names_one(tmp_path):
    settings = TranslationSettings(input=pairs(tmp_path / "t.tsv", ["news", "web"] * 150, "subset"))
    assert set(splits_of(settings)) == {"train"}
    assert opened(settings).readers[0].unused.of("columns") == [f"subset in {tmp_path}/t.tsv"]
    pairs(tmp_path / "t.tsv", ["news", "web"] * 150 + ["test"], "subset")
    assert set(splits_of(settings)) == {"news", "web", "test"}


def test_where_a_file_and_its_cells_disagree_what_is_held_out_stays_so(tmp_path):
    pairs(tmp_path / "train.tsv", ["train", "dev", ""])
    pairs(tmp_path / "test.tsv", ["train", ""])
    assert splits_of(TranslationSettings(input=tmp_path)) == ["test", "test", "train", "validation", "train"]
    assert splits_of(TranslationSettings(input=tmp_path, splits="validation")) == ["validation"]


@pytest.mark.parametrize("name", ["vocab", "dataset.json", "../up", "a/b"])
def test_a_split_cannot_land_among_the_datasets_own_files(name, tmp_path):
    path = pairs(tmp_path / "t.tsv", ["train"] * 300 + [name])
    with pytest.raises(TpuprepError, match="t.tsv:302: .* cannot name a split"):
        rows_of(TranslationSettings(input=path))
    assert len(rows_of(TranslationSettings(input=path, splits="train"))) == 300


@pytest.mark.parametrize(
    ("clips", "wanted"),
    [
        (
            {"yes/train", "yes/test", "no/train", "no/test"},
            {(s, label) for s in ("train", "test") for label in ("yes", "no")},
        ),
        ({"train_set/yes", "test_set/yes"}, {("train", "yes"), ("test_set", "yes")}),
        ({"en/train/yes", "en/dev/yes", "de/train/ja"}, {("train", "yes"), ("validation", "yes"), ("train", "ja")}),
        ({"train", "bus", "test"}, {("train", "train"), ("train", "bus"), ("train", "test")}),
        ({"my_test_takes/yes", "my_test_takes/no"}, {("train", "yes"), ("train", "no")}),
        ({"train/yes", "test"}, {("train", "yes"), ("test", None)}),
    ],
)
def test_folders_that_are_splits_and_folders_that_are_labels(clips, wanted, tmp_path):
    for folder in clips:
        write(tmp_path / folder / "a.wav", b"")
    assert {(row["split"], row["label"]) for row in rows_of(KeywordsSettings(input=tmp_path))} == wanted


def test_a_label_called_train_is_no_split_beside_its_own_table(tmp_path):
    for label in ("train", "bus"):
        write(tmp_path / label / "a.wav", b"")
        write(tmp_path / label / "metadata.csv", f"file_name,label\na.wav,{label}\n")
    assert splits_of(KeywordsSettings(input=tmp_path)) == ["train", "train"]


def test_an_input_that_is_named_like_a_test_set_is_not_trained_on_unasked(tmp_path):
    train, test, other = (write(tmp_path / name, "Yes.\tOui.\n") for name in ("train.tsv", "test.tsv", "news.tsv"))
    with pytest.raises(UsageError, match=f"--input test={test} or --input train={test}"):
        opened(TranslationSettings(input=[train, test]))
    assert "is trained on" in opened(TranslationSettings(input=[other, test])).job.warnings[0]
    for inputs in ([train, f"train={test}"], [test]):
        assert not opened(TranslationSettings(input=inputs)).job.warnings


def held_out(settings):
    return {row["transcript"]: row["id"] for row in admitted(settings) if row["split"] == "test"}


@pytest.mark.parametrize("written", ["../wavs/{}.wav", "wavs/{}", "{{data_root}}/wavs/{}.wav"])
def test_a_holdout_and_its_ids_stay_when_the_corpus_moves(written, tmp_path):
    found = []
    for place in ("here", "far/away"):
        for number in range(40):
            write(tmp_path / place / f"wavs/{number}.wav", b"")
        rows = "".join(f"{written.format(number)},take {number}\n" for number in range(40))
        found.append(
            held_out(
                AsrSettings(input=write(tmp_path / place / "lists/all.csv", f"path,text\n{rows}"), holdout="test=0.5")
            )
        )
    assert found[0] == found[1]
    assert 10 < len(found[0]) < 30
    assert all(name.endswith(f"wavs/{text[5:]}.wav") for text, name in found[0].items())


def test_a_segment_stays_held_out_when_rows_are_added_above_it(tmp_path):
    write(tmp_path / "talk.wav", tone(50, rate=1000), 1000)
    rows = [f"talk.wav,{number},1,take {number}\n" for number in range(50)]
    before, after = (
        held_out(
            AsrSettings(
                input=write(tmp_path / "t.csv", "path,start,duration,text\n" + "".join(some)), holdout="test=0.5"
            )
        )
        for some in (rows[:40], rows[::-1])
    )
    assert 10 < len(before) < 30
    assert set(before) == {text for text in after if int(text[5:]) < 40}
