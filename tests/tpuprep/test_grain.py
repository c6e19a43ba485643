"""`source` and `grain_dataset`. TensorFlow's own reader and the `tf.data` loader are the references."""

import collections
import dataclasses
import itertools
import json
import pickle
import shutil

import grain
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tpuprep
from tests import cloud
from tests.helpers import REPOSITORY, command, copy_tree, first, python, records, same_batches
from tests.loading import JOBS, SHARDS, numbered
from tests.released import RAW
from tpuprep import files
from tpuprep.features.ops import ops_for
from tpuprep.reading.grain_batches import _shuffled
from tpuprep.specaugment import masked


def widened(record, manifest):
    """As docs/format.md gives compact frames."""
    frames, bands = manifest["features"]["spectrogram"]["shape"]
    shape = frames or min(length for length in manifest["buckets"] if length >= record["spectrogram_length"]), bands
    values = np.frombuffer(record.pop("spectrogram_compact"), "<f2")
    return record | {"spectrogram": np.pad(values, (0, np.prod(shape) - len(values)), "edge").reshape(shape)}


def assert_source_is_the_records(data, local=None):
    for split in data.splits:
        source, expected = pickle.loads(pickle.dumps(data.source(split))), records(local or data.directory, split)
        assert len(source) == len(expected)
        for number in np.random.default_rng(0).permutation(len(source)):
            if "spectrogram_compact" in expected[number]:
                expected[number] = widened(expected[number], data.manifest)
            assert source[number].keys() == expected[number].keys()
            for name, value in source[number].items():
                np.testing.assert_array_equal(
                    value.decode() if isinstance(value, bytes) else value, expected[number][name]
                )
    with pytest.raises(IndexError):
        source[len(source)]


@pytest.mark.parametrize("name", RAW)
def test_datasets_without_offsets_are_a_source_and_give_the_loaders_batches(name):
    data = tpuprep.load(REPOSITORY / "tests/formats" / name)
    assert_source_is_the_records(data)
    options = {"shuffle": False, "repeat": False, "drop_remainder": False, "strings": True}
    for more in ({}, {"names": "transformers"})[: 1 + ("model" in data.manifest)]:
        same_batches(
            data.grain_dataset("train", 4, **options, **more), data.numpy_iterator("train", 4, **options, **more)
        )


@pytest.mark.parametrize(
    ("job", "options"), [*JOBS.items(), ("asr", ["--buckets", 3]), ("arrays", ["--compression", "gzip"])]
)
def test_new_datasets_do_so_too(job, options, made):
    data = made(job, *options)
    assert_source_is_the_records(data)
    for more in ({}, {"bfloat16": True, "one_hot": job not in ("speech-pairs", "audio")}):
        same_batches(data.grain_dataset("test", 4, **more), data.numpy_iterator("test", 4, **more))


def test_a_source_goes_into_a_grain_pipeline_of_ones_own(made):
    data = made("keywords")
    pipeline = grain.MapDataset.source(data.source("train")).shuffle(seed=1).batch(10)
    ids = [name.decode() for batch in pipeline for name in batch["id"]]
    assert ids != data.references("train", "id")
    assert sorted(ids) == sorted(data.references("train", "id"))
    assert pipeline[0]["spectrogram"].shape == (10, 124, 129)
    assert pipeline[0]["label"].dtype == np.int32


@settings(max_examples=40)
@given(SHARDS, st.integers(1, 4), st.integers(1, 3), st.booleans())
def test_evaluation_sees_each_example_once_with_all_hosts_in_step(tmp_path_factory, shards, hosts, rows, shuffle):
    data = numbered(tmp_path_factory.mktemp("n") / "d", shards)
    passes = [
        list(data.grain_dataset("test", hosts * rows, shuffle=shuffle, host_index=host, host_count=hosts))
        for host in range(hosts)
    ]
    shapes = {tuple(batch["n"].shape for batch in batches) for batches in passes}
    assert len(shapes) == 1
    assert [shape[0] for shape in shapes.pop()] == [rows] * data.steps("test", hosts * rows)
    seen = [
        row
        for batch in itertools.chain(*passes)
        for row in zip(batch["n"][:, 0], batch["index"], batch["weight"], strict=True)
    ]
    assert sorted(row for row in seen if row != (0, -1, 0)) == [(n, n, 1) for n in range(data.splits["test"])]


