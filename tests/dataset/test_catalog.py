"""The catalog, and looking examples up in it."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

import tpuprep
from beam_pipeline.rows.content import content_hashes, pair_off
from beam_pipeline.settings import JOBS
from tests.changing import assert_catalog_is_true, done, noise, phrase, refused, table
from tests.helpers import prepare, python, write


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    write(folder / "talk.flac", noise(0, 10))
    write(folder / "quiet.wav", np.zeros(8000))
    rows = [
        ("talk.flac", n, n + 0.5 + n / 20, phrase(n), f"s{n % 2}", "de" if n else "id", n * 2, "x") for n in range(9)
    ]
    header = ("path", "start", "end", "text", "speaker", "lang", "votes", "record")
    given = table(folder / "list.csv", [header, *rows, ("quiet.wav", "", "", "a heron", "s2", "de", 1, "y")])
    return prepare("asr", folder / "out", "--input", given, "--keep", "votes:int,record", "--language-column", "lang")


@pytest.mark.parametrize("job", JOBS)
def test_every_job_writes_one_that_leads_to_its_records(made, job):
    assert_catalog_is_true(made(job).path)
    assert pq.read_table(made(job).path / "catalog").num_rows == sum(made(job).splits.values())


def test_it_says_what_each_input_was(data):
    corpus, rows = data.path.parent, {row["transcript"]: row for row in data.table("train").to_pylist()}
    expected = {"split": "train", "location": f"{corpus}/list.csv:6", "speaker": "s0", "language": "de"}
    expected |= {
        "audio": f"{corpus}/talk.flac",
        "start": 4,
        "seconds": 0.7,
        "votes": 8,
        "kept_record": "x",
        "findings": [],
    }
    assert {name: rows[phrase(4)][name] for name in expected} == expected
    assert rows["a heron"]["findings"] == ["silent"]
    for text, name in (("a heron", "quiet.wav"), (phrase(0), "talk.flac")):
        assert rows[text]["file_hash"] == xxhash.xxh3_64_intdigest((corpus / name).read_bytes())


def test_the_hashes_that_catalogs_keep_stay_as_they_are():
    arrays = pa.array([[1.5, 2]], pa.list_(pa.float32(), 2))
    rows = pa.table({"text": pa.array(["é"], pa.large_string()), "start": [1.25], "channel": [2], "array": arrays})
    assert [content_hashes(rows, [name])[0] for name in rows.schema.names] == [
        17324274339424491040,
        9214282211080533215,
        17235469408947973867,
        13551251401172881988,
    ]


def test_each_candidate_is_taken_once_and_by_the_first_key_that_fits():
    seekers, close, loose = np.arange(6) < 3, np.array([1, 2, 3, 2, 8, 9]), np.array([5, 5, 5, 5, 5, 6])
    assert pair_off([close, loose], seekers, ~seekers).tolist() == [4, 3, -1, -1, -1, -1]


def test_inspect_shows_examples_by_a_condition_or_by_their_ids(data):
    found = json.loads(done("inspect", data.path, "--where", "speaker = 's1' AND votes > 6", "--json"))
    assert sorted(row["transcript"] for row in found["examples"]) == sorted(map(phrase, (5, 7)))
    shown = done("inspect", data.path, "--id", "quiet.wav")
    for line in (
        "quiet.wav in train:",
        "transcript: a heron",
        "seconds: 0.5",
        "finding silent: the clip",
        "Found 1 example.",
    ):
        assert line in shown
    assert "These are the first 2;" in done("inspect", data.path, "--where", "seconds > 0", "--limit", 2)
    assert "no example with the id 'loud.wav'" in refused(data.path, "inspect", data.path, "--id", "loud.wav")
    assert "The columns are" in refused(data.path, "inspect", data.path, "--where", "secs > 1", status=2)


def test_looking_up_needs_neither_tensorflow_nor_beam(data):
    script = (
        f"import sys, launch.cli; launch.cli.main(['inspect', '{data.path}', '--where', 'votes = 1']);"
        "print({'tensorflow', 'apache_beam'} & set(sys.modules))"
    )
    assert python("-c", script).endswith("Found 1 example.\nset()\n")


def test_a_damaged_catalog_is_named(data, tmp_path):
    out = shutil.copytree(data.path, tmp_path / "out")
    path = write(next((out / "catalog").iterdir()), b"PAR1")
    for words in (["verify", out], ["inspect", out, "--where", "true"], ["remove", out, "--where", "votes = 1"]):
        assert str(path) in refused(out, *words)


def test_a_mix_has_no_table(data):
    with pytest.raises(tpuprep.UsageError, match="each of its datasets"):
        tpuprep.mix([data, data]).table()
