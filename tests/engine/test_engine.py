"""Runs on a real engine, whose records must equal a local run's. `make test-engine` runs this, and nothing here skips.

The engine is Flink, or Spark with `make test-engine ENGINE=spark`.
"""

import contextlib
import os
import random
import re
import shutil
import threading

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from beam_pipeline.files import storage
from launch import progress
from tests import cloud, layouts, samples
from tests.changing import assert_catalog_is_true, done
from tests.engine.cluster import PARALLELISM, Cluster, free_port
from tests.helpers import assert_same_records, command, copy_tree, prepare, records, refusal, rejects, write


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        cloud.storage_emulator(monkeypatch),
        Cluster(os.environ["TPUPREP_ENGINE"], tmp_path_factory.mktemp("engine")) as cluster,
    ):
        yield cluster


def both_ways(engine, job, folder, *options):
    """The engine's dataset, once it is known to equal a local run's."""
    ours, local = prepare(job, folder / "out", *options, *engine.flags), prepare(job, folder / "local", *options)
    assert_same_records(ours.path, local.path, tolerance=1e-5)
    assert rejects(ours.path) == rejects(local.path)
    assert ours.manifest["warnings"] == local.manifest["warnings"]
    assert command("verify", ours.path)[0] == 0
    assert not (ours.path / ".staging").exists()
    return ours


def test_keywords_from_an_archive_with_corpus_normalisation(engine, tmp_path):
    samples.arguments("keywords", tmp_path / "in")
    write(tmp_path / "in/train/low/bad.wav", b"")
    archive = shutil.make_archive(tmp_path / "clips", "gztar", tmp_path / "in")
    data = both_ways(engine, "keywords", tmp_path, "--input", archive, "--normalize", "corpus", "--num-shards", 3)
    assert "written 40 of 41" in data.printed
    assert "rejected: 1 empty" in data.printed
    assert len(engine.workers()) >= PARALLELISM


def test_translation_with_sentencepiece_and_the_users_own_functions(engine, tmp_path):
    mine = write(
        tmp_path / "mine.py",
        "import tensorflow as tf, tensorflow_transform as tft\n"
        "def louder(row): return row | {'target': row['target'] + '!'}\n"
        "def more(x): return {'scaled': tft.scale_to_0_1(tf.cast(tf.strings.length(x['source']), tf.float32))}\n",
    )
    options = ["--target-tokenizer", "sentencepiece", "--dedupe", "--max-length", 40]
    options += ["--row-fn", f"{mine}:louder", "--preprocessing-fn", f"{mine}:more"]
    data = both_ways(engine, "translation", tmp_path, *samples.arguments("translation", tmp_path / "in"), *options)
    rows = records(data.path)
    assert {row["target_text"][-1] for row in rows} == {"!"}
    assert max(row["scaled"] for row in rows) == 1


def test_asr_from_parquet_in_a_bucket_to_a_bucket(engine, tmp_path):
    some = [layouts.Utterance(number, number % 2, "train", "ab"[number % 2]) for number in range(12)]
    layouts.hub_parquet(random.Random(1), tmp_path / "in", some)
    copy_tree(tmp_path / "in", f"{cloud.BUCKET}/in")
    remote = ["asr", "--input", f"{cloud.BUCKET}/in", "--output", f"{cloud.BUCKET}/out", *engine.flags]
    status, printed = command(*remote, "--temp_location", tmp_path / "temp")
    assert status == 0, printed
    assert not list((tmp_path / "temp").iterdir()), printed
    copy_tree(f"{cloud.BUCKET}/out", tmp_path / "out")
    assert_same_records(tmp_path / "out", prepare("asr", tmp_path / "local", "--input", tmp_path / "in").path)
    assert not storage.is_folder(f"{cloud.BUCKET}/out/.staging")
    assert command("verify", tmp_path / "out")[0] == 0


def test_speech_pairs(engine, tmp_path):
    both_ways(engine, "speech-pairs", tmp_path, *samples.arguments("speech-pairs", tmp_path / "in"))


def test_a_subset_and_an_export(engine, made, tmp_path):
    """test_hosts.py has an update and a removal."""
    done("subset", made("asr").path, "--examples", 5, "--output", tmp_path / "some", *engine.flags)
    assert_catalog_is_true(tmp_path / "some")
    done("export", tmp_path / "some", "--format", "parquet", "--output", tmp_path / "export", *engine.flags)
    exported = pq.read_table(next((tmp_path / "export/data").glob("train-*"))).to_pylist()
    assert [row["transcript"] for row in exported] == [row["target_text"] for row in records(tmp_path / "some")]
    assert len(exported) == 5


def writers_of(engine, folder):
    """The workers that have an unfinished shard open."""
    for process in engine.workers():
        with contextlib.suppress(psutil.Error):
            if any(re.match(f"{folder}/.*/shards/.*partial", file.path) for file in process.open_files()):
                yield process


def test_arrays_with_a_worker_that_is_killed_while_it_writes(engine, tmp_path, monkeypatch):
    if engine.engine == "spark":
        pytest.skip("Spark's job stalls once a Python worker has been killed; see docs/flink.md")
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    np.savez(tmp_path / "in.npz", x=np.random.default_rng(0).random((4000, 2000), np.float32))
    killed, ended = [], threading.Event()

    def kill_one():
        while not (killed or ended.wait(0.002)):
            if len(list(tmp_path.glob("out/.staging/builds/*/receipts/*.json"))) < 3:
                continue
            for worker in writers_of(engine, tmp_path):
                worker.suspend()
                if worker in writers_of(engine, tmp_path):
                    worker.kill()
                    return killed.append(worker)
                worker.resume()

    threading.Thread(target=kill_one).start()
    try:
        data = both_ways(engine, "arrays", tmp_path, "--input", tmp_path / "in.npz", "--num-shards", 32)
    finally:
        ended.set()
    assert killed
    assert data.splits == {"train": 4000}
    shown = [int(count.replace(",", "")) for count in re.findall(r"written ([\d,]+) of 4,000", data.printed)]
    assert shown[0] < shown[-1] == 4000, "Progress is shown while the job runs: " + data.printed
    assert not re.search(r"read [\d,]+ of", data.printed), "The write job shows the index job's counts"


def test_a_users_mistake_is_our_short_message(engine, tmp_path):
    given = ["--input", write(tmp_path / "a", "1\n2\n"), "--target", write(tmp_path / "b", "1\n")]
    message = refusal("translation", tmp_path / "out", *given, *engine.flags)
    assert message == refusal("translation", tmp_path / "out", *given)
    assert "/a has 2 lines but" in message


def test_a_job_server_that_is_not_there_is_named(engine, tmp_path):
    flags = [*engine.flags, "--job_endpoint", f"127.0.0.1:{free_port()}", "--job_server_timeout", 1]
    message = refusal("arrays", tmp_path / "out", *samples.arguments("arrays", tmp_path / "in"), *flags)
    assert "did not accept the index job" in message
    assert "does not answer" in message
