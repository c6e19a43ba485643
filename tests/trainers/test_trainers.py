"""The examples, each in a fresh process. `pytest -s` prints the results that docs/training.md gives."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import REPOSITORY, prepare, python


def train(name, data, *options, env=None):
    printed = python(REPOSITORY / f"examples/train_{name}.py", data.path, *options, env=env)
    print(printed)
    return printed


def figures(printed, name):
    return [float(value) for value in re.findall(rf"{name} (\S+?)[,;\n]", printed)]


def test_keywords_reaches_ninety_percent_on_held_out_digits(corpora, tmp_path):
    data = prepare(
        "keywords", tmp_path, "--input", corpora / "fsdd", "--label-pattern", r"^(\d)_", "--holdout", "test=0.1"
    )
    assert figures(train("keywords", data), r"test loss \S+ accuracy")[-1] >= 0.9


def test_translation_learns_tatoeba_from_bert_ids(corpora, hub, tmp_path):
    options = [
        "--source-vocab",
        hub("google-bert/bert-base-uncased", "vocab.txt"),
        "--vocab-size",
        2000,
        "--split-punctuation",
    ]
    options += ["--max-length", 10, "--filter-eval", "--holdout", "validation=0.02"]
    printed = train(
        "translation",
        prepare("translation", tmp_path, "--input", corpora / "tatoeba/fra.txt", *options),
        "--steps",
        200,
    )
    losses = figures(printed, "validation loss")
    assert len(losses) > 1
    assert all(later < earlier for earlier, later in itertools.pairwise(losses))
    assert "I am happy. -> Je " in printed


@pytest.mark.parametrize(
    ("job", "options", "shapes"),
    [
        ("keywords", [], 1),
        ("translation", ["--max-length", 12, "--buckets", 2], 2),
        ("asr", ["--splits", "train"], 1),
        ("speech-pairs", ["--splits", "train"], 1),
    ],
)
def test_on_eight_devices_the_loss_falls_with_one_trace_for_each_shape(job, options, shapes, made):
    arguments = ["--cpu-devices", 8, "--batch-size", 8, "--epochs", 3, "--steps", 8]
    # The step is compiled for each device and shape, and then runs so few times that optimising it does not pay.
    quickly = {"XLA_FLAGS": "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"}
    printed = train(job.replace("-", "_"), made(job, *options), *arguments, env=quickly)
    losses = figures(printed, "train loss")
    assert losses[-1] < 0.9 * losses[0]
    assert f"replicas: 8, declared shapes: {shapes}, traces: {shapes}" in printed


def test_the_demo_is_quiet_finds_its_faults_and_ends_on_a_model_that_works(tmp_path):
    make = ["make", "--no-print-directory", "--old-file=.venv/.ready", f"BIN={Path(sys.executable).parent}"]
    done = subprocess.run([*make, "demo", f"DEMO={tmp_path}"], cwd=REPOSITORY, capture_output=True, text=True)
    printed = done.stdout + done.stderr
    assert done.returncode == 0, printed
    assert not re.search(r"WARNING|^[IWE]\d{4} |tensorflow", printed, re.M), printed
    assert all(fault in printed for fault in ("1 truncated", "Found silent in 1", "Found duplicate_audio in 1"))
    assert int(re.search(r"It gets (\d+)% right", printed)[1]) >= 95
    assert len(re.findall(r"  (\w+) +is heard as \1 ", printed)) == 4
