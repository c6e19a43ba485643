"""`torch_dataset` in PyTorch's own loaders. The expected values are those that earlier releases gave with tf.data."""

import collections
import json
import re
import sys

import numpy as np
import pytest
import soundfile
import torch
from torch.utils.data import DataLoader

import tpuprep
from tests.models.running import REPOSITORY, run, write_table

FORMATS = REPOSITORY / "tests/formats"
RECORDED = sorted(f"{path.parent.name}/{path.stem}" for path in FORMATS.glob("*/*.npz"))


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    for number in range(30):
        noise = np.random.default_rng(number).normal(0, 0.02, 9600 + 1000 * (number % 9))
        soundfile.write(
            folder / f"{number}.wav", 0.3 * np.sin(np.arange(len(noise)) * (0.1 + number / 50)) + noise, 16_000
        )
    rows = [(f"{number}.wav", "ab ba"[: 1 + number % 5].strip(), "fr" if number < 3 else "en") for number in range(30)]
    return write_table(folder / "rows.csv", ("path", "text", "locale"), rows)


@pytest.fixture(scope="module")
def bucketed(made, tones):
    return made("asr", "--input", tones, "--buckets", 3, "--store", "waveform", "--language-column", "locale")


def by_id(loader):
    return {name: batch["spectrogram"][row] for batch in loader for row, name in enumerate(batch["id"])}


@pytest.mark.parametrize("name", RECORDED)
def test_batches_are_those_that_tf_data_gave(name):
    data, recorded = tpuprep.load(FORMATS / name), np.load(FORMATS / f"{name}.npz")
    for split in data.splits:
        examples = data.torch_dataset(split, names=None)
        loader = DataLoader(
            examples, batch_sampler=examples.batch_sampler(4, shuffle=False), collate_fn=examples.collate
        )
        assert len(loader) == data.steps(split, 4, drop_remainder=False)
        for step, batch in enumerate(loader):
            assert batch.keys() == {key.split("/")[2] for key in recorded if key.startswith(f"{split}/{step}/")}
            for feature, value in batch.items():
                assert value.dtype in (torch.float32, torch.int64, torch.bool)
                np.testing.assert_allclose(value, recorded[f"{split}/{step}/{feature}"][: len(value)], atol=1e-3)


@pytest.mark.parametrize("name", ["v2/whisper", "v2/ctc", "v2/t5"])
def test_a_model_s_dataset_has_its_names(name):
    examples, recorded = tpuprep.load(FORMATS / name).torch_dataset("train"), np.load(FORMATS / f"{name}.npz")
    batch = examples.collate([examples[0], examples[1]])
    assert batch.keys() == {key.split("/")[2] for key in recorded if key.startswith("train/transformers/")}
    for feature, value in batch.items():
        np.testing.assert_array_equal(value, recorded[f"train/transformers/{feature}"])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_give_each_example_once_after_the_main_process_has_read(start, bucketed):
    examples = bucketed.torch_dataset("train", strings=True)
    alone = {example["id"]: example["spectrogram"] for example in examples}
    loader = DataLoader(examples, 4, shuffle=True, num_workers=2, multiprocessing_context=start, timeout=120)
    batches = list(loader)
    assert sorted(name for batch in batches for name in batch["id"]) == sorted(f"{n}.wav" for n in range(30))
    for name, frames in by_id(batches).items():
        torch.testing.assert_close(frames[: len(alone[name])], alone[name], rtol=0, atol=0)
        assert not frames[len(alone[name]) :].any()


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("with_sampler", [False, True])
def test_each_epoch_draws_anew(persistent, with_sampler, bucketed):
    augment = tpuprep.Augment(gain_db=6, speed=(0.9, 1.1))
    examples = bucketed.torch_dataset("train", strings=True, spec_augment="SM", augment=augment)
    batching = {"batch_sampler": examples.batch_sampler(4, shuffle=False)} if with_sampler else {"batch_size": 4}
    loader = DataLoader(examples, **batching, collate_fn=examples.collate, num_workers=2, persistent_workers=persistent)
    first, second = by_id(loader), by_id(loader)
    assert not [name for name in first if torch.equal(first[name], second[name])]


