import os

os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from launch import process

process.prepare_imports()  # As the command does for its own process, before TensorFlow is imported.
process.tune(workers=2, fork=False)

import functools
import gc
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import hypothesis
import pytest

from beam_pipeline.jobs.pretrained.files import fetch
from beam_pipeline.runners.local.lookups import remember_what_beam_looks_up
from tests import samples
from tests.helpers import REPOSITORY, prepare
from tpuprep import TpuprepError

LONG_FILES = ("test_dataflow.py", "test_docs.py")
MODELS_THAT_CI_MAY_LACK = ("openai/whisper-tiny.en",)

remember_what_beam_looks_up()
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"corpora", "model", "hub"} & set(item.fixturenames) or item.path.name in LONG_FILES:
            item.add_marker("long")
    # The slowest files go first, so that one worker is not left with them at the end.
    slow = (*LONG_FILES, "test_model_tokenizers.py", "test_faults.py", "test_waveforms.py")
    items.sort(key=lambda item: item.path.name not in slow)


def pytest_collection_finish():
    """As in the command: looking for garbage among TensorFlow's millions of lasting objects slows every run."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def corpora():
    """The real corpora, which are not part of the project."""
    folder = Path(os.environ.get("TPUPREP_TEST_DATA", REPOSITORY.parent / "shared/data"))
    if not folder.is_dir():
        reason = f"the real corpora are not in {folder}; set TPUPREP_TEST_DATA"
        (pytest.fail if "TPUPREP_TEST_DATA" in os.environ else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def hard(corpora, tmp_path_factory):
    """Inputs that break other tools."""
    folder = tmp_path_factory.mktemp("hard")
    subprocess.run([sys.executable, corpora.parent / "hard_inputs.py", folder], check=True)
    return folder


@functools.cache
def model_folder(name):
    """A Hugging Face model's files but for its weights. Without them a test is skipped, and in CI it fails."""
    try:
        files = fetch(name, None)
    except TpuprepError as error:
        (pytest.fail if os.environ.get("CI") and name not in MODELS_THAT_CI_MAY_LACK else pytest.skip)(str(error))
    return Path(huggingface_hub.try_to_load_from_cache(name, "config.json", revision=files.revision)).parent


@pytest.fixture(scope="session")
def model():
    return model_folder


@pytest.fixture(scope="session")
def hub():
    """A function that gives one file of a model."""
    return lambda name, file: model_folder(name) / file


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A function that gives a job's dataset for its small synthetic corpus. Each is made once."""
    root, done = tmp_path_factory.mktemp("made"), {}

    def make(job, *options):
        if (job, *options) not in done:
            done[job, *options] = prepare(job, root / f"out-{len(done)}", *samples.arguments(job, root / job), *options)
        return done[job, *options]

    make.root = root
    return make
