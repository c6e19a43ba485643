import collections
import itertools
import re
import shutil
import sys
import types

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tpuprep
from tests.helpers import REPOSITORY, records
from tests.loading import JOBS, SHARDS, numbered, tiny_model


def take(dataset, count):
    return [batch["n"].tolist() for batch in dataset.take(count).as_numpy_iterator()]


@settings(max_examples=25)
@given(SHARDS, st.integers(1, 4), st.integers(1, 2), st.integers(1, 3))
def test_evaluation_sees_each_example_once_with_all_hosts_in_step(tmp_path_factory, shards, hosts, replicas, rows):
    data, size = numbered(tmp_path_factory.mktemp("n") / "d", shards), hosts * replicas * rows
    contexts = [tf.distribute.InputContext(hosts, host, hosts * replicas) for host in range(hosts)]
    passes = [list(data.numpy_iterator("test", size, input_context=context)) for context in contexts]
    assert {len(batches) for batches in passes} == {data.steps("test", size) * replicas}
    shapes = [[batch["n"].shape for batch in batches] for batches in passes]
    assert all(each == shapes[0] for each in shapes)
    assert all(len(set(shapes[0][n : n + replicas])) == 1 for n in range(0, len(shapes[0]), replicas))
    seen = [
        (n[0], index)
        for batch in itertools.chain(*passes)
        for n, index, w in zip(batch["n"], batch["index"], batch["weight"], strict=True)
        if w
    ]
    assert sorted(seen) == [(n, n) for n in range(data.splits["test"])]
    assert all(
        ((batch["index"] == -1) == (batch["weight"] == 0)).all() and len(batch["n"]) == rows for batch in passes[0]
    )


@settings(max_examples=20)
@given(SHARDS, st.integers(1, 3), st.integers(1, 3), st.integers(0, 30), st.integers(0, 9))
def test_training_hosts_are_disjoint_in_step_and_resume(tmp_path_factory, shards, hosts, rows, start, seed):
    data = numbered(tmp_path_factory.mktemp("n") / "d", shards)

    def host(index, count, **options):
        return take(
            data.dataset("train", hosts * rows, seed=seed, host_index=index, host_count=hosts, **options), count
        )

    count = 40 + 3 * data.splits["train"]
    streams = [host(index, count) for index in range(hosts)]
    assert len({tuple(len(batch[0]) for batch in stream) for stream in streams}) == 1
    owners = collections.Counter(row for stream in streams for row in {tuple(row) for batch in stream for row in batch})
    assert len(owners) == data.splits["train"]
    assert all(owned == 1 or sum(shards[len(row) - 1]) < hosts for row, owned in owners.items())
    assert host(hosts - 1, 10, start_step=start) == streams[-1][start : start + 10]


def test_a_seed_fixes_the_order_and_epochs_differ(tmp_path):
    data = numbered(tmp_path / "d", [[20, 20]])
    first, second = take(data.dataset("train", 40), 2)
    assert first != second
    assert sorted(first) == sorted(second) == [[n] for n in range(40)]
    tf.random.set_seed(5)
    assert take(data.dataset("train", 40), 1) == [first] != take(data.dataset("train", 40, seed=1), 1)
    tf.random.set_seed(None)
    assert take(data.dataset("train", 20, shuffle=False), 3)[2] == [[n] for n in range(20)]
    assert len(take(data.dataset("train", 16, repeat=False), 9)) == data.steps("train", 16) == 2
    assert len(take(data.dataset("train", 16, repeat=False, drop_remainder=False), 9)) == 3


def test_each_bucket_may_have_its_own_batch_size(made):
    data = made("asr", "--buckets", 3)
    lengths, sizes = data.manifest["buckets"], data.batch_sizes(600, multiple_of=2)
    assert len(lengths) == 3
    assert all(size * length <= 600 < (size + 2) * length for size, length in zip(sizes, lengths, strict=True))
    batches = list(data.numpy_iterator("test", sizes))
    assert {batch["spectrogram"].shape[:2] for batch in batches} <= set(zip(sizes, lengths, strict=True))
    assert len(batches) == data.steps("test", sizes)
    assert sum(batch["weight"].sum() for batch in batches) == 10
    texts = {
        index: text
        for batch in batches
        for index, text in zip(batch["index"], data.decode(batch["target_ids"]), strict=True)
    }
    assert [texts[index] for index in range(10)] == data.references("test")


