"""What the tests of updates, removals and subsets share."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import tpuprep
from beam_pipeline.dataset import verify
from beam_pipeline.files import storage
from tests.helpers import RATE, command, findings, records, rejects, snapshot, write

NOUNS = "heron kettle lantern orchard pebble ribbon saddle thimble violin walnut".split()  # noqa: SIM905


def noise(seed, seconds=0.5):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, round(seconds * RATE))


def phrase(number):
    return f"{NOUNS[number % 10]} and {NOUNS[number // 10 % 10]}"


def pair(number):
    return f"The {NOUNS[number % 10]} costs {number} coins.", f"Le {NOUNS[number % 7]} coûte {number} pièces."


def table(path, rows, separator=","):
    return write(path, "".join(separator.join(map(str, row)) + "\n" for row in rows))


def srt(path, cues):
    def time(seconds):
        return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", ",")

    return write(path, "".join(f"{n}\n{time(a)} --> {time(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1)))


def copy_of(data, folder):
    return shutil.copytree(data.path, folder / "out")


def shards_of(folder):
    return {path: state for path, state in snapshot(folder).items() if path.suffix == ".tfrecord"}


def done(*words):
    status, printed = command(*words)
    assert status == 0, printed
    return printed


def refused(folder, *words, status=1):
    """The message of a command that must fail, and leave the folder as it was."""
    before = snapshot(folder)
    found, printed = command(*words)
    assert found == status, printed
    assert {path: state for path, state in snapshot(folder).items() if "/.staging/probes/" not in str(path)} == before
    return printed


def manifest_of(folder):
    return json.loads((Path(folder) / "dataset.json").read_text())


def examples_of(folder):
    """Each example with its split and without its id, in an order that their values give. Packed rows are unpacked."""
    found = []
    for split in manifest_of(folder)["splits"]:
        for record in records(folder, split):
            for example in _pairs_in(record) if "source_segment_ids" in record else [record]:
                found.append({"split": split} | {name: value for name, value in example.items() if name != "id"})

    def key(example):
        return [
            value if isinstance(value, str) else np.round(np.ravel(value)[::97], 1).tolist()
            for _, value in sorted(example.items())
        ]

    return sorted(found, key=key)


def _pairs_in(record):
    for number in range(record["source_segment_ids"].max()):
        example = {name: value.split("\n")[number] for name, value in record.items() if isinstance(value, str)}
        for name in record.keys() - example.keys() - {"source_segment_ids", "target_segment_ids"}:
            example[name] = record[name][
                record[f"{'source' if 'source' in name else 'target'}_segment_ids"] == number + 1
            ]
        yield example


def assert_same_examples(ours, theirs):
    ours, theirs = examples_of(ours), examples_of(theirs)
    texts = [[[v for _, v in sorted(e.items()) if isinstance(v, str)] for e in some] for some in (ours, theirs)]
    assert texts[0] == texts[1]
    for first, second in zip(ours, theirs, strict=True):
        assert first.keys() == second.keys()
        for name in (name for name, value in first.items() if not isinstance(value, str)):
            np.testing.assert_allclose(first[name], second[name], rtol=0, atol=1e-3, err_msg=name)


def assert_same_account(ours, theirs):
    """The figures, the rejects and the findings, but for ids and for what depends on how pairs are packed."""
    manifests = manifest_of(ours), manifest_of(theirs)
    apart = {"shards", *(("examples", "real_share") if manifests[0]["settings"].get("pack") else ())}
    figures = [
        {(name, key): split[key] for name, split in m["splits"].items() for key in split.keys() - apart}
        for m in manifests
    ]
    assert figures[0] == figures[1]
    assert manifests[0]["leaks"] == manifests[1]["leaks"]
    for lines, key in ((rejects, "reason"), (findings, "kind")):
        listed = [
            sorted((str(line["location"]), str(line["split"]), line[key]) for line in lines(f)) for f in (ours, theirs)
        ]
        assert listed[0] == listed[1]


def assert_catalog_is_true(folder):
    """Each of its rows leads to the record that has its id and its texts, and the folder has no other files."""
    assert not verify.problems(str(folder))
    data, manifest = tpuprep.load(folder), manifest_of(folder)
    for split in (name for name, count in data.splits.items() if count):
        rows, source = data.table(split).to_pylist(), data.source(split)
        assert sorted({row["index"] for row in rows}) == list(range(len(source)))
        for row in rows:
            record, place = source[row["index"]], row["place_in_record"]
            assert record["id"].decode().split("\n")[place] == row.get("example_id", row["id"])
            if "source" in row:
                assert record["source_text"].decode().split("\n")[place] == row["source"]
            if "transcript" in row:
                assert row["transcript"] in record["target_text"].decode()
    listed = [file["path"] for file in manifest["files"]] + [
        s["path"] for v in manifest["splits"].values() for s in v["shards"]
    ]
    assert sorted(str(path.relative_to(folder)) for path in snapshot(folder)) == sorted([*listed, "dataset.json"])


def files_that_hold(folder, text):
    """By their bytes or, for Parquet, by their values."""
    contents = {
        path.name: str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else content
        for path, (content, _) in snapshot(folder).items()
    }
    return sorted(name for name, content in contents.items() if text.encode() in content)


@contextlib.contextmanager
def states_during_commit(out, folder):
    """A list that gains a copy of `out`, made in `folder`, before each step of a commit."""
    states = []

    def keeping_the_state_before(step):
        def watched(*given):
            if (out / ".staging/commit.json").exists():
                states.append(shutil.copytree(out, folder / f"state-{len(states)}"))
            return step(*given)

        return watched

    with pytest.MonkeyPatch.context() as patch:
        for name in ("move", "copy", "remove", "remove_tree"):
            patch.setattr(storage, name, keeping_the_state_before(getattr(storage, name)))
        yield states
