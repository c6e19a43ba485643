import shutil

import datasets
import numpy as np
import pandas
import pytest

from beam_pipeline import KeywordsSettings
from tests import samples
from tests.changing import assert_catalog_is_true
from tests.helpers import admitted, by_id, command, prepare, reasons, write
from tpuprep import TpuprepError, UsageError

CELLS = ["dog;rain", " rain ; dog;dog;", "bird", "rain;wind;bird", ""]
LISTS = [["dog", "rain"], ["Bird, small"], []]


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    table = samples.clips_table(folder / "in", [(0.5, cell) for cell in CELLS], "path,labels")
    return prepare("keywords", folder / "out", "--input", table, "--multi-label", ";", "--max-reject-rate", 1), table


def test_each_label_of_a_cell_is_set_once(tagged):
    data, _ = tagged
    assert data.vocabulary() == ["bird", "dog", "rain", "wind"]
    found = {name: row["label_one_hot"].tolist() for name, row in by_id(data.path).items()}
    assert found == {"0.wav": [0, 1, 1, 0], "1.wav": [0, 1, 1, 0], "2.wav": [1, 0, 0, 0], "3.wav": [1, 0, 1, 1]}
    assert data.manifest["splits"]["train"]["labels"] == {"bird": 2, "dog": 2, "rain": 3, "wind": 1}
    assert reasons(data.path) == {"4.wav": "no_label"}


@pytest.mark.parametrize("one_hot", [None, True, False])
def test_keras_gets_the_multi_hot_target_which_decodes_to_the_references(one_hot, tagged):
    data, _ = tagged
    _, targets, _ = next(iter(data.keras_dataset("train", 4, shuffle=False, one_hot=one_hot)))
    assert [";".join(labels) for labels in data.decode(targets.numpy())] == data.references("train")
    assert "['dog', 'rain']" in command("inspect", data.path)[1]


def test_the_graph_takes_a_raw_cell(tagged):
    data, _ = tagged
    assert data.transform({"label": ["wind; bird", ""]})["label_one_hot"].numpy().tolist() == [[1, 0, 0, 1], [0] * 4]
    with pytest.raises(UsageError, match="'cat' is not one of"):
        data.transform({"label": ["dog;cat"]})


def test_an_update_sees_through_order_and_rejects_a_new_label(tagged, tmp_path):
    data, table = tagged
    out, corpus = shutil.copytree(data.path, tmp_path / "out"), shutil.copytree(table.parent, tmp_path / "in")
    edited = table.read_text().replace("dog;rain", "rain;dog").replace(",bird", ",bird;wind") + "dog;cat"
    again = prepare("keywords", out, "--input", write(corpus / table.name, edited), "--update", "--max-reject-rate", 1)
    assert again.manifest["appends"][0]["removed"] == {"train": 1}
    assert by_id(out)["2.wav"]["label_one_hot"].tolist() == [1, 0, 0, 1]
    assert reasons(out) == {"4.wav": "unknown_label"}
    assert_catalog_is_true(out)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["dog", "dog", "other_class", "wind", "no_label"]),
        ({"unknown": True}, ["_unknown_;dog", "_unknown_;dog", "_unknown_", "_unknown_;wind", "no_label"]),
    ],
)
def test_classes_keep_their_labels_of_a_cell(options, expected, tagged):
    rows = admitted(KeywordsSettings(input=tagged[1], multi_label=";", classes=["wind", "dog"], **options))
    assert [row["reason"] or row["label"] for row in rows] == expected


def class_labels(frame, path):
    features = {
        "path": datasets.Value("string"),
        "labels": datasets.List(datasets.ClassLabel(names=["rain", "Bird, small", "dog"])),
    }
    datasets.Dataset.from_dict(frame.to_dict("list"), datasets.Features(features)).to_parquet(path)


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "arrays.csv": lambda frame, path: frame.assign(labels=frame.labels.map(np.array)).to_csv(path, index=False),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "classes.parquet": class_labels,
}


@pytest.mark.parametrize("name", WRITERS)
def test_lists_are_read_as_tables_have_them(name, tmp_path):
    samples.clips_table(tmp_path, [(0.1, "")] * 3)
    WRITERS[name](pandas.DataFrame({"path": ["0.wav", "1.wav", "2.wav"], "labels": LISTS}), tmp_path / name)
    found = [
        [
            row["reason"] or row["label"]
            for row in admitted(KeywordsSettings(input=tmp_path / name, multi_label=separator))
        ]
        for separator in ";,"
    ]
    assert found == [["dog;rain", "Bird, small", "no_label"], ["dog,rain", "no_label", "no_label"]]


def test_lists_without_the_option_name_it(tmp_path):
    samples.clips_table(tmp_path, [(0.1, "")] * 3)
    pandas.DataFrame({"path": ["0.wav", "1.wav", "2.wav"], "labels": LISTS}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(TpuprepError, match="--multi-label"):
        admitted(KeywordsSettings(input=tmp_path / "a.parquet"))