def test_translation_buckets_lose_no_token(made):
    plain, data = (
        made("translation", "--max-length", 12),
        made("translation", "--max-length", 12, "--bucket-boundaries", "4,8"),
    )
    full = {row["id"]: row for row in records(plain.path)}
    for row in records(data.path):
        needed = full[row["id"]]["target_mask"].sum()
        assert len(row["source_ids"]) == min(length for length in (4, 8, 12) if length >= needed)
        np.testing.assert_array_equal(row["target_ids"][:needed], full.pop(row["id"])["target_ids"][:needed])
    assert not full


@pytest.mark.parametrize("job", JOBS)
def test_batches_are_what_a_tpu_takes(job, made):
    data = made(job, *JOBS[job])
    for split, options in (("train", {"bfloat16": True}), ("test", {})):
        dataset = data.dataset(split, 8, **options)
        allowed = (tf.bfloat16 if options else tf.float32, tf.int32, tf.bool)
        for name, spec in dataset.element_spec.items():
            assert spec.shape.is_fully_defined()
            assert spec.shape[0] == 8
            assert spec.dtype in allowed or name == "weight"
        serialised = dataset._as_serialized_graph().numpy()
        assert b"ParseExample" in serialised
        assert b"PyFunc" not in serialised
        assert b"GeneratorDataset" not in serialised
    assert data.dataset("test", 8, strings=True).element_spec["id"].dtype == tf.string


def test_the_loader_augments_train_anew_each_epoch_and_never_evaluation(made):
    data = made("asr")

    def spectrograms(count, split="train", **options):
        return [
            batch["spectrogram"]
            for batch in data.dataset(split, 30, shuffle=False, **options).take(count).as_numpy_iterator()
        ]

    (plain,), (first, second) = spectrograms(1), spectrograms(2, spec_augment="SS")
    assert (first != plain).any()
    assert (first != second).any()
    assert not first[(plain == 0).all(2)].any()
    np.testing.assert_array_equal(spectrograms(1, spec_augment="SS", start_step=1)[0], second)
    with pytest.warns(UserWarning, match="train only"):
        np.testing.assert_array_equal(spectrograms(1, "test", spec_augment="SS"), spectrograms(1, "test"))


@pytest.mark.parametrize("job", JOBS)
def test_keras_fits_each_job_and_padding_weighs_nothing(job, made):
    data = made(job, *JOBS[job])
    options = {
        "arrays": {"inputs": "x", "target": "y_one_hot"},
        "audio": {"inputs": "spectrogram", "target": "spectrogram"},
        "translation": {"one_hot": True},
    }.get(job, {})
    model, loss = tiny_model(job, data)
    model.compile("adam", loss)
    train, test = (data.keras_dataset(split, 8, **options) for split in ("train", "test"))
    history = model.fit(
        train, steps_per_epoch=data.steps("train", 8), validation_data=test, verbose=0, shuffle=False
    ).history
    assert np.isfinite(history["loss"] + history["val_loss"]).all()
    real = {
        "audio": lambda row: row["spectrogram_length"],
        "translation": lambda row: row["target_mask"].sum(),
        "speech-pairs": lambda row: row["target_length"],
    }.get(job, lambda row: 1)
    assert sum(weights.numpy().sum() for _, _, weights in test) == sum(map(real, records(data.path, "test")))


def test_mistakes_are_named(made):
    data = made("keywords")
    for call, words in (
        (lambda: data.dataset("tets", 8), "Did you mean test"),
        (
            lambda: data.dataset("train", 30, input_context=tf.distribute.InputContext(1, 0, 8)),
            "30 does not divide among 8",
        ),
        (lambda: data.steps("train", 128), "no full batch of 128"),
        (lambda: data.keras_dataset("train", 8, inputs="spectogram"), "Did you mean spectrogram"),
        (lambda: data.transform({"waveform": np.zeros(16_000)}), "list of clips"),
        (lambda: data.transform({"waveform": [np.zeros(16_000, np.int16)]}), "32768"),
        (lambda: data.transform({"label": ["nope"]}), "not one of this dataset's labels"),
        (lambda: made("arrays").keras_dataset("train", 8), "needs inputs= and target="),
    ):
        with pytest.raises(tpuprep.UsageError, match=words):
            call()