@settings(max_examples=40)
@given(SHARDS, st.integers(1, 3), st.integers(1, 3), st.integers(0, 30), st.integers(0, 9))
def test_hosts_share_one_global_batch_and_each_pass_has_every_record(
    tmp_path_factory, shards, hosts, rows, start, seed
):
    data = numbered(tmp_path_factory.mktemp("n") / "d", shards)

    def steps(count, **options):
        return [
            batch["n"].tolist()
            for batch in first(count, data.grain_dataset("train", hosts * rows, seed=seed, **options))
        ]

    whole = steps(count := 40 + 2 * data.splits["train"])
    parts = [steps(count, host_index=host, host_count=hosts) for host in range(hosts)]
    assert [sum(step, []) for step in zip(*parts, strict=True)] == whole
    assert steps(10, start_step=start) == whole[start : start + 10]
    for bucket, counts in enumerate(shards):
        drawn = [row[0] for batch in whole for row in batch if len(row) == bucket + 1]
        assert len(set(drawn[: sum(counts)])) == sum(counts)


def test_a_pass_over_more_records_than_are_permuted_in_memory_has_each_once(tmp_path):
    data = numbered(tmp_path / "d", [[33_000, 33_000]])
    drawn = np.concatenate([batch["n"][:, 0] for batch in first(66, data.grain_dataset("train", 1000))])
    assert len(set(drawn)) == 66_000
    assert abs(np.corrcoef(drawn, np.arange(66_000))[0, 1]) < 0.02


def test_a_seed_fixes_the_order_and_epochs_differ(tmp_path):
    data = numbered(tmp_path / "d", [[500, 500]])
    one, two, other = (
        batch["n"][:, 0]
        for batch in (
            *first(2, data.grain_dataset("train", 1000)),
            *first(1, data.grain_dataset("train", 1000, seed=1)),
        )
    )
    for order, against in ((one, np.arange(1000)), (one, two), (one, other), (one[1:], one[:-1])):
        assert abs(np.corrcoef(order, against)[0, 1]) < 0.1


def test_a_restored_iterator_goes_on_alike_and_reads_nothing_that_it_skips(made, monkeypatch):
    data = made("asr", "--buckets", 3)
    options = {"spec_augment": "SS", "read_options": grain.ReadOptions(0, 0)}
    batches = iter(data.grain_dataset("train", 4, **options))
    first(50, batches)
    state, expected = json.dumps(batches.get_state()), first(3, batches)
    read, reads = files.read, []
    monkeypatch.setattr(files, "read", lambda path, *span: reads.append(path) or read(path, *span))
    batches = iter(data.grain_dataset("train", 4, **options))
    batches.set_state(json.loads(state))
    same_batches(first(3, batches), expected)
    assert sum(path.endswith(".tfrecord") for path in reads) == 3 * 4


@pytest.mark.parametrize("name", ["LD", "SM", "adaptive", "keywords"])
def test_specaugment_on_arrays_is_that_on_tensors_given_the_same_draws(name, monkeypatch):
    frames, lengths = np.random.default_rng(0).normal(size=(4, 300, 40)).astype(np.float32), np.array([300, 170, 9, 0])
    monkeypatch.setattr(
        ops_for(frames),
        "uniform",
        lambda shape, seed: tf.random.stateless_uniform(shape, tf.cast(seed, tf.int64), alg="philox").numpy(),
    )
    for fill in ("mean", "zero"):
        policy = dataclasses.replace(tpuprep.Policy.named(name), fill=fill)
        found = masked(frames, lengths, policy, [1, 2])
        assert found.dtype == np.float32
        assert (found != frames).any()
        np.testing.assert_allclose(found, tpuprep.spec_augment(frames, lengths, policy, [1, 2]), atol=1e-4)


