"""`tpuprep.mix`."""

import collections
import shutil

import pytest

import tpuprep
from tests import samples
from tests.helpers import first, prepare, records, same_batches, write
from tests.loading import READERS

OPTIONS = ("--max-length", 12)


@pytest.fixture(scope="module")
def both(made, tmp_path_factory):
    """200 pairs, and 50 others through the same graph, in gzip."""
    folder, large = tmp_path_factory.mktemp("mix"), made("translation", *OPTIONS)
    for name, numbers in (("small", range(50)), ("few", range(50, 57))):
        write(folder / f"{name}.tsv", "".join(f"{samples.sentence(n)}\tA CAT\n" for n in numbers))
    inputs = ["--input", folder / "small.tsv", "--input", f"test={folder}/few.tsv", "--compression", "gzip"]
    return large, prepare("translation", folder / "out", *inputs, "--reuse-transform", large.path)


def ids(batches):
    return [name.decode() for batch in batches for name in batch["id"] if name]


@pytest.mark.parametrize("read", READERS)
def test_datasets_are_drawn_by_weights_or_temperature(read, both):
    for options, share in (
        ({}, 0.2),
        ({"temperature": 2}, 1 / 3),
        ({"weights": [1, 3]}, 0.75),
        ({"weights": [1, 0]}, 0),
    ):
        counts = collections.Counter(ids(first(41, read(tpuprep.mix(both, **options), "train", 50, strings=True))))
        small = [count for name, count in counts.items() if name.startswith("small")]
        assert sum(small) / counts.total() == pytest.approx(share, abs=0.01)
        assert not small or (len(small) == 50 and max(small) - min(small) <= 1)


@pytest.mark.parametrize("read", READERS)
def test_a_mix_resumes_exactly_and_hosts_share_it(read, both):
    data, options = tpuprep.mix([dataset.path for dataset in both], temperature=5), {"strings": True, "host_count": 3}
    hosts = [first(40, read(data, "train", 12, host_index=host, **options)) for host in range(3)]
    same_batches(first(3, read(data, "train", 12, host_index=2, start_step=37, **options)), hosts[2][37:])
    large = [name for host in hosts for name in ids(host[:15]) if name.startswith("train")]
    assert len(set(large)) == len(large) > 80


@pytest.mark.parametrize("read", READERS)
def test_evaluation_has_each_example_of_each_dataset_once(read, both):
    data = tpuprep.mix(both, weights=[1, 9])
    expected = [row["id"] for dataset in both for row in records(dataset.path, "test")]
    assert data.splits == {"train": 250, "test": 28}
    assert data.references("test", "id") == expected
    batches = [
        batch for host in range(2) for batch in read(data, "test", 6, strings=True, host_index=host, host_count=2)
    ]
    assert len(batches) == 2 * data.steps("test", 6)
    assert sorted(ids(batches)) == sorted(expected)
    assert ids(batches) == [expected[index] for batch in batches for index in batch["index"] if index >= 0]


def test_it_has_the_other_methods_of_a_dataset(both):
    data = tpuprep.mix(both)
    assert data.decode(data.transform({"source": ["the cat"]})["source_ids"], "source") == ["the cat"]
    assert next(iter(data.keras_dataset("train", 4)))[1].shape == (4, 12)
    assert len(data.source("train")) == 250


def test_datasets_that_disagree_are_refused(both, made, tmp_path):
    edited = shutil.copytree(both[1].path, tmp_path / "copy")
    tokens = (edited / "vocab/target.txt").read_text().splitlines()
    write(edited / "vocab/target.txt", "\n".join([*tokens[:4], *tokens[:3:-1], ""]))
    for datasets, options, message in (
        ([both[0], edited], {}, f"id 4 of the target vocabulary is '{tokens[4]}' in one.*--reuse-transform"),
        ([both[0], made("translation")], {}, r"is int64 \[12\] in one, and int64 \[128\] in the other"),
        ([both[0], made("keywords")], {}, "one is for translation"),
        ([made("keywords"), made("keywords", "--normalize", "utterance")], {}, "--normalize is none in one"),
        (both, {"weights": [1]}, "one for each of the 2 datasets"),
        (both, {"weights": [1, 1], "temperature": 2}, "Give one"),
        (str(both[0].path), {}, "takes a list"),
    ):
        with pytest.raises(tpuprep.UsageError, match=message):
            tpuprep.mix(datasets, **options)


@pytest.mark.long
@pytest.mark.parametrize(
    "cleaning", [("--remove-tags",), ("--remove-punctuation",), ("--unicode-form", "nfkc"), ("--replace", "zz=>z")]
)
def test_datasets_that_differ_only_in_their_cleaning_are_refused(cleaning, made):
    with pytest.raises(tpuprep.UsageError, match=f"{cleaning[0]} is None in one"):
        tpuprep.mix([made("translation"), made("translation", *cleaning)])