def test_a_shard_that_has_lost_records_is_an_error_and_not_padding(made, tmp_path):
    data = tpuprep.load(shutil.copytree(made("keywords").path, tmp_path / "copy"))
    (tmp_path / "copy" / data.manifest["splits"]["test"]["shards"][0]["path"]).write_bytes(b"")
    with pytest.raises(tf.errors.OpError, match="expected to contain 10"):
        list(data.dataset("test", 4))


@pytest.mark.parametrize("left", [[0, 5], [3, 5], [0, 0]], ids=["emptied", "shortened", "all empty"])
@pytest.mark.parametrize("hosts", [1, 2])
def test_training_fails_on_a_shard_that_has_lost_records(left, hosts, tmp_path):
    data = numbered(tmp_path / "data", [[5, 5]])
    for number, count in enumerate(left):
        content = (path := tmp_path / f"data/{number}").read_bytes()
        path.write_bytes(content[: len(content) // 5 * count])
    with pytest.raises(tf.errors.OpError, match="expected to contain 5"):
        take(data.dataset("train", 2, host_count=hosts), 20)


def test_references_never_come_back_short(made, tmp_path):
    data = tpuprep.load(shutil.copytree(made("keywords").path, tmp_path / "copy"))
    (tmp_path / "copy" / data.manifest["splits"]["train"]["shards"][0]["path"]).write_bytes(b"")
    with pytest.raises(tpuprep.TpuprepError, match="has lost records"):
        data.references("train")


@pytest.mark.parametrize("batch_size", [2, 8, 128])
def test_the_documented_compile_reports_the_true_loss(batch_size, made):
    data, rows = made("keywords"), records(made("keywords").path, "test")
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((124, 129, 1)), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")])
    model.set_weights([weights / 10 for weights in model.get_weights()])
    page = (REPOSITORY / "docs/walkthroughs.md").read_text()
    exec(re.search(r"^loss = .*\nmodel.compile.*", page, re.M)[0], locals() | globals())
    odds = np.asarray(model(np.stack([row["spectrogram"] for row in rows])[..., None]))
    losses = -np.log([odds[number, row["label"]] for number, row in enumerate(rows)])
    of_batches = [losses[first : first + batch_size].mean() for first in range(0, len(rows), batch_size)]
    reported = model.evaluate(data.keras_dataset("test", batch_size), verbose=0, return_dict=True)
    assert reported["sparse_categorical_crossentropy"] == pytest.approx(losses.mean(), rel=1e-4)
    assert reported["loss"] == pytest.approx(np.mean(of_batches), rel=1e-4)


def test_keras_on_the_second_of_two_pytorch_processes_gets_its_share_once(made, monkeypatch):
    """PyTorch is a stand-in, which only says how many processes there are."""
    group = types.SimpleNamespace(
        is_available=lambda: True, is_initialized=lambda: True, get_rank=lambda: 1, get_world_size=lambda: 2
    )
    mesh = keras.distribution.DeviceMesh((2,), ["batch"], ["cpu:0", "cpu:1"])
    distribution, data = keras.distribution.DataParallel(mesh), made("keywords")
    expected = [batch["label"].tolist() for batch in data.numpy_iterator("test", 4, host_index=1, host_count=2)]
    with monkeypatch.context() as patch, distribution.scope(), pytest.warns(UserWarning, match="auto_shard_dataset"):
        patch.setitem(sys.modules, "torch", types.SimpleNamespace(distributed=group))
        patch.setattr(keras.backend, "backend", lambda: "torch")
        batches = data.keras_dataset("test", 4)
    assert [labels.tolist() for _, labels, _ in batches.as_numpy_iterator()] == expected
    assert not distribution.auto_shard_dataset