def test_masks_are_new_in_each_epoch_and_never_reach_evaluation(made):
    data = made("asr")
    (plain,), (one, two) = (
        [
            batch["spectrogram"]
            for batch in first(count, data.grain_dataset("train", 30, shuffle=False, spec_augment=policy))
        ]
        for count, policy in ((1, None), (2, "SS"))
    )
    assert (one != plain).any()
    assert (one != two).any()
    assert not one[(plain == 0).all(2)].any()
    with pytest.warns(UserWarning, match="train only"):
        same_batches(data.grain_dataset("test", 4, spec_augment="SS"), data.grain_dataset("test", 4))


@pytest.mark.parametrize("harm", ["flipped", "cut", "gone", "offsets"])
def test_a_damaged_shard_is_named(harm, made, tmp_path):
    data = tpuprep.load(shutil.copytree(made("keywords").path, tmp_path / "copy"))
    (path,) = (tmp_path / "copy" / ("metadata/offsets/test" if harm == "offsets" else "test")).iterdir()
    content = path.read_bytes()
    path.write_bytes(content[:900] + bytes([content[900] ^ 1]) + content[901:] if harm == "flipped" else content[:-9])
    if harm == "gone":
        path.unlink()
    with pytest.raises(tpuprep.TpuprepError, match="test/part-00000-of-00001.tfrecord is damaged"):
        list(data.grain_dataset("test", 4))
    assert command("verify", tmp_path / "copy")[0] == 1


def test_on_a_bucket_a_record_is_one_request(made, monkeypatch):
    with cloud.storage_emulator(monkeypatch) as proxy:
        for name, local in (("new", made("keywords").path), ("old", REPOSITORY / "tests/formats/v1/translation")):
            copy_tree(local, f"{cloud.BUCKET}/{name} [1]")
            data = tpuprep.load(f"{cloud.BUCKET}/{name} [1]/")
            assert_source_is_the_records(data, local)
            assert data.references("train") == tpuprep.load(local).references("train")
            same_batches(*(first(3, dataset.grain_dataset("train", 4)) for dataset in (data, tpuprep.load(local))))
        data, requests = tpuprep.load(f"{cloud.BUCKET}/new [1]"), collections.Counter()
        proxy.failure = lambda method, path: requests.update([path.partition("?")[0].rpartition(".")[2]])
        first(1, data.grain_dataset("train", 8, start_step=1000, read_options=grain.ReadOptions(0, 0)))
        assert requests == {"offsets": 1, "tfrecord": 8}
        with pytest.raises(tpuprep.TpuprepError, match="is not a dataset"):
            tpuprep.load(f"{cloud.BUCKET}/nothing")


@pytest.mark.long
@pytest.mark.parametrize("power", range(15, 21))
@pytest.mark.parametrize("more", [-1, 0, 1, 2])
def test_a_pass_is_a_permutation_around_each_power_of_two(power, more):
    numbers = np.arange(2**power + more)
    np.testing.assert_array_equal(np.sort(_shuffled(numbers, len(numbers), (0, 0, 0, 0))), numbers)


@pytest.mark.parametrize("power", range(21, 41))
def test_the_ends_of_a_pass_that_is_too_large_to_list_stay_apart(power):
    for total in range(2**power - 1, 2**power + 3):
        moved = _shuffled(np.array([0, 1, 2, total - 3, total - 2, total - 1]), total, (0, 0, 0, 0))
        assert len(set(moved.tolist())) == 6
        assert moved.max() < total


FORKED_READER = """
import multiprocessing, sys, tpuprep
source = tpuprep.load(sys.argv[1]).source("train")
print(source[0]["id"].decode())
def last(_):
    return source[-1]["id"].decode(), source[0]["id"].decode()
with multiprocessing.get_context("fork").Pool(2) as workers:
    print(*{" ".join(ids) for ids in workers.map(last, range(4))})
"""


def test_forked_workers_leave_no_copies_of_gzip_shards(made, tmp_path):
    data = made("arrays", "--compression", "gzip", "--num-shards", 3)
    ids = [row["id"] for row in records(data.path)]
    assert python("-c", FORKED_READER, data.path, env={"TMPDIR": str(tmp_path)}).split() == [ids[0], ids[-1], ids[0]]
    assert list(tmp_path.iterdir()) == []
