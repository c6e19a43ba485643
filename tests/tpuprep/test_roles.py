"""What `dataset.json` says of each feature is true of the records."""

import json

import numpy as np
import pytest

import tpuprep
from tests.helpers import REPOSITORY, records
from tests.released import RAW

ROLES = {
    "keywords": "id:id spectrogram:input_frames spectrogram_length:length label:label label_one_hot:one_hot",
    "translation": "id:id source_text:text target_text:text source_ids:tokens source_mask:mask target_ids:tokens "
    "target_mask:mask decoder_input_ids:tokens",
    "asr": "id:id target_text:text spectrogram:input_frames spectrogram_length:length target_ids:tokens "
    "target_length:length",
    "speech-pairs": "id:id source_spectrogram:input_frames source_length:length target_spectrogram:target_frames "
    "target_length:length",
    "arrays": "id:id x:array y:array y_one_hot:one_hot m:array",
}


@pytest.mark.parametrize("job", ROLES)
def test_a_new_dataset_states_each_role_in_its_file(job, made):
    features = json.loads((made(job).path / "dataset.json").read_text())["features"]
    assert {f"{name}:{feature['role']}" for name, feature in features.items()} == set(ROLES[job].split())


@pytest.mark.parametrize("name", RAW)
def test_what_is_filled_in_for_a_released_dataset_holds(name):
    data = tpuprep.load(folder := REPOSITORY / "tests/formats" / name)
    features, rows = data.manifest["features"], records(folder)
    assert all("role" in feature for feature in features.values())
    for stored, feature in features.items():
        if feature["role"] in ("tokens", "label"):
            assert max(np.max(row[stored]) for row in rows) < len(data.vocabulary(feature["vocabulary"]))
        if "padding" not in feature or "from" in feature:
            continue
        for row in rows:
            padding = np.moveaxis(row[stored], feature["sequence_axis"], 0)[np.sum(row[feature["extent"]]) :]
            if feature["role"] == "one_hot":
                padding = padding.argmax(-1)
            assert (padding == feature["padding"]).all(), stored
