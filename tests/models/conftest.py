"""`make test-models`. These tests run the command in processes of their own, and never import TensorFlow."""

import os
from pathlib import Path

import huggingface_hub
import pytest
import torch

from tests.models.running import REPOSITORY, prepare

os.environ |= {"NO_GCE_CHECK": "true", "TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def corpora():
    """The real corpora, which are not part of the project."""
    folder = Path(os.environ.get("TPUPREP_TEST_DATA", REPOSITORY.parent / "shared/data"))
    if not folder.is_dir():
        reason = f"the real corpora are not in {folder}; set TPUPREP_TEST_DATA"
        (pytest.fail if "TPUPREP_TEST_DATA" in os.environ else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def on_hub():
    """A function that gives a model's name back if it can be had. Otherwise a test is skipped, and in CI it fails."""

    def checked(name):
        try:
            huggingface_hub.hf_hub_download(name, "model.safetensors")
        except OSError as error:
            (pytest.fail if os.environ.get("CI") and "SmolLM2" not in name else pytest.skip)(f"{name}: {error}")
        return name

    return checked


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A function that gives the dataset of a command. Each is made once."""
    done = {}

    def make(*words):
        if words not in done:
            done[words] = prepare(tmp_path_factory.mktemp("made") / "out", *words)
        return done[words]

    return make