def test_a_given_epoch_comes_again(bucketed):
    def third_epoch(sampler, skipped):
        loader = DataLoader(examples, batch_sampler=sampler, num_workers=skipped)
        return [by_id(loader) for _ in range(3 - skipped)][-1]

    examples = bucketed.torch_dataset("train", strings=True, spec_augment="SM")
    (resumed := examples.batch_sampler([8, 4, 2])).set_epoch(2)
    expected, found = third_epoch(examples.batch_sampler([8, 4, 2]), 0), third_epoch(resumed, 2)
    assert list(found) == list(expected) != bucketed.references("train", "id")
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_whisper_s_prompts_are_drawn_for_each_example_and_epoch():
    data = tpuprep.load(FORMATS / "v2/whisper")
    examples = data.torch_dataset("train", prompt_odds=0.5, timestamp_odds=0.5, trim=True)
    loader = DataLoader(examples, len(examples), collate_fn=examples.collate, num_workers=1)
    epochs = [next(iter(loader)) for _ in range(30)]
    prompted = torch.stack(
        [batch["decoder_input_ids"][:, 0] == data.manifest["model"]["previous_id"] for batch in epochs]
    )
    assert 0 < prompted.sum(0).max() < 30
    assert len({tuple(data.decode(batch["labels"])) for batch in epochs}) == 1
    assert all((batch["labels"][:, -1] != -100).any() for batch in epochs)


def test_languages_are_drawn_by_their_weights_and_all_get_their_turn(bucketed):
    examples = bucketed.torch_dataset("train", strings=True, weights={"en": 1, "fr": 1})
    epochs = [[examples.set_epoch(epoch) or example for example in examples] for epoch in range(4)]
    assert abs(collections.Counter(example["language_text"] for example in epochs[0])["fr"] - 15) <= 1
    assert len({example["id"] for epoch in epochs[1:] for example in epoch}) == 30
    assert {example["id"] for example in bucketed.torch_dataset("train", strings=True, languages="fr")} == {
        f"{number}.wav" for number in range(3)
    }


def test_two_ranks_take_the_same_steps_and_see_every_example(bucketed, tmp_path):
    rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    run(
        "torchrun",
        "--nproc-per-node",
        2,
        *rendezvous,
        REPOSITORY / "tests/models/ranks.py",
        bucketed.directory,
        tmp_path,
    )
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    everything = sorted(bucketed.references("train", "id"))
    assert sorted(first["shared"] + second["shared"]) == sorted(first["plain"] + second["plain"]) == everything
    assert set(first["dealt"] + second["dealt"]) == set(everything)


def test_compact_frames_come_back_padded(made, tones, bucketed):
    compact = made("asr", "--input", tones, "--buckets", 3, "--store", "compact")
    found, expected = (by_id(DataLoader(data.torch_dataset("train", strings=True), 30)) for data in (compact, bucketed))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_none_of_this_imports_tensorflow_or_grain(made, tones):
    data = made("asr", "--input", tones, "--uppercase", "--replace", "b$=>c", "--store", "waveform")
    assert data.torch_dataset("train")[0]["spectrogram"].shape == (108, 80)
    assert set(data.references("train", cleaned=True)) == {"A", "AC", "AB C", "AB BA"}
    assert not {"tensorflow", "grain"} & sys.modules.keys()


def test_a_job_imports_no_pytorch(tones, tmp_path):
    code = "import sys; from launch.cli import main; main(sys.argv[1:]); print('torch' in sys.modules)"
    assert run("python", "-c", code, "asr", "--input", tones, "--output", tmp_path / "out").endswith("False\n")


def test_the_manual_s_example_runs(made, tones, tmp_path):
    table = write_table(tones.with_name("labels.csv"), ("path", "label"), [(f"{n}.wav", n % 2) for n in range(30)])
    (code,) = re.findall(r"# With PyTorch\n(.*?)```", (REPOSITORY / "docs/training.md").read_text(), re.S)
    exec(code.replace("out/keywords", made("keywords", "--input", table).directory), names := {})
    assert names["frames"].shape == (6, 124, 129)
