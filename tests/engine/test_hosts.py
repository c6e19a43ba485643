"""Flink on two hosts, which have the corpus and the dataset only through the storage emulator.

The launcher's files are hidden from them. `make test-engine` runs this, and each test goes on from the one before it.
"""

import collections
import contextlib
import os
import tempfile
import types

import pytest

from beam_pipeline.files import storage
from tests import cloud, samples
from tests.changing import assert_catalog_is_true, done
from tests.engine import hosts
from tests.engine.cluster import Cluster
from tests.helpers import assert_same_records, copy_tree, prepare, rejects, write

CORPUS, OUTPUT = f"{cloud.BUCKET}/in", f"{cloud.BUCKET}/out"
OPTIONS = ["--normalize", "corpus", "--num-shards", 8]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """TensorFlow cannot write to the emulator, so the hosts share a folder for tf.Transform. The launcher lacks it."""
    if os.environ["TPUPREP_ENGINE"] != "flink":
        pytest.skip("Spark runs in local mode here")
    root, hidden = tmp_path_factory.mktemp("hosts"), tmp_path_factory.getbasetemp()
    with contextlib.ExitStack() as running, pytest.MonkeyPatch.context() as monkeypatch:
        running.enter_context(hosts.network())
        emulator = running.enter_context(cloud.storage_emulator(monkeypatch, hosts.LAUNCHER))
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("launcher")))
        shared = running.enter_context(tempfile.TemporaryDirectory(dir=hidden.parent))
        machines = [running.enter_context(contextlib.closing(hosts.Host(n, root / f"{n}", hidden))) for n in (1, 2)]
        for host in machines:
            host.mount(shared, root / "temp")
        cluster = running.enter_context(Cluster("flink", root / "cluster", machines))
        flags = [*cluster.flags, "--temp_location", root / "temp"]
        yield types.SimpleNamespace(root=root, hosts=machines, emulator=emulator, cluster=cluster, flags=flags)


def is_a_shard(path, body):
    return path.startswith("/upload/") and b"/shards/" in body[:1000]


def assert_like_the_local_dataset(site, folder):
    copy_tree(OUTPUT, folder)
    assert_same_records(folder, site.root / "local", tolerance=1e-5)
    assert [row["reason"] for row in rejects(folder)] == ["empty"]
    assert_catalog_is_true(folder)
    done("verify", folder)
    assert not storage.is_folder(f"{OUTPUT}/.staging")


def test_both_hosts_write_a_job_s_shards(site, tmp_path):
    samples.arguments("asr", corpus := site.root / "in", 120)
    write(corpus / "clips/0.flac", b"")
    copy_tree(corpus, CORPUS)
    prepare("asr", site.root / "local", "--input", corpus, *OPTIONS)
    for host in site.hosts:
        assert host.sees(host.folder)
        assert not any(map(host.sees, (corpus, tempfile.gettempdir(), site.cluster.folder)))
    writers = collections.Counter()
    site.emulator.arrived = lambda address, *request: writers.update([address] * is_a_shard(*request))
    done("asr", "--input", CORPUS, "--output", OUTPUT, *OPTIONS, *site.flags)
    assert writers.keys() == {host.address for host in site.hosts}
    assert_like_the_local_dataset(site, tmp_path / "out")


def test_a_removal(site, tmp_path):
    for folder, flags in ((OUTPUT, site.flags), (site.root / "local", [])):
        done("remove", folder, "--where", "seconds > 1.4", *flags)
    assert_like_the_local_dataset(site, tmp_path / "out")


def test_an_update_that_loses_a_host_while_it_writes(site, tmp_path):
    header, *lines = (table := site.root / "in/train.csv").read_text().splitlines()
    corrected = [line.partition(",")[0] + ",a cat" if number % 4 == 1 else line for number, line in enumerate(lines)]
    storage.copy(str(write(table, "\n".join([header, *corrected[:-2]]))), f"{CORPUS}/train.csv")
    prepare("asr", site.root / "local", "--input", site.root / "in", "--update")
    lost = []

    def lose_the_first_to_write(address, *request):
        if is_a_shard(*request) and not lost:
            lost.extend(host for host in site.hosts if host.address == address)
            site.cluster.lose(lost[0])

    site.emulator.arrived = lose_the_first_to_write
    printed = done("asr", "--input", CORPUS, "--output", OUTPUT, "--update", *site.flags)
    assert lost
    assert "The write job failed, and is submitted again" in printed
    assert_like_the_local_dataset(site, tmp_path / "out")
