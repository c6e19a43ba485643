"""A hub dataset's README.md. `datasets` is the reference for which file is in which split."""

import collections

import datasets
import pytest
import yaml

from beam_pipeline import AsrSettings, KeywordsSettings, TranslationSettings
from tests.helpers import opened, rows_of, tone, write
from tests.layouts import tar
from tpuprep import TpuprepError

FILES = ["en/part-0.csv", "en/part-1.csv", "en/test-2.csv", "fr/deep/train.csv", "fr/deep/dev.csv"]
ENGLISH = {
    "config_name": "en",
    "data_files": [{"split": "train", "path": ["en/part-0*", "en/test-*"]}, {"split": "test", "path": "en/*-1.csv"}],
}
FRENCH = {"config_name": "fr", "data_dir": "fr"}


def card(folder, *configs):
    write(folder / "README.md", f"---\n{yaml.safe_dump({'configs': list(configs)})}---\n# A corpus\n")
    return folder


@pytest.fixture
def hub(tmp_path):
    for name in FILES:
        write(tmp_path / "hub" / name, f"source,target\nFrom {name},De {name}\n")
    return tmp_path / "hub"


def splits_of(settings, column="source"):
    found = collections.defaultdict(list)
    for row in rows_of(settings):
        found[row["reason"] or row["split"]].append(row[column])
    return {split: sorted(values) for split, values in found.items()}


@pytest.mark.parametrize(
    ("configs", "name"),
    [
        ([ENGLISH], None),
        ([ENGLISH, FRENCH], "fr"),
        ([FRENCH, ENGLISH | {"default": True}], None),
        ([{"config_name": "default", "data_files": "en/*.csv"}], None),
        ([{"config_name": "a", "data_dir": "fr", "data_files": [{"split": "train", "path": "**/dev.csv"}]}], None),
    ],
)
def test_the_card_gives_the_files_and_their_splits(configs, name, hub, tmp_path):
    expected = datasets.load_dataset(str(card(hub, *configs)), name, cache_dir=str(tmp_path / "cache"))
    found = splits_of(TranslationSettings(input=hub, hub_config=name))
    assert found == {split: sorted(rows["source"]) for split, rows in expected.items()}


def test_a_configuration_s_own_folder_follows_the_card_above_it(hub):
    found = splits_of(TranslationSettings(input=card(hub, ENGLISH, FRENCH) / "en"))
    assert found == {"train": ["From en/part-0.csv", "From en/test-2.csv"], "test": ["From en/part-1.csv"]}


@pytest.mark.parametrize(("name", "message"), [(None, "several configurations"), ("frr", "Did you mean fr?")])
def test_several_configurations_are_a_question(name, message, hub):
    with pytest.raises(TpuprepError, match=f"{message}.*--hub-config one of: en, fr"):
        opened(TranslationSettings(input=card(hub, ENGLISH, FRENCH), hub_config=name))


def test_a_card_that_cannot_be_read_is_named(hub):
    write(hub / "README.md", "---\nconfigs:\n- data_files: [{split: train}]\n---\n")
    with pytest.raises(TpuprepError, match="README.md cannot be read"):
        opened(TranslationSettings(input=hub))


def test_the_card_holds_for_folders_of_clips_and_for_shards(tmp_path):
    files = [{"split": "train", "path": "**/a.*"}, {"split": "test", "path": "**/b.*"}]
    folder, expected = (
        card(tmp_path / "clips", {"data_files": files}),
        {"train": ["a"], "test": ["b"], "excluded": ["c"]},
    )
    for name in "abc":
        sound = write(folder / f"{name}/{name}.wav", tone(0.1)).read_bytes()
        tar(tmp_path / f"shards/{name}.tar", [("0.wav", sound), ("0.txt", name)])
    assert splits_of(KeywordsSettings(input=folder), "label") == expected
    write(folder / "metadata.csv", "file_name,text\n" + "".join(f"{name}/{name}.wav,{name}\n" for name in "abc"))
    assert splits_of(AsrSettings(input=folder), "transcript") == expected
    shards = card(tmp_path / "shards", {"data_files": files})
    assert splits_of(AsrSettings(input=shards), "transcript") == {"train": ["a"], "test": ["b"]}
