"""Local workers: how bundles are dealt, and what happens to forked processes."""

import contextlib
import os
import subprocess
import sys
import time

import apache_beam as beam
import psutil
import pytest

from beam_pipeline.runners.local.dealer import Dealer
from beam_pipeline.runners.local.forks import Fork
from beam_pipeline.runners.local.harness import Harness
from beam_pipeline.runners.local.runner import wait_for
from beam_pipeline.settings import machine
from beam_pipeline.stages.base import Spread, Task
from tests import helpers, samples
from tests.helpers import assert_same_records, prepare, python
from tpuprep.errors import TpuprepError

forks = pytest.mark.skipif(not machine.CAN_FORK, reason="workers are threads here")


@pytest.fixture(params=[Harness, pytest.param(Fork, marks=forks)])
def workers(request):
    with contextlib.closing(Harness()) as first, contextlib.closing(request.param()) as second:
        yield [first, second]


class Calling(Task):
    def __init__(self, function):
        self.run = function


def run(workers, count, function, *arguments):
    """Calls the function on each number below `count` and their sum, in a bundle for each number."""
    pipeline = beam.Pipeline(Dealer(workers))
    numbers = pipeline | beam.Create([(number, number) for number in range(count)], reshuffle=False) | Spread()
    total = pipeline | "Again" >> beam.Create(range(count)) | beam.CombineGlobally(sum)
    numbers | beam.ParDo(Calling(function), beam.pvalue.AsSingleton(total), *arguments)
    wait_for(pipeline)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for_the_rest(number, total, folder):
    """The first call returns only once every other has."""
    if number == 0:
        until(lambda: len(list(folder.iterdir())) == 10)
    (folder / str(number)).write_text(f"{total} {os.getpid()}")
    yield number


def test_a_slow_bundle_holds_up_no_other(workers, tmp_path):
    run(workers, 11, wait_for_the_rest, tmp_path)
    totals, processes = zip(*((tmp_path / str(number)).read_text().split() for number in range(11)), strict=True)
    assert set(totals) == {"55"}
    assert len(set(processes)) == (2 if isinstance(workers[1], Fork) else 1)


def fail_in_reverse(number, _, folder):
    if number == 0:
        until((folder / "1").exists)
    (folder / str(number)).touch()
    raise TpuprepError(f'Number {number} is "bad".')
    yield


def test_the_earliest_error_reaches_the_user_and_no_further_bundle_starts(workers, tmp_path):
    with pytest.raises(TpuprepError) as caught:
        run(workers, 9, fail_in_reverse, tmp_path)
    assert str(caught.value) == 'Number 0 is "bad".'
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]


@forks
def test_a_message_survives_the_way_back_from_another_process(tmp_path):
    (tmp_path / "1").touch()
    with contextlib.closing(Fork()) as worker, pytest.raises(TpuprepError, match=r'^Number 0 is "bad"\.$'):
        run([worker], 1, fail_in_reverse, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("job", "options"),
    [("asr", ["--tokenizer", "sentencepiece", "--normalize", "corpus"]), ("translation", ["--tokenizer", "wordpiece"])],
)
def test_the_command_on_three_workers_gives_the_records_of_one(job, options, tmp_path):
    arguments = [*samples.arguments(job, tmp_path / "in"), *options, "--num-shards", 4]
    python("-m", "launch", job, "--output", tmp_path / "three", *arguments, "--local-workers", 3)
    one = prepare(job, tmp_path / "one", *arguments, "--local-workers", 1)
    assert_same_records(tmp_path / "three", one.path, tolerance=1e-5)


@contextlib.contextmanager
def running(folder):
    """The command, just before its first pipeline, and its other worker."""
    arguments = ["--output", folder / "out", *samples.arguments("keywords", folder / "in"), "--local-workers", 2]
    words = list(map(str, [sys.executable, "-m", "launch", "keywords", *arguments]))
    environment = helpers.clean_environment(TMPDIR=str(folder))
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert "labelled by folder" in process.stderr.readline()
        (worker,) = psutil.Process(process.pid).children()
        yield process, worker


@pytest.mark.long
@forks
def test_a_killed_worker_stops_the_run_with_a_remedy(made, tmp_path):
    with running(tmp_path) as (process, worker):
        worker.kill()
        printed = process.stderr.read()
    assert process.returncode == 1
    assert "Traceback" not in printed
    assert not (tmp_path / "out/dataset.json").exists()
    assert "A worker process ended with signal 9" in printed
    assert "lower --local-workers" in printed
    again = prepare("keywords", tmp_path / "out", *samples.arguments("keywords", tmp_path / "in"))
    assert_same_records(again.path, made("keywords").path)


@forks
def test_no_worker_outlives_a_killed_command(tmp_path):
    def ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with running(tmp_path) as (process, worker):
        assert not ended()
        process.kill()
        until(ended)


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1600000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_container_gets_a_worker_for_each_core_of_its_quota(files, wanted, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(machine, "allowed_cores", lambda: list(range(8)))
    for name, content in files.items():
        helpers.write(tmp_path / name, content)
    assert machine.cores() == wanted


@pytest.mark.long
@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=forks)])
def test_a_crash_leaves_its_reason(workers, tmp_path):
    """With one worker it is the command itself that dies."""
    crash = """
import os, time
def row(example):
    if os.getpid() != int(os.environ.setdefault("FIRST", "0")) or {alone}:
        os.write(2, b"F0000 Check failed: the reason\\n")
        os.abort()
    time.sleep(0.05)
    return example
os.environ.setdefault("FIRST", str(os.getpid() if os.getppid() == {parent} else 0))
"""
    path = helpers.write(tmp_path / "crash.py", crash.format(alone=workers == 1, parent=os.getpid()))
    words = [*samples.arguments("keywords", tmp_path / "in"), "--row-fn", f"{path}:row", "--local-workers", workers]
    done = subprocess.run(
        list(map(str, [sys.executable, "-m", "launch", "keywords", "--output", tmp_path / "out", *words])),
        capture_output=True,
        text=True,
        env=helpers.clean_environment(TMPDIR=str(tmp_path)),
    )
    (log,) = tmp_path.glob("tpuprep-*.log")
    assert done.returncode
    assert str(log) in done.stderr
    assert "Check failed: the reason" in log.read_text()
