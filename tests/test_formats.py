"""Datasets written by earlier releases. They hold the corpora of tests/samples.py, and are never written again."""

import numpy as np
import pytest

import tpuprep
from tests.helpers import REPOSITORY, command, records
from tests.released import RAW

FOLDER = REPOSITORY / "tests/formats"


def observed(job):
    data = tpuprep.load(FOLDER / job)
    found = {f"transform/{name}": value.numpy() for name, value in data.transform(RAW[job]).items()}
    for split in data.splits:
        for step, batch in enumerate(data.numpy_iterator(split, 4, shuffle=False, repeat=False, drop_remainder=False)):
            found |= {f"{split}/{step}/{name}": value for name, value in batch.items()}
        if "model" in data.manifest:
            batch = next(data.numpy_iterator(split, 2, shuffle=False, names="transformers"))
            found |= {f"{split}/transformers/{name}": value for name, value in batch.items()}
            found[f"{split}/decoded"] = np.array(data.decode(batch["labels"]))
        found[f"{split}/references"] = np.array(data.references(split))
    return found | {f"vocabulary/{name}": np.array(data.vocabulary(name)) for name in data.manifest["vocabularies"]}


@pytest.mark.parametrize("job", RAW)
def test_each_format_version_opens_whole_and_gives_what_it_gave(job):
    assert command("verify", FOLDER / job)[0] == command("inspect", FOLDER / job)[0] == 0
    found = observed(job)
    for name, value in np.load(FOLDER / f"{job}.npz").items():
        if value.dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, atol=1e-2 if name.startswith("transform") else 0, rtol=0)
        else:
            np.testing.assert_array_equal(found[name], value)
    assert sum(
        value.sum() for name, value in found.items() if name.startswith("train/") and name.endswith("weight")
    ) == len(records(FOLDER / job))
