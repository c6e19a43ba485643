"""The plan at scale: what crosses a shuffle, and what one worker holds. These count pieces and bytes, not seconds."""

import pickle
import shutil

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

from beam_pipeline import AsrSettings
from beam_pipeline.dataset import commit
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.rows import spill
from beam_pipeline.rows.hashing import mixed
from beam_pipeline.stages import regroup
from tests import samples
from tests.helpers import assert_same_records, opened, prepare, tone, write


@pytest.fixture
def pieces(monkeypatch):
    """How many pieces each table is cut into."""
    counts, scatter = [], Workspace.scatter

    def counted(self, rows, keys):
        counts.append(len(found := list(scatter(self, rows, keys))))
        return found

    monkeypatch.setattr(Workspace, "scatter", counted)
    return counts


def regrouped(folder, size):
    """The numbers in each group, after `size` tables of 400 have been sent to `size` groups."""
    workspace, found = Workspace(str(folder), "run"), folder / "found"

    def cut(table):
        numbers = np.arange(400, dtype=np.uint64) + np.uint64(400 * table)
        return regroup.cut(pa.table({"n": numbers}), mixed(numbers) % np.uint64(size), size, size // 4, workspace)

    def save(key, pieces):
        write(found / str(regroup.Route.of(key).first), pickle.dumps(spill.load(pieces).to_pydict()))

    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam.Create(range(size)) | beam.FlatMap(cut) | regroup.Regroup(workspace) | beam.MapTuple(save)
    return {int(path.name): pickle.loads(path.read_bytes()) for path in found.iterdir()}


def test_pieces_grow_in_step_with_the_rows_and_each_row_reaches_its_group(pieces, tmp_path, monkeypatch):
    monkeypatch.setattr(regroup, "FAN_OUT", 8)
    monkeypatch.setattr(regroup, "RELAYED_BYTES", 40_000)
    for size in (8, 64, 512):  # Cutting each table for each group would make 8, 64 and 270 pieces a table.
        pieces.clear()
        groups, numbers = regrouped(tmp_path / str(size), size), np.arange(400 * size, dtype=np.uint64)
        assert max(pieces) <= 8
        assert 8 * size <= sum(pieces) <= 14 * size
        assert len(groups) == size
        assert all(list(group) == ["n"] for group in groups.values())
        places = mixed(numbers) % np.uint64(size)
        assert all(sorted(columns["n"]) == numbers[places == group].tolist() for group, columns in groups.items())


@pytest.mark.parametrize("job", ["translation", "asr"])
def test_relays_change_no_record(job, pieces, made, tmp_path, monkeypatch):
    expected = made(job)
    monkeypatch.setattr(regroup, "FAN_OUT", 2)
    pieces.clear()
    data = prepare(job, tmp_path / "out", *samples.arguments(job, made.root / job), "--num-shards", 4)
    assert_same_records(data.path, expected.path)
    assert max(pieces) == 2
    assert data.manifest["leaks"] == expected.manifest["leaks"]


def test_an_append_finds_what_is_held_through_relays(made, tmp_path, monkeypatch):
    monkeypatch.setattr(regroup, "FAN_OUT", 2)
    out, more = shutil.copytree(made("translation").path, tmp_path / "out"), write(tmp_path / "a.tsv", "a cat\tA CAT\n")
    given = samples.arguments("translation", made.root / "translation")
    data = prepare("translation", out, *given, "--input", more, "--append")
    assert data.splits == made("translation").splits | {"train": made("translation").splits["train"] + 1}


def test_the_commit_holds_a_small_receipt_for_each_shard_and_counts_for_each_split(tmp_path, monkeypatch):
    seen, plan = [], commit.plan_commit
    monkeypatch.setattr(commit, "plan_commit", lambda *given: seen.append(given[1]) or plan(*given))
    prepare("translation", tmp_path / "out", *samples.arguments("translation", tmp_path / "in"), "--num-shards", 20)
    ((receipts, counts, _),) = seen
    assert len(receipts) > 20
    assert len(pickle.dumps(receipts)) < 300 * len(receipts)
    assert sorted(counts) == [("test", "", True), ("train", "", True)]


def test_a_thousand_hours_give_hundreds_of_workers_clips_to_probe(tmp_path):
    write(tmp_path / "a.wav", tone())
    job, _ = opened(AsrSettings(input=write(tmp_path / "a.csv", "path,text\na.wav,a\n")))
    keys, read = mixed(np.arange(20_000, dtype=np.uint64)), 285_000
    workspace = Workspace(str(tmp_path), "run")
    first = regroup.in_groups(pa.table({"n": keys}), keys, job, read, workspace)
    groups = [key for route, piece in first for key, _ in regroup._Relay(workspace).run((route, [piece]))]
    assert len(set(groups)) == 570
